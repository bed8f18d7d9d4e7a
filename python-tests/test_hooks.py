"""The password callback, and the hook that is told of each call."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from database import eventually
from graphs import approval, checkpoint, order
from neograph_pg import CheckpointError, PostgresCheckpointStore
from psycopg.conninfo import conninfo_to_dict, make_conninfo


def test_each_new_connection_asks_for_the_password(database):
    settings, logins = conninfo_to_dict(database.url), []

    def password(login):
        logins.append(login)
        return settings.get("password", "")

    url = make_conninfo(database.url, password="expired")
    with PostgresCheckpointStore(url, 1, password=password) as store:
        engine = approval(store)
        engine.run(order("thread"))
        (first,) = logins
        assert (first.host, first.user) == (settings["host"], settings["user"])
        database.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s",
            database.name,
        )
        eventually(lambda: database.backends() == 0)
        # The engine holds the GIL in this call, and the callback needs it.
        assert engine.get_state("thread")
        assert logins == [first, first]


@pytest.mark.parametrize(
    "password, words",
    [(lambda _: {}["token"], "KeyError: 'token'"), (lambda _: b"hunter2", "not bytes")],
)
def test_a_password_callback_that_fails_says_why(open_store, password, words):
    with pytest.raises(CheckpointError, match=words) as failure:
        open_store(password=password)
    assert failure.value.kind == "connection"
    assert "hunter2" not in str(failure.value)


def test_the_hook_is_told_of_the_engines_calls_and_never_of_values(open_store):
    calls = []
    store = open_store(on_call=calls.append)
    approval(store).run(order("thread", "card 4111"))
    assert len(calls) == store.stats().calls
    assert "save" in {call.operation for call in calls}
    assert {(call.thread_id, call.outcome) for call in calls} == {("thread", "ok")}
    assert all(call.bytes > 0 for call in calls if call.operation == "save")
    assert "4111" not in repr(calls)

    with pytest.raises(CheckpointError):
        store.list("thread", -1)
    store.blob_count()
    assert [(call.thread_id, call.outcome) for call in calls[-2:]] == [
        ("thread", "invalid_input"),
        (None, "ok"),
    ]


def test_the_hook_tells_a_lock_from_a_queue(open_store, database):
    calls = {}
    store = open_store(1, on_call=lambda call: calls.update({call.thread_id: call}))
    database.block()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(store.load_latest, "locked")
        eventually(database.blocked)
        pool.submit(store.load_latest, "queued")
        eventually(lambda: store.stats().calls_waiting)
        start = time.monotonic()
        assert database.blocked()
        held = timedelta(seconds=time.monotonic() - start)
        database.unblock()
    assert calls["locked"].on_server >= held
    assert calls["queued"].waiting >= held


def test_a_hook_that_raises_is_reported_and_fails_no_call(open_store, monkeypatch):
    reported = []
    monkeypatch.setattr(
        sys, "unraisablehook", lambda fault: reported.append(fault.exc_type)
    )
    open_store(on_call=lambda _: 1 / 0).save(checkpoint("thread", 1))
    assert reported == [ZeroDivisionError]
