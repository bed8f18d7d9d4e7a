"""Chats with `portable_llm_call`, on workers that share only the database, in every family."""

import asyncio
import io
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import neograph_engine as ng
import neograph_pg
import pytest
from chats import DEFINITION, Chat, last_message
from database import PATIENCE, Database
from graphs import channel
from models import FAMILIES, NAME, THOUGHT, TOKENS, Model
from neograph_pg import ModelCallError, PostgresCheckpointStore
from workers import PORTABLE, Worker, code_blocks, new_archive

CARD = "4111 1111 1111 1111"


@pytest.fixture(params=FAMILIES)
def model(request):
    with Model(request.param) as model:
        yield model


@pytest.fixture
def worker(model, open_store):
    """Makes another worker, with a store of its own."""
    return lambda store=None, **more: Worker(model, store or open_store(1), **more)


@pytest.fixture
def docs():
    """What the code blocks of docs/chats.md define."""
    names = {"ng": ng}
    for block in code_blocks("docs/chats.md"):
        exec(block, names)  # noqa: S102
    return names


@pytest.fixture
def elsewhere():
    database = Database()
    yield database
    database.drop()


def pause(worker, **settings):
    """A chat of two turns, which waits for the approval of a payment."""
    worker.say(f"my card is {CARD}", "noted", **settings)
    assert worker.say("pay it", "one moment", euros=999, **settings).interrupted
    assert worker.tool.paid == []


def assert_goes_on(worker, thread_id="chat", card=CARD):
    assert last_message(worker.approve(thread_id)) == "all done"
    assert worker.tool.paid == [999]
    assert last_message(worker.say("thanks", "bye", thread_id=thread_id)) == "bye"
    said = card, "noted", "pay it", "one moment", "999", "paid", "all done", "thanks"
    assert worker.model.heard(*said)
    assert not worker.model.heard(THOUGHT)


def test_an_approval_moves_between_workers(worker, open_store, storage):
    pause(worker(open_store(storage=storage)))
    assert_goes_on(worker(open_store(storage=storage)))


def test_the_first_request_is_that_of_llm_call(model):
    controls = ng.ProviderControls()
    controls.max_output_tokens = 77
    for node in ("llm_call", PORTABLE):
        context = {"instructions": "be brief", "provider_controls": controls}
        Worker(model, None, node, **context).say("hello")
    assert model.requests[0] == model.requests[1]
    assert all(model.heard(text) for text in ("be brief", "77", "Pays an amount"))


def test_only_what_the_engine_cannot_send_plain_is_quoted(model, worker):
    pause(worker())
    worker().approve()
    quoted = model.heard("[You called a tool"), model.heard("[You replied")
    assert quoted == {
        "openai.chat": (False, False),
        "google.generate": (False, False),
        "anthropic.messages": (True, False),
    }.get(model.family, (True, True))
    assert len(model.requests) == 3


def test_resume_async(model, worker):
    pause(worker())
    other, model.euros = worker(), None

    async def main():
        return await other.engine.resume_async("chat", "yes")

    assert not asyncio.run(main()).interrupted
    assert other.tool.paid == [999]
    assert model.heard(CARD, "paid")


def test_a_fork_and_its_source_both_go_on(worker):
    pause(worker())
    worker().engine.fork("chat", "branch")
    assert_goes_on(worker(), "branch")
    assert_goes_on(worker())


def test_update_state(model, worker):
    pause(worker())
    worker().approve()
    note = {"role": "user", "content": "a note"}
    worker().engine.update_state("chat", {"messages": [note]})
    worker().say("again")
    assert model.heard("all done", "a note", "again")


def test_a_deploy_may_change_the_prompt_and_the_tools(model, worker):
    pause(worker(instructions="be brief"))
    assert_goes_on(worker(instructions="be kind"))
    assert model.heard("be kind") and not model.heard("be brief")
    worker(tools=[]).say("and now")
    assert model.heard("999", "paid", "and now") and not model.heard("Pays an amount")


def test_export_and_import(worker, store, elsewhere):
    pause(worker(store))
    exported = io.BytesIO()
    store.export_threads(exported, ["chat"])
    with PostgresCheckpointStore(elsewhere.url, 1) as other:
        other.import_threads(io.BytesIO(exported.getvalue()))
        assert_goes_on(worker(other))


def test_a_restore_from_pg_dump(worker, database):
    def run(program, *arguments, **options):
        program = Path(os.environ["NEOGRAPH_TEST_PG_BIN"], program)
        command = [program, "--dbname", database.url, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options)

    pause(worker())
    dump = run("pg_dump", "--schema", database.name).stdout
    database.run(f"DROP SCHEMA {database.name} CASCADE")
    run("psql", "--set=ON_ERROR_STOP=1", input=dump)
    assert_goes_on(worker())


