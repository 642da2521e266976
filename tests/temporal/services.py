"""Real `foldgraph worker` processes, on the Temporal and PostgreSQL that the environment names."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psycopg
from temporalio.client import Client

from foldgraph.temporal import run_worker
from tests.server.serving import FOLDGRAPH, PATIENCE, Served, eventually, missing, postgres


def temporal_address():
    return os.environ.get("FOLDGRAPH_TEST_TEMPORAL") or missing(
        "set FOLDGRAPH_TEST_TEMPORAL to the HOST:PORT of a `temporal server start-dev`"
    )


def run(test):
    """Run a coroutine, with a deadline that only a failing test meets."""
    return asyncio.run(asyncio.wait_for(test, 6 * PATIENCE))


async def until(look):
    """The first true result of `look()`."""
    while not (found := look()):
        await asyncio.sleep(0.02)
    return found


class Relay:
    """Stands in front of Temporal, to cut it off or to speak TLS for it."""

    def __init__(self, address, tls=None):
        self._behind, self._tls = address.split(":"), tls
        self._writers, self.cut_off = [], False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=self._tls)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.cut()

    def cut(self):
        self.cut_off = True
        for writer in self._writers:
            writer.close()

    async def _relay(self, reader, writer):
        if self.cut_off:
            return writer.close()
        answers, onward = await asyncio.open_connection(*self._behind)
        self._writers += [writer, onward]
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, onward), self._copy(answers, writer))
        return None

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()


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

    @asynccontextmanager
    async def working(self, graphs, **options):
        """A worker in this process. If it fails, so does the block, which would wait for it."""
        task = asyncio.create_task(run_worker(graphs, **self.keywords | options))
        block = asyncio.current_task()
        task.add_done_callback(lambda _: task.cancelled() or block.cancel())
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def workflow(self, thread_id, run_id=None):
        client = await Client.connect(self.address)
        return client.get_workflow_handle(f"{self.task_queue}/{thread_id}", run_id=run_id)

    async def activity_attempts(self, thread_id):
        """How often each activity of a thread's latest workflow was tried, once it has ended."""
        workflow = await self.workflow(thread_id)
        await workflow.result()
        events = (await workflow.fetch_history()).events
        attempts = [event.activity_task_started_event_attributes.attempt for event in events]
        return [attempt for attempt in attempts if attempt]

    def freeze_between_transactions(self, worker):
        """Frozen with a row locked, it would hold up a cancel until another worker came."""
        query = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s AND state <> 'idle'"
        with psycopg.connect(self.db, autocommit=True) as database:
            while True:
                worker.freeze()
                os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WNOWAIT)
                time.sleep(0.05)  # for PostgreSQL to take what it had sent
                if not database.execute(query, [f"foldgraph worker {self.task_queue}"]).fetchall():
                    return
                worker.thaw()
                time.sleep(0.02)

    def server(self, *options):
        served = Served(self._folder, *self._targets, *self.options, *options)
        return self._stack.enter_context(served)


@contextmanager
def server_mode(folder, targets):
    """Start a worker, and yield the options that put a server in front of it."""
    with Deployment(folder, targets) as deployment:
        deployment.worker().ready()
        yield deployment.options
