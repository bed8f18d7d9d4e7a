"""The class as a Python program calls it."""

import inspect
import io
import json
import pickle
from datetime import timedelta

import neograph_engine as ng
import neograph_pg
import pytest
from database import eventually, failing_as
from graphs import approval, channel, checkpoint, fields, order, receipt, value_of
from neograph_pg import CheckpointError, PostgresCheckpointStore, Removed


def test_it_takes_the_engines_arguments_and_has_its_properties(database):
    with PostgresCheckpointStore(conn_str=database.url, pool_size=3) as store:
        assert isinstance(store, ng.CheckpointStore)
        assert (store.pool_size, store.reconnect_count) == (3, 0)
        assert database.backends() == 3
    eventually(lambda: database.backends() == 0)
    store.close()
    with pytest.raises(CheckpointError) as failure:
        store.load_latest("thread")
    assert (failure.value.kind, failure.value.sqlstate) == ("closed", None)


def test_a_store_that_is_dropped_ends_its_connections(database):
    engine = approval(PostgresCheckpointStore(database.url, 2))
    assert engine.run(order("thread")).interrupted
    del engine
    eventually(lambda: database.backends() == 0)


def test_a_second_run_resumes_with_its_own_values(open_store, storage):
    for text in ("pay 10", "pay 999"):
        assert (
            approval(open_store(storage=storage)).run(order("thread", text)).interrupted
        )
        result = approval(open_store()).resume("thread", "yes")
        assert channel(result, "log") == receipt(text)


def test_every_field_loads_as_it_was_saved(open_store, storage):
    saved = checkpoint("thread", {"z": [1.5, -0.0, 2**63], "a": "nul \0 and 🙂"})
    saved.channel_values = {
        **saved.channel_values,
        "provider_outcomes": [{"b": 1, "a": 2}],
    }
    saved.metadata = {"z": 1, "a": None}
    saved.next_nodes, saved.barrier_state = ["b", "a"], {"join": {"a"}}
    saved.interrupt_phase = ng.CheckpointPhase.Before
    open_store(storage=storage).save(checkpoint=saved)
    reader = open_store()
    loads = [
        reader.load_latest("thread"),
        reader.load_by_id(saved.id),
        *reader.list("thread"),
    ]
    assert [fields(loaded) for loaded in loads] == [fields(saved)] * 3
    assert reader.load_by_id("another") is None


def test_state_that_is_deeper_than_the_engine_parses_by_default_loads(store):
    deep = 0
    for _ in range(254):
        deep = [deep]
    engine = approval(store)
    engine.run(order("thread", deep))
    assert not engine.resume("thread", "yes").interrupted


def test_pending_writes_keep_their_order_until_cleared(store):
    for task_id in "ba":
        write = ng.PendingWrite()
        write.task_id, write.writes = task_id, [{"channel": "log", "value": task_id}]
        store.put_writes("thread", "parent", write)
    assert [
        write.writes[0]["value"] for write in store.get_writes("thread", "parent")
    ] == ["b", "a"]
    store.clear_writes("thread", "parent")
    assert store.get_writes("thread", "parent") == []


def test_looking_and_removing(store):
    saved = None
    for number in range(3):
        saved = checkpoint("a", number, saved)
        saved.metadata = {"number": number}
        store.save(saved)
    store.save(checkpoint("b", 0))

    assert [(t.thread_id, t.checkpoints) for t in store.threads()] == [
        ("a", 3),
        ("b", 1),
    ]
    assert store.threads(after="a", limit=1) == store.threads(prefix="b")
    (entry,) = store.history("a", metadata={"number": 2})
    assert (entry.id, entry.metadata) == (saved.id, {"number": 2})
    assert entry.changed_channels == ["value"]
    assert entry.interrupt_phase == ng.CheckpointPhase.Completed
    assert [entry.step for entry in store.history("a", before=saved.id)] == [1, 0]

    assert (
        store.prune(1, dry_run=True) == store.prune(1, thread_id="a") == Removed(1, 2)
    )
    assert value_of(store.load_latest("a")) == 2
    assert store.expire(timedelta(days=1)) == Removed(0, 0)
    eventually(lambda: store.expire(0.001, dry_run=True) == Removed(2, 2))
    assert store.blob_count() > 0
    store.drop_schema()
    assert store.blob_count() == 0
    assert store.stats().calls > store.stats().errors == 0


