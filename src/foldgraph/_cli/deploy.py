"""`foldgraph migrate` and `foldgraph replay`, and what `check --db` shares with them."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from foldgraph._cli.choosing import Choice, Metadata, NewerThan, OlderThan, Status, server_threads
from foldgraph._cli.output import fail, say, warn
from foldgraph._cli.reading import read_json, read_object
from foldgraph._cli.target import Target, load_target
from foldgraph._cli.threads import (
    Db,
    Full,
    Json,
    Limit,
    OptionalDb,
    one_line_errors,
    print_result,
    several,
)
from foldgraph._text import console

commands = typer.Typer()

Ignored = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="NAME", help="Leave out the findings of this name. Repeatable."
    ),
]

_SECONDS_BETWEEN_LINES = 5


@contextlib.contextmanager
def working(title: str) -> Iterator[Callable[[int, int], None]]:
    """Around going through threads. Gives the function that shows progress, on standard error.

    A terminal gets a bar, and a log a line now and then. The user's own prints go there too.
    """
    from rich.progress import MofNCompleteColumn, Progress

    screen, last_line = console(err=True), time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    task = bar.add_task(title, total=None)

    def advance(done: int, total: int) -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total)
        if not screen.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{title}: {done:,} of {total:,} threads", err=True)

    shown = bar if screen.is_terminal else contextlib.nullcontext()
    with one_line_errors(), contextlib.redirect_stdout(sys.stderr), shown:
        yield advance


def of_one_graph(
    db: str | None,
    named: list[str] | None,
    choice: Choice,
    limit: int | None,
    *,
    otherwise: Callable[[str], object] = warn,
) -> tuple[str, list[str] | None]:
    """`several`, which tells `otherwise` if a server has run those threads with several graphs."""
    from foldgraph.analysis._stored import opened

    db, ids = several(db, named, choice, limit)
    if named:
        return db, ids
    # Opening it first says what is wrong with a database, and creates none.
    with opened(db), server_threads(db) as rows:
        listed = rows.outlines() if rows else []
    chosen = None if ids is None else set(ids)
    graphs = [each.get("graph_id") for id, each, _ in listed if chosen is None or id in chosen]
    if len(names := sorted({each for each in graphs if isinstance(each, str)})) > 1:
        otherwise(
            f"these threads belong to several graphs: {', '.join(names)}. Choose those of one, "
            f"as in --metadata graph_id={names[0]}."
        )
    return db, ids


def _conclude(result: Any, as_json: bool, full: bool, **more: Any) -> None:
    found = {"ok": result.ok, **more, **dataclasses.asdict(result)} if as_json else None
    print_result(found, as_json, lambda: result._lines(full))
    raise typer.Exit(0 if result.ok else 1)


@commands.command()
def migrate(
    target: Target,
    db: Db,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would be done.")
    ] = False,
    ignore: Ignored = None,
    limit: Limit = None,
    status: Status = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    metadata: Metadata = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Bring stored threads up to the graph's version now. It may be stopped and run again."""
    from foldgraph import deploy

    choice, graph = Choice.of(status, older_than, newer_than, metadata), load_target(target)
    with working("Migrating") as progress:
        # Another graph would refuse its threads, once they had this one's version.
        chosen = of_one_graph(db, None, choice, limit, otherwise=fail)
        result = deploy.migrate(
            graph, *chosen, dry_run=dry_run, ignore=ignore or (), progress=progress
        )
    _conclude(result, as_json, full)


@commands.command()
def replay(
    against: Annotated[str, typer.Option(metavar="TARGET", help="The graph, as for run.")],
    thread: Annotated[
        str | None,
        typer.Argument(metavar="THREAD", help="Its id, or an exported file. By default, all."),
    ] = None,
    db: OptionalDb = None,
    live: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE",
            help="Run this node's code on its recorded input; tool:NAME, a tool's. Repeatable.",
        ),
    ] = None,
    send: Annotated[
        bool, typer.Option("--send", help="Let a call that has no recorded response go out.")
    ] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Do not compare this key. Repeatable.")
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="What nodes get as runtime.context.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="JSON", help="Added to the stored config.")
    ] = None,
    limit: Limit = None,
    status: Status = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    metadata: Metadata = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Run stored threads through new code, and show where it first differs. Exits with 1 if so."""
    from foldgraph import deploy

    choice = Choice.of(status, older_than, newer_than, metadata)
    options: dict[str, Any] = {"live": live or (), "send": send, "ignore": ignore or ()}
    options["context"] = None if context is None else read_json(context, "--context")
    options["config"] = None if config is None else read_object(config, "--config")
    graph = load_target(against, options["config"])
    with working("Replaying") as progress:
        source, ids = of_one_graph(db, None if thread is None else [thread], choice, limit)
        if thread is not None and ids:
            result: Any = deploy.replay(graph, source, ids[0], **options)
        else:
            result = deploy.replay_all(graph, source, ids, **options, progress=progress)
    more = {} if thread is not None else {"total": result.total, "rerouted": result.rerouted}
    _conclude(result, as_json, full, **more)
