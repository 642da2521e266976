"""Real `foldgraph worker` processes, on the Temporal and PostgreSQL that the environment names."""

import os
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.server.serving import FOLDGRAPH, PATIENCE, Served, eventually, missing, postgres


def temporal_address():
    return os.environ.get("FOLDGRAPH_TEST_TEMPORAL") or missing(
        "set FOLDGRAPH_TEST_TEMPORAL to the HOST:PORT of a `temporal server start-dev`"
    )


class Worker:
    """`foldgraph worker ARGUMENTS`."""

    def __init__(self, folder, *arguments, env=None):
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                [FOLDGRAPH, "worker", *map(str, arguments)],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=log,
            )
        self.pid = self.process.pid

    @property
    def log(self):
        return self._log.read_text()

    def ready(self):
        eventually(lambda: "Working on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """An empty database and a task queue of its own. Its processes end with it."""

    def __init__(self, folder, targets):
        self._folder, self._targets = folder, targets

    def __enter__(self):
        self.address, self.task_queue = temporal_address(), f"test-{uuid.uuid4().hex}"
        self._stack = ExitStack()
        _, self.db = self._stack.enter_context(postgres(self._folder, self._targets))
        self.options = ["--db", self.db, "--temporal", self.address]
        self.options += ["--task-queue", self.task_queue]
        self.keywords = {"db": self.db, "address": self.address, "task_queue": self.task_queue}
        return self

    def __exit__(self, *error):
        self._stack.close()

    def worker(self, *options, targets=None, env=None):
        """A worker that is starting: call `ready()` to wait for it."""
        arguments = [*(targets or self._targets), *self.options, *options]
        worker = Worker(self._folder, *arguments, env=env)
        self._stack.callback(worker.kill)
        return worker

    def server(self, *options):
        served = Served(self._folder, *self._targets, *self.options, *options)
        return self._stack.enter_context(served)


@contextmanager
def server_mode(folder, targets):
    """Start a worker, and yield the options that put a server in front of it."""
    with Deployment(folder, targets) as deployment:
        deployment.worker().ready()
        yield deployment.options
