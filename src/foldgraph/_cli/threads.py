"""The commands that read, export and prune stored threads."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal

import typer

from foldgraph._cli.choosing import Choice, Metadata, NewerThan, OlderThan, Status, server_threads
from foldgraph._cli.output import fail, print_json, say, say_lines, warn
from foldgraph._reports import threads as reports
from foldgraph._text import Line, counted

commands = typer.Typer()

_DB = typer.Option(
    "--db",
    metavar="DB",
    envvar="FOLDGRAPH_DB",
    help="A SQLite file, a PostgreSQL URL, or an exported thread.",
)
Db = Annotated[str, _DB]
OptionalDb = Annotated[str | None, _DB]
Thread = Annotated[
    str, typer.Argument(metavar="THREAD", help="The thread's id, or a file that export wrote.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing left out.")]
Full = Annotated[bool, typer.Option("--full", help="Print long values and lists whole.")]
Limit = Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="Only the newest N.")]

_CHECKPOINT = "A step number, a checkpoint's id, or a unique part of one."


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """What goes wrong with a name or the database ends in one line."""
    import sqlite3

    from foldgraph.errors import CorruptDataError, FormatVersionError, ThreadConflictError

    try:
        with warnings.catch_warnings(record=True) as caveats:
            yield
        for caveat in caveats:
            warn(caveat.message)
    except (CorruptDataError, ThreadConflictError) as error:
        fail(error, 1)
    except (LookupError, ValueError, OSError, ImportError, FormatVersionError) as error:
        fail(error)
    except (sqlite3.Error, getattr(sys.modules.get("psycopg"), "Error", sqlite3.Error)) as error:
        fail(f"cannot use the database: {error}")


def print_result(found: Any, as_json: bool, report: Callable[[], Iterable[Line]]) -> None:
    """Print what a command has found, in the form that was asked for."""
    if as_json:
        print_json(found)
    else:
        say_lines(report())


def located(db: str | None, thread: str) -> tuple[str, str]:
    """The source and the id of the thread that a command was given."""
    from foldgraph._storage.thread_file import is_thread_file, read_thread_file

    if is_thread_file(thread):
        return thread, read_thread_file(thread).thread
    if db is None:
        fail(f"{thread!r} is no exported file, so it needs a database. Give --db or FOLDGRAPH_DB.")
    return db, thread


@commands.command()
def threads(
    db: Db,
    limit: Limit = None,
    status: Status = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    metadata: Metadata = None,
    as_json: Json = False,
) -> None:
    """List the stored threads, the most recently changed first."""
    from foldgraph import analysis

    choice = Choice.of(status, older_than, newer_than, metadata)
    if choice and limit is not None and limit < 1:
        fail(f"--limit must be 1 or more, not {limit}.")
    with one_line_errors():
        found = choice.threads(db)[:limit] if choice else analysis.threads(db, limit=limit)
    print_result(found, as_json, lambda: reports.threads(found, is_filtered=bool(choice)))


@commands.command()
def history(
    thread: Thread, db: OptionalDb = None, limit: Limit = None, as_json: Json = False
) -> None:
    """List a thread's steps: who ran, and which keys they wrote."""
    from foldgraph import analysis

    with one_line_errors():
        found = analysis.history(*located(db, thread), limit=limit)
    print_result(found, as_json, lambda: reports.history(found))


