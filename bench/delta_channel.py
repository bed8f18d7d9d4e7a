"""Saves a thread through LangGraph's DeltaChannel, which only a running graph writes.

It gets the settings that take the least room: no snapshots, one run for the whole thread, and a
reducer that is told only what each step changed.
"""

# The peers are installed only for a benchmark run.
# mypy: disable-error-code="import-not-found,import-untyped"

import os
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph
from peer_stores import LangGraph, State


def edit_between(old: Any, new: Any) -> Any:
    """A short description of how `old` became `new`, for `edited`."""
    if isinstance(old, dict):
        return {
            k: edit_between(old.get(k), v) for k, v in new.items() if old.get(k) != v
        }
    if isinstance(old, list):
        # The shapes append one item, and drop at most one.
        dropped = [
            i for i, item in enumerate(old) if item not in new[max(i - 1, 0) : i + 1]
        ]
        return [new[-1], *dropped]
    if isinstance(old, str):
        # They only insert text.
        place = len(os.path.commonprefix([old, new]))
        return [place, new[place : place + len(new) - len(old)]]
    return new


def edited(old: Any, edit: Any) -> Any:
    if isinstance(old, dict):
        return old | {k: edited(old.get(k), v) for k, v in edit.items()}
    if isinstance(old, list):
        return [item for i, item in enumerate(old) if i not in edit[1:]] + edit[:1]
    if isinstance(old, str):
        return old[: edit[0]] + edit[1] + old[edit[0] :]
    return edit


def reducer(value: Any, edits: Sequence[Any]) -> Any:
    return reduce(lambda old, edit: edited(old or None, edit["e"]), edits, value)


class Values(TypedDict):
    value: Annotated[list[Any], DeltaChannel(reducer, snapshot_frequency=1_000_000)]


def run_graph(store: LangGraph, thread: list[State]) -> bool:
    """Runs one step for each state, and says whether the last can be rebuilt from the database."""
    values = [state.channels[state.changed[0]]["value"] for state in thread]
    # Unwrapped, each message would be given an id, which the other stores do not have to keep.
    edits = [{"e": edit_between(old, new)} for old, new in zip([None, *values], values)]

    graph = StateGraph(Values)
    graph.add_node("agent", lambda _: {"value": edits.pop(0)})
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", lambda _: "agent" if edits else END)
    compiled = graph.compile(checkpointer=store.saver)
    config = store.config(thread[0])
    compiled.invoke(
        {}, config | {"recursion_limit": len(thread) + 1}, durability="sync"
    )
    return bool(compiled.get_state(config).values["value"] == values[-1])
