"""Jobs and labels, as Python and the command offer them."""

import asyncio
import gc
import json
import signal
import threading

import neograph_engine as ng
import pytest
from database import eventually, failing_as
from graphs import approval, checkpoint, receipt
from neograph_pg import CheckpointError, JobInfo
from workers import code_blocks

JOB = {"z": [1, 2.5, None, True], "a": "é\u2028\0", "big": 2**70}


def states(store, thread=None):
    return [job.state for job in store.jobs(thread)]


def test_a_job_arrives_as_it_was_submitted(store, open_store):
    job_id = store.submit("order", JOB)
    [queued] = store.jobs()
    assert queued == JobInfo(
        "order", job_id, JOB, "queued", None, 0, queued.submitted_at
    )
    with open_store().next_job() as claim:
        assert repr(claim.job) == repr(JOB)
        assert (claim.job_id, claim.attempt, claim.progress) == (job_id, 1, "none")
        assert states(store) == ["running"]
    assert claim.thread_id == "order"
    ended = store.job("order", job_id)
    assert (ended.state, ended.job) == ("done", None)
    assert store.next_job() is None


@pytest.mark.parametrize("job", [None, 0, "", []])
def test_any_json_is_a_job(store, job):
    store.submit("order", job)
    with store.next_job() as claim:
        assert claim.job == job
        assert claim.job_id


def test_a_plain_claim_has_no_job(store):
    with store.claim("order") as claim:
        assert [claim.job, claim.job_id, claim.attempt, claim.progress] == [None] * 4


def test_bad_arguments_are_named(store):
    with pytest.raises(TypeError, match="job is not JSON"):
        store.submit("order", {"when": object()})
    with pytest.raises(ValueError, match="job is not JSON"):
        store.submit("order", float("nan"))
    with failing_as("invalid_input", "job is not UTF-8"):
        store.submit("order", "\ud800")
    with pytest.raises(ValueError, match="state must be one of"):
        store.jobs(state="lost")
    with pytest.raises(ValueError, match="order must be one of"):
        store.threads(order="oldest")
    with failing_as("invalid_input", "object"):
        store.set_labels("order", ["title"])
    assert store.jobs() == []


def test_an_exception_ends_the_job_and_retry_keeps_it(store):
    job_id = store.submit("order", 1)
    with store.next_job() as claim:
        claim.retry()
    with pytest.raises(ZeroDivisionError), store.next_job() as claim:
        assert (claim.job_id, claim.attempt) == (job_id, 2)
        _ = 1 / 0
    assert states(store) == ["done"]
    with failing_as("conflict", "released"):
        claim.retry()

    store.submit("later", 1)
    store.next_job().retry(after=3600)
    assert store.next_job() is None
    assert states(store, "later") == ["queued"]


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), SystemExit(), CheckpointError("slow", "timeout")]
)
def test_an_exit_or_an_outage_keeps_the_job(store, error):
    job_id = store.submit("order", 1)
    with pytest.raises(type(error)), store.next_job():
        raise error
    with store.next_job(wait=60) as claim:
        assert (claim.job_id, claim.attempt) == (job_id, 2)


def test_a_key_a_prefix_and_a_stale_checkpoint(store):
    first = store.submit("a/1", "first", key="k")
    assert store.submit("a/1", "second", key="k") == first
    store.save(checkpoint("b/1", 1))
    stale = store.submit("b/1", "late", at="another")
    assert store.next_job(prefix="b/") is None
    assert store.job("b/1", stale).state == "stale"
    assert store.job("a/1", stale) is None
    with store.next_job(prefix="a/") as claim:
        assert claim.job == "first"


def test_a_claim_that_was_never_entered_gives_its_job_back(store):
    store.submit("order", 1)
    claim = store.next_job(ttl=3600)
    store.save(checkpoint("order", 1))
    del claim
    gc.collect()
    with store.next_job(wait=60) as claim:
        assert claim.attempt == 2
        assert claim.progress == "done"


def test_the_job_of_a_killed_request_goes_to_a_worker(store, spawn):
    request = spawn(
        "store = PostgresCheckpointStore(URL)\n"
        "with store.claim('order', job={'say': 'hi'}, ttl=0.5) as claim:\n"
        "    print(claim.job_id)\n"
        "    input()\n"
    )
    job_id = request.stdout.readline().strip()
    request.kill()
    with store.next_job(wait=60) as claim:
        assert (claim.job_id, claim.job, claim.attempt) == (job_id, {"say": "hi"}, 2)


def test_ctrl_c_ends_a_wait_for_a_job(store, spawn):
    worker = spawn(
        "import signal, threading, time\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "store = PostgresCheckpointStore(URL)\n"
        "def announce():\n"
        "    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != 'run':\n"
        "        time.sleep(0.001)\n"
        "    print('waiting')\n"
        "threading.Thread(target=announce).start()\n"
        "try:\n"
        "    store.next_job(wait=3600)\n"
        "except KeyboardInterrupt:\n"
        "    print('interrupted')\n"
    )
    assert worker.stdout.readline() == "waiting\n"
    worker.send_signal(signal.SIGINT)
    assert worker.communicate(timeout=60) == ("interrupted\n", "")


