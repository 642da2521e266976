"""`foldgraph serve`."""

from __future__ import annotations

import gc
import os
import signal
import socket
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldgraph._cli.logs import LogFormat, LogLevel, start_logging
from foldgraph._cli.output import describe_error, fail, say
from foldgraph._cli.project import project_options
from foldgraph._cli.target import Targets, load_targets

if TYPE_CHECKING:
    from foldgraph.server import Server

commands = typer.Typer()

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # at Python's default, each run would cause several


Record = Annotated[
    bool, typer.Option("--record", help="Store each call of a model, tool or task, for replay.")
]


def _limit(meaning: str) -> Any:
    return typer.Option(help=meaning, min=1, rich_help_panel="Limits", show_default=False)


@commands.command()
def serve(
    targets: Targets = None,
    db: Annotated[
        str, typer.Option(envvar="FOLDGRAPH_DB", help="A SQLite file or a PostgreSQL URL.")
    ] = "foldgraph.db",
    host: Annotated[
        str, typer.Option(help="Any but loopback needs a token or auth.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 2024,
    token: Annotated[
        str | None, typer.Option(envvar="FOLDGRAPH_TOKEN", help="What clients must send.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by.")
    ] = None,
    cors: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="A site whose pages may call it.")
    ] = None,
    webhook_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST[:PORT]", help="Where webhooks may be sent.")
    ] = None,
    hide_errors: Annotated[
        bool, typer.Option("--hide-errors", help="Tell clients only the type of a node's error.")
    ] = False,
    record: Record = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "warning",
    temporal: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Hand the runs to Temporal workers.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="Temporal's namespace.")] = None,
    task_queue: Annotated[str | None, typer.Option(help="Temporal's task queue.")] = None,
    body_bytes: Annotated[int | None, _limit("The size of a request's body.")] = None,
    body_values: Annotated[int | None, _limit("The values in its JSON.")] = None,
    queued_runs: Annotated[int | None, _limit("Runs that are waiting or running.")] = None,
    concurrent_runs: Annotated[int | None, _limit("Runs that it executes at once.")] = None,
    event_seconds: Annotated[int | None, _limit("How long an ended run's stream is kept.")] = None,
) -> None:
    """Serve graphs over HTTP, with an inspector in the browser."""
    try:
        from foldgraph.server import Server, ServerLimits
        from foldgraph.server._guard import is_loopback
    except ModuleNotFoundError as error:
        fail(error)
    if temporal is None and (namespace or task_queue):
        fail("--namespace and --task-queue are Temporal's, so they need --temporal HOST:PORT.")
    if temporal is not None and concurrent_runs:
        fail("--concurrent-runs has no effect with --temporal: the workers execute the runs.")
    if temporal is not None and record:
        fail("--record has no effect with --temporal: give it to the workers.")
    start_logging(log_format, log_level)
    graphs = load_targets(targets)
    options = project_options(targets, webhook_host or ())
    token = os.environ.get("FOLDGRAPH_TOKEN") if token is None else token  # the app may load it
    if not (token or options.get("auth") or is_loopback(host)):
        fail(f'--host {host} lets other machines in, so it needs --token or "auth".')
    runner = None
    if temporal is not None:
        from foldgraph._cli.worker import temporal_runner

        runner = temporal_runner(temporal, namespace, task_queue, db)
    limits = {
        "body_bytes": body_bytes,
        "body_values": body_values,
        "queued_runs": queued_runs,
        "concurrent_runs": concurrent_runs,
        "event_seconds": event_seconds,
    }
    try:
        server = Server(
            graphs,
            db=db,
            token=token,
            allowed_hosts=[*(allow_host or ()), *(() if is_loopback(host) else [host])],
            cors_origins=cors or (),
            limits=ServerLimits(**{name: value for name, value in limits.items() if value}),
            runner=runner,
            hide_errors=hide_errors,
            record=record,
            **options,
        )
    except (ValueError, TypeError) as error:
        fail(error)
    listener = _listen(host, port)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    _run(server, listener, f"Serving {', '.join(graphs)} at {url}")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        fail(f"cannot listen on {host} port {port}: {error.strerror}. Try another --port.")
    # Connections inherit this. Without it, a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _run(server: Server, listener: socket.socket, greeting: str) -> None:
    import asyncio
    import logging

    import uvicorn

    class Draining(uvicorn.Server):
        async def startup(self, sockets: Any = None) -> None:
            try:
                await server._started()
            except Exception as error:
                fail(f"cannot start: {describe_error(error)}")
            await super().startup(sockets)
            gc.freeze()  # what has been imported stays, so no collection need walk it again
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            say(greeting, err=True)

        async def shutdown(self, sockets: Any = None) -> None:
            say("Stopping at the end of each run's step. Ctrl-C now stops at once.", err=True)
            draining = asyncio.create_task(server.drain())
            while not (draining.done() or self.force_exit):
                await asyncio.wait([draining], timeout=0.1)
            if self.force_exit:
                os._exit(130)  # a node may be blocking a thread; the runs are safe in the database
            await super().shutdown(sockets)

    # Uvicorn raises the signal again once it has stopped, but a drain is a clean exit.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: None)
    # At a shutdown, streams are left unfinished on purpose.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: "without completing response" not in str(record.msg)
    )
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    wants_requests = logging.getLogger().isEnabledFor(logging.INFO)
    options = uvicorn.Config(
        server, log_config=None, access_log=wants_requests, timeout_graceful_shutdown=5
    )
    Draining(options).run([listener])