@commands.command()
def show(
    thread: Thread,
    db: OptionalDb = None,
    at: Annotated[str | None, typer.Option("--at", metavar="CHECKPOINT", help=_CHECKPOINT)] = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show a thread's state, with its pending interrupts and errors."""
    from foldgraph import analysis

    with one_line_errors():
        db, thread = located(db, thread)
        found = analysis.show(db, thread, at)
    print_result(found, as_json, lambda: reports.show(thread, found, full))


# Step -1 is an argument, though it looks like an option.
@commands.command(context_settings={"ignore_unknown_options": True})
def diff(
    thread: Thread,
    a: Annotated[str, typer.Argument(metavar="A", help=_CHECKPOINT)],
    db: OptionalDb = None,
    b: Annotated[str | None, typer.Argument(metavar="B", help="By default the newest.")] = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show what differs between two checkpoints of a thread."""
    from foldgraph import analysis

    with one_line_errors():
        found = analysis.diff(*located(db, thread), a, b)
    print_result(found, as_json, lambda: reports.diff(found, full))


@commands.command()
def why(
    thread: Thread,
    key: Annotated[str, typer.Argument(metavar="KEY", help="A key of the state.")],
    db: OptionalDb = None,
    item: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Only the item with this id, dict key or part of a text."
        ),
    ] = None,
    index: Annotated[
        int | None,
        typer.Option(metavar="N", help="Only the item now at this position of the list."),
    ] = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """List every change of a key: the step, the node that made it, and what changed."""
    from foldgraph import analysis

    if item is not None and index is not None:
        fail("give --item or --index, not both.")
    with one_line_errors():
        found = analysis.why(*located(db, thread), key, item=index if item is None else item)
    print_result(found, as_json, lambda: reports.why(found, full))


@commands.command()
def size(thread: Thread, db: OptionalDb = None, as_json: Json = False) -> None:
    """Show the bytes of each key, and their growth."""
    from foldgraph import analysis

    with one_line_errors():
        found = analysis.size(*located(db, thread))
    print_result(found, as_json, lambda: reports.size(found))


@commands.command()
def usage(
    chosen: Annotated[
        list[str] | None, typer.Argument(metavar="THREAD", help="By default, all threads.")
    ] = None,
    db: OptionalDb = None,
    limit: Limit = None,
    status: Status = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    metadata: Metadata = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Add up the time and the tokens of served and recorded runs, by thread, node and model."""
    from foldgraph import analysis

    choice = Choice.of(status, older_than, newer_than, metadata)
    with one_line_errors():
        found = analysis.usage(*several(db, chosen, choice, limit))
    print_result(found, as_json, lambda: reports.usage(found, full))


def several(
    db: str | None, named: list[str] | None, choice: Choice, limit: int | None
) -> tuple[str, list[str] | None]:
    """The source, and the ids of the threads that were named or chosen; `None` stands for all."""
    if named and (choice or limit is not None):
        fail("give either the ids of threads, or options that choose them.")
    if named and len(named) == 1:
        db, thread = located(db, named[0])
        return db, [thread]
    if db is None:
        fail("there is no database to read. Give --db or FOLDGRAPH_DB.")
    if limit is not None and limit < 1:
        fail(f"--limit must be 1 or more, not {limit}.")
    if choice or limit:
        ids = [each.id for each in choice.threads(db)[:limit]]
        if choice and not ids:
            warn("no thread passes these filters.")
        return db, ids
    return db, named or None


@commands.command()
def export(
    thread: Thread,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="What to write.")],
    db: OptionalDb = None,
) -> None:
    """Write a thread to one unencrypted file, which the other commands can read."""
    from foldgraph import analysis

    with one_line_errors():
        db, thread = located(db, thread)
        analysis.export(db, thread, output)
    say(f"Exported thread {thread!r} to {output}.")


@commands.command()
def prune(
    db: Db,
    chosen: Annotated[
        list[str] | None, typer.Argument(metavar="THREAD", help="By default, all threads.")
    ] = None,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete the threads, and not just their history.")
    ] = False,
    status: Status = None,
    older_than: OlderThan = None,
    metadata: Metadata = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Delete old checkpoints, keeping what each thread needs to continue. Asks first."""
    from foldgraph import analysis

    choice = Choice.of(status, older_than, None, metadata)
    if chosen and choice:
        fail("give either the ids of threads, or options that choose them.")
    if delete and not (chosen or choice):
        fail("--delete needs the ids of the threads to delete, or options that choose them.")
    strategy: Literal["keep_latest", "delete"] = "delete" if delete else "keep_latest"
    with one_line_errors():
        ids = chosen or [each.id for each in choice.threads(db)]
        empty = _without_checkpoints(db, choice, chosen) if delete else []
        ids = [each for each in ids if not (chosen and each in empty)]
        plan = analysis.prune(db, ids, strategy=strategy, dry_run=True)
    plan = [each for each in plan if each.deleted]
    if plan or not empty:
        say_lines(reports.prune(plan), err=as_json)
    if empty:
        say(f"{counted(len(empty), 'thread')} without checkpoints would go too.", err=as_json)
    if (plan or empty) and not dry_run:
        if not (yes or _confirmed()):
            fail("nothing was deleted. Answer y, or pass --yes.", 1)
        with one_line_errors():
            ids = [each.thread for each in plan]
            with _also_from_a_server(db, ids + empty) if delete else contextlib.nullcontext():
                plan = analysis.prune(db, ids, strategy=strategy)
        say(f"Deleted {counted(sum(each.deleted for each in plan), 'checkpoint')}.", err=as_json)
    if as_json:
        print_json(plan)


def _without_checkpoints(db: str, choice: Choice, named: list[str] | None) -> list[str]:
    """Those of the chosen threads that only a server knows of."""
    from foldgraph import analysis

    analysis.threads(db, limit=1)  # says what is wrong with the database, and creates none
    return [each for each in choice.without_checkpoints(db) if not named or each in named]


@contextlib.contextmanager
def _also_from_a_server(db: str, ids: list[str]) -> Iterator[None]:
    """Around deleting threads: a server keeps their runs, with each one's input."""
    with server_threads(db) as rows:
        for busy in filter(rows.is_busy, ids) if rows else ():
            fail(f"thread {busy!r} has an unfinished run on a server. Cancel it first.", 1)
        yield
        for each in ids:
            if rows:
                rows.delete(each)


def _confirmed() -> bool:
    try:
        return typer.confirm("Delete them?", err=True)
    except typer.Abort:  # there is no input to read
        say(err=True)
        return False
