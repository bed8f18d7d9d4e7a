"""NeoGraph 0.16.0's store, driven by wheel_store.h with one line of JSON for each call."""

import json
import sys

import neograph_engine

CHECKPOINT = [
    "id",
    "thread_id",
    "parent_id",
    "channel_values",
    "metadata",
    "step",
    "timestamp",
]
WRITE = [
    "task_id",
    "task_path",
    "node_name",
    "writes",
    "command",
    "sends",
    "step",
    "timestamp",
]


def to_host(argument):
    if not isinstance(argument, dict):
        return argument
    made = (
        neograph_engine.PendingWrite()
        if "task_id" in argument
        else neograph_engine.Checkpoint()
    )
    for field, value in argument.items():
        setattr(made, field, value)
    return made


def from_host(result):
    fields = WRITE if isinstance(result, neograph_engine.PendingWrite) else CHECKPOINT
    return {field: getattr(result, field) for field in fields}


assert neograph_engine.__version__ == "0.16.0", neograph_engine.__version__
store = neograph_engine.PostgresCheckpointStore(json.loads(input()), 1)
print("null", flush=True)
for line in sys.stdin:
    method, *arguments = json.loads(line)
    try:
        reply = {"result": getattr(store, method)(*map(to_host, arguments))}
    except (RuntimeError, ValueError) as error:
        reply = {"error": str(error)}
    print(json.dumps(reply, default=from_host), flush=True)
