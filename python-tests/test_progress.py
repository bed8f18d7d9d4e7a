"""Wherever an attempt dies, following `claim.progress` ends as if it had not died."""

import contextlib
import itertools

import neograph_engine as ng
import pytest
from graphs import ask, definition, node, note

# From the write numbered `writes_left` on, no checkpoint or pending write is stored. To the
# database, that is a worker that died there.
FUSE = """
CREATE SEQUENCE writes_left MINVALUE -1000000 MAXVALUE 1000000 START 1000000 INCREMENT -1;
CREATE FUNCTION fuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF nextval('writes_left') < 0 THEN RAISE 'the worker is dead'; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER fuse BEFORE INSERT ON neograph_checkpoints FOR EACH ROW EXECUTE FUNCTION fuse();
CREATE TRIGGER fuse BEFORE INSERT ON neograph_checkpoint_writes
FOR EACH ROW EXECUTE FUNCTION fuse();
"""


def graph(*stages, chat=False, **settings):
    made = {**definition(*stages), **settings}
    if chat:
        made["channels"]["messages"] = {"reducer": "append"}
    return made


def subgraph(inner, **settings):
    given = {name: name for name in inner["channels"] if name != "log"}
    return {"type": "subgraph", "definition": inner, "input_map": given, **settings}


def steps(**works):
    return [{name: node(work)} for name, work in works.items()]


def two_questions(**settings):
    stages = steps(a=note, first=ask, b=note, second=ask, third=ask, c=note)
    return graph(*stages, **settings)


def gates(**settings):
    stages = steps(a=note, b=note, c=note, d=note, e=note)
    gated = {"interrupt_before": ["a", "c"], "interrupt_after": ["d"]}
    return graph(*stages, **gated, **settings)


def between(child, **settings):
    return graph(*steps(before=note), {"child": child}, *steps(after=note), **settings)


def alone(child, **settings):
    return graph({"child": child}, **settings)


SHAPES = {
    "flat": lambda chat: two_questions(chat=chat),
    "gates": lambda chat: gates(chat=chat),
    "subgraph": lambda chat: between(subgraph(two_questions(chat=chat)), chat=chat),
    "subgraph first": lambda chat: alone(subgraph(two_questions(chat=chat)), chat=chat),
    "gates in a subgraph": lambda chat: between(subgraph(gates(chat=chat)), chat=chat),
    "a gate before a subgraph": lambda chat: between(
        subgraph(two_questions(chat=chat)), chat=chat, interrupt_before=["child"]
    ),
    "nested": lambda chat: alone(
        subgraph(between(subgraph(two_questions(chat=chat)), chat=chat)), chat=chat
    ),
    "per thread": lambda chat: alone(
        subgraph(two_questions(chat=chat), persistence="per_thread"), chat=chat
    ),
    "per invocation": lambda chat: alone(
        subgraph(two_questions(chat=chat), persistence="per_invocation"), chat=chat
    ),
    "side by side": lambda chat: graph(
        {
            "left": subgraph(graph(*steps(a=note, one=ask, b=note), chat=chat)),
            "right": subgraph(graph(*steps(c=note, other=ask, d=note), chat=chat)),
            "plain": node(note),
        },
        chat=chat,
    ),
}


class Driver:
    """Runs jobs as the docs say, and lets each one's first attempt die after `writes`."""

    def __init__(self, database, store, shape):
        self.database, self.store = database, store
        self.engine = ng.GraphEngine.compile(shape, ng.NodeContext(), store)
        self.is_chat = "messages" in shape["channels"]
        self.was_cut_short = False
        database.run(FUSE)

    def work(self, claim):
        if claim.progress == "unfinished":
            self.engine.resume(claim.thread_id)
        elif claim.progress == "none" and "answer" in claim.job:
            self.engine.resume(claim.thread_id, claim.job["answer"])
        elif claim.progress == "none":
            config = ng.RunConfig(claim.thread_id, claim.job, resume_if_exists=True)
            self.engine.run(config)

    def do(self, thread, job, writes):
        """Returns the `progress` that the last attempt was given."""
        self.store.submit(thread, job)
        if writes is not None:
            with self.store.next_job() as claim:
                self.database.run("SELECT setval('writes_left', %s)", writes)
                with contextlib.suppress(RuntimeError):
                    self.work(claim)
                left = self.database.run("SELECT last_value FROM writes_left")
                self.was_cut_short |= left < 0
                self.database.run("SELECT setval('writes_left', 1000000)")
                claim.retry()
        with self.store.next_job() as claim:
            self.work(claim)
            return claim.progress

    def say(self, thread, text, writes=None):
        said = {"input": text}
        if self.is_chat:
            said["messages"] = [{"role": "user", "content": text}]
        return self.do(thread, said, writes)

    def states(self, thread):
        """Where each thread of the family stands, and what it holds."""
        found = []
        for member in self.store.threads(family_of=thread):
            # A run that starts afresh gives such a subgraph a new thread, and leaves this.
            is_per_invocation = member.thread_id.startswith("subgraph/run/")
            if is_per_invocation and member.state == "unfinished":
                continue
            channels = self.store.load_latest(member.thread_id).channel_values[
                "channels"
            ]
            values = {name: channel["value"] for name, channel in channels.items()}
            found.append(repr((member.state, member.waiting_at, values)))
        return sorted(found)

    def converse(self, thread, writes=None):
        """The states after each job of two turns, with every question answered."""
        self.was_cut_short, states = False, []
        for turn in ("hello", "again"):
            self.say(thread, turn, writes)
            states.append(self.states(thread))
            while self.store.threads(family_of=thread)[0].state == "waiting":
                self.do(thread, {"answer": f"answer {len(states)}"}, writes)
                states.append(self.states(thread))
        return states