def test_coroutines_take_no_thread(store):
    async def main():
        threads = threading.active_count()
        waiting = asyncio.ensure_future(store.next_job_async(wait=60))
        job_id = await store.submit_async("order", JOB)
        async with await waiting as claim:
            assert (claim.job_id, claim.job) == (job_id, JOB)
            await claim.retry_async()
        async with await store.next_job_async() as claim:
            assert claim.attempt == 2
        async with store.claim_async("order", job=7) as claim:
            assert claim.job == 7
        assert await store.next_job_async() is None
        assert threading.active_count() == threads

    asyncio.run(main())
    assert states(store) == ["done", "done"]


def test_cancelling_loses_no_job(store):
    async def cancel(coroutine, when):
        task = asyncio.ensure_future(coroutine)
        await asyncio.sleep(0)
        # The loop stands still, so the task cannot see what happens meanwhile.
        eventually(when)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def main():
        await cancel(store.submit_async("order", 1), lambda: True)
        eventually(store.jobs)
        await cancel(
            store.next_job_async(ttl=3600), lambda: states(store) == ["running"]
        )
        async with await store.next_job_async(wait=60) as claim:
            assert (claim.job, claim.attempt) == (1, 1)

    asyncio.run(main())


def test_jobs_are_paged_and_cancelled(store):
    ids = [(thread, store.submit(thread, n)) for thread in "ab" for n in range(2)]
    assert [(j.thread_id, j.job_id) for j in store.jobs(after=ids[0], limit=2)] == ids[
        1:3
    ]
    assert store.cancel_job(*ids[0])
    assert not store.cancel_job(*ids[0])
    assert not store.retry_job(*ids[0])
    assert [job.job_id for job in store.jobs(state="cancelled")] == [ids[0][1]]
    assert states(store, "b") == ["queued", "queued"]


def test_the_command_lists_retries_and_cancels(store, spawn, command):
    poison = store.submit("order", {"say": "\x1b[2J"})
    behind = store.submit("order", "x" * 100)
    while states(store)[0] != "set_aside":
        spawn(
            "claim = PostgresCheckpointStore(URL).next_job(ttl=0.1, wait=0.3)\n"
            "os._exit(0)\n"
        ).wait()
    _, first, second = command("jobs").splitlines()
    assert first.split()[:4] == ["order", poison, "set_aside", "5"]
    assert "\x1b" not in first
    assert second.endswith("xxx...")
    [listed] = json.loads(command("jobs", "--state", "set_aside", "--json"))
    assert (listed["job_id"], listed["job"]) == (poison, {"say": "\x1b[2J"})
    page = command("jobs", "--after", "order", "--after-job", poison, "--json")
    assert [job["job_id"] for job in json.loads(page)] == [behind]

    command("jobs", "retry", "order", poison)
    command("jobs", "cancel", "order", behind)
    assert states(store) == ["queued", "cancelled"]
    with pytest.raises(AssertionError, match="cannot be retried: it is cancelled"):
        command("jobs", "retry", "order", behind)
    with pytest.raises(AssertionError, match="has no job"):
        command("jobs", "cancel", "other", behind)


def test_labels_filter_and_page_threads(store, command):
    for thread, owner in zip("bdac", ["zoë", "zoë", "zoë", "ada"]):
        store.save(checkpoint(thread, 1))
        store.set_labels(thread, {"owner": owner, "title": thread})
    assert store.thread("d").labels == {"owner": "zoë", "title": "d"}
    assert store.thread("nobody") is None

    hers = {"labels": {"owner": "zoë"}, "order": "recent", "families": True}
    page = store.threads(**hers)
    assert sorted(it.thread_id for it in page) == ["a", "b", "d"]
    activity = [it.last_activity for it in page]
    assert activity == sorted(activity, reverse=True)
    cursor = {"after": page[0].thread_id, "after_activity": page[0].last_activity}
    assert store.threads(**hers, **cursor) == page[1:]

    options = ["threads", "--labels", '{"owner": "zo\\u00eb"}', "--order", "recent"]
    options += ["--after", cursor["after"], "--after-activity", str(activity[0])]
    listed = json.loads(command(*options, "--json"))
    assert [it["labels"] for it in listed] == [it.labels for it in page[1:]]

    store.set_labels("d", {})
    assert store.thread("d").labels == {}


def test_the_recipes_of_the_docs_run_as_written(store, capsys):
    submit, work, label, inbox, answer, claim = code_blocks("docs/workers.md")
    # The loop is to end when it has nothing to do.
    work = work.replace("wait=60", "wait=0")
    names = {"store": store, "engine": approval(store), "ng": ng}
    for recipe in (submit, submit, work, label, inbox, answer, answer, work, claim):
        exec(recipe, names)  # noqa: S102
    assert capsys.readouterr().out == f"order-7 Pay 999? {names['run'].latest}\n"
    assert states(store) == ["done", "done", "stale"]
    assert store.job("order-7", names["job_id"]).state == "stale"
    log = store.load_latest("order-7").channel_values["channels"]["log"]["value"]
    assert log == receipt()
