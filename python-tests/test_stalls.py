"""A pipe or a callback of the user's that never answers."""

import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from database import PATIENCE, eventually, failing_as
from graphs import checkpoint, value_of

# More than a pipe and the store's own buffers hold, in characters of every width.
LARGE = "aé€🙂" * 200_000

# Opens `file` on a pipe whose other end stays open and idle, and says when `transfer` is
# about to stall on it: the import has had half a line, and the export has filled the pipe.
STALLED = """
import select, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
store = PostgresCheckpointStore(URL, 1, timeout=3600)
source, sink = os.pipe()
if "r" in sys.argv[1]:
    os.write(sink, b'{"type":')
    file = open(source, sys.argv[1])
    transfer = lambda: store.import_threads(file)
    is_stalled = lambda: not select.select([source], [], [], 0)[0]
else:
    file = open(sink, sys.argv[1])
    transfer = lambda: store.export_threads(file, ["large"])
    is_stalled = lambda: not select.select([], [sink], [], 0)[1]

def wait_until_stalled():
    while not is_stalled():
        time.sleep(0.005)
    print("stalled")
"""

each_file = pytest.mark.parametrize("mode", ["rb", "r", "wb", "w"])


@pytest.fixture
def stalled(store, spawn, mode):
    store.save(checkpoint("large", LARGE))
    return lambda program: spawn(STALLED + program, mode)


def finish(program):
    output, errors = program.communicate(timeout=PATIENCE)
    assert (program.returncode, errors) == (0, "")
    return output


@each_file
def test_ctrl_c_ends_a_transfer_on_a_stalled_pipe(stalled):
    program = stalled("""
threading.Thread(target=wait_until_stalled).start()
try:
    with file:
        transfer()
except KeyboardInterrupt:
    print("interrupted", store.load_latest("large").thread_id)
""")
    assert program.stdout.readline() == "stalled\n"
    program.send_signal(signal.SIGINT)
    assert finish(program) == "interrupted large\n"


@each_file
def test_so_does_a_ctrl_c_that_the_kernel_gives_to_another_thread(stalled):
    program = stalled("""
threading.Thread(
    target=lambda: (wait_until_stalled(), signal.raise_signal(signal.SIGINT))
).start()
try:
    with file:
        transfer()
except KeyboardInterrupt:
    print("interrupted")
""")
    assert finish(program) == "stalled\ninterrupted\n"


@each_file
def test_close_ends_a_transfer_on_a_stalled_pipe(stalled):
    program = stalled("""
threading.Thread(target=lambda: (wait_until_stalled(), store.close())).start()
try:
    with file:
        transfer()
except CheckpointError as error:
    print(error.kind)
""")
    assert finish(program) == "stalled\nclosed\n"


@each_file
def test_exit_does_not_wait_for_a_transfer_on_a_stalled_pipe(stalled):
    program = stalled("""
threading.Thread(target=transfer, daemon=True).start()
wait_until_stalled()
""")
    assert finish(program) == "stalled\n"


def test_close_does_not_wait_for_any_other_file_that_blocks(store, database):
    entered, released = threading.Event(), threading.Event()

    class Stuck(io.RawIOBase):
        def read(self, _):
            entered.set()
            released.wait()
            return b""

    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(store.import_threads, Stuck())
        assert entered.wait(PATIENCE)
        store.close()
        eventually(lambda: database.backends() == 0)
        released.set()
        with failing_as("closed"):
            importing.result()


@pytest.mark.parametrize("kind", ["b", ""])
def test_an_export_passes_whole_through_a_pipe(store, kind):
    store.save(checkpoint("large", LARGE))
    source, sink = os.pipe()
    encoding = None if kind else "utf-8"

    def export():
        with open(sink, "w" + kind, encoding=encoding) as file:
            return store.export_threads(file, ["large"])

    with (
        ThreadPoolExecutor(1) as pool,
        open(source, "r" + kind, encoding=encoding) as file,
    ):
        exporting = pool.submit(export)
        # The import compares the family with the stored one, and conflicts if they differ.
        assert store.import_threads(file).unchanged == exporting.result().families == 1
    assert value_of(store.load_latest("large")) == LARGE


@pytest.mark.parametrize(
    "hang", ["threading.Event().wait()", "while True: time.sleep(0.001)"]
)
def test_a_password_callback_that_hangs_once_holds_up_nothing(spawn, database, hang):
    program = spawn(f"""
import itertools, signal, threading, time
from psycopg.conninfo import conninfo_to_dict
signal.signal(signal.SIGINT, signal.default_int_handler)
calls = itertools.count()

def password(_):
    if next(calls) == 1:
        print("hanging")
        {hang}
    return conninfo_to_dict(URL).get("password", "")

store = PostgresCheckpointStore(URL, 1, timeout=3600, password=password)
print("open")
input()
try:
    store.load_latest("thread")
except KeyboardInterrupt:
    print(store.load_latest("thread"))
""")
    assert program.stdout.readline() == "open\n"
    database.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s",
        database.name,
    )
    eventually(lambda: database.backends() == 0)
    print(file=program.stdin, flush=True)
    assert program.stdout.readline() == "hanging\n"
    program.send_signal(signal.SIGINT)
    assert finish(program) == "None\n"
