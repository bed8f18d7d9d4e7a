"""A graph with every kind of step, and a worker that can be stopped at any point of them."""

from __future__ import annotations

import threading
from collections.abc import Callable

import neograph_engine as ng
from graphs import definition, node, note, order
from neograph_pg import CallReport, PostgresCheckpointStore

WRITES = ("put_writes", "save", "clear_writes")


def sending(graph: dict, work: Callable) -> dict:
    """Has the node "spread" do its work, and then send two inputs to a new node, "item"."""

    def spread(name, given):
        sends = [ng.Send("item", {"input": text}) for text in ("one", "two")]
        return ng.NodeResult(writes=work(name, given), sends=sends)

    graph["nodes"].update(spread=node(spread), item=node(work))
    return graph


def engine(store: ng.CheckpointStore, ran: Callable[[str], object]) -> ng.GraphEngine:
    """Steps of a node, a fan-out, Sends, a subgraph and a node. `ran` is told what each logs."""

    def work(name, given):
        writes = note(name, given)
        ran(writes[0].value[0])
        return writes

    def graph_of(*stages):
        return definition(*({name: node(work) for name in stage} for stage in stages))

    graph = graph_of(["open"], ["left", "right"], ["spread"], ["child"], ["close"])
    child = graph_of(["first"], ["second"])
    graph["nodes"]["child"] = {"type": "subgraph", "definition": child}
    return ng.GraphEngine.compile(sending(graph, work), ng.NodeContext(), store)


# The events of `engine`'s run are each node's end, which is just before its put, and the answer to
# each write. The first step puts nothing, so its save is the second event, and from there a run can
# be resumed. The fan-out has six events and the Sends have eight, counting the save and the clear.
# The subgraph's own two steps have two and four, and its parent then puts, saves and clears.
POINTS = range(2, 2 + 6 + 8 + (2 + 4 + 3) + 1)


def run_until(
    url: str, thread_id: str, point: int, crash: Callable, tell: Callable[[str], object]
) -> None:
    """Runs `engine`, tells of each event, and calls `crash` in the one numbered `point`."""
    events, one_at_a_time = 0, threading.Lock()

    def happened(event: str) -> None:
        nonlocal events
        with one_at_a_time:
            tell(event)
            events += 1
            if events == point:
                crash()

    def answered(call: CallReport) -> None:
        if call.operation in WRITES and call.outcome == "ok":
            happened(call.operation)

    with PostgresCheckpointStore(url, 2, on_call=answered) as store:
        engine(store, happened).run(order(thread_id, "x"))
