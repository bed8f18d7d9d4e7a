"""LangGraph's PostgresSaver and NeoGraph 0.16.0's store, behind one interface.

A method that prepares a call returns it, so that building its arguments is not timed.
"""

# The peers are installed only for a benchmark run.
# mypy: disable-error-code="import-not-found,import-untyped"

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import neograph_engine
import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.rows import dict_row

Call = Callable[[], object]


@dataclass(frozen=True)
class State:
    """One checkpoint. Each channel is a dict of "value" and "version"."""

    thread_id: str
    id: str
    parent_id: str
    step: int
    channels: dict[str, dict[str, Any]]
    changed: list[str]


class Store(Protocol):
    def create_tables(self) -> None: ...
    def saving(self, state: State) -> Call: ...
    def putting_writes(self, state: State, task_id: str, value: str) -> Call: ...
    def load_latest(self, state: State) -> Any: ...
    def load_by_id(self, state: State) -> Any: ...
    def history(self, state: State, limit: int) -> list[Any]: ...
    def delete_thread(self, state: State) -> None: ...
    def matches(self, loaded: Any, state: State) -> bool: ...
    def count_writes(self, state: State) -> int: ...


class LangGraph:
    def __init__(self, conninfo: str) -> None:
        # The settings of PostgresSaver.from_conn_string.
        self.connection = psycopg.connect(
            conninfo, autocommit=True, prepare_threshold=0, row_factory=dict_row
        )
        self.saver = PostgresSaver(self.connection)

    def create_tables(self) -> None:
        self.saver.setup()

    def __del__(self) -> None:
        self.connection.close()

    @staticmethod
    def config(state: State, checkpoint_id: str = "") -> RunnableConfig:
        keys = {"thread_id": state.thread_id, "checkpoint_ns": ""}
        return {
            "configurable": keys
            | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})
        }

    @staticmethod
    def values(state: State) -> dict[str, Any]:
        # LangGraph writes a bare string into every checkpoint, changed or not. Putting a long
        # one in a list gives it the faster path, on which it is stored once.
        values = {name: channel["value"] for name, channel in state.channels.items()}
        return {
            k: [v] if isinstance(v, str) and len(v) > 1024 else v
            for k, v in values.items()
        }

    def saving(self, state: State) -> Call:
        versions: ChannelVersions = {k: v["version"] for k, v in state.channels.items()}
        checkpoint = empty_checkpoint()
        checkpoint["id"] = state.id
        checkpoint["channel_values"] = self.values(state)
        checkpoint["channel_versions"] = versions
        config = self.config(state, state.parent_id)
        changed = {name: versions[name] for name in state.changed}
        return lambda: self.saver.put(config, checkpoint, {"step": state.step}, changed)

    def putting_writes(self, state: State, task_id: str, value: str) -> Call:
        config = self.config(state, state.id)
        return lambda: self.saver.put_writes(config, [("channel_0", value)], task_id)

    def load_latest(self, state: State) -> Any:
        return self.saver.get_tuple(self.config(state))

    def load_by_id(self, state: State) -> Any:
        return self.saver.get_tuple(self.config(state, state.id))

    def history(self, state: State, limit: int) -> list[Any]:
        return list(self.saver.list(self.config(state), limit=limit))

    def delete_thread(self, state: State) -> None:
        self.saver.delete_thread(state.thread_id)

    def matches(self, loaded: Any, state: State) -> bool:
        checkpoint = loaded.checkpoint
        return bool(
            (checkpoint["id"], checkpoint["channel_values"])
            == (state.id, self.values(state))
        )

    def count_writes(self, state: State) -> int:
        return len(self.load_by_id(state).pending_writes)


class NeoGraph:
    def __init__(self, conninfo: str) -> None:
        self.store = neograph_engine.PostgresCheckpointStore(conninfo, 1)

    def create_tables(self) -> None:
        """Opening the store has done it."""

    def saving(self, state: State) -> Call:
        checkpoint = neograph_engine.Checkpoint()
        checkpoint.thread_id = state.thread_id
        checkpoint.id = state.id
        checkpoint.parent_id = state.parent_id
        checkpoint.step = checkpoint.timestamp = state.step
        checkpoint.channel_values = {
            "channels": state.channels,
            "global_version": max(
                channel["version"] for channel in state.channels.values()
            ),
        }
        return lambda: self.store.save(checkpoint)

    def putting_writes(self, state: State, task_id: str, value: str) -> Call:
        write = neograph_engine.PendingWrite()
        write.task_id = task_id
        write.writes = [{"value": value, "channel": "channel_0"}]
        write.step = write.timestamp = state.step
        return lambda: self.store.put_writes(state.thread_id, state.id, write)

    def load_latest(self, state: State) -> Any:
        return self.store.load_latest(state.thread_id)

    def load_by_id(self, state: State) -> Any:
        return self.store.load_by_id(state.id)

    def history(self, state: State, limit: int) -> list[Any]:
        return list(self.store.list(state.thread_id, limit))

    def delete_thread(self, state: State) -> None:
        self.store.delete_thread(state.thread_id)

    def matches(self, loaded: Any, state: State) -> bool:
        return bool(
            (loaded.id, loaded.channel_values["channels"]) == (state.id, state.channels)
        )

    def count_writes(self, state: State) -> int:
        return len(self.store.get_writes(state.thread_id, state.id))

    def clear_writes(self, state: State) -> None:
        self.store.clear_writes(state.thread_id, state.id)


STORES: dict[str, Callable[[str], Store]] = {
    "LangGraph": LangGraph,
    "DeltaChannel": LangGraph,
    "0.16.0": NeoGraph,
}
