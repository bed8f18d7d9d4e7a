"""Does the benchmark's work on the stores that only Python can reach.

The C++ program sends each piece of work, with its data, as one line of JSON, and gets back the
time of each call in microseconds. These figures include Python.
"""

import json
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from delta_channel import run_graph
from peer_stores import STORES, Call, LangGraph, NeoGraph, State, Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
LIST_LIMIT = 100


def replay(thread_id: str, steps: list[dict[str, Any]]) -> list[State]:
    """Turns each step's changed channels into whole checkpoints."""
    states: list[State] = []
    channels: dict[str, Any] = {}
    for step, changed in enumerate(steps):
        channels = channels | changed
        parent_id = states[-1].id if states else ""
        # LangGraph takes the greatest id to be the latest.
        checkpoint_id = f"{step:08}-{thread_id}"
        states.append(
            State(thread_id, checkpoint_id, parent_id, step, channels, list(changed))
        )
    return states


def check(correct: bool, what: str) -> None:
    if not correct:
        raise RuntimeError(f"wrong result from {what}")


class Trial:
    """The public methods are the kinds of work. They follow sequential.cpp and concurrent.cpp."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.samples: dict[str, list[float]] = defaultdict(list)

    def _timed(
        self,
        metric: str,
        call: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        start = time.perf_counter()
        result = call(*args, **kwargs)
        self.samples[metric].append((time.perf_counter() - start) * 1e6)
        return result

    def _open(self, through: str = "conninfo") -> Store:
        return STORES[self.request["peer"]](self.request[through])

    def _threads(self, key: str) -> list[list[State]]:
        return [replay(name, steps) for name, steps in self.request[key].items()]

    def _fill(self) -> list[list[State]]:
        store = self._open("quick_conninfo")
        threads = self._threads("other_threads")
        for thread in threads:
            for state in thread:
                store.saving(state)()
        return threads

    def _repeats(self, metric: str, times: str) -> range:
        return range(self.request[times] if metric in self.request["wanted"] else 0)

    def create_tables(self) -> None:
        self._open("quick_conninfo").create_tables()

    def series(self) -> None:
        if self.request["peer"] == "DeltaChannel":
            for thread in self._threads("threads"):
                check(run_graph(LangGraph(self.request["conninfo"]), thread), "a graph")
            return
        others = self._fill()
        writer, reader = self._open(), self._open()
        threads = self._threads("threads")
        for thread in threads:
            for state in thread:
                self._timed("save", writer.saving(state))
            check(reader.matches(reader.load_latest(thread[-1]), thread[-1]), "save")

        pick = random.Random(1).choice
        recent = [thread[-LIST_LIMIT:] for thread in others + threads]
        for _ in self._repeats("load_latest", "loads"):
            state = pick(recent)[-1]
            loaded = self._timed("load_latest", reader.load_latest, state)
            check(reader.matches(loaded, state), "load_latest")
        for _ in self._repeats("load_by_id", "loads"):
            state = pick(pick(recent))
            loaded = self._timed("load_by_id", reader.load_by_id, state)
            check(reader.matches(loaded, state), "load_by_id")
        for _ in self._repeats("list", "lists"):
            thread = pick(recent)
            listed = self._timed("list", reader.history, thread[-1], LIST_LIMIT)
            pairs = zip(listed, reversed(thread), strict=True)
            check(all(reader.matches(*pair) for pair in pairs), "list")
        for _ in self._repeats("first_load", "opens") or self._repeats("open", "opens"):
            store, state = self._timed("open", self._open), threads[-1][-1]
            loaded = self._timed("first_load", store.load_latest, state)
            check(store.matches(loaded, state), "a first load")

    def housekeeping(self) -> None:
        threads = self._fill()
        writer, reader = self._open(), self._open()
        tasks, value = self.request["tasks"], self.request["value"]
        for *_, state in threads:
            for task in range(tasks):
                self._timed(
                    "put_writes", writer.putting_writes(state, f"task-{task}", value)
                )
            check(reader.count_writes(state) == tasks, "put_writes")
            # LangGraph reads pending writes with the checkpoint, and never clears them.
            if isinstance(writer, NeoGraph):
                self._timed("get_writes", reader.count_writes, state)
                self._timed("clear_writes", writer.clear_writes, state)
                check(reader.count_writes(state) == 0, "clear_writes")
            self._timed("delete_thread", writer.delete_thread, state)
            check(reader.load_latest(state) is None, "delete_thread")

    def stateless(self) -> None:
        workers = [self._open(), self._open()]
        (states,) = self._threads("threads")
        workers[0].saving(states[0])()
        for state in states[1:]:
            worker = workers[state.step % 2]
            loaded = self._timed("load", worker.load_latest, state)
            check(worker.matches(loaded, states[state.step - 1]), "load_latest")
            self._timed("save", worker.saving(state))
            self.samples["request"].append(
                self.samples["load"][-1] + self.samples["save"][-1]
            )

    def threaded(self) -> None:
        def make(calls: list[Call]) -> None:
            for call in calls:
                call()

        # A PostgresSaver runs one call at a time, so each thread gets its own store.
        writers = [(self._open(), thread) for thread in self._threads("threads")]
        saves = [[store.saving(state) for state in thread] for store, thread in writers]
        with ThreadPoolExecutor(len(writers)) as pool:
            self._timed("save", lambda: list(pool.map(make, saves)))
        self.samples["save"][0] /= sum(map(len, saves))
        for store, thread in writers:
            check(
                store.matches(store.load_latest(thread[-1]), thread[-1]),
                "concurrent saves",
            )


def main() -> None:
    for line in sys.stdin:
        trial = Trial(json.loads(line))
        getattr(trial, trial.request["work"])()
        print(json.dumps(trial.samples), flush=True)


if __name__ == "__main__":
    main()
