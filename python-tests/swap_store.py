"""A pytest plugin for the engine's own tests: each in-memory store becomes a PostgreSQL one."""

import os

import neograph_engine
import neograph_pg
import pytest
from database import Database

_store = {"ours": neograph_pg, "theirs": neograph_engine}[
    os.environ["SWAP_IN"]
].PostgresCheckpointStore
_databases = []


def _open():
    _databases.append(Database())
    return _store(_databases[-1].url, 2)


neograph_engine.InMemoryCheckpointStore = _open


@pytest.fixture(autouse=True)
def _drop_databases(record_property):
    yield
    record_property("stores", len(_databases))
    while _databases:
        _databases.pop().drop()
