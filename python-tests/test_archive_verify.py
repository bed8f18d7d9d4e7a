"""What `verify` and other commands say of `llm_call` chats that the engine would refuse."""

from concurrent.futures import ThreadPoolExecutor

import archives
import neograph_engine as ng
import pytest
from archives import BUDGET, approve, fail_to_save, holds, names
from chats import Chat
from database import eventually
from workers import Worker, code_blocks

# Fixtures.
model, folder, worker = archives.model, archives.folder, archives.worker
sweeper, cli = archives.sweeper, archives.cli


def redact(database, *columns, text="a secret"):
    tables = {"blob_data": "checkpoint_blobs", "metadata": "checkpoints"}
    for column in columns:
        redacted = f"replace({column}::text, '{text}', 'XXXX')::jsonb"
        table = tables.get(column, "checkpoint_writes")
        database.run(f"UPDATE neograph_{table} SET {column} = {redacted}")


def test_verify_names_the_threads_that_lack_a_record(worker, store, folder, cli):
    # A reference in what someone says is not one that the engine follows.
    worker(store).say(
        f'"native_archive_reference":"spna3:{"a" * 64}"', thread_id="whole"
    )
    of_whole = names(folder)
    worker(store).say("hello", "hi", thread_id="lacking")
    assert cli("verify", "--archive", folder)[0] == 0
    for name in names(folder) - of_whole:
        (folder / name).unlink()
    status, printed = cli("verify", "--archive", folder)
    assert status != 0 and '"lacking"' in printed and '"whole"' not in printed
    status, printed = cli("verify", "--archive", folder / "nowhere")
    assert status != 0 and "No such file" in printed and "lacking" not in printed


@pytest.mark.parametrize("command", [["verify"], ["export"], ["delete", "--yes"]])
def test_commands_say_when_threads_depend_on_an_archive(
    model, worker, open_store, storage, cli, command
):
    store = open_store(storage=storage)
    portable = Worker(model, store)
    portable.say("pay it", euros=999, thread_id="portable")
    portable.approve("portable")
    worker(store).say("hello", thread_id="native")
    for thread_id in ("portable", "native"):
        status, printed = cli(*command, thread_id)
        assert status == 0
        assert ("an llm_call archive" in printed) == (thread_id == "native")


@pytest.mark.parametrize(
    "columns", [["blob_data"], ["metadata"], ["blob_data", "metadata"]]
)
def test_verify_names_a_chat_that_an_edit_has_ended(
    worker, store, database, cli, columns
):
    worker(store).say("a secret", thread_id="edited")
    worker(store).say("hello", thread_id="untouched")
    redact(database, *columns)
    status, printed = cli("verify")
    assert status != 0 and '"edited"' in printed and '"untouched"' not in printed
    with pytest.raises((ValueError, RuntimeError), match="edited|archive"):
        worker(store).say("again", thread_id="edited")
    worker(store).say("again", thread_id="untouched")


def test_the_docs_finish_the_redaction_of_a_chat(
    model, worker, store, sweeper, database, folder, cli
):
    worker(store).say("hello", thread_id="other")
    worker(store).say("a secret", "noted")
    redact(database, "blob_data", "metadata")
    docs = {"ng": ng}
    exec(code_blocks("docs/chats.md")[-1], docs)  # noqa: S102
    docs["make_portable"](store, "chat")
    store.prune(1)
    sweeper.sweep_archive(folder, older_than=0)
    assert not holds(folder, "a secret") and not database.holds("a secret")
    assert cli("verify", "--archive", folder)[0] == 0
    Worker(model, store).say("again")
    assert model.heard("XXXX", "noted", "again")


def test_verify_names_an_edited_pending_write(worker, store, database, cli):
    worker(store).say("pay it", euros=999)
    fail_to_save(worker(store), store, database)
    assert cli("verify")[0] == 0
    redact(database, "writes_json", text="receipt")
    status, printed = cli("verify")
    assert status != 0 and "edited" in printed
    with pytest.raises(RuntimeError, match="archive"):
        approve(worker(store), store)


def test_verify_names_a_budget_whose_last_checkpoint_is_gone(
    provider_peer, tmp_path, store, database, cli
):
    chat = Chat(provider_peer, tmp_path, BUDGET)
    chat.say(store, "hello")
    last = store.load_latest("chat").id
    database.run("DELETE FROM neograph_checkpoints WHERE checkpoint_id = %s", last)
    status, printed = cli("verify")
    assert status != 0 and '"chat"' in printed and "budget" in printed
    with pytest.raises(RuntimeError, match="(?i)budget"):
        chat.say(store, "again")


def test_verify_names_a_portable_chat_that_is_half_redacted(
    model, store, database, cli
):
    worker = Worker(model, store)
    worker.say("a secret", euros=999)
    worker.approve()
    redact(database, "blob_data")
    status, printed = cli("verify")
    assert status != 0 and '"chat"' in printed
    redact(database, "metadata")
    assert cli("verify")[0] == 0
    worker.say("again")


def test_verify_names_a_budget_that_a_failed_call_has_blocked(
    provider_peer, tmp_path, store, cli
):
    chat = Chat(provider_peer, tmp_path, BUDGET)
    chat.say(store, "hello")
    assert cli("verify")[0] == 0
    provider_peer.status = 500
    with pytest.raises(RuntimeError):
        chat.say(store, "again")
    status, printed = cli("verify")
    assert status != 0 and '"chat"' in printed and "budget" in printed
    provider_peer.status = 200
    with pytest.raises(RuntimeError, match="(?i)budget"):
        chat.say(store, "once more")
    store.delete_thread("chat")
    assert cli("verify")[0] == 0


def test_verify_names_a_budget_that_a_run_holds(provider_peer, tmp_path, store, cli):
    """To the database, a run that waits for its model looks like one that was killed there."""
    chat = Chat(provider_peer, tmp_path, BUDGET)
    provider_peer.release.clear()
    with ThreadPoolExecutor() as threads:
        run = threads.submit(chat.say, store, "hello")
        eventually(provider_peer.started.is_set)
        status, printed = cli("verify")
        provider_peer.release.set()
    run.result()
    assert status == 0 and '"chat"' in printed and "killed" in printed
    assert "killed" not in cli("verify")[1]
