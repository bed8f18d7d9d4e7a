"""`sweep-archive` removes the records of real `llm_call` chats that nothing needs, and no others."""

import fcntl
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import archives
import neograph_engine as ng
import pytest
from archives import BUDGET, TIMEOUT, approve, fail_to_save, holds, names
from chats import DEFINITION, Chat, gate, last_message
from database import Database, eventually, failing_as
from neograph_pg import PostgresCheckpointStore
from workers import Worker, new_archive

KEY = bytes(range(32))

# Fixtures.
model, folder, worker = archives.model, archives.folder, archives.worker
sweeper, cli = archives.sweeper, archives.cli


@pytest.fixture
def erased(worker, store, folder):
    """Two chats of a day ago, of which "gone" has been erased. Gives the folder's files."""
    worker(store).say("hello", "hi")
    worker(store).say("a secret", "a secret reply", thread_id="gone")
    store.delete_thread("gone")
    age(folder)
    return names(folder)


def age(folder):
    for path in folder.iterdir():
        os.utime(path, (time.time() - 86400,) * 2)


@pytest.mark.parametrize("options", [{}, {"storage": "compact"}, {"keys": [KEY]}])
def test_erasing_and_pruning_reach_the_disk(worker, open_store, folder, options):
    store = open_store(timeout=TIMEOUT, **options)
    for text in ("one", "two", "three"):
        worker(store).say(text)
    assert worker(store).say("pay it", euros=999).interrupted
    worker(store).say("a secret", thread_id="gone")
    store.delete_thread("gone")
    store.prune(1)
    age(folder)
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}

    planned = store.sweep_archive(folder, dry_run=True)
    assert names(folder) == sizes.keys() and holds(folder, "a secret")
    swept = store.sweep_archive(folder)
    removed = sizes.keys() - names(folder)
    assert swept == planned
    assert (swept.removed, swept.bytes) == (len(removed), sum(map(sizes.get, removed)))
    assert (swept.named, swept.recent) == (len(names(folder)), 0)
    assert not holds(folder, "a secret")

    assert last_message(approve(worker(store), store)) == "all done"
    assert worker(store).model.heard("one", "two", "three", "pay it", "paid")


def test_every_checkpoint_keeps_its_records(worker, store, sweeper, folder, cli):
    for text in ("one", "two"):
        worker(store).say(text, euros=999)
        approve(worker(store), store)
    age(folder)
    assert sweeper.sweep_archive(folder).removed > 0
    assert cli("verify", "--archive", folder)[0] == 0
    first = store.list("chat")[-1].id
    resumed = worker(store)
    assert resumed.engine.resume_from(resumed.config(), first).interrupted
    # Only the database names records, so keeping what it names is enough.
    assert not holds(folder, "spna3:")


def test_a_pending_write_keeps_its_record(
    model, worker, store, sweeper, folder, database
):
    assert worker(store).say("pay it", euros=999).interrupted
    first = worker(store)
    fail_to_save(first, store, database)
    age(folder)
    assert sweeper.sweep_archive(folder).removed > 0
    second = worker(store)
    assert last_message(approve(second, store)) == "all done"
    assert (first.tool.paid, second.tool.paid) == ([999], [])


def test_a_budget_keeps_its_records(provider_peer, tmp_path, store, sweeper, database):
    chat, folder = Chat(provider_peer, tmp_path, BUDGET), tmp_path / "custody/records"
    chat.say(store, "hello")
    chat.ask_to_pay(store, 999)
    store.prune(1)
    age(folder)
    assert sweeper.sweep_archive(folder).removed > 0
    of_effects = database.run(
        "SELECT array_agg(substr(effect_json #>> '{outcome,native_archive_reference}', 7))"
        " FROM neograph_checkpoint_managed_budget_effects"
    )
    assert len(of_effects) == 2 and names(folder) >= set(of_effects)
    assert last_message(chat.approve(store)) == "done"


def test_a_paused_subgraph_keeps_its_records(worker, store, sweeper, folder):
    def outer():
        made = worker(store)
        graph = {
            "name": "outer",
            "channels": DEFINITION["channels"],
            "nodes": {"inner": {"type": "subgraph", "definition": DEFINITION}},
            "edges": [
                {"from": ng.START_NODE, "to": "inner"},
                {"from": "inner", "to": ng.END_NODE},
            ],
        }
        made.engine = ng.GraphEngine.compile(graph, made.context, store)
        made.engine.set_tool_gate(gate)
        return made

    outer().say("hello")
    outer().say("a secret", thread_id="gone")
    store.delete_thread("gone")
    assert outer().say("pay it", euros=999).interrupted
    store.prune(1)
    sweeper.sweep_archive(folder, older_than=0)
    assert not holds(folder, "a secret")
    resumed = outer()
    assert last_message(approve(resumed, store)) == "all done"
    assert resumed.model.heard("hello", "pay it")


def test_recent_records_stay(worker, store, sweeper, folder, erased):
    worker(store).say("just now", thread_id="new")
    store.delete_thread("new")
    assert sweeper.sweep_archive(folder).recent > 0
    assert holds(folder, "just now") and not holds(folder, "a secret")
    assert sweeper.sweep_archive(folder, older_than=0).recent == 0
    assert not holds(folder, "just now")


def test_what_a_killed_writer_left_is_removed(sweeper, folder, erased):
    (folder / f".pending-{'a' * 64}").write_text("half of a secret")
    age(folder)
    sweeper.sweep_archive(folder)
    assert not holds(folder, "a secret")


