"""Runs per second, embedded and with one and two workers: `python -m benchmarks.workers`.

It needs a scratch PostgreSQL database and a Temporal server. Each mode gets an empty schema, and
the load of `benchmarks.server`, which checks every event of every run.
"""

import argparse
import asyncio
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

import psycopg

from benchmarks.server import TARGET, load, started

MODES = {"embedded": 0, "1 worker": 1, "2 workers": 2}
COLUMNS = ("runs per second", "first event, p50 ms", "first event, p99 ms")


@contextmanager
def empty_schema(db):
    schema = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(db, autocommit=True) as admin:
        admin.execute(f"create schema {schema}")
        try:
            yield f"{db}{'&' if '?' in db else '?'}options=-csearch_path%3D{schema}"
        finally:
            admin.execute(f"drop schema {schema} cascade")


@contextmanager
def worker(options):
    command = [sys.executable, "-m", "foldgraph", "worker", TARGET, *options]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


def measure(given, workers):
    with ExitStack() as stack:
        options = ["--db", stack.enter_context(empty_schema(given.db))]
        if workers:
            options += ["--temporal", given.temporal, "--task-queue", f"benchmark-{uuid.uuid4()}"]
        for _ in range(workers):
            stack.enter_context(worker(options))
        port, _ = stack.enter_context(started(*options))
        asyncio.run(load(port, clients=10, runs=50, pause=given.pause))  # to warm up
        return asyncio.run(load(port, clients=given.clients, runs=given.runs, pause=given.pause))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", required=True, help="a PostgreSQL URL")
    parser.add_argument("--temporal", required=True, metavar="HOST:PORT")
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--pause", type=float, default=0.01, help="seconds before each token")
    given = parser.parse_args()
    results = {mode: measure(given, workers) for mode, workers in MODES.items()}
    print(" " * 10, *(f"{column:>20}" for column in COLUMNS))
    for mode, figures in results.items():
        print(f"{mode:<10}", *(f"{figures[column]:>20,.0f}" for column in COLUMNS))
    print("No event was lost or repeated, and no run failed.")


if __name__ == "__main__":
    main()
