"""Empty schemas on the test server, and plain SQL to set up and inspect them."""

import os
import time
import uuid

import psycopg
import pytest
from neograph_pg import CheckpointError

PATIENCE = 60


def eventually(condition):
    """Polls `condition` for as long as a loaded machine could need, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def failing_as(kind, words=None):
    return pytest.raises(
        CheckpointError, match=words, check=lambda error: error.kind == kind
    )


class Database:
    """A schema of its own. `url` leads a store to it, and names that store's backends."""

    def __init__(self):
        server = os.environ["NEOGRAPH_TEST_POSTGRES_URL"]
        self.name = f"test_{uuid.uuid4().hex}"
        self.url = (
            f"{server}{'&' if '?' in server else '?'}"
            f"options=-csearch_path%3D{self.name}&application_name={self.name}"
        )
        self._connection = self._connect()
        self._blocker = None
        self.run(f"CREATE SCHEMA {self.name}")

    def _connect(self):
        return psycopg.connect(self.url, autocommit=True, application_name="test")

    def run(self, statement, *parameters):
        """The first field of the result, if there is one."""
        cursor = self._connection.execute(statement, parameters or None)
        row = cursor.fetchone() if cursor.description else None
        return row and row[0]

    def backends(self, condition="true"):
        return self.run(
            f"SELECT count(*) FROM pg_stat_activity WHERE application_name = %s AND {condition}",
            self.name,
        )

    def block(self):
        """Makes every statement on checkpoints wait, until `unblock`."""
        self._blocker = self._connect()
        self._blocker.execute("BEGIN; LOCK neograph_checkpoints")

    def unblock(self):
        if self._blocker:
            self._blocker.close()

    def blocked(self):
        return self.backends("wait_event_type = 'Lock'")

    def holds(self, text):
        """Whether any row of any table has `text` in it, as it is or in a bytea."""
        tables = self.run(
            "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = %s",
            self.name,
        )
        search = (
            "SELECT 1 FROM {} t WHERE strpos(t::text, %s) + strpos(t::text, %s) > 0"
        )
        return any(
            self.run(search.format(table), text, text.encode().hex())
            for table in tables
        )

    def drop(self):
        self.unblock()
        self.run(f"DROP SCHEMA {self.name} CASCADE")
        self._connection.close()