def test_an_old_record_that_a_run_takes_up_again_stays(
    worker, store, folder, database, open_store, erased
):
    """The run stores the same as an old record that nothing names, after the sweep has begun."""
    sweeper = open_store(timeout=TIMEOUT)
    message = [ng.ProviderMessage(ng.ProviderRole.User, [ng.Text("again")])]
    archive = worker(store).archive
    reference = archive.save(message, "channel-write:messages")
    age(folder)
    database.block()
    with ThreadPoolExecutor() as threads:
        sweep = threads.submit(sweeper.sweep_archive, folder)
        eventually(database.blocked)
        assert archive.save(message, "channel-write:messages") == reference
        database.unblock()
    assert sweep.result().recent == 1 and not holds(folder, "a secret")
    assert reference.removeprefix("spna3:") in names(folder)


def test_sweeps_beside_runs_that_repeat_one_another(
    worker, store, sweeper, folder, cli
):
    worker(store).say("hello", thread_id="kept")
    stop, chatter = threading.Event(), worker(store)

    def chat():
        while not stop.is_set():
            store.delete_thread("chat")
            chatter.say("hello")
            assert chatter.say("pay it", euros=999).interrupted
            store.prune(1)
            assert last_message(approve(chatter, store)) == "all done"

    with ThreadPoolExecutor() as threads:
        chats = threads.submit(chat)
        try:
            removed = [sweeper.sweep_archive(folder, older_than=0) for _ in range(3)]
        finally:
            stop.set()
    chats.result()
    assert sum(swept.removed for swept in removed) > 0
    assert cli("verify", "--archive", folder)[0] == 0


def test_nothing_goes_while_the_engine_holds_the_folder(sweeper, folder, erased):
    held = os.open(folder, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with failing_as("timeout", "locked"):
        sweeper.sweep_archive(folder)
    os.close(held)
    assert names(folder) == erased


def test_a_missing_key_is_refused(worker, open_store, sweeper, folder, erased):
    worker(open_store(keys=[KEY])).say("hello", thread_id="sealed")
    before = names(folder)
    other_key = open_store(timeout=TIMEOUT, keys=[bytes(32)], accept_plain=True)
    for store in (sweeper, other_key):
        with failing_as("key"):
            store.sweep_archive(folder)
    assert names(folder) == before


def test_a_damaged_row_is_refused(sweeper, folder, database, erased):
    database.run("DELETE FROM neograph_checkpoint_blobs")
    with failing_as("corrupt"):
        sweeper.sweep_archive(folder)
    assert names(folder) == erased


@pytest.mark.parametrize("name", ["notes.txt", "a" * 64])
def test_an_unknown_file_is_refused(sweeper, folder, erased, name):
    (folder / name).write_text("mine")
    with failing_as("invalid_input", name):
        sweeper.sweep_archive(folder)
    assert names(folder) == erased | {name}


def test_a_record_of_another_user_of_the_archive_is_refused(
    worker, sweeper, folder, erased
):
    message = [ng.ProviderMessage(ng.ProviderRole.User, [ng.Text("hello")])]
    reference = worker(sweeper).archive.save(message, "owner/runtime-history/1")
    with failing_as("invalid_input", reference.removeprefix("spna3:")):
        sweeper.sweep_archive(folder)
    assert names(folder) > erased


def test_a_missing_folder_is_refused(sweeper, folder):
    with failing_as("invalid_input", "No such file"):
        sweeper.sweep_archive(folder)


def test_another_database_is_refused(model, folder, erased, tmp_path):
    other = Database()
    with PostgresCheckpointStore(other.url, 1, timeout=TIMEOUT) as store:
        with failing_as("invalid_input", "names none"):
            store.sweep_archive(folder)
        archive = new_archive(model, tmp_path / "other")
        Worker(model, store, "llm_call", archive).say("hello", "hi")
        with failing_as("invalid_input", "names none"):
            store.sweep_archive(folder)
    other.drop()
    assert names(folder) == erased


def test_a_role_that_sees_only_some_rows_is_refused(database, folder, erased):
    role = database.name
    database.run(f"""
        CREATE ROLE {role};
        GRANT USAGE ON SCHEMA {database.name} TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA {database.name} TO {role};
        ALTER TABLE neograph_checkpoint_writes ENABLE ROW LEVEL SECURITY
    """)
    url = database.url.replace("options=", f"options=-crole%3D{role}%20")
    try:
        with PostgresCheckpointStore(url, 1, timeout=TIMEOUT) as store:
            refusal = failing_as("invalid_input", "row-level security")
            with refusal:
                store.sweep_archive(folder)
    finally:
        database.run(f"DROP OWNED BY {role}; DROP ROLE {role}")
    assert names(folder) == erased


def test_the_command_asks_first(cli, folder, erased):
    status, printed = cli("sweep-archive", folder, "--dry-run")
    assert (
        status == 0 and "Would remove" in printed and "this database alone" in printed
    )
    status, printed = cli("sweep-archive", folder)
    assert status != 0 and "--yes" in printed
    assert names(folder) == erased

    arguments = "--yes", "--json", "--timeout", f"{TIMEOUT}s"
    status, printed = cli("sweep-archive", folder, *arguments)
    swept, _ = json.JSONDecoder().raw_decode(printed)
    assert status == 0 and swept["removed"] == len(erased - names(folder)) > 0
