"""Runs the jobs of service.py. Start as many as you like, and kill any at any time.

    DATABASE_URL=... MODEL_URL=... python service_worker.py PAYMENTS

PAYMENTS is a folder that stands in for a payment provider. MODEL_URL is as for chat.py.
"""

from __future__ import annotations

import json
import logging
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import neograph_engine as ng
import neograph_pg
from chat import Pay, descriptor
from neograph_engine.llm import SchemaProvider
from neograph_pg import CheckpointError, Claim, PostgresCheckpointStore

Message = dict[str, Any]

# A payment of more than this needs a second approval.
MANAGER_ABOVE = 100
# How often a job that raises an exception is tried.
ATTEMPTS = 5

PAYMENT = {
    "name": "payment",
    "channels": {"messages": {"reducer": "append"}, "refusals": {"reducer": "append"}},
    "nodes": {name: {"type": name} for name in ("ask_clerk", "ask_manager", "pay")},
    "edges": [
        {"from": ng.START_NODE, "to": "ask_clerk"},
        {"from": "ask_clerk", "to": "ask_manager"},
        {"from": "ask_manager", "to": "pay"},
        {"from": "pay", "to": ng.END_NODE},
    ],
}
GRAPH = {
    "name": "service",
    "channels": {"messages": {"reducer": "append"}},
    "nodes": {
        "model": {"type": "portable_llm_call"},
        "payment": {
            "type": "subgraph",
            "definition": PAYMENT,
            "output_map": {"messages": "messages"},
        },
    },
    "edges": [
        {"from": ng.START_NODE, "to": "model"},
        {
            "from": "model",
            "condition": "has_tool_calls",
            "routes": {"true": "payment", "false": ng.END_NODE},
        },
        {"from": "payment", "to": "model"},
    ],
}


class Step(ng.GraphNode):  # type: ignore[misc]
    """A node that is a function."""

    def __init__(self, name: str, work: Callable[[Any], list[Any]]) -> None:
        super().__init__()
        self.name, self.work = name, work

    def get_name(self) -> str:
        return self.name

    def run(self, given: Any) -> list[Any]:
        return self.work(given)


def asked_payments(messages: list[Message]) -> dict[str, int]:
    """The euros of each tool call in the last message, by the call's id."""
    calls = messages[-1].get("tool_calls", [])
    return {call["id"]: json.loads(call["arguments"])["euros"] for call in calls}


def result(call_id: str, text: str) -> Message:
    return {
        "role": "tool",
        "tool_call_id": call_id,
        "tool_name": "pay",
        "content": text,
    }


def charge(provider: Path, key: str, euros: int) -> None:
    """Pays once for each key, as a real provider does."""
    with tempfile.NamedTemporaryFile("w", dir=provider, prefix=".") as draft:
        print(euros, file=draft, flush=True)
        with suppress(FileExistsError):
            os.link(draft.name, provider / key)


