"""Threads, asyncio, child processes, signals and the interpreter's exit."""

import asyncio
import multiprocessing
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from database import PATIENCE, eventually
from graphs import approval, channel, checkpoint, order, receipt
from neograph_pg import ENGINE_VERSION, CheckpointError, PostgresCheckpointStore


def finish(process):
    """What a program printed. It must end well, and quietly."""
    output, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return output


def order_and_approve(store, thread_id):
    engine = approval(store)
    assert engine.run(order(thread_id, thread_id)).interrupted
    return channel(engine.resume(thread_id, "yes"), "log")


def in_a_new_process(url, thread_id):
    with PostgresCheckpointStore(url, 1) as store:
        return order_and_approve(store, thread_id)


def test_many_threads_share_a_store(store):
    names = [f"thread-{number}" for number in range(64)]
    with ThreadPoolExecutor(16) as pool:
        logs = pool.map(lambda name: order_and_approve(store, name), names)
        assert list(logs) == [receipt(name) for name in names]


@pytest.mark.parametrize("call", ["load_latest", "history", "get_state"])
def test_a_blocked_call_lets_other_threads_run_and_close_ends_it(store, database, call):
    database.block()
    target = approval(store) if call == "get_state" else store
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(getattr(target, call), "thread")
        eventually(database.blocked)
        store.close()
        assert isinstance(blocked.exception(), CheckpointError)
        assert blocked.exception().kind == "closed"


def test_cancelling_an_async_run_stops_its_statement(store, database):
    engine = approval(store)

    async def main():
        database.block()
        run = engine.run_async(order("cancelled"))
        await asyncio.to_thread(eventually, database.blocked)
        run.cancel()
        await asyncio.to_thread(eventually, lambda: not database.blocked())
        database.unblock()
        await engine.run_async(order("next"))
        return await engine.resume_async("next", "yes")

    assert channel(asyncio.run(main()), "log") == receipt()
    assert store.load_latest("cancelled") is None


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_multiprocessing_workers_open_their_own(database, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        logs = pool.starmap(in_a_new_process, [(database.url, name) for name in "abcd"])
    assert logs == [receipt(name) for name in "abcd"]


def test_forked_workers_use_the_store_that_their_parent_opened(spawn):
    server = spawn("""
import warnings
from concurrent.futures import ThreadPoolExecutor
warnings.filterwarnings("ignore", ".*multi-threaded.*")
store = PostgresCheckpointStore(URL, 2)
engine = approval(store)
# The engine seeds its ids once for each thread, so children would repeat those of a run made here.
with ThreadPoolExecutor(1) as other_thread:
    other_thread.submit(engine.run, order("parent")).result()
assert store.load_latest("parent")
workers = []
for name in "abcd":
    if pid := os.fork():
        workers.append(pid)
        continue
    for turn in range(10):
        engine.run(order(name, f"{name}{turn}"))
        assert channel(engine.resume(name, "yes"), "log") == receipt(f"{name}{turn}")
    sys.exit()
print([os.waitpid(pid, 0)[1] for pid in workers])
print(channel(engine.resume("parent", "yes"), "log") == receipt(), store.reconnect_count)
""")
    assert finish(server) == "[0, 0, 0, 0]\nTrue 0\n"


@pytest.mark.parametrize(
    "call",
    [
        "store.load_latest('thread')",
        "store.save(checkpoint('thread', 2))",
        "store.prune(1)",
        "approval(store).run(order('thread'))",
    ],
)
def test_ctrl_c_interrupts_a_blocked_call(store, database, spawn, call):
    store.save(checkpoint("thread", 1))
    program = spawn(f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
store = PostgresCheckpointStore(URL, 1, timeout=3600)
print("open")
input()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted")
input()
print(value_of(store.load_latest("thread")))
""")
    assert program.stdout.readline() == "open\n"
    database.block()
    print(file=program.stdin, flush=True)
    eventually(database.blocked)
    program.send_signal(signal.SIGINT)
    assert program.stdout.readline() == "interrupted\n"
    eventually(lambda: not database.blocked())
    database.unblock()
    print(file=program.stdin, flush=True)
    assert finish(program) == "1\n"


def test_ctrl_c_interrupts_opening(spawn):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        program = spawn(f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    PostgresCheckpointStore("host=127.0.0.1 port={silent.getsockname()[1]}", timeout=3600)
except KeyboardInterrupt:
    print("interrupted")
""")
        with silent.accept()[0]:
            program.send_signal(signal.SIGINT)
            assert finish(program) == "interrupted\n"


@pytest.mark.parametrize("calls", ["blocked", "answered"])
def test_the_interpreter_exits_quietly_with_calls_in_flight(
    store, database, spawn, calls
):
    program = spawn("""
import asyncio, threading
store = PostgresCheckpointStore(URL, 8, timeout=3600, on_call=repr)
print("open")
input()

def forever(call, *arguments):
    while True:
        call(*arguments)

for call in [(store.load_latest, "a"), (store.save, checkpoint("b", 1)), (store.threads,)]:
    threading.Thread(target=forever, args=call, daemon=True).start()

async def abandon():
    global run
    run = approval(store).run_async(order("c"))

loop = asyncio.new_event_loop()
loop.run_until_complete(abandon())
input()
""")
    assert program.stdout.readline() == "open\n"
    if calls == "blocked":
        database.block()
    print(file=program.stdin, flush=True)
    if calls == "blocked":
        eventually(lambda: database.blocked() == 4)
    else:
        eventually(lambda: store.load_latest("b"))
    print(file=program.stdin, flush=True)
    finish(program)


def test_an_exit_handler_can_still_save(store, spawn):
    finish(
        spawn("""
import atexit
store = PostgresCheckpointStore(URL, 1)
atexit.register(store.save, checkpoint("last", 1))
""")
    )
    assert store.load_latest("last")


def test_another_engine_release_is_refused_before_anything_is_loaded(tmp_path):
    (tmp_path / "neograph_engine.py").write_text("__version__ = '0.99.0'")
    done = subprocess.run(
        [sys.executable, "-c", "import neograph_pg"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    last = done.stderr.splitlines()[-1]
    assert (
        last.startswith("ImportError") and ENGINE_VERSION in last and "0.99.0" in last
    )
