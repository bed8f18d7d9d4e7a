"""Measures jobs and labels from Python, and prints Markdown tables. It takes about 5 minutes."""

from __future__ import annotations

import argparse
import os
import pwd
import random
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import neograph_engine as ng
import psycopg
from job_rates import fill_dbos, fill_ours, rate, work_dbos, work_ours
from neograph_pg import CheckpointError, PostgresCheckpointStore
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from python_stores import new_database

WRITERS = 32
OUR_SETTINGS: list[dict[str, Any]] = [{"threads": it} for it in (1, 32, 64)]
DBOS_SETTINGS: list[dict[str, Any]] = [
    {"concurrency": 32, "is_async": False},
    {"concurrency": 128, "is_async": False},
    {"concurrency": 512, "is_async": False},
    {"concurrency": 128, "is_async": True},
]

# These are younger than the jobs that are timed, so none of them is ever taken.
BACKLOG = """
    INSERT INTO neograph_pg_jobs (thread_id, job_id, content, submitted_us, due_us)
    SELECT 'chat-' || n || '-later', md5(n::text), j.content, j.due_us + n, j.due_us + n
    FROM generate_series(1, %s) AS n,
        (SELECT content, due_us FROM neograph_pg_jobs ORDER BY due_us DESC LIMIT 1) AS j
"""


@contextmanager
def database() -> Iterator[str]:
    server = os.environ["NEOGRAPH_TEST_POSTGRES_URL"]
    with new_database(server) as name:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()


