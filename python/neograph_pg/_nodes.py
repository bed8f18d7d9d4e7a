"""`portable_llm_call`, a model node whose whole state is in the checkpoint.

The engine's `llm_call` keeps each reply in the provider's native form, which it can store only in
an archive on the worker's disk. This node runs `llm_call` in an inner graph that has no store, and
writes the reply to the outer graph as plain JSON.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import neograph_engine as ng

from ._history import forms_of, plain_reply, unanswered_calls

# The ways in which the engine refuses a history that it has no native form of.
_HISTORY_REFUSED = (
    ng.ProviderErrorKind.ReplayIneligible,
    ng.ProviderErrorKind.InvalidRequest,
)


def register_nodes(registry: ng.GraphRegistry | None = None) -> None:
    """Makes the node type `portable_llm_call` known to `registry`, or to the whole process.

    It takes the place of `llm_call`, and needs no `NativeArchive`.
    """
    (registry or ng.NodeFactory).register_type("portable_llm_call", PortableLlmCall)


class ModelCallError(ng.ProgramDiagnosticError):  # type: ignore[misc]
    """A failure that ends the run, as it would with `llm_call`.

    The base is the one RuntimeError from Python that the engine neither retries nor sends along
    a failure edge.
    """


class PortableLlmCall(ng.GraphNode):  # type: ignore[misc]
    def __init__(self, name: str, config: dict[str, Any], context: Any) -> None:
        super().__init__()
        self._name = name
        # `context` is this node's own copy, so other nodes keep their controls.
        if context.provider and context.provider.family() == "google.generate":
            controls = context.provider_controls
            controls.gemini_history_mode = ng.GeminiHistoryMode.PortableForeign
        graph = {
            "name": name,
            "channels": {"messages": {"reducer": "append"}},
            "nodes": {name: {"type": "llm_call"}},
            "edges": [
                {"from": ng.START_NODE, "to": name},
                {"from": name, "to": ng.END_NODE},
            ],
        }
        self._engine = ng.GraphEngine.compile(graph, context)

    def get_name(self) -> str:
        return self._name

    def run(self, given: Any) -> list[ng.ChannelWrite]:
        if given.ctx.model_token_budget:
            raise ModelCallError(
                f"the node {self._name!r} is a portable_llm_call, which cannot keep to a "
                "model_token_budget: use llm_call with a NativeArchive, or no budget"
            )
        messages = given.state.get_provider_messages()
        # The engine refuses this too, but not once the call is quoted. If the chat went on past
        # a call that waits for its approval, the next approval would run that call as well.
        if waiting := unanswered_calls(messages):
            raise ModelCallError(
                f"the tool call {waiting[0]!r} has no result yet: resume the thread first"
            )
        for history in forms_of(messages):
            outcomes = ng.ProviderOutcomes()
            try:
                self._call(given, history, outcomes)
            except Exception as error:  # noqa: BLE001
                # Python gets only the message of a provider's error. The outcome has its kind.
                failure = next((made.failure for made in outcomes.snapshot()), None)
                if failure and _refuses_history(failure.error):
                    refusal = error
                    continue
                raise _for_outer_graph(error, failure) from error.__cause__
            return [ng.ChannelWrite("messages", plain_reply(outcomes.snapshot()[0]))]
        raise ModelCallError(*refusal.args)

    def _call(self, given: Any, history: list[Any], outcomes: Any) -> None:
        config = ng.RunConfig()
        config.provider_messages = history
        config.provider_outcomes = outcomes
        config.cancel_token = given.ctx.cancel_token
        config.on_provider_event = self._observer(given)
        self._engine.run(config, ng.RunMetadata(given.ctx.deadline_remaining_ms))

    def _observer(self, given: Any) -> Callable[[Any], None] | None:
        """Passes on the provider's events, and its text as tokens.

        `run_stream` would make the tokens itself, but takes no deadline.
        """
        observer: Callable[[Any], None] | None = given.ctx.on_provider_event
        stream = given.stream_cb
        if not stream:
            return observer

        def observe(event: Any) -> None:
            if observer:
                observer(event)
            if event.kind != "PartDelta":
                return
            delta = event.value
            if (
                delta.kind == ng.ProviderPartKind.Text
                and delta.channel == ng.ProviderDeltaChannel.Content
            ):
                token = ng.GraphEvent()
                token.type = ng.GraphEvent.Type.LLM_TOKEN
                token.node_name, token.data = self._name, delta.bytes
                stream(token)

        return observe


def _refuses_history(error: Any) -> bool:
    """Whether another form of the history may be tried. Nothing was sent, so nothing repeats."""
    return error.kind in _HISTORY_REFUSED and not error.attempt.request_may_have_left


def _for_outer_graph(error: Exception, failure: Any) -> Exception:
    """The error to raise, so that the outer graph treats it as it would from `llm_call`.

    Retrying is the provider's job, and only an outage may take a failure edge.
    """
    if type(error) is RuntimeError and not (failure and _is_outage(failure.error)):
        return ModelCallError(*error.args)
    vars(error)["retryable"] = False
    return error


def _is_outage(error: Any) -> bool:
    outages = "Transport", "Truncated", "DeadlineExceeded", "Overloaded", "RateLimited"
    return error.kind.name in outages or bool(error.http_status >= 500)
