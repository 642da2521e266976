"""`foldgraph serve`."""

from __future__ import annotations

import logging
import os
import socket
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldgraph._cli.output import describe_error, fail, say
from foldgraph._cli.target import Targets, load_targets

if TYPE_CHECKING:
    from foldgraph.server import Server

commands = typer.Typer()


@commands.command()
def serve(
    targets: Targets = None,
    db: Annotated[str, typer.Option(help="A SQLite file or a PostgreSQL URL.")] = "foldgraph.db",
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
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
    temporal: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Hand the runs to Temporal workers.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="Temporal's namespace.")] = None,
    task_queue: Annotated[str | None, typer.Option(help="Temporal's task queue.")] = None,
) -> None:
    """Serve graphs over HTTP, with an inspector in the browser."""
    try:
        from foldgraph.server import Server
        from foldgraph.server._guard import is_loopback
    except ModuleNotFoundError as error:
        fail(error)
    if not (token or is_loopback(host)):
        fail(f"--host {host} lets other machines in, so it needs --token or FOLDGRAPH_TOKEN.")
    runner = None
    if temporal is not None:
        from foldgraph._cli.worker import temporal_runner

        runner = temporal_runner(temporal, namespace, task_queue, db)
    elif namespace or task_queue:
        fail("--namespace and --task-queue are Temporal's, so they need --temporal HOST:PORT.")
    graphs = load_targets(targets)
    hosts = [host, *(allow_host or ())]
    server = Server(
        graphs,
        db=db,
        token=token or None,
        allowed_hosts=hosts,
        cors_origins=cors or (),
        runner=runner,
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        fail(f"cannot listen on {host} port {port}: {error.strerror}. Try another --port.")
    address = f"[{host}]" if ":" in host else host
    _run(
        server,
        listener,
        f"Serving {', '.join(graphs)} at http://{address}:{listener.getsockname()[1]}",
    )


def _run(server: Server, listener: socket.socket, greeting: str) -> None:
    import asyncio

    import uvicorn

    class Draining(uvicorn.Server):
        async def shutdown(self, sockets: Any = None) -> None:
            say("Stopping at the end of each run's step. A second Ctrl-C stops at once.", err=True)
            draining = asyncio.create_task(server.drain())
            while not (draining.done() or self.force_exit):
                await asyncio.wait([draining], timeout=0.1)
            if self.force_exit:
                os._exit(130)  # a node may be blocking a thread; the runs are safe in the database
            await super().shutdown(sockets)

    async def main() -> None:
        try:
            await server._started()
        except Exception as error:
            fail(f"cannot start: {describe_error(error)}")
        say(greeting, err=True)
        options = uvicorn.Config(server, log_level="warning", timeout_graceful_shutdown=5)
        await Draining(options).serve([listener])

    logging.basicConfig(format="%(levelname)s %(message)s")
    asyncio.run(main())