@contextmanager
def pgbouncer(url: str) -> Iterator[str]:
    """The same database by way of a pgbouncer in transaction mode."""
    login = conninfo_to_dict(url)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(
            f'"{login["user"]}" "{login.get("password", "")}"\n'
        )
        Path(folder, "ini").write_text(
            f"[databases]\n* = host={login['host']} port={login.get('port', 5432)}\n"
            f"[pgbouncer]\npool_mode = transaction\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nmax_client_conn = 500\n"
            f"auth_type = {'plain' if 'password' in login else 'trust'}\nauth_file = users\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        # It refuses to run as root.
        user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        os.chown(folder, user or -1, -1)
        with subprocess.Popen(
            ["pgbouncer", "ini"],
            cwd=folder,
            user=user,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                log = ""
                while "process up" not in log:
                    assert process.stderr
                    if not (line := process.stderr.readline()):
                        raise SystemExit(f"pgbouncer did not start:\n{log}")
                    log += line
                yield make_conninfo(url, host="127.0.0.1", port=port)
            finally:
                process.terminate()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def spread(seconds: list[float]) -> list[str]:
    """The median and the most, in milliseconds."""
    return [f"{it(seconds) * 1000:.2f}" for it in (statistics.median, max)]


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def rates(options: argparse.Namespace) -> None:
    def best(
        fill: Any, work: Any, settings: list[dict[str, Any]], processes: int, jobs: int
    ) -> tuple[float, str]:
        results = []
        for setting in settings:
            with database() as url:
                fill(url, jobs)
                named = ", ".join(f"{name}={value}" for name, value in setting.items())
                results.append((rate(url, work, setting, processes, jobs), named))
        return max(results)

    heading(
        "Jobs a second, at the best setting", f"DBOS {version('dbos')}", "Ours", "Times"
    )
    for processes in (1, 4):
        theirs = best(
            fill_dbos, work_dbos, DBOS_SETTINGS, processes, options.size(6000)
        )
        ours = best(fill_ours, work_ours, OUR_SETTINGS, processes, options.size(12_000))
        cells = [f"{speed:,.0f} ({named})" for speed, named in (theirs, ours)]
        row(f"Worker processes: {processes}", *cells, f"{ours[0] / theirs[0]:.1f}")


@contextmanager
def idle_workers(url: str, count: int) -> Iterator[SimpleQueue[float]]:
    """Workers with a store each, which report when they start a job."""
    started: SimpleQueue[float] = SimpleQueue()

    def work(store: PostgresCheckpointStore) -> None:
        # Closing the store ends the wait.
        with suppress(CheckpointError):
            while claim := store.next_job(wait=3600):
                with claim:
                    started.put(time.perf_counter())

    with ExitStack() as stores:
        for _ in range(count):
            store = stores.enter_context(PostgresCheckpointStore(url, 1))
            threading.Thread(target=work, args=[store]).start()
        yield started


def wake_ups(options: argparse.Namespace) -> None:
    def delays(url: str, count: int, longest_rest: float) -> list[float]:
        found, source = [], random.Random(1)
        with idle_workers(url, 1) as started, PostgresCheckpointStore(url, 1) as sender:
            for nth in range(count):
                time.sleep(0.02 + source.random() * longest_rest)
                sent = time.perf_counter()
                sender.submit(f"chat-{nth}", nth)
                found.append(started.get(timeout=60) - sent)
        return found

    heading("From the call of `submit` to an idle worker's start, ms", "Median", "Most")
    with database() as url, pgbouncer(url) as pooled:
        row("Direct", *spread(delays(url, options.size(100), 0.02)))
        row("Behind pgbouncer", *spread(delays(pooled, max(options.size(15), 3), 0.8)))


def idle_load(options: argparse.Namespace) -> None:
    def so_far(watcher: Any) -> tuple[float, float]:
        """The database's transactions, and the CPU seconds of its backends."""
        here = "WHERE datname = current_database()"
        [(done,)] = watcher.execute(f"SELECT xact_commit FROM pg_stat_database {here}")
        cpu = watcher.execute(
            "SELECT sum(split_part(pg_read_file('/proc/' || pid || '/schedstat'), ' ', 1)::float)"
            f" FROM pg_stat_activity {here} AND backend_type = 'client backend'"
            " AND pid <> pg_backend_pid()"
        )
        return done, next(cpu)[0] / 1e9

    seconds = options.size(10)
    heading("100 idle workers", "Transactions a second", "Server's CPU, % of a core")
    with (
        database() as url,
        pgbouncer(url) as pooled,
        psycopg.connect(url, autocommit=True) as watcher,
    ):
        for name, address in (("Direct", url), ("Behind pgbouncer", pooled)):
            with idle_workers(address, 100):
                # A backend reports its transactions late, so those of the start must pass.
                time.sleep(options.size(6))
                before = so_far(watcher)
                time.sleep(seconds)
                done, cpu = ((b - a) / seconds for a, b in zip(before, so_far(watcher)))
            row(name, f"{done:.0f}", f"{cpu * 100:.2f}")


def run_one(store: PostgresCheckpointStore) -> None:
    claim = store.next_job()
    assert claim
    claim.release()


def takes(options: argparse.Namespace) -> None:
    count = options.size(1000)
    heading("Taking a job and ending it, ms", "Median", "Most")
    for backlog in (0, options.size(1_000_000)):
        with database() as url, psycopg.connect(url, autocommit=True) as sql:
            fill_ours(url, count)
            sql.execute(BACKLOG, [backlog])
            sql.execute("VACUUM ANALYZE")
            sql.execute("CHECKPOINT")
            with PostgresCheckpointStore(url, 1) as store:
                seconds = [timed(lambda: run_one(store)) for _ in range(count)]
        row(f"With a backlog of {backlog + count:,}", *spread(seconds))

    with (
        database() as url,
        PostgresCheckpointStore(url, 1) as store,
        psycopg.connect(url) as old,
    ):
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        old.execute("SELECT count(*) FROM neograph_pg_jobs")
        seconds, end = [], time.monotonic() + options.snapshot
        while time.monotonic() < end:
            store.submit(f"chat-{len(seconds) % 1000}", 0)
            seconds.append(timed(lambda: run_one(store)))
        name = (
            f"The last of {len(seconds):,} under a snapshot of {options.snapshot:g} s"
        )
        row(name, *spread(seconds[-count:]))
        store.submit("chat", 0)
        with PostgresCheckpointStore(url, 1) as new:
            row("Then a new store's first", *spread([timed(lambda: run_one(new))]))


def label_pages(options: argparse.Namespace) -> None:
    families, customers = options.size(200_000), options.size(2000)

    def add(store: PostgresCheckpointStore, nth: int) -> None:
        checkpoint, waits = ng.Checkpoint(), nth % 200 == 0
        checkpoint.id, checkpoint.thread_id = ng.Checkpoint.generate_id(), f"chat-{nth}"
        checkpoint.next_nodes = ["pay" if waits else ng.END_NODE]
        phases = ng.CheckpointPhase
        checkpoint.interrupt_phase = phases.Before if waits else phases.Completed
        store.save(checkpoint)
        labels = {"customer": f"customer-{nth % customers}", "title": f"Chat {nth}"}
        store.set_labels(
            checkpoint.thread_id, {**labels, "waits": True} if waits else labels
        )

    pages: dict[str, dict[str, Any]] = {
        "A customer's last 20 of 100": {"labels": {"customer": "customer-7"}},
        "The inbox's first 20": {"labels": {"waits": True}, "state": "waiting"},
    }
    heading(
        f"A page among {families:,} families, 1 in 200 waiting, ms", "Median", "Most"
    )
    with database() as url, PostgresCheckpointStore(url, storage="compact") as store:

        def add_share(first: int) -> None:
            for nth in range(first, families, WRITERS):
                add(store, nth)

        with ThreadPoolExecutor(WRITERS) as writers:
            list(writers.map(add_share, range(WRITERS)))
        with psycopg.connect(url, autocommit=True) as sql:
            sql.execute("VACUUM ANALYZE")

        def page(query: dict[str, Any]) -> float:
            started = time.perf_counter()
            found = store.threads(families=True, order="recent", limit=20, **query)
            assert len(found) == 20
            return time.perf_counter() - started

        for name, query in pages.items():
            row(name, *spread([page(query) for _ in range(30)]))


def main() -> None:
    parts = {
        "rates": rates,
        "wake": wake_ups,
        "idle": idle_load,
        "takes": takes,
        "labels": label_pages,
    }
    parser = argparse.ArgumentParser("scripts/bench --jobs", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="default: all")
    parser.add_argument(
        "--snapshot",
        type=float,
        default=15,
        metavar="SECONDS",
        help="how long the snapshot stays open; default: 15",
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of each size")
    options = parser.parse_args()
    if not options.snapshot > 0:
        parser.error("--snapshot must be positive")
    options.size = lambda full: max(full // 10, 1) if options.quick else full
    for name in options.only or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