def test_redaction_by_sql(model, worker, database, command):
    pause(worker())
    worker().approve()
    for table, column in (
        ("neograph_checkpoint_blobs", "blob_data"),
        ("neograph_checkpoints", "metadata"),
        ("neograph_checkpoint_writes", "writes_json"),
    ):
        redacted = f"replace({column}::text, '{CARD}', 'XXXX')::jsonb"
        database.run(f"UPDATE {table} SET {column} = {redacted}")
    assert not database.holds(CARD)
    command("verify")
    worker().say("again")
    assert model.heard("XXXX", "paid", "again") and not model.heard(CARD)


def test_with_keys_no_row_and_no_file_holds_the_text(model, database, spawn, tmp_path):
    program = """
import models, workers
os.chdir(sys.argv[1])
os.environ.update(HOME=sys.argv[1], TMPDIR=sys.argv[1])
with models.Model(sys.argv[2]) as model:
    def worker():
        return workers.Worker(model, PostgresCheckpointStore(URL, 1, keys=[bytes(32)]))
    worker().say(sys.argv[3], "a secret reply", euros=999)
    worker().approve()
    print(model.heard(sys.argv[3], "a secret reply", "paid"))
"""
    process = spawn(program, str(tmp_path), model.family, CARD)
    assert process.communicate() == ("True\n", "")
    assert not any(map(database.holds, (CARD, "a secret reply")))
    assert list(tmp_path.iterdir()) == []


def test_a_new_turn_cannot_pass_a_call_that_waits_for_approval(model, worker):
    pause(worker())
    with pytest.raises(ModelCallError, match="'call-2' has no result"):
        worker().say("pay 10 instead", euros=10)
    assert len(model.requests) == 2


def test_a_chat_goes_on_after_a_reply_that_is_all_reasoning(model, worker):
    assert last_message(worker().say("hello", "")) == ""
    assert last_message(worker().say("again", "hi")) == "hi"


def test_each_reply_has_its_tokens(worker):
    pause(worker())
    messages = channel(worker().approve(), "messages")
    replies = [message for message in messages if message["role"] == "assistant"]
    assert [reply["tokens"] for reply in replies] == [TOKENS] * 3


def test_events_are_those_of_llm_call(model):
    def events_of(node):
        worker, events, kinds = Worker(model, None, node), [], []
        config = worker.config("hi", on_provider_event=lambda e: kinds.append(e.kind))
        worker.engine.run_stream(
            config, lambda e: events.append((e.type, e.node_name, e.data))
        )
        token = ng.GraphEvent.Type.LLM_TOKEN
        tokens = [event[1:] for event in events if event[0] == token]
        return tokens, [event[:2] for event in events], kinds

    model.text = "one two three"
    ours = events_of(PORTABLE)
    assert ours[0] == [("model", "one"), ("model", " two"), ("model", " three")]
    assert ours == events_of("llm_call")


def test_a_later_turn_streams_once(model, worker):
    pause(worker())
    other, tokens, kinds = worker(), [], []
    other.approve()
    config = other.config("hi", on_provider_event=lambda e: kinds.append(e.kind))
    config.stream_mode = ng.StreamMode.TOKENS
    other.engine.run_stream(config, lambda event: tokens.append(event.data))
    assert tokens == ["all", " done"]
    assert kinds.count("Begin") == 1 and "Fail" not in kinds


def guarded(model, store, node=PORTABLE):
    """A worker whose model node has retries and a failure edge."""
    nodes = {name: {"type": "tool_dispatch"} for name in ("model", "tools", "rescue")}
    graph = {
        "schema_version": 1,
        "nodes": nodes,
        "failure_edges": [{"from": "model", "to": "rescue"}],
        "failure_exits": {"rescue": {}},
    }
    worker = Worker(model, store, node, graph=graph)
    policy = ng.RetryPolicy()
    policy.max_retries, policy.initial_delay_ms = 2, 1
    worker.engine.set_retry_policy(policy)
    return worker


@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_a_providers_error_ends_as_with_llm_call(model, status):
    def ending(worker):
        model.requests.clear()
        try:
            return worker.say("hello").failure_exited, len(model.requests)
        except RuntimeError as error:
            return str(error), len(model.requests)

    model.status = status
    for make in (Worker, guarded):
        ours = ending(make(model, None, PORTABLE))
        assert ours == ending(make(model, None, "llm_call"))
        assert ours[0] and ours[1] == 1


def test_a_chat_goes_on_after_a_providers_error(model, worker):
    worker().say("hello", "hi")
    model.status = 500
    with pytest.raises(RuntimeError):
        worker().say("lost")
    model.status = 200
    worker().say("again")
    assert model.heard("hello", "hi", "again")


@pytest.fixture
def answered(model):
    """The model does not answer until this is set, or the test ends."""
    answered = threading.Event()
    model.hold = lambda: answered.wait(PATIENCE) or answered.set()
    yield answered
    answered.set()


def test_cancelling_ends_the_call_and_takes_no_failure_edge(model, store, answered):
    token, hold = ng.CancelToken(), model.hold
    model.hold = lambda: (token.cancel(), hold())
    with pytest.raises(RuntimeError, match="(?i)cancel"):
        guarded(model, store).say("hello", cancel_token=token)
    assert not answered.is_set() and len(model.requests) == 1
    assert store.load_latest("chat") is None