class Worker:
    """Runs one job at a time, so its nodes can use `self.claim`."""

    claim: Claim

    def __init__(self, store: PostgresCheckpointStore, provider: Path) -> None:
        self.store, self.provider = store, provider
        neograph_pg.register_nodes()
        for kind in PAYMENT["nodes"]:
            ng.NodeFactory.register_type(
                kind, lambda name, *_: Step(name, getattr(self, name))
            )
        options = ng.ProviderRuntimeOptions(api_key=os.environ.get("MODEL_KEY", ""))
        context = ng.NodeContext(
            provider=SchemaProvider(descriptor(os.environ["MODEL_URL"]), options),
            model=os.environ.get("MODEL", "scripted"),
            tools=[Pay()],
        )
        self.engine = ng.GraphEngine.compile(GRAPH, context, store)
        self.engine.set_store(store.memory())

    def serve(self, ttl: float = 30) -> None:
        while True:
            try:
                if claim := self.store.next_job(ttl=ttl, wait=60):
                    self.work(claim)
            except CheckpointError:
                logging.getLogger(__name__).exception("the database is out of reach")
                time.sleep(1)

    def work(self, claim: Claim) -> None:
        self.claim = claim
        with claim:
            try:
                self.advance(claim)
            except Exception:
                # Leaving the block would end the job, and the model may only be busy.
                logging.getLogger(__name__).exception("job %s failed", claim.job_id)
                if (claim.attempt or 0) < ATTEMPTS:
                    claim.retry(after=10)

    def advance(self, claim: Claim) -> None:
        thread = claim.thread_id
        if claim.progress == "unfinished":
            self.engine.resume(thread)
        elif claim.progress == "none" and "answer" in claim.job:
            self.engine.resume(thread, claim.job["answer"])
        elif claim.progress == "none":
            self.label()
            said = [*self.preface(), {"role": "user", "content": claim.job["text"]}]
            self.engine.run(
                ng.RunConfig(thread, {"messages": said}, resume_if_exists=True)
            )
        # This also follows "done", since the last worker may have died just before it.
        if (chat := self.store.thread(thread)) and chat.state != "waiting":
            self.label()

    @property
    def customer(self) -> str:
        return self.claim.thread_id.partition("/")[0]

    @property
    def payments(self) -> list[str]:
        """Where the long-term memory has the customer's payments."""
        return ["customers", self.customer, "payments"]

    def label(self, **more: Any) -> None:
        self.store.set_labels(self.claim.thread_id, {"customer": self.customer, **more})

    def preface(self) -> list[Message]:
        """What goes before the customer's message."""
        if latest := self.store.load_latest(self.claim.thread_id):
            # A new message withdraws a payment that still waits for its approval.
            messages = latest.channel_values["channels"]["messages"]["value"]
            return [
                result(call_id, "withdrawn") for call_id in asked_payments(messages)
            ]
        # A new chat starts with what is remembered from the others.
        earlier = [
            item.value["euros"] for item in self.store.memory().search(self.payments)
        ]
        note = f"This customer's earlier payments, in EUR: {sorted(earlier)}"
        return [{"role": "system", "content": note}] if earlier else []

    def ask(self, given: Any, who: str, above: float) -> list[Any]:
        euros = sum(asked_payments(given.state.get("messages")).values())
        if given.state.get("refusals") or euros <= above:
            return []
        if given.ctx.resume_value is None:
            # The engine stores no question, so it is labelled before the pause is saved.
            self.label(waits=True, question=f"{who}: pay {euros} EUR?")
            raise ng.NodeInterrupt(reason="approval")
        refusals = [] if given.ctx.resume_value == "yes" else [who]
        return [ng.ChannelWrite("refusals", refusals)]

    def ask_clerk(self, given: Any) -> list[Any]:
        return self.ask(given, "Clerk", above=-math.inf)

    def ask_manager(self, given: Any) -> list[Any]:
        return self.ask(given, "Manager", above=MANAGER_ABOVE)

    def pay(self, given: Any) -> list[Any]:
        asked = asked_payments(given.state.get("messages"))
        if given.state.get("refusals"):
            return [
                ng.ChannelWrite("messages", [result(it, "refused") for it in asked])
            ]
        for nth, euros in enumerate(asked.values()):
            # A step can run twice. The job, which is the last approval, keeps its id.
            key = f"{self.claim.job_id}-{nth}"
            self.claim.check()
            charge(self.provider, key, euros)
            given.ctx.store.put(self.payments, key, {"euros": euros})
        paid = [
            result(call_id, f"paid {euros} EUR") for call_id, euros in asked.items()
        ]
        return [ng.ChannelWrite("messages", paid)]


if __name__ == "__main__":
    if len(sys.argv) != 2 or not os.environ.keys() >= {"DATABASE_URL", "MODEL_URL"}:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with PostgresCheckpointStore(
        os.environ["DATABASE_URL"], 2, storage="compact"
    ) as opened:
        Worker(opened, Path(sys.argv[1])).serve()