def test_metadata_and_patches_come_back_exact_at_the_deepest_nesting(store):
    core = {"z": -0.0, "a": 2**63, "nul": "\0"}

    def innermost(value):
        depth = 1
        while isinstance(value, list):
            (value,), depth = value, depth + 1
        return depth, repr(value)

    # The engine takes nothing this deep from Python, but a C++ worker may have saved it.
    saved, file = checkpoint("thread", 123456789), io.StringIO()
    saved.metadata = 123456789
    store.save(saved)
    store.export_threads(file, ["thread"])
    store.delete_thread("thread")
    deep = json.dumps("[" * 999 + json.dumps(core) + "]" * 999)[1:-1]
    store.import_threads(io.StringIO(file.getvalue().replace("123456789", deep)))

    (entry,) = store.history("thread")
    assert innermost(entry.metadata) == (1000, repr(core))
    channels = store.diff("thread").patch[0]["value"]
    assert innermost(channels["value"]["value"]) == (1000, repr(core))


@pytest.mark.parametrize("bad", ["\ud800", b"\xc3"])
def test_an_argument_that_is_not_utf8_is_named(store, bad):
    with failing_as("invalid_input", "prefix is not UTF-8"):
        store.threads(prefix=bad)
    with failing_as("invalid_input", "thread_ids is not UTF-8"):
        store.delete_threads([bad])
    with failing_as("invalid_input", "thread_id is not UTF-8"):
        store.claim(bad)


def test_a_prefix_limits_prune_and_expire(store):
    for thread_id in ("acme/1", "other/1"):
        approval(store).run(order(thread_id))
        approval(store).resume(thread_id, "yes")
    kept = len(store.list("other/1"))
    assert store.prune(1, prefix="acme/") == Removed(1, kept - 1)
    eventually(lambda: store.expire(0.001, prefix="acme/") == Removed(1, 1))
    assert [(t.thread_id, t.checkpoints) for t in store.threads()] == [
        ("other/1", kept)
    ]


@pytest.mark.parametrize(
    "durability, writes_wait", [("everything", True), ("checkpoints", False)]
)
def test_durability_says_which_commits_wait(
    open_store, database, durability, writes_wait
):
    store = open_store(durability=durability)
    for table in ("neograph_checkpoints", "neograph_checkpoint_writes"):
        database.run(
            f"ALTER TABLE {table} ADD waited bool DEFAULT current_setting('synchronous_commit') <> 'off'"
        )
    store.save(checkpoint("thread", 1))
    store.put_writes("thread", "parent", ng.PendingWrite())
    assert database.run("SELECT waited FROM neograph_checkpoints")
    assert database.run("SELECT waited FROM neograph_checkpoint_writes") is writes_wait


def test_a_failure_has_its_kind_from_the_store_and_from_the_engine(
    open_store, database
):
    store = open_store(timeout=timedelta(milliseconds=500))
    database.block()
    with failing_as("timeout"):
        store.load_latest("thread")
    with failing_as("timeout"):
        approval(store).resume("thread", "yes")


def test_the_servers_code_survives_pickling(store, database):
    database.run("ALTER TABLE neograph_checkpoints ADD CHECK (step < 0)")
    with pytest.raises(RuntimeError) as failure:
        store.save(checkpoint("thread", 1))
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (copy.kind, copy.sqlstate, str(copy)) == (
        "database",
        "23514",
        str(failure.value),
    )


@pytest.mark.parametrize(
    "options, kind",
    [
        ({"pool_size": 0}, ValueError),
        ({"pool_size": -1}, ValueError),
        ({"pool_size": 2**70}, ValueError),
        ({"pool_size": "8"}, TypeError),
        ({"password": "hunter2"}, TypeError),
        ({"on_call": 1}, TypeError),
        ({"keys": [b"hunter2"]}, ValueError),
        ({"keys": ["hunter2"]}, TypeError),
        ({"keys": iter([bytes(32)])}, TypeError),
        ({"accept_plain": "false"}, TypeError),
        ({"storage": "encrypted"}, ValueError),
        ({"durability": "none"}, ValueError),
        ({"storage": "small"}, ValueError),
        ({"timeout": 0}, ValueError),
        ({"timeout": float("nan")}, ValueError),
        ({"timeout": float("inf")}, ValueError),
        ({"timeout": "30s"}, TypeError),
    ],
)
def test_a_bad_option_is_named_and_the_password_is_not(database, options, kind):
    with pytest.raises(kind, match=next(iter(options))) as failure:
        PostgresCheckpointStore(database.url + "&password=hunter2", **options)
    assert "hunter2" not in str(failure.value)


def test_everything_public_has_a_docstring():
    members = inspect.getmembers(PostgresCheckpointStore)
    members += inspect.getmembers(neograph_pg, inspect.isclass)
    assert [
        name for name, member in members if name[0] != "_" and not member.__doc__
    ] == []
