"""Concurrent streaming runs against a server on loopback: `python -m benchmarks.server`.

To measure a server that is running already, have it serve `benchmarks/server.py:graph`, and give
its `--port`. Every event of every run is checked.
"""

import argparse
import asyncio
import json
import math
import operator
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Annotated, TypedDict

import h11

from foldgraph.config import get_stream_writer
from foldgraph.graph import START, StateGraph

NODES = ("plan", "act", "answer")
TOKENS = 10
TARGET = f"{__file__}:graph"
_PATIENCE = 300


class State(TypedDict):
    pause: float
    log: Annotated[list[str], operator.add]


def speaker(name):
    async def speak(state):
        write = get_stream_writer()
        for number in range(TOKENS):
            await asyncio.sleep(state["pause"])
            write([name, number])
        return {"log": [name]}

    return name, speak


graph = StateGraph(State).add_sequence(list(map(speaker, NODES))).add_edge(START, NODES[0])

EXPECTED = [
    event
    for name in NODES
    for event in (
        *(("custom", [name, number]) for number in range(TOKENS)),
        ("updates", {name: {"log": [name]}}),
    )
]


class Connection:
    """A bare HTTP client. It shares the machine with the server, so it does little."""

    def __init__(self, reader, writer):
        self._reader, self._writer, self._http = reader, writer, h11.Connection(h11.CLIENT)

    async def request(self, method, path, body=None):
        """The response's body, in pieces as they come."""
        data = b"" if body is None else json.dumps(body).encode()
        headers = [("host", "localhost"), ("content-length", str(len(data)))]
        headers.append(("content-type", "application/json"))
        parts = h11.Request(method=method, target=path, headers=headers), h11.Data(data)
        self._writer.write(b"".join(map(self._http.send, (*parts, h11.EndOfMessage()))))
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(1 << 16))
            elif isinstance(event, h11.Data):
                yield event.data
            elif getattr(event, "status_code", None) != 200:
                raise RuntimeError(f"{method} {path} gave {event}")
        self._http.start_next_cycle()


@asynccontextmanager
async def connected(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        yield Connection(reader, writer)


async def one_run(connection, pause):
    """Stream a run on a new thread. Gives its path, and the seconds to its first two events."""
    thread, text, times = uuid.uuid4(), b"", []
    body = {"assistant_id": "graph", "input": {"pause": pause}, "if_not_exists": "create"}
    body["stream_mode"] = ["custom", "updates"]
    start = time.perf_counter()
    async for piece in connection.request("POST", f"/threads/{thread}/runs/stream", body):
        text += piece
        while len(times) < 2 and text.count(b"\nid: ") > len(times):
            times.append(time.perf_counter() - start)
    found = re.findall(r"event: (.*)\ndata: (.*)\n(?:id: (\d+))?", text.decode())
    opening, *events = [(name, json.loads(data)) for name, data, _ in found]
    ids = [number for *_, number in found]
    if events != EXPECTED or ids != [str(number + 1) for number in range(len(found))]:
        raise RuntimeError(f"A run's events were lost, repeated or wrong:\n{text.decode()}")
    return f"/threads/{thread}/runs/{opening[1]['run_id']}", times


async def load(port, *, clients=200, runs=1000, pause=0.01):
    """Have `clients` stream one run after another. Raises if any event or run is wrong."""
    left, done = iter(range(runs)), []

    async def client():
        async with connected(port) as connection:
            for _ in left:
                done.append(await one_run(connection, pause))

    async with asyncio.timeout(_PATIENCE):
        start = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        seconds = time.perf_counter() - start
        async with connected(port) as connection:
            for path, _ in done:
                run = json.loads(b"".join([part async for part in connection.request("GET", path)]))
                if run["status"] != "success":
                    raise RuntimeError(f"A run ended as {run['status']!r}")
    figures = {"runs": len(done), "runs per second": len(done) / seconds}
    for index, name in enumerate(("first event", "first token")):
        times = sorted(1000 * each[index] for _, each in done)
        for share in (50, 99):
            figures[f"{name}, p{share} ms"] = times[math.ceil(len(times) * share / 100) - 1]
    return figures


@contextmanager
def started(*options):
    """Serve the graph with these options, from a scratch folder. Yields the port and the pid."""
    command = [sys.executable, "-m", "foldgraph", "serve", TARGET, "--port", "0", *options]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
            try:
                while not (found := re.search(r"at http://\S+:(\d+)\n", log.read_text())):
                    if process.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.05)
                yield int(found[1]), process.pid
            finally:
                process.kill()


def peak_megabytes(pid):
    """The most resident memory that a process has had. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=0.01, help="seconds before each token")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--db", default="benchmark.db", help="a PostgreSQL URL, for one to start")
    place.add_argument("--port", type=int, help="of a server on 127.0.0.1 that is running already")
    given = parser.parse_args()

    def measure(port):
        return asyncio.run(load(port, clients=given.clients, runs=given.runs, pause=given.pause))

    if given.port:
        figures = measure(given.port)
    else:
        with started("--db", given.db) as (port, pid):
            idle = peak_megabytes(pid)
            figures = measure(port) | {"idle MB": idle, "peak MB": peak_megabytes(pid)}
    for name, value in figures.items():
        print(f"{name:<24}{value:>8,.0f}")
    print("No event was lost or repeated, and no run failed.")


if __name__ == "__main__":
    main()
