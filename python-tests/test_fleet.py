"""The approvals inbox, diffs, and moving runs between databases, with the real engine."""

import io

import neograph_engine as ng
import pytest
from chats import Chat, last_message
from database import Database, eventually, failing_as
from graphs import approval, ask, channel, definition, node, note, order, receipt
from neograph_pg import Fate, PostgresCheckpointStore, Removed, Transferred


@pytest.fixture
def elsewhere():
    database = Database()
    with PostgresCheckpointStore(database.url, 2, keys=[bytes(32)]) as store:
        yield store
    database.drop()


def nested(store):
    """An engine whose runs pause in a subgraph, beside a node that has finished."""
    child = {"type": "subgraph", "definition": definition({"approve": node(ask)})}
    graph = definition({"order": node(note)}, {"child": child, "check": node(note)})
    return ng.GraphEngine.compile(graph, ng.NodeContext(), store)


def test_the_inbox_lists_each_waiting_run_once(store):
    nested(store).run(order("a"))
    for thread_id in "bc":
        approval(store).run(order(thread_id))
    approval(store).resume("c", "yes")
    with pytest.raises(ZeroDivisionError):
        approval(store).run(order("d"))
        approval(store, lambda *_: 1 / 0).resume("d", "yes")

    with store.claim("b"):
        families = store.threads(families=True)
    assert [
        (f.thread_id, f.state, f.waiting_at, f.subgraphs, f.claimed) for f in families
    ] == [
        ("a", "waiting", "child", 1, False),
        ("b", "waiting", "approve", 0, True),
        ("c", "finished", None, 0, False),
        ("d", "unfinished", None, 0, False),
    ]
    inbox = store.threads(families=True, state="waiting")
    assert [family.thread_id for family in inbox] == ["a", "b"]
    root, child = store.threads(family_of="a")
    assert (root.thread_id, child.waiting_at) == ("a", "approve")


def test_a_dry_run_names_what_would_go_and_why_the_rest_stays(store):
    for thread_id in ("acme/done", "acme/waiting", "other"):
        approval(store).run(order(thread_id))
    approval(store).resume("acme/done", "yes")
    expected = {Fate("acme/done", 4, None), Fate("acme/waiting", 0, "waiting")}
    eventually(
        lambda: set(store.expire(0.001, prefix="acme/", dry_run=True).fates) == expected
    )

    assert store.delete_threads(prefix="acme/", dry_run=True) == Removed(2, 6)
    assert store.delete_threads(prefix="acme/") == Removed(2, 6)
    with pytest.raises(TypeError, match="list"):
        store.delete_threads("other")
    with failing_as("invalid_input"):
        store.delete_threads(prefix="")
    assert store.delete_threads(["other"]) == Removed(1, 2)


def test_a_diff_says_what_a_step_changed(store):
    approval(store).run(order("order-7"))
    approval(store).resume("order-7", "yes")
    latest, parent, *_, first = store.list("order-7")
    diff = store.diff("order-7")
    assert (diff.from_id, diff.to_id) == (parent.id, latest.id)
    assert {
        "op": "add",
        "path": "/channels/log/value/2",
        "value": "pay: pay 999",
    } in diff.patch
    assert store.diff("order-7", latest.id[:20], latest.id[:20]).patch == []
    assert store.diff("order-7", to_id=first.id).from_id is None


@pytest.mark.parametrize("kind", [io.BytesIO, io.StringIO])
def test_a_run_that_waits_in_a_subgraph_resumes_after_a_move(store, elsewhere, kind):
    for thread_id in ("moved", "stays"):
        nested(store).run(order(thread_id, "pay 999 €" * 10_000))
    file = kind()
    exported = store.export_threads(file, ["moved"])
    assert exported.families == 1 and exported.pending_writes > 0
    for expected in (exported, Transferred(0, 0, 0, unchanged=1)):
        file.seek(0)
        assert elsewhere.import_threads(file) == expected
    assert not elsewhere.load_latest("stays")
    here, there = (nested(place).resume("moved", "yes") for place in (store, elsewhere))
    assert channel(there, "log") == channel(here, "log")
    file.seek(0)
    with failing_as("conflict", "moved"):
        elsewhere.import_threads(file)


def test_a_budget_moves_with_its_chat(store, elsewhere, provider_peer, tmp_path):
    chat = Chat(provider_peer, tmp_path, 100_000_000)
    chat.ask_to_pay(store, 999)
    file = io.BytesIO()
    store.export_threads(file, prefix="")
    file.seek(0)
    elsewhere.import_threads(file)
    assert elsewhere.requires_managed_budget("chat")
    assert last_message(chat.approve(elsewhere)) == "done"


def test_a_files_own_error_is_raised_and_a_bad_line_is_named(store, elsewhere):
    approval(store).run(order("order-7"))
    closed = io.BytesIO()
    closed.close()
    with pytest.raises(ValueError, match="closed file"):
        store.export_threads(closed, ["order-7"])
    with pytest.raises(ValueError, match="closed file"):
        store.import_threads(closed)

    file = io.StringIO()
    store.export_threads(file, ["order-7"])
    lines = file.getvalue().splitlines()
    with failing_as("invalid_input", "line 3"):
        elsewhere.import_threads(io.StringIO("\n".join([*lines[:2], "{", *lines[2:]])))
    assert elsewhere.threads() == []
    assert channel(approval(store).resume("order-7", "yes"), "log") == receipt()
