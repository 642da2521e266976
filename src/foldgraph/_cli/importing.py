"""`foldgraph import`."""

from __future__ import annotations

import os
import sys
import warnings
from collections import Counter
from contextlib import closing
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldgraph._cli.output import fail, say
from foldgraph._cli.target import load_target
from foldgraph._cli.threads import one_line_errors
from foldgraph._text import console
from foldgraph.compat._finder import uninstall

if TYPE_CHECKING:
    from foldgraph.checkpoint._importing.threads import ChannelFinder, Importer

commands = typer.Typer()


@commands.command("import")
def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="LangGraph's SQLite file or PostgreSQL URL, or an exported thread.",
        ),
    ],
    into: Annotated[
        str | None,
        typer.Option(
            "--into",
            "--db",
            metavar="DATABASE",
            help="Where to put them, if not in the same database.",
        ),
    ] = None,
    graph: Annotated[
        str | None,
        typer.Option(
            metavar="TARGET", help="Your graph, if the state has your classes or a DeltaChannel."
        ),
    ] = None,
    as_id: Annotated[
        str | None, typer.Option("--as", metavar="THREAD", help="A new id for an exported thread.")
    ] = None,
) -> None:
    """Copy LangGraph's threads and store, or an exported thread. The source is only read."""
    from foldgraph._storage.thread_file import is_thread_file

    if is_thread_file(source):
        _import_exported(source, into or os.environ.get("FOLDGRAPH_DB"), as_id, graph)
        return
    if as_id is not None:
        fail("--as is for a file that `foldgraph export` wrote, and SOURCE is not one.")
    loaded = set(sys.modules)
    find_channel = _channel_finder(load_target(graph)) if graph else None
    users_modules = [module for name, module in list(sys.modules.items()) if name not in loaded]
    uninstall()  # the graph may have needed the stand-in; reading needs LangGraph itself
    try:
        failed = _import(source, into or source, find_channel, users_modules)
    except Exception as error:  # the drivers' errors share no base class
        fail(error)
    if failed:
        raise typer.Exit(1)


def _import_exported(file: str, into: str | None, as_id: str | None, graph: str | None) -> None:
    from foldgraph import analysis

    if into is None:
        fail("say which database the thread goes into, with --into DATABASE.")
    if graph is not None:
        fail("--graph is for LangGraph's databases. An exported thread needs none.")
    with one_line_errors():
        say(f"Imported thread {analysis.import_thread(file, into, thread=as_id)!r}.")


def _import(
    source: str, into: str, find_channel: ChannelFinder | None, users_modules: list[ModuleType]
) -> int:
    """Import all that `source` has, and give the number of threads that could not be."""
    from foldgraph._sql import open_database
    from foldgraph._storage import langgraph_tables
    from foldgraph.checkpoint._importing.source import Source, read_only
    from foldgraph.checkpoint._importing.threads import Importer
    from foldgraph.store.importing import import_langgraph_store

    failed = 0
    with read_only(source) as theirs:
        has_threads, has_store = langgraph_tables.exist(theirs), theirs.has_table("store")
        if not (has_threads or has_store):
            raise ValueError("This database has no tables of a LangGraph saver or store.")
        if has_threads:
            reader = Source(theirs, users_modules)
            with closing(open_database(into)) as ours:
                failed = _import_threads(Importer(reader, ours, find_channel))
    if has_store:
        with warnings.catch_warnings(record=True) as caveats:
            say(f"Store items: {import_langgraph_store(source, into)} copied.")
        for caveat in caveats:
            say(f"warning: {caveat.message}", color="yellow", err=True)
    return failed


def _import_threads(importer: Importer) -> int:
    from rich.progress import Progress

    threads = importer.source.threads()
    counts: Counter[str] = Counter()
    screen = console(err=True)
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress:
        bar = progress.add_task("Threads", total=len(threads))

        def count_checkpoint() -> None:
            counts["read"] += 1
            progress.update(bar, description=f"{counts['read']} checkpoints read")

        for done, thread in enumerate(threads, 1):
            try:
                status, checkpoints, caveat = importer.import_thread(thread, count_checkpoint)
            except Exception as error:  # one thread's trouble must not hold up the others
                counts["failed"] += 1
                say(f"error: thread {thread!r} was not imported: {error}", color="red", err=True)
            else:
                counts.update({status: 1, "checkpoints": checkpoints})
                if caveat:
                    say(f"warning: thread {thread!r}: {caveat}.", color="yellow", err=True)
            progress.advance(bar)
            if not screen.is_terminal and done % 100 == 0:
                say(f"{done} of {len(threads)} threads", err=True)
    say(
        f"Threads: {counts['imported']} imported ({counts['checkpoints']} checkpoints), "
        f"{counts['unchanged']} unchanged, {counts['failed']} failed."
    )
    return counts["failed"]


def _channel_finder(graph: Any) -> ChannelFinder:
    from foldgraph.channels import DeltaChannel

    def find(ns: str, key: str) -> Any:
        from foldgraph._storage.ids import Namespace
        from foldgraph.pregel._threads import graph_at

        field = graph_at(graph, Namespace(ns))._plan.layout.fields.get(key)
        if field is None or not isinstance(field.channel, DeltaChannel):
            raise ValueError(
                f"its key {key!r} was stored as a DeltaChannel, and is not one in --graph. "
                "Import with the declaration that the thread was stored under."
            )
        return field.channel

    return find
