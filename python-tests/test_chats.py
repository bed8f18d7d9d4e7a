"""Model chats on the real engine, alone and in turns with the engine's own store."""

import asyncio
import json
import random

import neograph_engine as ng
import pytest
from chats import Chat, last_message
from graphs import checkpoint, fields
from neograph_pg import CheckpointError

BUDGET = 100_000_000
HEAD = "SELECT head_json FROM neograph_checkpoint_managed_budget_heads"


@pytest.fixture(params=[0, BUDGET], ids=["no budget", "budget"])
def chat(request, provider_peer, tmp_path):
    return Chat(provider_peer, tmp_path, request.param)


@pytest.fixture
def budgeted(provider_peer, tmp_path):
    return Chat(provider_peer, tmp_path, BUDGET)


@pytest.fixture
def theirs(database):
    return ng.PostgresCheckpointStore(database.url, 2)


def converse(chat, *stores):
    """Four runs, one on each store."""
    assert last_message(chat.say(stores[0], "hello", "hi")) == "hi"
    assert chat.ask_to_pay(stores[1], 999).interrupted
    assert chat.tool.paid == []
    assert last_message(chat.approve(stores[2])) == "done"
    assert last_message(chat.say(stores[3], "thanks", "bye")) == "bye"
    assert chat.tool.paid == [999]
    assert chat.heard() == ["hello", "hi", "pay 999", "hi", "paid", "done", "thanks"]
    for store in stores:
        assert store.requires_managed_budget("chat") == bool(chat.budget)


def test_a_chat_with_a_tool_and_an_approval_moves_between_workers(
    chat, open_store, storage
):
    converse(chat, *(open_store(storage=storage) for _ in range(4)))


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_a_chat_takes_turns_with_the_engines_store(chat, store, theirs, first):
    pair = [store, theirs] if first == "ours" else [theirs, store]
    converse(chat, *pair, *pair)
    for mine, other in zip(store.list("chat"), theirs.list("chat")):
        assert mine.channel_values == other.channel_values
        assert mine.metadata == other.metadata


def long_message(source):
    return " ".join(f"{int(5000 ** source.random()) * 7919:x}" for _ in range(120))


def test_the_engines_store_goes_on_with_a_chat_whose_messages_are_patches(
    chat, database, store, theirs
):
    source, said = random.Random(1), []
    for worker in (store, store, store, theirs, store, store, theirs):
        said += long_message(source), long_message(source)
        chat.say(worker, *said[-2:])
        assert chat.heard() == said[:-1]
    assert database.run("SELECT count(ngpg_base) FROM neograph_checkpoint_blobs") > 0


def test_a_compact_chats_checkpoints_take_no_more_room_than_its_final_state(
    provider_peer, tmp_path, database, open_store
):
    room = (
        "SELECT pg_total_relation_size('neograph_checkpoints')"
        " + pg_total_relation_size('neograph_checkpoint_blobs')"
    )
    chat, source = Chat(provider_peer, tmp_path), random.Random(1)
    store = open_store(storage="compact")
    empty = database.run(room)
    for _ in range(40):
        chat.say(store, long_message(source), long_message(source))
    final = json.dumps(store.load_latest("chat").channel_values, separators=(",", ":"))
    assert database.run(room) - empty <= len(final)


def test_a_compact_chat_rolls_back_after_convert(chat, database, open_store, command):
    ours = open_store(storage="compact")
    chat.say(ours, "hello", "hi")
    chat.ask_to_pay(ours, 999)
    before = [fields(saved) for saved in ours.list("chat")]
    command("convert", "--to", "compatible")
    assert [fields(saved) for saved in ours.list("chat")] == before

    theirs = ng.PostgresCheckpointStore(database.url, 2)
    assert theirs.requires_managed_budget("chat") == bool(chat.budget)
    assert last_message(chat.approve(theirs)) == "done"
    assert chat.heard() == ["hello", "hi", "pay 999", "hi", "paid"]


def test_a_chat_runs_under_asyncio(chat, store):
    async def turns(thread_id):
        engine = chat.engine(store)
        for text in ("one", "two"):
            result = await engine.run_async(chat.config(text, thread_id))
        return len(result.output["channels"]["messages"]["value"])

    async def main():
        return await asyncio.gather(*(turns(f"chat-{n}") for n in range(8)))

    assert asyncio.run(main()) == [4] * 8


