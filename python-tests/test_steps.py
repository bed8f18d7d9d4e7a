"""A step of the engine takes two commits, and nobody can tell that from three."""

import signal
from collections import Counter

import neograph_engine as ng
import psycopg
import pytest
import steps
from cluster import Cluster
from database import PATIENCE, eventually
from graphs import ask, channel, checkpoint, definition, node, note, order
from neograph_pg import CheckpointError, PostgresCheckpointStore

STORES = {"ours": PostgresCheckpointStore, "theirs": ng.PostgresCheckpointStore}


def graph_of(*stages, **special):
    """Each stage is a string of names. A node logs its name, unless `special` defines it."""
    return definition(
        *(
            {name: special.get(name) or node(note) for name in stage.split()}
            for stage in stages
        )
    )


def compiled(graph, store):
    return ng.GraphEngine.compile(graph, ng.NodeContext(), store)


def pending(store, thread_id):
    """The tasks whose writes are kept, for each of a thread's checkpoints from the first."""
    parents = ["", *(saved.id for saved in reversed(store.list(thread_id)))]
    return [
        sorted(write.task_id for write in store.get_writes(thread_id, parent))
        for parent in parents
    ]


@pytest.fixture
def theirs(database):
    return ng.PostgresCheckpointStore(database.url, 2)


def test_a_run_makes_two_commits_a_step(open_store, storage):
    store = open_store(storage=storage)
    compiled(graph_of(*"abcdefghij"), store).run(order("run"))
    # The first step has no checkpoint to put its write after, so it only saves.
    assert store.stats().batches == 1 + 2 * 9


@pytest.mark.parametrize(
    "make, puts, saves",
    [
        (lambda: graph_of("a", "b c d", "e"), 4, 3),
        (lambda: steps.sending(graph_of("a", "spread", "z"), note), 4, 3),
        (
            lambda: graph_of(
                "a", "sub", "z", sub={"type": "subgraph", "definition": graph_of(*"mn")}
            ),
            3,
            5,
        ),
    ],
    ids=["fan-out", "sends", "subgraph"],
)
def test_only_puts_and_saves_reach_the_server(make, puts, saves, store, theirs):
    log = channel(compiled(make(), store).run(order("ours")), "log")
    # The puts of one step may share a commit, so this counts what the commits carried.
    assert store.stats().batched_writes == puts + saves
    assert log == channel(compiled(make(), theirs).run(order("theirs")), "log")
    assert pending(store, "ours") == pending(theirs, "theirs")


def family(url, thread_id):
    """The ids of a thread and, if that has saved anything, of its subgraph's."""
    with PostgresCheckpointStore(url, 1) as store:
        return [thread.thread_id for thread in store.threads(family_of=thread_id)]


def logged(store, thread_id):
    """The log in a thread's latest checkpoint, and in the pending writes that follow that."""
    latest = store.load_latest(thread_id)
    log = latest.channel_values["channels"]["log"]["value"]
    for write in store.get_writes(thread_id, latest.id):
        log += [entry for change in write.writes for entry in change["value"]]
    return log


def check_resuming(url, thread_id, events, resumer):
    """Checks what a crash after `events` left, and resumes it on a new store of class `resumer`."""
    theirs, whole, reran = ng.PostgresCheckpointStore(url, 1), f"{thread_id} whole", []
    log = channel(steps.engine(theirs, len).run(order(whole, "x")), "log")
    left_by_them = [pending(theirs, member) for member in family(url, whole)]

    store, members = resumer(url, 1), family(url, thread_id)
    assert sum(len(store.list(member)) for member in members) == events.count("save")
    # A subgraph starts from its parent's log, and hands its own entries up when it ends.
    kept = {entry for member in members for entry in logged(store, member)}
    # Each graph's first node needs no put, and the subgraph's put in its parent adds no entry. A
    # put that was on its way at the crash is kept too, if it arrived.
    assert len(kept) >= min(len(log) - 1, events.count("put_writes") + len(members))
    for member, expected in zip(members, left_by_them):
        finished_steps = pending(store, member)[:-1]
        assert finished_steps == expected[: len(finished_steps)]

    assert channel(steps.engine(store, reran.append).resume(thread_id), "log") == log
    assert sorted([*kept, *reran]) == sorted(log)
    assert [pending(store, it) for it in family(url, thread_id)] == left_by_them


def test_the_points_cover_three_whole_steps_and_a_subgraph(database):
    events = []
    steps.run_until(database.url, "run", 0, pytest.fail, events.append)
    covered = events[steps.POINTS[0] - 1 : steps.POINTS[-1]]
    assert (covered[0], covered[-1]) == ("save", "clear_writes")
    assert [covered.count(write) for write in steps.WRITES] == [7, 6, 4]


