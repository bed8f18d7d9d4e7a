"""Real `llm_call` chats with an archive, and the command that looks after it."""

import subprocess
import sys
from pathlib import Path

import pytest
from models import Model
from workers import Worker, new_archive

BUDGET = 100_000_000
# A sweep waits this long for writes that are under way.
TIMEOUT = 2


@pytest.fixture
def model():
    with Model("openai.chat") as model:
        yield model


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive" / "records"


@pytest.fixture
def worker(model, folder):
    archive = new_archive(model, folder.parent)
    return lambda store: Worker(model, store, "llm_call", archive)


@pytest.fixture
def sweeper(open_store):
    return open_store(timeout=TIMEOUT)


@pytest.fixture
def cli(database):
    """Runs the command, and returns its exit status and all that it printed."""

    def run(*arguments):
        program = Path(sys.executable).with_name("neograph-pg")
        done = subprocess.run(
            [program, *arguments, "--url", database.url],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout + done.stderr

    return run


def names(folder):
    return {path.name for path in folder.iterdir()}


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.iterdir())


def approve(worker, store):
    worker.model.text, worker.model.euros = "all done", None
    paused = store.load_latest("chat").id
    return worker.engine.resume_from(worker.config(), paused, "yes")


def fail_to_save(worker, store, database):
    """Approves the payment in a step that leaves its pending write, and no checkpoint."""
    table = "ALTER TABLE neograph_checkpoints"
    database.run(f"{table} ADD CONSTRAINT refusal CHECK (false) NOT VALID")
    with pytest.raises(RuntimeError, match="refusal"):
        approve(worker, store)
    database.run(f"{table} DROP CONSTRAINT refusal")
