"""Turns a model's reply into plain messages, and plain messages into a history to send."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import neograph_engine as ng


def plain_reply(outcome: Any) -> list[dict[str, Any]]:
    """The reply's messages as JSON. The last has the tokens that the call used."""
    messages: list[dict[str, Any]] = ng.provider_messages_write(outcome).value
    for message in messages:
        # The engine refuses to read a plain message that has reasoning.
        message.pop("reasoning", None)
        message.pop("reasoning_details", None)
    # The run's own counter is no place for them: once it has counted anything, the engine needs
    # an archive to save a checkpoint.
    usage = outcome.completion.usage
    counts = {
        "input": usage.input_total,
        "output": usage.output_total,
        "total": usage.total,
    }
    messages = messages or [{"role": "assistant", "content": ""}]
    messages[-1]["tokens"] = {
        name: count.value for name, count in counts.items() if count
    }
    return messages


def forms_of(messages: list[Any]) -> Iterator[list[Any]]:
    """The forms in which a history can be sent, the most faithful first.

    For some families, the engine sends earlier tool calls, or any earlier reply, only in their
    native form. The model can still be told of them, in quotations in the user's role.
    """
    # A reply that was all reasoning has no parts left, and providers refuse an empty message.
    messages = [message for message in messages if message.parts]
    yield messages
    yield _quoted(messages, replies_too=False)
    yield _quoted(messages, replies_too=True)


def unanswered_calls(messages: list[Any]) -> list[str]:
    """The ids of the tool calls that have no result yet."""
    waiting = set()
    for message in messages:
        for part in message.parts:
            if isinstance(part, ng.ProviderToolCall):
                waiting.add(part.id)
            elif isinstance(part, ng.ProviderToolResult):
                waiting.discard(part.tool_use_id)
    return sorted(waiting)


def _quoted(messages: list[Any], replies_too: bool) -> list[Any]:
    history = []
    for message in messages:
        quote_all = replies_too and message.role == ng.ProviderRole.Assistant
        kept, quoted = [], []
        for part in message.parts:
            if isinstance(part, ng.ProviderToolCall):
                call = {"id": part.id, "name": part.name, "arguments": part.input}
                quoted.append(_quotation("You called a tool", call))
            elif isinstance(part, ng.ProviderToolResult):
                result = {"id": part.tool_use_id, "result": part.content}
                quoted.append(_quotation("The tool returned this data", result))
            elif not quote_all:
                kept.append(part)
            elif isinstance(part, ng.Text):
                quoted.append(_quotation("You replied", part.value))
            else:
                quoted.append(part)
        for role, parts in (message.role, kept), (ng.ProviderRole.User, quoted):
            if parts:
                history.append(ng.ProviderMessage(role, parts))
    return history


def _quotation(label: str, value: Any) -> Any:
    # As JSON, the quoted text cannot end the quotation and pass for the user's own words.
    return ng.Text(f"[{label}: {json.dumps(value, ensure_ascii=False)}]")