def test_a_deadline_ends_the_call(worker, answered):
    worker = worker()
    with pytest.raises(RuntimeError, match="(?i)deadline"):
        worker.engine.run(worker.config("hello"), ng.RunMetadata(timeout_ms=300))
    assert not answered.is_set()


@pytest.mark.parametrize("counter", [None, ng.UsageAccumulator()])
def test_a_budget_is_refused(model, store, counter, tmp_path):
    worker = guarded(model, store)
    worker.archive = new_archive(model, tmp_path / "archive")
    with pytest.raises(ModelCallError, match="model_token_budget"):
        worker.say("hello", model_token_budget=1_000_000, usage=counter)
    assert model.requests == []


def test_a_budget_is_refused_without_an_archive(model, worker):
    with pytest.raises(ValueError, match="budget"):
        worker().say("hello", model_token_budget=1_000_000)
    assert model.requests == []


def test_a_registry_of_its_own(model):
    registry = ng.GraphRegistry()
    neograph_pg.register_nodes(registry)
    nodes = {**DEFINITION["nodes"], "model": {"type": PORTABLE}}
    context = ng.NodeContext(provider=model.provider(), model=NAME)
    graph = {**DEFINITION, "nodes": nodes}
    engine = ng.GraphEngine.compile(graph, context, registry=registry)
    assert last_message(engine.run(Worker(model, None).config("hello"))) == "ok"
    assert context.provider_controls.gemini_history_mode is None


def test_a_node_without_a_provider_says_so():
    nodes = {**DEFINITION["nodes"], "model": {"type": PORTABLE}}
    engine = ng.GraphEngine.compile({**DEFINITION, "nodes": nodes}, ng.NodeContext())
    with pytest.raises(ValueError, match="'model' has no provider"):
        engine.run(ng.RunConfig())


def test_the_docs_run_many_at_once(model, worker, docs):
    # The model answers none until it has been asked by all.
    worker, model.hold = worker(), threading.Barrier(8, timeout=PATIENCE).wait
    configs = [worker.config("hello", f"chat-{n}") for n in range(8)]
    results = asyncio.run(docs["run_all"](worker.engine, configs))
    assert [last_message(result) for result in results] == ["ok"] * 8


def test_cancelling_a_task_ends_its_call(model, worker, answered):
    worker, hold = worker(), model.hold

    async def main():
        loop = asyncio.get_running_loop()
        model.hold = lambda: (loop.call_soon_threadsafe(lambda: run.cancel()), hold())
        run = worker.engine.run_async(worker.config("hello"))
        await asyncio.wait([run])
        # Python nodes take turns, so this one starts only when the other has ended.
        model.hold = lambda: None
        return run.cancelled(), await worker.engine.run_async(worker.config("again"))

    cancelled, result = asyncio.run(main())
    assert cancelled and len(channel(result, "messages")) == 2
    assert not answered.is_set()


def test_an_attempt_that_runs_out_of_time_is_retried(model, answered):
    worker = guarded(model, None)
    worker.engine.set_node_attempt_timeout_ms("model", 100)
    events = []
    result = worker.engine.run_stream(
        worker.config("hello"),
        lambda event: events.append((event.type, event.node_name)),
    )
    assert result.failure_exited and not answered.is_set()
    assert events.count((ng.GraphEvent.Type.NODE_START, "model")) == 3


def test_the_docs_continue_a_chat_whose_archive_is_lost(
    model, worker, store, docs, tmp_path
):
    pause(worker(node="llm_call", archive=new_archive(model, tmp_path / "archive")))
    shutil.rmtree(tmp_path / "archive")
    with pytest.raises(ValueError, match="custody"):
        worker().approve()
    docs["make_portable"](store, "chat")
    assert_goes_on(worker(instructions="a new prompt"))


def test_the_docs_continue_a_budgeted_chat_in_a_new_thread(
    provider_peer, tmp_path, store, docs
):
    chat = Chat(provider_peer, tmp_path, budget=100_000_000)
    chat.say(store, "hello", "hi")
    docs["make_portable"](store, "chat", "new")
    with Model("openai.chat") as model:
        Worker(model, store).say("again", thread_id="new")
        assert model.heard("hello", "hi", "again")


def test_the_readme_chats_as_written(database):
    (program,) = code_blocks("README.md")
    with Model("openai.chat") as model:
        settings = {"MODEL_URL": model.url, "MODEL": NAME, "MODEL_KEY": "no-key"}
        for model.text, said in ("hi", "hello"), ("bye", "thanks"):
            printed = subprocess.check_output(
                [sys.executable, "-c", program, said],
                env={**os.environ, **settings, "DATABASE_URL": database.url},
                text=True,
            )
            assert printed == f"{model.text}\n"
        assert model.heard("hello", "hi", "thanks")