KILLED = """
import signal, steps
def die():
    os.kill(os.getpid(), signal.SIGKILL)
steps.run_until(URL, sys.argv[1], int(sys.argv[1]), die, print)
"""


@pytest.mark.parametrize("resumer", STORES)
def test_a_worker_is_killed_at_each_point_of_a_step(resumer, database, spawn):
    workers = {str(point): spawn(KILLED, str(point)) for point in steps.POINTS}
    events = {}
    for point, worker in workers.items():
        output, errors = worker.communicate(timeout=PATIENCE)
        assert (worker.returncode, errors) == (-signal.SIGKILL, "")
        events[point] = output.splitlines()
    eventually(lambda: database.backends() == 0)
    for point in workers:
        check_resuming(database.url, point, events[point], STORES[resumer])


@pytest.fixture(scope="module")
def server():
    cluster = Cluster()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.remove()


@pytest.mark.parametrize("resumer", STORES)
def test_the_server_crashes_at_each_point_of_a_step(resumer, server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("SET synchronous_commit = on")
        connection.execute(f"CREATE DATABASE {resumer}")
    url = f"{server.url} dbname={resumer}"
    for point in steps.POINTS:
        events = []
        with pytest.raises(CheckpointError):
            steps.run_until(url, str(point), point, server.crash, events.append)
        server.start()
        check_resuming(url, str(point), events, STORES[resumer])


def fail_once(name, given, failed):
    if name not in failed:
        failed.add(name)
        raise ZeroDivisionError
    return note(name, given)


def story(store, reader, thread_id, trouble):
    """A fan-out meets `trouble`, and the run is resumed, and then branched from where it stopped.

    Gives what `reader` sees of the pending writes on the way, the logs, and how often nodes ran.
    """
    runs, failed = Counter(), set()

    def steady(name, given):
        runs[name] += 1
        return note(name, given)

    def troubled(name, given):
        if trouble == "failure":
            return fail_once(name, given, failed)
        return (ask if trouble == "node interrupt" else note)(name, given)

    graph = graph_of("a", "b c", "d", b=node(steady), c=node(troubled), d=node(steady))
    if trouble.startswith("interrupt_"):
        graph[trouble] = ["c"]
    engine = compiled(graph, store)
    if trouble == "failure":
        with pytest.raises(ZeroDivisionError):
            engine.run(order(thread_id))
    else:
        assert engine.run(order(thread_id)).interrupted
    stopped_at = reader.load_latest(thread_id).id
    seen = [pending(reader, thread_id)]
    seen += channel(engine.resume(thread_id, "yes"), "log"), pending(reader, thread_id)
    assert runs == {"b": 1, "d": 1}
    branch = engine.resume_from(ng.RunConfig(thread_id=thread_id), stopped_at, "no")
    return [*seen, channel(branch, "log"), pending(reader, thread_id), runs]


@pytest.mark.parametrize(
    "trouble", ["failure", "node interrupt", "interrupt_before", "interrupt_after"]
)
def test_a_run_that_stops_and_branches_finds_the_writes_that_it_would_in_theirs(
    trouble, store, theirs
):
    expected = story(theirs, theirs, "theirs", trouble)
    assert story(store, theirs, "ours", trouble) == expected


def test_a_branch_leaves_the_writes_of_a_failed_step_on_another_branch(store):
    runs, failed = Counter(), set()

    def steady(name, given):
        runs[name] += 1
        return note(name, given)

    flaky = node(lambda name, given: fail_once(name, given, failed))
    engine = compiled(graph_of("a", "b", "c d", c=node(steady), d=flaky), store)
    with pytest.raises(ZeroDivisionError):
        engine.run(order("run"))
    stuck, first = store.list("run")
    config = ng.RunConfig(thread_id="run")
    log = channel(engine.resume_from(config, first.id), "log")
    assert [write.node_name for write in store.get_writes("run", stuck.id)] == ["c"]
    assert channel(engine.resume_from(config, stuck.id), "log") == log
    assert runs == {"c": 2}


@pytest.mark.parametrize("task_id", ["mine", "s1:node"])
def test_a_program_that_puts_and_saves_by_itself_still_gets_its_writes(store, task_id):
    parent, write = checkpoint("thread", 1), ng.PendingWrite()
    write.task_id, write.step = task_id, 1
    store.save(parent)
    store.put_writes("thread", parent.id, write)
    store.save(checkpoint("thread", 2, parent))
    assert pending(store, "thread") == [[], [task_id], []]
    store.clear_writes("thread", parent.id)
    assert pending(store, "thread") == [[], [], []]
