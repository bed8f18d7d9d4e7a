"""One worker at a time, with the real engine and real processes."""

import asyncio
import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import neograph_engine as ng
import pytest
from database import PATIENCE, eventually, failing_as
from graphs import approval, channel, checkpoint, definition, node, order, receipt
from neograph_pg import CheckpointError, PostgresCheckpointStore


def test_a_second_claim_conflicts_until_the_block_ends(store, open_store):
    other = open_store()
    approval(store).run(order("order-7"))
    with store.claim("order-7") as claim:
        assert claim.thread_id == "order-7"
        for rival in (store, other):
            with failing_as("conflict"):
                rival.claim("order-7")
        with failing_as("conflict"):
            approval(other).resume("order-7", "no")
        claim.check()
        assert channel(approval(store).resume("order-7", "yes"), "log") == receipt()
    with failing_as("conflict"):
        claim.check()
    claim.release()
    other.claim("order-7").release()


def test_a_claim_that_is_dropped_is_released(open_store):
    store = open_store(on_call=repr)
    store.claim("order-7", ttl=3600)
    open_store().claim("order-7").check()


def test_a_claim_keeps_its_store_alive(store, database):
    with PostgresCheckpointStore(database.url, 1, on_call=repr).claim("t") as claim:
        gc.collect()
        with failing_as("conflict"):
            store.claim("t")
        claim.check()
    store.claim("t").release()
    del claim
    eventually(lambda: database.backends() == store.pool_size)


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_double_click_answers_only_the_question_that_was_shown(
    store, open_store, in_subgraph
):
    answered = []

    def question(name, given):
        # The engine gives the answer to every node of the resumed run.
        if given.ctx.resume_value is None or name not in asked:
            asked.add(name)
            raise ng.NodeInterrupt({"asks": name}, reason="approval")
        answered.append(name)
        return []

    asked = set()
    graph = definition({"first": node(question)}, {"second": node(question)})
    if in_subgraph:
        graph = definition({"child": {"type": "subgraph", "definition": graph}})
    workers = [store, open_store()]
    engines = [ng.GraphEngine.compile(graph, ng.NodeContext(), it) for it in workers]
    assert engines[0].run(order("refund")).interrupted

    def click(worker, shown):
        try:
            with workers[worker].claim("refund", at=shown, wait=PATIENCE):
                engines[worker].resume("refund", "yes")
                return "approved"
        except CheckpointError as error:
            return error.kind

    for expected in (["first"], ["first", "second"]):
        (waiting,) = store.threads(families=True, state="waiting")
        shown = waiting.latest
        assert shown == store.load_latest("refund").id
        with ThreadPoolExecutor(2) as pool:
            assert sorted(pool.map(click, [0, 1], [shown] * 2)) == [
                "approved",
                "conflict",
            ]
        assert answered == expected
    with failing_as("conflict", "latest checkpoint"):
        store.claim("another", at=shown)
    store.claim("another").release()


def test_two_turns_at_once_both_count_when_each_waits_its_turn(store):
    engine = approval(store)

    def turn(number):
        with store.claim("chat", wait=PATIENCE):
            config = order("chat", number)
            config.resume_if_exists = True
            engine.run(config)
            return channel(engine.resume("chat", "yes"), "log")

    with ThreadPoolExecutor(4) as pool:
        assert sorted(len(log) for log in pool.map(turn, range(4))) == [3, 6, 9, 12]


def test_waiting_under_asyncio_leaves_the_loop_free(store):
    inside = []

    async def turn(number):
        async with store.claim_async("chat", wait=PATIENCE):
            inside.append(number)
            await approval(store).run_async(order("chat"))
            assert inside.pop() == number and not inside

    async def main():
        await asyncio.gather(*(turn(number) for number in range(3)))

    asyncio.run(main())
    assert len(store.list("chat")) == 6


def test_claim_async_takes_no_executor_thread(store, open_store):
    other, busy = open_store(), threading.Event()

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        occupied = loop.run_in_executor(None, busy.wait, PATIENCE)
        async with store.claim_async("chat") as claim:
            await claim.check_async()
        other.claim("chat").release()
        assert not occupied.done()
        busy.set()

    asyncio.run(main())


@pytest.mark.parametrize("moment", ["waiting", "won", "holding"])
def test_cancelling_claim_async_leaves_no_claim(open_store, moment):
    calls = []
    store, other = open_store(on_call=calls.append), open_store()
    rival = other.claim("chat") if moment == "waiting" else None

    async def main():
        inside = asyncio.Event()

        async def hold():
            async with store.claim_async("chat", ttl=3600, wait=3600):
                inside.set()
                await asyncio.Event().wait()

        task = asyncio.ensure_future(hold())
        await asyncio.sleep(0)  # The task begins.
        if moment == "won":
            eventually(lambda: calls)  # The loop is held, so the task does not hear.
        elif moment == "holding":
            await inside.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as cancelled:
            await task
        assert inside.is_set() == (moment == "holding")
        return cancelled

    _traceback = asyncio.run(main())  # Whatever it refers to must not keep the claim.
    assert eventually(lambda: calls)[0].outcome == ("cancelled" if rival else "ok")
    if rival:
        rival.release()
    other.claim("chat", wait=PATIENCE).release()


