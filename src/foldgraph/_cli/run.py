"""`foldgraph run`: its options. `session.py` carries the run out."""

from typing import Annotated, Any

import typer

from foldgraph._cli.output import fail
from foldgraph._cli.reading import read_json, read_object
from foldgraph._cli.target import Target
from foldgraph.types import Command

commands = typer.Typer()


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


@commands.command()
def run(
    target: Target,
    input: Annotated[
        str | None, _option("--input", "JSON", "The input: JSON, @file, or - for standard input.")
    ] = None,
    db: Annotated[
        str | None,
        _option("--db", "DB", "Keep the thread in a SQLite file or at a PostgreSQL URL."),
    ] = None,
    thread: Annotated[
        str | None, _option("--thread", "ID", "The thread. Without --input, it is continued.")
    ] = None,
    resume: Annotated[
        str | None, _option("--resume", "JSON", "The answer to a paused thread's interrupt.")
    ] = None,
    context: Annotated[
        str | None, _option("--context", "JSON", "What nodes get as runtime.context.")
    ] = None,
    config: Annotated[
        str | None, _option("--config", "JSON", 'The config, such as {"recursion_limit": 50}.')
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only the result, as JSON.")
    ] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Show long writes and tracebacks whole.")
    ] = False,
    no_ask: Annotated[
        bool, typer.Option("--no-ask", help="Exit at a pause instead of asking at the terminal.")
    ] = False,
) -> None:
    """Run a graph, showing each step and what it changed, then the result.

    Exits with 0 when the run ends, 1 if it fails, 2 if it cannot start, and 3 if it pauses.
    """
    from foldgraph._cli.session import Session

    if input is not None and resume is not None:
        fail("give --input to start a run or --resume to answer a paused one, not both.")
    if resume is not None and thread is None:
        fail("--resume needs the --thread that is waiting for the answer.")
    if "" in (db, thread):
        fail(f"{'--db' if db == '' else '--thread'} is empty. Give it a value, or leave it out.")
    if [input, resume, context, config].count("-") > 1:
        fail("only one option can read standard input. Give the other as JSON or @file.")

    given: Any = {} if thread is None else None
    if resume is not None:
        given = Command(resume=read_json(resume, "--resume"))
    elif input is not None and (given := read_json(input, "--input")) is None:
        fail("--input is null. To continue a thread, leave --input out.")
    settings = {} if config is None else read_object(config, "--config")
    if not isinstance(configurable := settings.setdefault("configurable", {}), dict):
        fail('"configurable" in --config must be a JSON object.')
    for name in ("recursion_limit", "max_concurrency"):
        if type(most := settings.get(name, 1)) is not int or most < 1:
            fail(f'"{name}" in --config must be a whole number of 1 or more, without quotes.')
    if "thread_id" in configurable:
        fail("name the thread with --thread, not in --config.")

    session = Session(
        target=target,
        db=db,
        thread=thread,
        config=settings,
        context=None if context is None else read_json(context, "--context"),
        as_json=as_json,
        full=full,
        may_ask=not no_ask,
        repeated={"--context": context, "--config": config},
    )
    raise typer.Exit(session.carry_out(given))