def test_each_call_to_the_model_is_charged_once(budgeted, store, database):
    converse(budgeted, *[store] * 4)
    head = database.run(HEAD)
    calls = len(budgeted.peer.requests)
    assert (head["charged"], head["reserved"]) == (15 * calls, 0)
    assert (head["state"], len(head["provider_effects"])) == ("available", calls)


def test_a_reply_that_jsonb_cannot_hold_is_charged_all_the_same(
    budgeted, store, database
):
    budgeted.say(store, "hello", "nul \0 byte")
    assert (
        store.load_latest("chat").channel_values["channels"]["messages"]["value"][1][
            "content"
        ]
        == "nul \0 byte"
    )
    assert database.run(HEAD)["charged"] == 15


def test_a_spent_budget_stops_the_model(budgeted, store):
    budgeted.peer.usage = {
        "prompt_tokens": BUDGET - 6,
        "completion_tokens": 5,
        "total_tokens": BUDGET - 1,
    }
    budgeted.say(store, "hello")
    with pytest.raises(RuntimeError, match="(?i)budget"):
        budgeted.say(store, "again")
    assert len(budgeted.peer.requests) == 1


def test_a_budget_has_one_owner_at_a_time(budgeted, store, theirs):
    budgeted.say(store, "hello")
    budgeted.peer.started.clear()
    budgeted.peer.release.clear()

    async def main():
        first = budgeted.engine(store).run_async(budgeted.config("first"))
        assert await asyncio.to_thread(budgeted.peer.started.wait, 60)
        for rival in (store, theirs):
            with pytest.raises(RuntimeError, match="owned"):
                budgeted.say(rival, "second")
        budgeted.peer.release.set()
        await first

    asyncio.run(main())
    assert budgeted.heard() == ["hello", "ok", "first"]


def test_erasing_a_thread_takes_its_words_and_grants_no_new_budget(
    budgeted, store, database
):
    budgeted.say(store, "hello", "a secret reply")
    assert database.holds("a secret reply")
    store.delete_thread("chat")
    assert not database.holds("a secret reply")
    assert store.requires_managed_budget("chat")
    with pytest.raises(ValueError, match="custody"):
        budgeted.say(store, "afresh")


def test_a_budget_refuses_a_checkpoint_that_was_replaced(budgeted, store):
    budgeted.say(store, "hello")
    replaced = store.load_latest("chat")
    replaced.timestamp += 1
    store.save(replaced)
    with pytest.raises(RuntimeError, match="(?i)budget"):
        budgeted.say(store, "again")
    assert len(budgeted.peer.requests) == 1


def test_no_model_is_called_if_every_commit_is_cut_off(budgeted, store, database):
    database.run("""
        CREATE SEQUENCE commits;
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM nextval('commits'), pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
        END $$;
        CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT
        ON neograph_checkpoint_managed_budget_heads INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION hang_up()
    """)
    with pytest.raises(CheckpointError) as failure:
        budgeted.say(store, "hello")
    assert failure.value.kind == "outcome_unknown"
    # The first left no receipt, so it had failed and was safe to try once more.
    assert database.run("SELECT last_value FROM commits") == 2
    assert budgeted.peer.requests == []


def test_a_plain_save_of_a_budgeted_checkpoint_obliges_its_thread(
    open_store, storage, theirs
):
    store = open_store(storage=storage)
    saved = checkpoint("copied", 1)
    store.save(saved)
    assert not store.requires_managed_budget("copied")
    saved.metadata = {"_neograph_managed_budget_scope": {}}
    store.save(saved)
    assert store.requires_managed_budget("copied")
    assert theirs.requires_managed_budget("copied")


def test_what_lives_only_in_memory_is_refused(budgeted, store):
    memory = ng.InMemoryCheckpointStore()
    budgeted.engine(memory).run(
        ng.RunConfig(
            thread_id="chat", input={"messages": [{"role": "user", "content": "hi"}]}
        )
    )
    with pytest.raises(ValueError, match="only in memory"):
        store.save(memory.load_latest("chat"))

    reserved = checkpoint("chat", 1)
    reserved.metadata = {"_neograph_provider_checkpoint": {}}
    with pytest.raises(ValueError, match="reserved"):
        store.save(reserved)
    assert store.load_latest("chat") is None
