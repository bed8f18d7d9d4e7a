"""Keys, with the real engine."""

import os

import neograph_engine as ng
import pytest
from chats import Chat, last_message
from database import failing_as
from graphs import approval, channel, order, receipt

OLD, NEW = os.urandom(32), os.urandom(32)


@pytest.mark.parametrize("budget", [0, 100_000_000])
def test_no_word_of_a_chat_is_readable(
    open_store, database, provider_peer, tmp_path, budget
):
    chat = Chat(provider_peer, tmp_path, budget)
    chat.say(open_store(keys=[OLD]), "a secret question", "a secret reply")
    assert chat.ask_to_pay(open_store(keys=[OLD]), 9876543210).interrupted
    for words in ("secret", "9876543210"):
        assert not database.holds(words)
    assert last_message(chat.approve(open_store(keys=[NEW, OLD]))) == "done"
    assert chat.heard()[:2] == ["a secret question", "a secret reply"]


def test_without_the_key_values_are_refused_and_upkeep_works(open_store, database):
    approval(open_store(keys=[OLD])).run(order("order-7"))
    for keys in ([], [NEW]):
        store = open_store(keys=keys)
        with failing_as("key"):
            approval(store).resume("order-7", "yes")
        assert [thread.thread_id for thread in store.threads()] == ["order-7"]
        assert len(store.history("order-7")) == 2
        store.prune(1)
    with pytest.raises((RuntimeError, ValueError)):
        ng.PostgresCheckpointStore(database.url, 1).load_latest("order-7")
    assert (
        channel(approval(open_store(keys=[OLD])).resume("order-7", "yes"), "log")
        == receipt()
    )


def test_plain_rows_are_read_only_on_request(open_store):
    approval(open_store()).run(order("order-7"))
    with failing_as("key"):
        open_store(keys=[NEW]).load_latest("order-7")
    changing_over = open_store(keys=[NEW], accept_plain=True)
    assert channel(approval(changing_over).resume("order-7", "yes"), "log") == receipt()
    assert open_store(keys=[NEW]).load_latest("order-7")
