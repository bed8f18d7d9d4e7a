"""A web service for chats whose payments wait for approval. It has no table of its own.

    DATABASE_URL=... python service.py PORT

It only submits jobs and reads. Any number of service_worker.py processes run them. It listens on
loopback and has no login, so put yours in front of it.

    POST   /customers/NAME/chats/CHAT           {"text": "pay 10", "key": "any id of this message"}
    GET    /customers/NAME/chats/CHAT           its state and messages
    GET    /customers/NAME/chats                the last 20
    GET    /inbox                               the open questions, each with its `at`
    POST   /customers/NAME/chats/CHAT/answers   {"answer": "yes", "at": "from the inbox"}
    GET    /customers/NAME/chats/CHAT/jobs/JOB  what became of a message or an answer
    GET    /customers/NAME                      exports all that is the customer's
    DELETE /customers/NAME                      erases it
"""

from __future__ import annotations

import io
import json
import os
import sys
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from neograph_pg import CheckpointError, PostgresCheckpointStore, ThreadInfo

PAGE = 20
LARGEST_BODY = 1 << 20


class NotFound(Exception):
    pass


def summary(chat: ThreadInfo) -> dict[str, Any]:
    return {
        "chat": chat.thread_id,
        "state": chat.state,
        "at": chat.latest,
        **chat.labels,
    }


def field(body: Any, name: str) -> str:
    if not isinstance(body, dict) or not isinstance(value := body.get(name), str):
        raise ValueError(f"the body must be a JSON object with the text {name!r}")  # noqa: TRY004
    return value


class Service(ThreadingHTTPServer):
    def __init__(self, port: int, store: PostgresCheckpointStore) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.store = store

    def route(self, method: str, path: list[str], body: Any) -> Any:
        if (method, path) == ("GET", ["inbox"]):
            return self.newest({"waits": True}, state="waiting")
        if len(path) < 2 or path[0] != "customers" or "" in path:
            raise NotFound
        if len(path) > 3 and path[2] == "chats":
            return self.chat(method, f"{path[1]}/{path[3]}", path[4:], body)
        return self.customer(method, path[1], path[2:])

    def newest(self, labels: dict[str, Any], **more: Any) -> list[dict[str, Any]]:
        page = self.store.threads(
            families=True, labels=labels, order="recent", limit=PAGE, **more
        )
        return [summary(chat) for chat in page]

    def customer(self, method: str, name: str, rest: list[str]) -> Any:
        # With the slash, "ann" does not match the chats of "anna".
        theirs: dict[str, Any] = {
            "prefix": f"{name}/",
            "namespace": ["customers", name],
        }
        if (method, rest) == ("GET", ["chats"]):
            return self.newest({"customer": name})
        if (method, rest) == ("GET", []):
            export = io.BytesIO()
            self.store.export_threads(export, **theirs)
            return export.getvalue()
        if (method, rest) == ("DELETE", []):
            return {"threads": self.store.delete_threads(**theirs).threads}
        raise NotFound

    def chat(self, method: str, thread: str, rest: list[str], body: Any) -> Any:
        if (method, rest) == ("POST", []):
            # With the key, a client may repeat a request that got no reply.
            said, key = {"text": field(body, "text")}, f"say {field(body, 'key')}"
            return {"job": self.store.submit(thread, said, key=key)}
        if (method, rest) == ("POST", ["answers"]):
            # With `at`, a second click is stale, and cannot answer the next question.
            answer = {"answer": field(body, "answer")}
            return {"job": self.store.submit(thread, answer, at=field(body, "at"))}
        if (method, rest) == ("GET", []):
            chat, latest = self.store.thread(thread), self.store.load_latest(thread)
            if chat and latest:
                messages = latest.channel_values["channels"]["messages"]["value"]
                return {**summary(chat), "messages": messages}
        is_job = method == "GET" and len(rest) == 2 and rest[0] == "jobs"
        if is_job and (job := self.store.job(thread, rest[1])):
            return asdict(job)
        raise NotFound


class Handler(BaseHTTPRequestHandler):
    server: Service

    def read_body(self) -> Any:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= LARGEST_BODY:
            raise ValueError(f"the body must have at most {LARGEST_BODY} bytes")
        return json.loads(self.rfile.read(length) or "null")

    def serve(self) -> None:
        try:
            path = self.path.split("/")[1:]
            status, reply = 200, self.server.route(self.command, path, self.read_body())
        except NotFound:
            status, reply = 404, {"error": "not found"}
        except ValueError as error:
            status, reply = 400, {"error": str(error)}
        except CheckpointError as error:
            status = 400 if error.kind == "invalid_input" else 503
            reply = {"error": error.kind}
        is_export = isinstance(reply, bytes)
        body = reply if is_export else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header(
            "Content-Type", f"application/{'jsonl' if is_export else 'json'}"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = serve


if __name__ == "__main__":
    if (
        len(sys.argv) != 2
        or not sys.argv[1].isdecimal()
        or "DATABASE_URL" not in os.environ
    ):
        sys.exit(__doc__)
    opened = PostgresCheckpointStore(os.environ["DATABASE_URL"], storage="compact")
    with opened, Service(int(sys.argv[1]), opened) as service:
        print(f"http://127.0.0.1:{service.server_port}", flush=True)
        service.serve_forever()
