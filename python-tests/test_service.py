"""The example service, with two workers, double clicks, and a worker killed at each point."""

import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from database import eventually

EXAMPLES = Path(__file__).parent.parent / "examples"
sys.path.insert(0, str(EXAMPLES))
from scripted_model import ScriptedModel, cashier

WEB = """
import runpy
os.environ["DATABASE_URL"] = URL
sys.argv = [sys.argv[1] + "/service.py", "0"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""

# The file `doom` names an event, and how many of them a job lives through. The worker that
# comes to the next one removes the file and is killed, so only one worker dies of it.
WORKER = """
import json, signal
from pathlib import Path
sys.path.insert(0, sys.argv[1])
os.environ["MODEL_URL"] = sys.argv[2]
import service_worker
doom, events = Path(sys.argv[3], "doom"), []

def happened(event):
    if doom.exists() and json.loads(doom.read_text()) == [event, events.count(event)]:
        doom.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    events.append(event)

def on_call(call):
    if call.operation == "save":
        happened("subgraph saved" if call.thread_id.startswith("subgraph/") else "root saved")

def charge(*arguments, real=service_worker.charge):
    real(*arguments)
    happened("paid")

class Doomed(service_worker.Worker):
    def advance(self, claim):
        events.clear()
        happened("taken")
        super().advance(claim)

service_worker.charge = charge
store = PostgresCheckpointStore(URL, 2, storage="compact", on_call=on_call)
Doomed(store, Path(sys.argv[3], "payments")).serve(ttl=2)
"""

# The job that is hit, the event, and how many of those the job lives through. Job 0 is the
# message, 1 the clerk's answer and 2 the manager's.
DEATHS = {
    "before the first checkpoint": (0, "taken", 0),
    "mid-run": (0, "root saved", 0),
    "in a subgraph, at its question": (0, "subgraph saved", 0),
    "after the pause": (0, "root saved", 1),
    "before an answer is used": (1, "taken", 0),
    "after an answer": (1, "subgraph saved", 0),
    "in a subgraph, at its next question": (1, "subgraph saved", 1),
    "after the next pause": (1, "root saved", 0),
    "after the payment": (2, "paid", 0),
    "at the subgraph's end": (2, "subgraph saved", 1),
    "after the subgraph": (2, "root saved", 0),
    "after the last checkpoint": (2, "root saved", 1),
}


class Site:
    def __init__(self, spawn, model, folder):
        self.folder = folder
        (folder / "payments").mkdir()
        web = spawn(WEB, EXAMPLES)
        self.address = web.stdout.readline().strip().removeprefix("http://")
        assert self.address, web.stderr.read()
        # The log of its requests would fill the pipe.
        threading.Thread(target=web.stderr.read, daemon=True).start()
        self.workers = [spawn(WORKER, EXAMPLES, model.url, folder) for _ in range(2)]

    def request(self, method, path, body=None):
        connection = HTTPConnection(self.address)
        connection.request(method, path, json.dumps(body))
        with connection.getresponse() as response:
            return response.status, response.read()

    def ask(self, method, path, body=None):
        status, reply = self.request(method, path, body)
        assert status == 200, reply
        return json.loads(reply)

    def twice(self, chat, path, body):
        """Posts twice at once, and returns the states in which the jobs end."""
        with ThreadPoolExecutor() as clicks:
            replies = clicks.map(
                lambda _: self.ask("POST", chat + path, body), range(2)
            )
            jobs = {reply["job"] for reply in replies}

        def ended():
            states = sorted(
                self.ask("GET", f"{chat}/jobs/{it}")["state"] for it in jobs
            )
            return not {"queued", "running"} & set(states) and states

        return eventually(ended)

    def say(self, chat, text):
        assert self.twice(chat, "", {"text": text, "key": text}) == ["done"]

    def answer(self, chat, question, answer="yes"):
        [shown] = self.ask("GET", "/inbox")
        assert shown["question"] == question
        click = {"answer": answer, "at": shown["at"]}
        assert self.twice(chat, "/answers", click) == ["done", "stale"]

    def contents(self, chat):
        return [message["content"] for message in self.ask("GET", chat)["messages"]]

    def payments(self):
        return sorted(int(it.read_text()) for it in self.folder.glob("payments/[!.]*"))


@pytest.fixture
def site(spawn, store, tmp_path):
    with ScriptedModel(cashier) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield Site(spawn, model, tmp_path)
        model.shutdown()


def paid(euros):
    receipt = f"paid {euros} EUR"
    return [f"pay {euros}", "I will pay that.", receipt, f"Done: {receipt}."]


@pytest.mark.parametrize("death", DEATHS)
def test_every_run_finishes_and_pays_once(site, death):
    chat = "/customers/ann/chats/1"
    jobs = [
        lambda: site.say(chat, "pay 999"),
        lambda: site.answer(chat, "Clerk: pay 999 EUR?"),
        lambda: site.answer(chat, "Manager: pay 999 EUR?"),
    ]
    hit, *point = DEATHS[death]
    for nth, job in enumerate(jobs):
        assert site.payments() == []
        if nth == hit:
            (site.folder / "doom").write_text(json.dumps(point))
        job()
        assert not (site.folder / "doom").exists()
    assert {worker.poll() for worker in site.workers} == {-signal.SIGKILL, None}
    assert site.ask("GET", chat)["state"] == "finished"
    assert site.contents(chat) == paid(999)
    assert site.payments() == [999]
    assert site.ask("GET", "/inbox") == []


def test_a_payment_is_refused_or_withdrawn(site):
    chat = "/customers/ann/chats/1"
    site.say(chat, "pay 500")
    site.answer(chat, "Clerk: pay 500 EUR?", "no")
    site.say(chat, "pay 600")
    site.say(chat, "pay 6")
    site.answer(chat, "Clerk: pay 6 EUR?")
    refused = ["pay 500", "I will pay that.", "refused", "Done: refused."]
    withdrawn = ["pay 600", "I will pay that.", "withdrawn"]
    assert site.contents(chat) == refused + withdrawn + paid(6)
    assert site.payments() == [6]


def test_a_customer_is_remembered_exported_and_erased(site, store):
    first, second = "/customers/ann/chats/1", "/customers/ann/chats/2"
    site.say(first, "pay 10")
    site.answer(first, "Clerk: pay 10 EUR?")
    site.say(second, "hello")
    site.say("/customers/anna/chats/1", "good day")
    chats = site.ask("GET", "/customers/ann/chats")
    assert [it["chat"] for it in chats] == ["ann/2", "ann/1"]
    assert site.contents(second)[0] == "This customer's earlier payments, in EUR: [10]"

    status, export = site.request("GET", "/customers/ann")
    assert status == 200
    assert b"pay 10" in export
    assert b'"payments"' in export
    assert b"good day" not in export

    site.ask("DELETE", "/customers/ann")
    assert site.request("GET", first)[0] == 404
    assert store.memory().search(["customers"]) == []
    assert site.ask("GET", "/customers/ann/chats") == []
    assert site.contents("/customers/anna/chats/1")[0] == "good day"


def test_bad_requests_are_refused(site):
    chat = "/customers/ann/chats/1"
    assert site.request("POST", chat, {"text": 7, "key": "k"})[0] == 400
    assert site.request("POST", f"{chat}/answers", {"answer": "yes"})[0] == 400
    assert site.request("POST", chat, {"text": "\ud800", "key": "k"})[0] == 400
    assert site.request("DELETE", "/customers/")[0] == 404
    assert site.request("GET", f"{chat}/jobs/none")[0] == 404
