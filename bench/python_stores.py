"""Times this store beside the engine's own from Python, and prints Markdown tables.

Each figure is the median of the rounds, in which the stores take turns on new databases. The
store's share of a run is its time less that of the same run on a store that costs nothing.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import neograph_engine as ng
import psycopg
from neograph_pg import PostgresCheckpointStore
from psycopg.conninfo import make_conninfo
from python_work import engine_rows, methods

THEIRS = f"NeoGraph {ng.__version__}"
NO_STORE = "Engine alone"
STORES: dict[str, Callable[[str], Any]] = {
    THEIRS: ng.PostgresCheckpointStore,
    "Ours": PostgresCheckpointStore,
    "Ours, compact": lambda url: PostgresCheckpointStore(url, storage="compact"),
}
Samples = dict[str, dict[str, list[float]]]


@contextmanager
def new_database(server: str) -> Iterator[str]:
    name = f"neograph_pg_bench_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield name
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def behind_a_link(server: str, program: str) -> Iterator[str]:
    """The server's address by way of a proxy that adds 1 ms to each round trip."""
    with psycopg.connect(server) as connection:
        socket = connection.fileno()
        link = subprocess.Popen(
            [program, str(socket), "1000"],
            pass_fds=[socket],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
    with link:
        assert link.stdout
        yield make_conninfo(server, host="127.0.0.1", port=int(link.stdout.readline()))


def measure(server: str, route: str, rounds: int, quick: bool) -> Samples:
    samples: Samples = defaultdict(lambda: defaultdict(list))
    rows = engine_rows(quick)
    names = list(STORES)
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            with new_database(server) as database:
                store = STORES[name](make_conninfo(route, dbname=database))
                for method, seconds in methods(store, 2 if quick else 20).items():
                    samples[f"`{method}`"][name].append(seconds)
                for row, (work, _) in rows.items():
                    samples[row][name].append(work(store))
                del store
        for row, (work, free_store) in rows.items():
            samples[row][NO_STORE].append(work(free_store()))
    return samples


def print_table(title: str, samples: Samples) -> None:
    ours = [name for name in STORES if name != THEIRS]
    columns = [
        "Milliseconds",
        NO_STORE,
        *STORES,
        *(f"{name}: store's share" for name in ours),
    ]
    print(
        f"\n## {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}"
    )
    for row, by_store in samples.items():
        times = {name: statistics.median(all) * 1000 for name, all in by_store.items()}
        alone = times.get(NO_STORE, 0)
        cells = [
            f"{times[name]:.3f}" if name in times else ""
            for name in (NO_STORE, *STORES)
        ]
        shares = [
            f"{(times[name] - alone) / (times[THEIRS] - alone):.0%}" for name in ours
        ]
        print(f"| {' | '.join([row, *cells, *shares])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench --python", description=__doc__)
    parser.add_argument("--link", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument(
        "--quick", action="store_true", help="a short check, not a measurement"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    rounds = 1 if options.quick else options.rounds

    server = os.environ["NEOGRAPH_TEST_POSTGRES_URL"]
    print(f"A store's share is given as a part of {THEIRS}'s: 50% is twice as fast.")
    print_table("Loopback", measure(server, server, rounds, options.quick))
    with behind_a_link(server, options.link) as route:
        print_table("A 1 ms link", measure(server, route, rounds, options.quick))


if __name__ == "__main__":
    main()
