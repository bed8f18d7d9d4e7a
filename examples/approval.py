"""A payment that waits for a person's approval, and outlives the process that asked for it.

    DATABASE_URL=... python approval.py request THREAD EUROS
    DATABASE_URL=... python approval.py approve THREAD QUESTION

It needs prometheus-client. scripts/demo runs it.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import neograph_engine as ng
from neograph_pg import CallReport, PostgresCheckpointStore
from prometheus_client import Histogram, generate_latest

GRAPH = {
    "name": "payment",
    "channels": {"euros": {"reducer": "overwrite"}, "status": {"reducer": "overwrite"}},
    "nodes": {"pay": {"type": "pay"}},
    "edges": [{"from": ng.START_NODE, "to": "pay"}, {"from": "pay", "to": ng.END_NODE}],
}
SECONDS = Histogram(
    "checkpoint_seconds", "Calls to the store", ["operation", "outcome"]
)


class Pay(ng.GraphNode):  # type: ignore[misc]
    def get_name(self) -> str:
        return "pay"

    def run(self, given: Any) -> list[ng.ChannelWrite]:
        euros = given.state.get("euros")
        if given.ctx.resume_value is None:
            raise ng.NodeInterrupt({"euros": euros}, reason="approval")
        return [ng.ChannelWrite("status", f"paid {euros} EUR")]


def measure(call: CallReport) -> None:
    took = call.waiting + call.on_server
    SECONDS.labels(call.operation, call.outcome).observe(took.total_seconds())


def report(text: str) -> None:
    print(f"[process {os.getpid()}] {text}")


def main(url: str, command: str, thread: str, argument: str) -> None:
    ng.NodeFactory.register_type("pay", lambda *_: Pay())
    engine = ng.GraphEngine.compile(GRAPH, ng.NodeContext())
    store = PostgresCheckpointStore(url, pool_size=2, on_call=measure)
    engine.set_checkpoint_store(store)

    # The claim keeps out a second worker, and a second answer to the same question.
    with store, store.claim(thread, at=argument if command == "approve" else None):
        if command == "request":
            paused = engine.run(ng.RunConfig(thread, {"euros": int(argument)}))
            report(f"{argument} EUR wait for approval, as {paused.checkpoint_id}")
        else:
            result = engine.resume(thread, "approved")
            report(result.output["channels"]["status"]["value"])

    # A server would offer these to Prometheus with `start_http_server`.
    for line in generate_latest().decode().splitlines():
        if line.startswith("checkpoint_seconds_sum"):
            print(f"  {line}")


if __name__ == "__main__":
    is_complete = "DATABASE_URL" in os.environ and len(sys.argv) == 4
    if not is_complete or sys.argv[1] not in ("request", "approve"):
        sys.exit(__doc__)
    main(os.environ["DATABASE_URL"], *sys.argv[1:])