@pytest.mark.parametrize("chat", [False, True], ids=["plain", "chat"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_death_at_any_write_changes_nothing(database, store, shape, chat):
    driver = Driver(database, store, SHAPES[shape](chat))
    expected = driver.converse("unharmed")
    assert len(expected) >= 6
    for writes in itertools.count():
        assert driver.converse(f"dies-{writes}", writes) == expected, writes
        if not driver.was_cut_short:
            break
    assert writes >= 3


@pytest.mark.parametrize(
    "options", [{"storage": "compact"}, {"keys": [bytes(range(32))]}], ids=str
)
def test_that_holds_in_every_storage(database, open_store, options, command, tmp_path):
    driver = Driver(database, open_store(**options), SHAPES["nested"](chat=True))
    expected = driver.converse("unharmed")
    for writes in range(8):
        assert driver.converse(f"dies-{writes}", writes) == expected, writes
    (tmp_path / "key").write_text(bytes(range(32)).hex())
    (tmp_path / "key").chmod(0o600)
    command("verify", "--key-file", tmp_path / "key", "--accept-plain")


def test_progress_follows_the_root(database, store):
    driver = Driver(database, store, graph(*steps(a=note, b=note, question=ask)))
    # A first step has no pending write. So the writes are a's checkpoint, b's pending
    # write and checkpoint, and the pause.
    seen = [driver.say(f"dies-{writes}", "hello", writes) for writes in range(5)]
    assert seen == ["none", "unfinished", "unfinished", "unfinished", "done"]


def test_a_message_to_a_paused_run_is_not_taken_for_its_answer(database, store):
    driver = Driver(database, store, SHAPES["subgraph first"](chat=True))
    for thread, writes in (("unharmed", None), ("dies", 1)):
        driver.say(thread, "hello")
        assert driver.say(thread, "never mind", writes) == "none"
    assert driver.states("dies") == driver.states("unharmed")


def test_an_answer_after_a_failed_one_does_not_reach_the_next_question(database, store):
    driver = Driver(database, store, SHAPES["subgraph"](chat=False))
    driver.say("order", "hello")
    shown = store.thread("order").latest
    store.submit("order", {"answer": "yes"}, at=shown)
    # Two steps of the subgraph and its next pause are saved, but not the root's pause.
    database.run("SELECT setval('writes_left', 5)")
    with pytest.raises(RuntimeError), store.next_job() as claim:
        driver.work(claim)
    database.run("SELECT setval('writes_left', 1000000)")
    root, inner = store.threads(family_of="order")
    assert (root.latest, inner.waiting_at) == (shown, "second")

    store.submit("order", {"answer": "yes"}, at=shown)
    with store.next_job() as claim:
        driver.work(claim)
    assert store.threads(family_of="order")[1].waiting_at == "second"
    assert store.thread("order").latest != shown


def test_a_pause_stays_although_its_servers_clock_is_ahead(database, store):
    driver = Driver(database, store, SHAPES["subgraph"](chat=False))
    driver.say("order", "hello")
    database.run(
        "UPDATE neograph_checkpoints SET ngpg_saved_at = ngpg_saved_at - interval '1 min'"
        " WHERE thread_id = 'order'"
    )
    store.submit("order", {"answer": "yes"}, at=store.thread("order").latest)
    with store.next_job() as claim:
        driver.work(claim)
    assert store.threads(family_of="order")[1].waiting_at == "second"


@pytest.mark.parametrize("answered", [False, True])
def test_a_subgraph_keeps_the_steps_that_it_can_go_on_from(database, store, answered):
    ran = []

    def count(name, given):
        ran.append(name)
        return note(name, given)

    inner = graph(*steps(question=ask if answered else note, pay=count, end=note))
    driver = Driver(database, store, between(subgraph(inner)))
    if answered:
        driver.say("order", "hello")
        assert driver.do("order", {"answer": "yes"}, writes=4) == "none"
    else:
        assert driver.say("order", "hello", writes=4) == "unfinished"
    assert driver.was_cut_short
    assert ran == ["pay"]
    assert store.threads(family_of="order")[0].state == "finished"
