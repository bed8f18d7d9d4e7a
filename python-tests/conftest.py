import contextlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from database import Database
from neograph_pg import PostgresCheckpointStore

HERE = Path(__file__).parent
ENGINE_TESTS = Path(os.environ["NEOGRAPH_TEST_ENGINE_SOURCE"], "bindings/python/tests")

# The scripted model is the one that the engine's own tests use.
_spec = importlib.util.spec_from_file_location("fixtures", ENGINE_TESTS / "conftest.py")
_fixtures = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_fixtures)
provider_peer = _fixtures.provider_peer

os.environ["NEOGRAPH_SUPPRESS_FANOUT_WARNING"] = "1"


@pytest.fixture
def database():
    database = Database()
    yield database
    database.drop()


@pytest.fixture
def open_store(database):
    with contextlib.ExitStack() as stores:
        yield lambda pool_size=2, **options: stores.enter_context(
            PostgresCheckpointStore(database.url, pool_size, **options)
        )


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture(params=["compatible", "compact"])
def storage(request):
    return request.param


@pytest.fixture
def command(database):
    """Runs the `neograph-pg` that was installed with the package."""

    def run(*arguments):
        done = subprocess.run(
            [Path(sys.executable).with_name("neograph-pg"), *arguments]
            + ["--url", database.url],
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def spawn(database):
    """Starts a Python program that finds the database in `URL`, and our helpers on its path."""
    started = []

    def start(program, *arguments):
        prelude = (
            "import os, sys\n"
            "from neograph_pg import *\n"
            "from graphs import *\n"
            "URL = os.environ['URL']\n"
        )
        started.append(
            subprocess.Popen(
                [sys.executable, "-u", "-c", prelude + program, *arguments],
                env={**os.environ, "URL": database.url, "PYTHONPATH": str(HERE)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
