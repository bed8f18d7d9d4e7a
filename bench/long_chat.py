"""Measures a long chat with `portable_llm_call` beside one with `llm_call`, as a Markdown table.

The first uses this store in compact storage. The second uses the engine's own store and an
archive. Each figure is the median of the rounds, in which the two take turns on new databases.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import neograph_engine as ng
import neograph_pg
import psycopg
from chat import GRAPH, Pay, descriptor
from neograph_engine.llm import SchemaProvider
from psycopg.conninfo import make_conninfo
from python_stores import THEIRS, new_database
from scripted_model import ScriptedModel

NODES = {
    "llm_call": f"`llm_call` on {THEIRS}'s store",
    "portable_llm_call": "`portable_llm_call` on ours, compact",
}
ROOM = """
    SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables
"""


def message(source: random.Random) -> str:
    """About 800 bytes of words, of which a few are common and most are rare, as in prose."""
    return " ".join(f"{int(5000 ** source.random()) * 7919:x}" for _ in range(130))


def room(url: str) -> int:
    with psycopg.connect(url) as connection:
        return int(next(connection.execute(ROOM))[0])


def chat(node: str, url: str, folder: Path, turns: int) -> dict[str, float]:
    source = random.Random(1)
    with ScriptedModel(lambda _: {"content": message(source)}) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        config = ng.RunConfig("chat", resume_if_exists=True)
        store: Any
        if node == "llm_call":
            store = ng.PostgresCheckpointStore(url)
            places = str(folder / "records"), str(folder / "key")
            config.native_history_archive = ng.NativeArchive.provision(
                *places, "bench", descriptor(model.url)
            )
        else:
            store = neograph_pg.PostgresCheckpointStore(url, storage="compact")
        nodes = {"model": {"type": node}, "tools": {"type": "tool_dispatch"}}
        provider = SchemaProvider(descriptor(model.url))
        context = ng.NodeContext(provider=provider, model="scripted", tools=[Pay()])
        engine = ng.GraphEngine.compile({**GRAPH, "nodes": nodes}, context, store)

        empty, seconds = room(url), 0.0
        for _ in range(turns):
            config.input = {"messages": [{"role": "user", "content": message(source)}]}
            started = time.perf_counter()
            result = engine.run(config)
            seconds += time.perf_counter() - started
        model.shutdown()
    assert len(result.output["channels"]["messages"]["value"]) == 2 * turns
    database = room(url) - empty
    archive = sum(record.stat().st_size for record in folder.glob("records/*"))
    outside_the_model = seconds - model.seconds_answering
    return {
        "A turn outside the model, ms": outside_the_model / turns * 1000,
        "Tables' growth, MB": database / 1e6,
        "Archive, MB": archive / 1e6,
        "All that is stored, MB": (database + archive) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench --chat", description=__doc__)
    parser.add_argument("--turns", type=int, default=60, help="default: 60")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    options = parser.parse_args()
    if min(options.turns, options.rounds) < 1:
        parser.error("--turns and --rounds must be at least 1")

    neograph_pg.register_nodes()
    server = os.environ["NEOGRAPH_TEST_POSTGRES_URL"]
    rounds: dict[str, list[dict[str, float]]] = {node: [] for node in NODES}
    for _ in range(options.rounds):
        for node, results in rounds.items():
            with new_database(server) as name, tempfile.TemporaryDirectory() as folder:
                url = make_conninfo(server, dbname=name)
                results.append(chat(node, url, Path(folder), options.turns))

    print(f"| {options.turns} turns | {' | '.join(NODES.values())} | Times less |")
    print("|---|--:|--:|--:|")
    for row in rounds["llm_call"][0]:
        theirs, ours = (
            statistics.median(result[row] for result in rounds[node]) for node in NODES
        )
        ratio = f"{theirs / ours:.1f}" if ours else ""
        print(f"| {row} | {theirs:.2f} | {ours:.2f} | {ratio} |")


if __name__ == "__main__":
    main()
