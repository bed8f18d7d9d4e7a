"""What upkeep makes of the threads of budgeted runs and of Programs, as the engine writes them."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import neograph_engine as ng
import pytest
from chats import Chat
from database import PATIENCE
from graphs import node


@pytest.fixture
def chat(provider_peer, tmp_path):
    return Chat(provider_peer, tmp_path, budget=100_000_000)


def states(store):
    return [(thread.state, thread.waiting_at) for thread in store.threads()]


def test_a_budget_s_first_turn_is_unfinished_while_it_runs(chat, store):
    chat.peer.release.clear()

    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(chat.say, store, "hello")
        try:
            assert chat.peer.started.wait(PATIENCE)
            assert states(store) == [("unfinished", None)]
            assert store.threads(state="waiting") == []
        finally:
            chat.peer.release.set()
        turn.result()
    assert states(store) == [("finished", None)]


def test_a_budget_s_first_turn_that_failed_is_unfinished_and_expires(
    chat, store, database
):
    chat.peer.status = 500
    with pytest.raises(RuntimeError):
        chat.say(store, "hello")
    assert states(store) == [("unfinished", None)]
    assert store.threads(state="waiting") == []

    database.run(
        "UPDATE neograph_checkpoints SET ngpg_saved_at = now() - interval '2 hours'"
    )
    assert store.expire(3600).threads == 1
    assert store.load_latest("chat") is None


PROGRAM = """
export function define() {
  const graph = ng.graph("steps").channel("log", {reducer: "append", initial: []});
  const names = ["first", "one", "two", "three", "four", "five"];
  names.forEach((name) => graph.node(name, {type: "KIND"}));
  names.slice(1).forEach((name, before) => graph.edge(names[before], name));
  return graph.entry("first").exit("five").interruptBefore("one");
}
export function* main(input) {
  return (yield ng.callCore("steps", input, "steps:main")).log;
}
"""


def pause_and_resume_a_program(folder):
    """Gives the result at the pause, and the one five steps later."""
    kind = node(lambda name, _: [ng.ChannelWrite("log", [name])])["type"]
    digest = "sha256:" + hashlib.sha256(b"test").hexdigest()
    registry = ng.ProgramRegistryBuilder()
    registry.add_registered_node(kind, "1.0.0", digest)
    registry.add_registered_reducer("append", "1.0.0", digest)
    budget = ng.ProgramRunBudget()
    budget.wall_time_ms = PATIENCE * 1000
    budget.max_core_steps = budget.max_program_operations = 20
    budget.model_tokens = budget.monetary_microunits = 1
    budget.max_concurrency = budget.max_dynamic_compiles = 1
    host = ng.LocalProgramHost(
        registry.build(), "owner", budget, sqlite_directory=str(folder)
    )
    source = ng.ProgramSource.from_javascript("a.js", PROGRAM.replace("KIND", kind))
    paused = host.run(host.compile_admit(source, budget), {}, budget)
    return paused, host.resume(paused.run_id, "yes").wait()


def test_prune_keeps_the_checkpoint_that_a_program_s_record_names(store, tmp_path):
    paused, ended = pause_and_resume_a_program(tmp_path)
    assert len(ended.execution_trace) == 5
    # From Python a Program cannot be given a store, so its checkpoints are copied from SQLite.
    # Until the run ends, its record names the checkpoint of the pause.
    named = paused.checkpoint
    own = ng.SqliteCheckpointStore(str(tmp_path / "checkpoints.db"))
    history = own.list(named.core_thread_id)
    assert [saved.id for saved in history].index(named.checkpoint_id) == 5
    for saved in reversed(history):
        store.save(saved)

    store.prune(2)
    assert store.load_by_id(named.checkpoint_id)
    assert store.load_by_id(ended.checkpoint.checkpoint_id)
