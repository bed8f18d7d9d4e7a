"""Measures the long-term memory beside LangGraph's `PostgresStore`, as Markdown tables.

Each store has a new database with the same items. LangGraph's is tried on one connection, on a
pipeline and on a pool, all with prepared statements, and its best figure is shown. The stores
take turns, and each figure is the median of the rounds. Every result is read and checked.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import neograph_pg
import psycopg
from langgraph.store.postgres import PostgresStore
from psycopg.conninfo import make_conninfo

THREADS = 8
# Each user has this many items, and each team this many users.
ITEMS, USERS = 20, 50
VALUE = {"kind": "note", "text": "Prefers tea, and is allergic to nuts. " * 4}

# These add the users in a range of numbers, as puts would in some minutes.
SERIES = f"""FROM generate_series(%s::int, %s::int - 1) AS u, generate_series(0, {ITEMS - 1}) AS k,
    jsonb_set(%s::jsonb, '{{score}}', to_jsonb(k)) AS value"""
FILL_OURS = f"""
    INSERT INTO neograph_pg_memory (thread_id, key, value, version, created_ms, updated_ms)
    SELECT format('memory t%%sx u%%sx ', u / {USERS}, u), convert_to('k' || k, 'UTF8'),
        convert_to(value::text, 'UTF8'), 1, 1, 1 {SERIES}"""
FILL_THEIRS = f"""
    INSERT INTO store (prefix, key, value)
    SELECT format('t%%sx.u%%sx', u / {USERS}, u), 'k' || k, value {SERIES}"""

Case = Callable[[Any, int], None]
_new_keys = itertools.count()


def namespace(user: int) -> tuple[str, str]:
    """A letter ends each label, so that no label starts with another."""
    return f"t{user // USERS}x", f"u{user}x"


def get(store: Any, user: int) -> None:
    assert store.get(namespace(user), "k7").value["score"] == 7


def search(store: Any, user: int) -> None:
    found = store.search(namespace(user), limit=ITEMS)
    assert len({item.value["score"] for item in found}) == ITEMS


def search_with_filter(store: Any, user: int) -> None:
    found = store.search(namespace(user), filter={"score": 7}, limit=ITEMS)
    assert [item.value["score"] for item in found] == [7]


def list_namespaces(store: Any, user: int) -> None:
    assert len(store.list_namespaces(prefix=namespace(user)[:1])) == USERS


def put(store: Any, user: int) -> None:
    store.put(("new", f"u{user}"), f"k{next(_new_keys)}", VALUE)


CASES: dict[str, Case] = {
    "`get`": get,
    f"`search`, {ITEMS} items": search,
    f"`search` with a filter, 1 of {ITEMS}": search_with_filter,
    f"`list_namespaces`, {USERS}": list_namespaces,
    "`put`": put,
}
# By the number of threads that are started. On the main thread our store hands each call to a
# thread of its own, so that Ctrl-C can interrupt the wait.
CALLERS = {0: "main thread", 1: "another thread", THREADS: f"{THREADS} threads"}
ROWS = [*itertools.product(CASES, (0, 1)), ("`put`", THREADS)]


@contextmanager
def new_database(server: str) -> Iterator[str]:
    name = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_conninfo(server, dbname=name)
        finally:
            admin.execute(f"DROP DATABASE {name}")


def fill(url: str, statement: str, first: int, end: int) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement, (first, end, json.dumps(VALUE)))
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


def cost(case: Case, store: Any, users: int, threads: int, seconds: float) -> float:
    """Microseconds for each call, over all the threads."""

    def work(seed: int) -> int:
        source, calls = random.Random(seed), 0
        while not calls or time.perf_counter() < start + seconds:
            case(store, source.randrange(users))
            calls += 1
        return calls

    seeds = [random.getrandbits(32) for _ in range(threads or 1)]
    with ThreadPoolExecutor(len(seeds)) as pool:
        start = time.perf_counter()
        calls = sum(pool.map(work, seeds)) if threads else work(seeds[0])
        return (time.perf_counter() - start) / calls * 1e6


def report(stores: dict[str, Any], users: int, rounds: int, seconds: float) -> None:
    print(f"\n### Among {users * ITEMS:,} items\n")
    print(
        "| Microseconds a call | From | Ours | LangGraph | Its best setting | Ratio |"
    )
    print("|---|---|--:|--:|---|--:|")
    for title, threads in ROWS:
        case = CASES[title]
        costs: dict[str, list[float]] = {name: [] for name in stores}
        # The first round only warms the connections.
        for _, name in itertools.product(range(1 + rounds), stores):
            costs[name].append(cost(case, stores[name], users, threads, seconds))
        medians = {name: statistics.median(it[1:]) for name, it in costs.items()}
        ours = medians.pop("ours")
        theirs, best = min((it, name) for name, it in medians.items())
        print(
            f"| {title} | {CALLERS[threads]} | {ours:,.0f} | {theirs:,.0f} "
            f"| {best} | {theirs / ours:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    quick = parser.parse_args().quick
    sizes = [1000, 2000] if quick else [10_000, 1_000_000]
    rounds, seconds = (1, 0.05) if quick else (5, 0.15)
    server = os.environ["NEOGRAPH_TEST_POSTGRES_URL"]
    with ExitStack() as stack:
        ours, theirs = (stack.enter_context(new_database(server)) for _ in range(2))
        store = stack.enter_context(neograph_pg.PostgresCheckpointStore(ours, THREADS))
        stores: dict[str, Any] = {"ours": store.memory()}
        settings: dict[str, dict[str, Any]] = {
            "connection": {},
            "pipeline": {"pipeline": True},
            "pool": {"pool_config": {"min_size": THREADS, "max_size": THREADS}},
        }
        for name, options in settings.items():
            opened = PostgresStore.from_conn_string(theirs, **options)
            stores[name] = stack.enter_context(opened)
        stores["connection"].setup()
        users = 0
        for items in sizes:
            fill(ours, FILL_OURS, users, items // ITEMS)
            fill(theirs, FILL_THEIRS, users, items // ITEMS)
            users = items // ITEMS
            report(stores, users, rounds, seconds)


if __name__ == "__main__":
    main()
