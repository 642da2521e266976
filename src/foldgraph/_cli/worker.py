"""`foldgraph worker`."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldgraph._cli.logs import LogFormat, LogLevel, start_logging
from foldgraph._cli.output import describe_error, fail, say
from foldgraph._cli.project import project_options
from foldgraph._cli.serve import Record
from foldgraph._cli.target import Targets, load_targets

if TYPE_CHECKING:
    from foldgraph.temporal import TemporalRunner

commands = typer.Typer()


@commands.command()
def worker(
    db: Annotated[
        str, typer.Option(envvar="FOLDGRAPH_DB", help="The PostgreSQL URL that the servers have.")
    ],
    targets: Targets = None,
    temporal: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="By default from Temporal's client configuration."),
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="Temporal's namespace.")] = None,
    task_queue: Annotated[str | None, typer.Option(help="Temporal's task queue.")] = None,
    concurrent_runs: Annotated[int, typer.Option(min=1, help="How many at once.")] = 256,
    event_seconds: Annotated[
        int, typer.Option(min=1, help="How long an ended run's stream is kept.")
    ] = 3600,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics.")
    ] = None,
    record: Record = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "warning",
) -> None:
    """Execute the runs that `serve --temporal` accepts."""
    import asyncio

    _check(db)
    from foldgraph.temporal import run_worker

    start_logging(log_format, log_level)
    graphs = load_targets(targets)
    options = project_options(targets, only=("auth", "store"))
    if metrics is not None:
        _serve_metrics(metrics)
    logging.getLogger("foldgraph.temporal").setLevel(logging.INFO)
    work = run_worker(
        graphs,
        db=db,
        address=temporal,
        namespace=namespace,
        task_queue=task_queue,
        concurrent_runs=concurrent_runs,
        event_seconds=event_seconds,
        record=record,
        **options,
    )
    try:
        asyncio.run(_until_signalled(work))
    except Exception as error:
        fail(f"the worker cannot run: {describe_error(error)}")


def temporal_runner(
    address: str | None, namespace: str | None, task_queue: str | None, db: str
) -> TemporalRunner:
    """The runner for `serve --temporal`."""
    _check(db)
    from foldgraph.temporal import TemporalRunner

    return TemporalRunner(address, namespace=namespace, task_queue=task_queue)


def _serve_metrics(address: str) -> None:
    from prometheus_client import start_http_server

    host, _, port = address.rpartition(":")
    try:
        start_http_server(int(port), host.strip("[]") or "127.0.0.1")
    except (OSError, ValueError, OverflowError) as error:
        fail(f"cannot serve metrics at {address!r}: {error}. Give --metrics HOST:PORT.")


def _check(db: str) -> None:
    try:
        from foldgraph.temporal._queue import require_postgres

        require_postgres(db)
    except ModuleNotFoundError as error:
        fail(error)
    except ValueError as error:
        fail(f"{error} Give --db postgresql://...")


async def _until_signalled(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    working = asyncio.create_task(work)
    draining = False

    # Not the loop's own signal handlers: a node may be blocking the loop.
    def stop(*_: object) -> None:
        nonlocal draining
        if draining:
            os._exit(130)  # other workers take the runs over
        draining = True
        working.get_loop().call_soon_threadsafe(drain)

    def drain() -> None:
        say("Stopping at the end of each run's step. A second Ctrl-C stops at once.", err=True)
        working.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    await asyncio.wait([working])
    if not working.cancelled():
        working.result()
