"""Real `foldgraph serve` processes, in each of the modes that a server has."""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

PATIENCE = 60
"""Seconds to wait for something that must happen. Only a failing test waits that long."""

GRAPHS = [
    "steps",
    "blocking",
    "asking",
    "counting",
    "exiting",
    "exiting_in_a_thread",
    "failing",
    "going_wrong",
    "crashing",
    "dawdling",
    "draining",
    "flooding",
    "introspecting",
    "remembering",
    "chat",
    "agent",
    "nested",
    "nested_steps",
    "nested_breakpoint",
    "after_a_subgraph",
    "own_store",
]
TARGETS = [f"{Path(__file__).with_name('graphs.py')}:{name}" for name in GRAPHS]
FOLDGRAPH = str(Path(sys.executable).with_name("foldgraph"))


def eventually(look):
    """The first true result of `look()`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Served:
    """`foldgraph serve ARGUMENTS` on a free port. `client` is the SDK's, `http` a plain one."""

    def __init__(self, folder, *arguments, command=(FOLDGRAPH, "serve"), env=None):
        self.folder, self.port = folder, 0
        self._command = [*command, *map(str, arguments)]
        self._env = os.environ | (env or {})

    def start(self):
        """Start it, on the same port as before if this is a restart."""
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            command = [*self._command, "--port", str(self.port)]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self._env, stdout=log, stderr=log
            )
        try:
            self.port = int(eventually(self._greeting)[1])
        except BaseException:
            self.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = get_sync_client(url=self.url, api_key=None, timeout=PATIENCE)
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE)
        return self

    def _greeting(self):
        assert self.process.poll() is None, self.log
        return re.search(r"at http://\S+:(\d+)\n", self.log)

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and give the exit code."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
        self.client.close()
        self.http.close()


class Gate:
    """Holds up a node of the test graphs: give `gate.path` as the state's "gate"."""

    def __init__(self, folder):
        self.path = tempfile.mkdtemp(dir=folder)
        self._arrivals = Path(self.path, "arrivals")
        self._arrivals.touch()

    @property
    def arrivals(self):
        return len(self._arrivals.read_text())

    def reached(self, times=1):
        eventually(lambda: self.arrivals >= times)

    def open(self):
        Path(self.path, "open").touch()


@contextmanager
def sqlite(folder, targets):
    yield ["--db", folder / "server.db"]


@contextmanager
def postgres(folder, targets):
    server = os.environ.get("FOLDGRAPH_TEST_POSTGRES")
    if not server:
        missing("set FOLDGRAPH_TEST_POSTGRES to the URL of a scratch PostgreSQL database")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create schema {schema}")
        try:
            yield [
                "--db",
                f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}",
            ]
        finally:
            admin.execute(f"drop schema {schema} cascade")


@contextmanager
def temporal(folder, targets):
    from tests.temporal.services import server_mode

    with server_mode(folder, targets) as options:
        yield options


MODES = {"sqlite": sqlite, "postgres": postgres, "temporal": temporal}
"""Each starts what a server needs besides itself, and yields the options of `serve`."""


@contextmanager
def serving(mode, folder, *options, targets=TARGETS):
    with MODES[mode](folder, targets) as more, Served(folder, *targets, *more, *options) as served:
        served.db = str(more[1])
        yield served


@contextmanager
def refused(status, *words):
    """Expect the SDK to raise for this status, with all of `words` in the response."""
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    told = caught.value.response.json()["detail"]
    assert caught.value.response.status_code == status, told
    assert [word for word in words if word not in told] == [], told


def log_of(client, thread):
    return client.threads.get_state(thread)["values"].get("log", [])


def status_of(client, run):
    return client.runs.get(run["thread_id"], run["run_id"])["status"]


def join(client, run):
    return client.runs.join(run["thread_id"], run["run_id"])
