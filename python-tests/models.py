"""A scripted model on loopback, which speaks the protocol of each provider family.

A reply is some reasoning, signed as that family signs it, and then text or a call to `pay`.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import neograph_engine as ng
from neograph_engine.llm import SchemaProvider

NAME = "scripted"
THOUGHT = "let me think"
TOKENS = {"input": 10, "output": 5, "total": 15}


def words(text):
    first, *rest = text.split(" ")
    return [first, *(" " + word for word in rest)]


def chat(text, call):
    head = {"id": "reply", "model": NAME, "created": 1}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    message = {"role": "assistant", "content": text, "reasoning": THOUGHT}
    if call:
        function = {"name": "pay", "arguments": json.dumps(call["arguments"])}
        message["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": function}
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    whole = {"object": "chat.completion", "choices": [{**choice, "message": message}]}
    deltas = [{"reasoning": THOUGHT}, *({"content": word} for word in words(text))]
    choices = [
        [{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas
    ]
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [
        {**chunk, "choices": one} for one in [*choices, [{**choice, "delta": {}}]]
    ]
    events += {**chunk, "choices": [], "usage": usage}, "[DONE]"
    return {**head, **whole, "usage": usage}, events


def messages(text, call):
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": "signed"}]
    content += [{"type": "text", "text": text}] if text else []
    if call:
        use = {"id": call["id"], "name": "pay", "input": call["arguments"]}
        content.append({"type": "tool_use", **use})
    usage = {
        "input_tokens": 10,
        "output_tokens": 5,
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 0,
    }
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    head = {"id": "reply", "type": "message", "role": "assistant", "model": NAME}
    start = {**head, "content": [], "stop_reason": None, "usage": usage}
    block = {"index": 0, "content_block": {"type": "text", "text": ""}}
    deltas = [{"type": "text_delta", "text": word} for word in words(text)]
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", **block},
        *({"type": "content_block_delta", "index": 0, "delta": one} for one in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    return {**head, **stop, "content": content, "usage": usage}, events


def responses(text, call):
    part = {"type": "output_text", "text": text, "annotations": []}
    said = {"id": "said", "type": "message", "role": "assistant", "status": "completed"}
    said["content"] = [part]
    thought = {"id": "thought", "type": "reasoning", "encrypted_content": "signed"}
    thought["summary"] = [{"type": "summary_text", "text": THOUGHT}]
    output = [thought, said] if text else [thought]
    if call:
        use = {"call_id": call["id"], "arguments": json.dumps(call["arguments"])}
        item = {"id": "use", "type": "function_call", "status": "completed"}
        output.append({**item, "name": "pay", **use})
    head = {"id": "reply", "object": "response", "created_at": 1, "model": NAME}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    done = {**head, "status": "completed", "usage": usage}
    at = {"item_id": "said", "output_index": 0, "content_index": 0}
    begun = {"status": "in_progress"}
    steps = [
        ("created", {"response": {**head, **begun, "output": []}}),
        ("output_item.added", {**at, "item": {**said, **begun, "content": []}}),
        ("content_part.added", {**at, "part": {**part, "text": ""}}),
        *(("output_text.delta", {**at, "delta": word}) for word in words(text)),
        ("output_text.done", {**at, "text": text}),
        ("content_part.done", {**at, "part": part}),
        ("output_item.done", {**at, "item": said}),
        ("completed", {"response": {**done, "output": [said]}}),
    ]
    events = [
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(steps)
    ]
    return {**done, "output": output}, events


def generate(text, call):
    def response(parts, last):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        body = {"modelVersion": NAME, "responseId": "reply", "candidates": [candidate]}
        if last:
            candidate["finishReason"] = "STOP"
            body["usageMetadata"] = {
                "promptTokenCount": 10,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 0,
                "totalTokenCount": 15,
            }
        return body

    parts = [{"text": THOUGHT, "thought": True, "thoughtSignature": "signed"}]
    parts += [{"text": text}] if text else []
    if call:
        use = {"id": call["id"], "name": "pay", "args": call["arguments"]}
        parts.append({"functionCall": use, "thoughtSignature": "signed"})
    *early, final = words(text)
    events = [response([{"text": word}], False) for word in early]
    return response(parts, True), [*events, response([{"text": final}], True)]


def interactions(text, call):
    steps = [{"type": "thought", "signature": "signed"}]
    if text:
        content = [{"type": "text", "text": text}]
        steps.append({"type": "model_output", "content": content})
    if call:
        steps.append({"type": "function_call", "name": "pay", **call})
    usage = {
        "total_input_tokens": 10,
        "total_output_tokens": 5,
        "total_thought_tokens": 0,
        "total_tokens": 15,
    }
    head = {"id": "reply", "model": NAME}
    done = {
        **head,
        "status": "requires_action" if call else "completed",
        "usage": usage,
    }
    deltas = [{"type": "text", "text": word} for word in words(text)]
    events = [
        ("interaction.created", {"interaction": {**head, "status": "in_progress"}}),
        ("step.start", {"index": 0, "step": {"type": "model_output"}}),
        *(("step.delta", {"index": 0, "delta": delta}) for delta in deltas),
        ("step.stop", {"index": 0}),
        ("interaction.completed", {"interaction": done}),
    ]
    events = [{"event_type": kind, **fields} for kind, fields in events]
    return {**done, "steps": steps}, [*events, "[DONE]"]


# For each family: what makes a whole reply and the events of a streamed one, and its path.
FAMILIES = {
    "openai.chat": (chat, "/v1/chat/completions"),
    "anthropic.messages": (messages, "/v1/messages"),
    "openai.responses": (responses, "/v1/responses"),
    "google.generate": (generate, f"/v1beta/models/{NAME}:generateContent"),
    "google.interactions": (interactions, "/v1beta/interactions"),
}


def frame(event):
    if isinstance(event, str):
        return f"event: done\ndata: {event}\n\n"
    kind = event.get("type") or event.get("event_type")
    return (f"event: {kind}\n" if kind else "") + f"data: {json.dumps(event)}\n\n"


class Model(ThreadingHTTPServer):
    """Answers with `text`, and calls `pay` if `euros` is set. `hold` runs before each answer."""

    request_queue_size = 64

    def __init__(self, family):
        super().__init__(("127.0.0.1", 0), Handler)
        self.family, self.url = family, f"http://127.0.0.1:{self.server_port}"
        self.text, self.euros, self.status, self.hold = "ok", None, 200, lambda: None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        """A client that was cancelled has hung up before the answer."""

    def descriptor(self):
        path = FAMILIES[self.family][1]
        streaming = path.replace(":generateContent", ":streamGenerateContent?alt=sse")
        paths = {"buffered": path, "streaming": streaming}
        described = {"descriptor_version": 1, "revision": 1, "id": NAME}
        described["family"] = self.family
        described["connection"] = {"base_url": self.url, "paths": paths}
        return ng.load_provider_descriptor(json.dumps(described))

    def provider(self):
        return SchemaProvider(self.descriptor())

    def heard(self, *texts):
        """Whether the last request has these texts, in this order."""
        request, position = json.dumps(self.requests[-1]), 0
        return all((position := request.find(text, position) + 1) for text in texts)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(request)
        model.hold()
        call = model.euros and {
            "id": f"call-{len(model.requests)}",
            "arguments": {"euros": model.euros},
        }
        whole, events = FAMILIES[model.family][0](model.text, call)
        kind, body = "application/json", json.dumps(whole)
        if model.status != 200:
            body = json.dumps({"error": {"message": "refused by the script"}})
        elif request.get("stream") or "alt=sse" in self.path:
            kind, body = "text/event-stream", "".join(map(frame, events))
            if model.family == "openai.chat":
                body = body.replace("event: done\n", "")
        self.send_response(model.status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())
