"""A PostgreSQL server of a test's own, which the test may crash."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

# It listens only on a socket in its private folder. With the last two settings, a commit that the
# store did not insist on would still be in memory at a crash.
SETTINGS = """
listen_addresses = ''
unix_socket_directories = '{folder}'
port = 5432
fsync = off
synchronous_commit = off
wal_writer_delay = 10s
"""


class Cluster:
    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="neograph-pg-server."))
        self.url = f"host={self._folder} port=5432 user=postgres dbname=postgres"
        self._owner = {}
        self._running = False
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._owner = {
                "user": nobody.pw_uid,
                "group": nobody.pw_gid,
                "extra_groups": [],
            }
        self._run("initdb", "-Upostgres", "-Atrust", "-EUTF8", "--locale=C", "-N")
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(SETTINGS.format(folder=self._folder))

    def _run(self, program: str, *arguments: str) -> None:
        path = Path(os.environ["NEOGRAPH_TEST_PG_BIN"], program)
        subprocess.run(
            [path, "--pgdata=data", *arguments],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self._owner,
        )

    def start(self) -> None:
        self._run("pg_ctl", "start", "--log=log")
        self._running = True

    def crash(self) -> None:
        """Stops the server without letting it write anything more."""
        self._run("pg_ctl", "stop", "--mode=immediate")
        self._running = False

    def remove(self) -> None:
        if self._running:
            self.crash()
        shutil.rmtree(self._folder)
