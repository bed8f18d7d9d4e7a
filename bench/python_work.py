"""The work that python_stores.py times. Each function returns seconds by the name of a row."""

from __future__ import annotations

import asyncio
import json
import random
import statistics
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import neograph_engine as ng
from neograph_engine.llm import SchemaProvider

Times = dict[str, float]
STEPS_IN_A_RUN = 5


def prose(source: random.Random, size: int) -> str:
    """Words from a vocabulary of 2,000, the common ones more often, as in English."""
    ranks = (int(2000 ** source.random()) for _ in range(size))
    return " ".join(f"{rank * 7919:x}"[: 2 + rank % 6] for rank in ranks)[:size]


def check(correct: bool, what: str) -> None:
    if not correct:
        raise RuntimeError(f"wrong result from {what}")


def chain(*nodes: dict[str, str]) -> dict[str, Any]:
    names = [f"node{place}" for place in range(len(nodes))]
    edges = zip([ng.START_NODE, *names], [*names, ng.END_NODE])
    return {
        "name": "bench",
        "channels": {"messages": {"reducer": "append"}},
        "nodes": dict(zip(names, nodes)),
        "edges": [{"from": source, "to": target} for source, target in edges],
    }


def methods(store: Any, threads: int) -> Times:
    """The median call of each method, on threads of ten checkpoints of six 256-byte values."""
    samples: dict[str, list[float]] = defaultdict(list)
    source = random.Random(1)

    def timed(method: str, *arguments: Any) -> Any:
        call = getattr(store, method)
        start = time.perf_counter()
        result = call(*arguments)
        samples[method].append(time.perf_counter() - start)
        return result

    for _ in range(threads):
        saved, write = ng.Checkpoint(), ng.PendingWrite()
        thread = saved.thread_id = uuid.uuid4().hex
        for step in range(1, 11):
            saved.parent_id, saved.id, saved.step = saved.id, uuid.uuid4().hex, step
            channels = {
                c: {"value": prose(source, 256), "version": step} for c in "abcdef"
            }
            saved.channel_values = {"channels": channels, "global_version": step}
            write.task_id, write.writes = (
                "task",
                [{"channel": "a", "value": prose(source, 256)}],
            )
            timed("save", saved)
            timed("put_writes", thread, saved.id, write)
            check(len(timed("get_writes", thread, saved.id)) == 1, "get_writes")
            timed("clear_writes", thread, saved.id)
            check(timed("load_latest", thread).id == saved.id, "load_latest")
            check(timed("load_by_id", saved.id).step == step, "load_by_id")
            check(
                not timed("requires_managed_budget", thread), "requires_managed_budget"
            )
        check(len(timed("list", thread)) == 10, "list")
        timed("delete_thread", thread)
    return {method: statistics.median(times) for method, times in samples.items()}


class Speaker(ng.GraphNode):  # type: ignore[misc]
    TEXT = prose(random.Random(2), 256)

    def get_name(self) -> str:
        return "speaker"

    def run(self, _: Any) -> list[ng.ChannelWrite]:
        return [ng.ChannelWrite("messages", [self.TEXT])]


def runs(store: Any, at_once: int, each: int) -> float:
    """The time for a wave of `at_once` runs under asyncio."""
    ng.NodeFactory.register_type("speaker", lambda *_: Speaker())
    graph = chain(*[{"type": "speaker"}] * STEPS_IN_A_RUN)
    engine = ng.GraphEngine.compile(graph, ng.NodeContext(), store)

    async def client() -> None:
        for _ in range(each):
            result = await engine.run_async(ng.RunConfig(thread_id=uuid.uuid4().hex))
            check(len(result.execution_trace) == STEPS_IN_A_RUN, "a run")

    async def clients() -> float:
        start = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(at_once)))
        return (time.perf_counter() - start) / each

    return asyncio.run(clients())


class Model(BaseHTTPRequestHandler):
    """Answers each chat completion at once, with 1,500 bytes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = prose(random.Random(len(request["messages"])), 1500)
        message = {"role": "assistant", "content": text}
        reply = {
            "id": "reply",
            "object": "chat.completion",
            "model": request["model"],
            "created": 1,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def start_model() -> Any:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    descriptor = {
        "descriptor_version": 1,
        "revision": 1,
        "id": "bench",
        "family": "openai.chat",
        "connection": {
            "base_url": f"http://127.0.0.1:{server.server_port}",
            "paths": {"buffered": "/chat", "streaming": "/chat"},
        },
    }
    return SchemaProvider(ng.load_provider_descriptor(json.dumps(descriptor)))


def chat(store: Any, provider: Any, turns: int) -> float:
    """The time for a whole conversation, one run a turn."""
    context = ng.NodeContext(provider=provider, model="model")
    engine = ng.GraphEngine.compile(chain({"type": "llm_call"}), context, store)
    hello = [ng.ProviderMessage(ng.ProviderRole.User, [ng.Text("hello")])]
    descriptor = provider.prepare(
        ng.make_provider_request(provider, "model", hello)
    ).descriptor
    source = random.Random(3)
    questions = [prose(source, 200) for _ in range(turns)]
    with tempfile.TemporaryDirectory() as folder:
        config = ng.RunConfig(thread_id=uuid.uuid4().hex)
        config.resume_if_exists = True
        config.native_history_archive = ng.NativeArchive.provision(
            f"{folder}/records", f"{folder}/key", "bench", descriptor
        )
        start = time.perf_counter()
        for question in questions:
            config.input = {"messages": [{"role": "user", "content": question}]}
            result = engine.run(config)
        elapsed = time.perf_counter() - start
    check(len(result.output["channels"]["messages"]["value"]) == 2 * turns, "the chat")
    return elapsed


class Latest(ng.CheckpointStore):  # type: ignore[misc]
    """Keeps one checkpoint, at next to no cost. Unlike with the engine's in-memory store, the
    engine does all the work that it does for a durable one, such as archiving the history."""

    latest = None

    def save(self, checkpoint: ng.Checkpoint) -> None:
        self.latest = checkpoint

    def load_latest(self, _: str) -> ng.Checkpoint:
        return self.latest

    def requires_managed_budget(self, _: str) -> bool:
        return False


def engine_rows(
    quick: bool,
) -> dict[str, tuple[Callable[[Any], float], Callable[[], Any]]]:
    """For each row, the work and a store that shows what the engine alone takes."""
    provider = start_model()
    turns, waves = (4, 1) if quick else (40, 5)
    return {
        f"a model chat of {turns} turns": (lambda s: chat(s, provider, turns), Latest),
        "1 run": (lambda s: runs(s, 1, 10 * waves), ng.InMemoryCheckpointStore),
        "64 runs at once": (lambda s: runs(s, 64, waves), ng.InMemoryCheckpointStore),
    }
