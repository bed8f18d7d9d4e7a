"""A chat with a model, whose payments wait for approval. Any worker can take its next turn.

    DATABASE_URL=... MODEL_URL=... python chat.py THREAD say TEXT
    DATABASE_URL=... MODEL_URL=... python chat.py THREAD approve

MODEL_URL is a server of OpenAI's chat protocol, such as scripted_model.py. A real one also needs
MODEL and MODEL_KEY. scripts/demo runs it.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import neograph_engine as ng
import neograph_pg
from neograph_engine.llm import SchemaProvider

GRAPH = {
    "name": "chat",
    "channels": {"messages": {"reducer": "append"}},
    "nodes": {
        "model": {"type": "portable_llm_call"},
        "tools": {"type": "tool_dispatch"},
    },
    "edges": [
        {"from": ng.START_NODE, "to": "model"},
        {
            "from": "model",
            "condition": "has_tool_calls",
            "routes": {"true": "tools", "false": ng.END_NODE},
        },
        {"from": "tools", "to": "model"},
    ],
}


class Pay(ng.Tool):  # type: ignore[misc]
    def get_name(self) -> str:
        return "pay"

    def get_definition(self) -> ng.ChatTool:
        parameters = {"type": "object", "properties": {"euros": {"type": "integer"}}}
        return ng.ChatTool("pay", "Pays an amount", parameters)

    def execute(self, arguments: dict[str, Any]) -> str:
        return f"paid {arguments['euros']} EUR"


def ask_first(call: ng.ToolCall, context: Any) -> ng.ToolDecision:
    if context.resume_value is None:
        return ng.ToolDecision.interrupt(f"{call.name} needs approval")
    return ng.ToolDecision.allow()


def descriptor(url: str) -> Any:
    path = "/v1/chat/completions"
    described = {
        "descriptor_version": 1,
        "revision": 1,
        "id": "model",
        "family": "openai.chat",
        "connection": {"base_url": url, "paths": {"buffered": path, "streaming": path}},
    }
    return ng.load_provider_descriptor(json.dumps(described))


def report(text: str) -> None:
    print(f"[process {os.getpid()} in {os.path.basename(os.getcwd())}/] {text}")


def main(thread: str, command: str, text: str = "") -> None:
    options = ng.ProviderRuntimeOptions(api_key=os.environ.get("MODEL_KEY", ""))
    context = ng.NodeContext(
        provider=SchemaProvider(descriptor(os.environ["MODEL_URL"]), options),
        model=os.environ.get("MODEL", "scripted"),
        tools=[Pay()],
    )
    neograph_pg.register_nodes()
    store = neograph_pg.PostgresCheckpointStore(os.environ["DATABASE_URL"], pool_size=2)
    engine = ng.GraphEngine.compile(GRAPH, context, store)
    engine.set_tool_gate(ask_first)

    with store, store.claim(thread):
        if command == "say":
            report(f"user: {text}")
            said = {"messages": [{"role": "user", "content": text}]}
            result = engine.run(ng.RunConfig(thread, said, resume_if_exists=True))
        else:
            report("the payment is approved")
            result = engine.resume(thread, "approved")
    report(f"model: {result.output['channels']['messages']['value'][-1]['content']}")
    if result.interrupted:
        report("waiting for approval")


if __name__ == "__main__":
    usage = (*sys.argv[2:3], len(sys.argv))
    configured = os.environ.keys() >= {"DATABASE_URL", "MODEL_URL"}
    if not configured or usage not in [("say", 4), ("approve", 3)]:
        sys.exit(__doc__)
    main(*sys.argv[1:])
