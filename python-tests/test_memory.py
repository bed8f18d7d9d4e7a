"""The long-term memory, as an engine's nodes and the application use it."""

import gc
import importlib.util
import io
import re
import shlex
import threading
from datetime import timedelta

import neograph_engine as ng
import pytest
from conftest import ENGINE_TESTS, HERE
from database import eventually, failing_as
from graphs import checkpoint, node
from neograph_pg import Memory, PostgresCheckpointStore, Removed, Transferred


class CountedMemory(Memory):
    """`len` is all that the engine's own store has beyond the interface."""

    def __len__(self):
        return len(self.search([]))


def engine_of(work):
    definition = {
        "name": "visits",
        "channels": {},
        "nodes": {"remember": node(work)},
        "edges": [
            {"from": "__start__", "to": "remember"},
            {"from": "remember", "to": "__end__"},
        ],
    }
    return ng.GraphEngine.compile(definition, ng.NodeContext())


def engine_tests_of_a_store():
    spec = importlib.util.spec_from_file_location("p", ENGINE_TESTS / "test_parity.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return [
        pytest.param(test, id=name)
        for name, test in vars(module).items()
        if name.startswith("test_") and "InMemoryStore" in test.__code__.co_names
    ]


@pytest.mark.parametrize("test", engine_tests_of_a_store())
def test_the_engines_own_test_passes(test, store, monkeypatch):
    monkeypatch.setattr(ng, "InMemoryStore", lambda: CountedMemory(store))
    test()
    assert store.stats().calls > 0


def test_values_are_converted_as_the_engines_store_converts_them(store):
    ours, theirs = store.memory(), ng.InMemoryStore()
    for value in [None, "\0é", 2**70, (1, 1.0, True), {"z": {}, 1: timedelta(1)}]:
        for memory in ours, theirs:
            memory.put(ns=["a\0", ""], key="k", value=value)
        got, wanted = (it.get(ns=["a\0", ""], key="k") for it in (ours, theirs))
        assert isinstance(got, ng.StoreItem)
        assert repr((got.ns, got.value)) == repr((wanted.ns, wanted.value))


def test_a_node_has_every_method_and_the_engine_keeps_the_store_open(database):
    def remember(_, given):
        memory = given.ctx.store
        seen = memory.get(["visits"], "count")
        count, version = (seen.value, seen.version) if seen else (0, 0)
        memory.put(["visits"], "count", count + 1, ttl=3600, if_version=version)
        return []

    for visit in (1, 2):
        engine = engine_of(remember)
        engine.set_store(PostgresCheckpointStore(database.url, 1).memory())
        gc.collect()
        engine.run(ng.RunConfig(thread_id=f"visit-{visit}"))
        assert engine.get_store().get(["visits"], "count").value == visit
    del engine
    gc.collect()
    eventually(lambda: database.backends() == 0)


def test_filters_and_pages_work_under_keys(open_store, database):
    memory = open_store(keys=[bytes(32)]).memory()
    for n in (1, 9, 10, 11):
        memory.put(("users", "7"), f"k{n:02}", {"n": n, "note": "private"})
    assert not database.holds("private")
    query = {"filter": {"n": {"$gte": 9}}, "limit": 2}
    first = memory.search(["users"], **query)
    second = memory.search(["users"], **query, after=first[-1])
    assert [[it.value["n"] for it in page] for page in (first, second)] == [
        [9, 10],
        [11],
    ]
    assert memory.delete_namespace(["users"]) == 4
    assert memory.list_namespaces() == []


def test_an_item_is_gone_after_its_ttl(store):
    memory = store.memory()
    memory.put(["n"], "long", 1, ttl=timedelta(hours=1))
    memory.put(["n"], "short", 1, ttl=0.001)
    eventually(lambda: memory.get(["n"], "short") is None)
    [item] = memory.search([])
    assert (item.key, item.expires_at) == ("long", item.updated_at + 3_600_000)


def test_bad_arguments_are_named(store):
    memory = store.memory()
    with pytest.raises(TypeError, match="ns must be a list of str"):
        memory.put("users", "k", 1)
    with pytest.raises(TypeError, match="each of ns must be a str, not int"):
        memory.get(["users", 7], "k")
    with failing_as("invalid_input", "NaN"):
        memory.put([], "k", float("nan"))
    with failing_as("invalid_input", "ttl"):
        memory.put([], "k", 1, ttl=0)
    with failing_as("invalid_input", r"\$like"):
        memory.search([], filter={"a": {"$like": "x"}})
    with failing_as("conflict"):
        memory.put([], "k", 1, if_version=5)
    assert memory.search([]) == []


def test_a_call_that_waits_lets_other_threads_run(store, database):
    lock = "SELECT pg_advisory_{}(hashtextextended('memory waits ', 0))"
    database.run(lock.format("lock"))
    putter = threading.Thread(target=store.memory().put, args=(["waits"], "k", 1))
    putter.start()
    eventually(database.blocked)
    database.run(lock.format("unlock"))
    putter.join()
    assert store.memory().get(["waits"], "k").value == 1


def test_one_call_exports_a_customer_and_one_erases_them(store):
    memory, customer = store.memory(), {"prefix": "7/", "namespace": ["users", "7"]}
    store.save(checkpoint("7/chat", 1))
    memory.put(["users", "7"], "diet", "tea")
    memory.put(["users", "77"], "diet", "coffee")
    exported = io.BytesIO()
    assert store.export_threads(exported, **customer) == Transferred(1, 1, 0, items=1)
    assert store.delete_threads(**customer) == Removed(1, 1, items=1)
    assert [item.value for item in memory.search([])] == ["coffee"]
    assert store.import_threads(io.BytesIO(exported.getvalue())).items == 1
    assert memory.get(["users", "7"], "diet").value == "tea"


def test_the_manuals_recipes_run_as_written(store, command):
    manual = (HERE.parent / "docs/memory.md").read_text()
    names = {"store": store, "engine": engine_of(lambda *_: [])}
    for recipe in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(recipe, names)  # noqa: S102
    assert names["memory"].get(["users", "7"], "visits").value == 1
    for line in re.findall(r"^neograph-pg (.*)", manual, re.MULTILINE):
        assert command(*shlex.split(line))
    assert names["memory"].search([]) == []