def test_a_late_step_does_not_revive_an_erased_thread(store, open_store):
    def erase_then_pay(*_):
        open_store().delete_thread("order-7")
        return []

    engine = approval(store, erase_then_pay)
    engine.run(order("order-7"))
    with store.claim("order-7"), failing_as("conflict"):
        engine.resume("order-7", "yes")
    assert store.load_latest("order-7") is None


def test_ctrl_c_ends_the_wait_for_a_claim(store, spawn):
    with store.claim("order-7"):
        program = spawn("""
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
store = PostgresCheckpointStore(URL, 1)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    store.claim("order-7", wait=3600)
except KeyboardInterrupt:
    print("interrupted")
""")
        assert program.communicate(timeout=PATIENCE) == ("interrupted\n", "")


def test_exiting_releases_a_claim_and_a_forked_childs_exit_does_not(store, spawn):
    program = spawn("""
import warnings
warnings.filterwarnings("ignore", ".*multi-threaded.*")
store = PostgresCheckpointStore(URL, 1)
claim = store.claim("order-7", ttl=3600)
if not os.fork():
    sys.exit()
os.wait()
claim.check()
""")
    assert program.communicate(timeout=PATIENCE) == ("", "")
    store.claim("order-7").release()


# Each worker goes round the approvals until all are done. It prints a line for each payment.
# A victim instead stops in its first payment, before the side effect, until it is told to go on.
WORKER = """
role, count = sys.argv[1], int(sys.argv[2])
store = PostgresCheckpointStore(URL, 1)

def pay(name, given):
    global role
    if role == "victim":
        role = "worker"
        print("holding", given.ctx.thread_id)
        input()
    claim.check()
    print("paid", given.ctx.thread_id)
    return note(name, given)

engine = approval(store, pay)
left = [f"order-{number}" for number in range(count)]
print("ready")
input()
while left:
    thread = left.pop(0)
    try:
        with store.claim(thread, ttl=2 if role == "victim" else 3600, wait=0.01) as claim:
            state = store.load_latest(thread)
            if "pay: pay 999" not in state.channel_values["channels"]["log"]["value"]:
                engine.resume(thread, "yes")
    except CheckpointError as error:
        assert error.kind == "conflict", error
        left.append(thread)
"""


@pytest.mark.timeout(600)
def test_of_sixteen_racing_workers_exactly_one_runs_each_payment(store, spawn):
    threads = [f"order-{number}" for number in range(200)]
    engine = approval(store)
    for thread in threads:
        assert engine.run(order(thread)).interrupted

    def go_on(process):
        print(file=process.stdin, flush=True)

    roles = ["victim"] * 4 + ["worker"] * 12
    processes = [spawn(WORKER, role, str(len(threads))) for role in roles]
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    frozen, killed, healthy = processes[:2], processes[2:4], processes[4:]
    for process in frozen + killed:
        go_on(process)
        assert process.stdout.readline().startswith("holding")
    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    for process in killed:
        process.kill()
    for process in healthy:
        go_on(process)

    def payments(process):
        output, errors = process.communicate("\n", timeout=500)
        assert (process.returncode, errors) == (0, "")
        return output.split()[1::2]

    paid = [thread for process in healthy for thread in payments(process)]
    for process in frozen:
        process.send_signal(signal.SIGCONT)
        paid += payments(process)
    assert sorted(paid) == sorted(threads)
    for thread in threads:
        assert engine.get_state(thread)["channels"]["log"]["value"] == receipt()


def test_a_holder_that_was_frozen_and_replaced_cannot_write(store, spawn):
    holder = spawn("""
store = PostgresCheckpointStore(URL, 1)
with store.claim("order-7", ttl=0.5):
    print("holding")
    input()
    try:
        store.save(checkpoint("order-7", "late"))
    except CheckpointError as error:
        print(error.kind)
""")
    assert holder.stdout.readline() == "holding\n"
    holder.send_signal(signal.SIGSTOP)
    saved = checkpoint("order-7", "in time")
    with store.claim("order-7", wait=PATIENCE):
        store.save(saved)
    holder.send_signal(signal.SIGCONT)
    assert holder.communicate("\n", timeout=PATIENCE) == ("conflict\n", "")
    assert [loaded.id for loaded in store.list("order-7")] == [saved.id]
