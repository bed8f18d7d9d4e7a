"""A stand-in for a model, which speaks OpenAI's chat protocol on loopback and needs no key.

Run as a program, it prints its URL and serves examples/chat.py until it is stopped.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Message = dict[str, Any]


class ScriptedModel(ThreadingHTTPServer):
    """Answers each request with what `script` makes of its messages."""

    def __init__(self, script: Callable[[list[Message]], Message]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seconds_answering = 0.0


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        started = time.perf_counter()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **self.server.script(request["messages"])}
        stop = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "id": "reply",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.server.seconds_answering += time.perf_counter() - started
        self.wfile.write(body)


def cashier(messages: list[Message]) -> Message:
    """Calls the tool `pay` when the user's words end in a number, and reports its result."""
    last = messages[-1]
    if last["role"] == "tool":
        return {"content": f"Done: {last['content']}."}
    euros = last["content"][0]["text"].rpartition(" ")[2]
    if not euros.isdecimal():
        return {"content": f"Our chat has {len(messages)} messages so far."}
    function = {"name": "pay", "arguments": json.dumps({"euros": int(euros)})}
    call = {"id": f"call-{len(messages)}", "type": "function", "function": function}
    return {"content": "I will pay that.", "tool_calls": [call]}


if __name__ == "__main__":
    with ScriptedModel(cashier) as model:
        print(model.url, flush=True)
        model.serve_forever()
