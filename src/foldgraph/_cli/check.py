"""`foldgraph check`."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Annotated, Any

import typer

from foldgraph._cli.choosing import Choice, Metadata, NewerThan, OlderThan, Status
from foldgraph._cli.deploy import Ignored, of_one_graph, working
from foldgraph._cli.output import fail, print_json, say_lines
from foldgraph._cli.target import Target, load_target
from foldgraph._cli.threads import Full, Limit
from foldgraph._findings import FINDINGS
from foldgraph._reports import check as reports
from foldgraph._text import Line, console

commands = typer.Typer()


@commands.command()
def check(
    target: Target,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on advice too.")] = False,
    ignore: Ignored = None,
    db: Annotated[
        str | None,
        typer.Option("--db", metavar="DB", help="Check the threads in this database too."),
    ] = None,
    limit: Limit = None,
    status: Status = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    metadata: Metadata = None,
    full: Full = False,
) -> None:
    """Find state mistakes, and stored threads that would break, without running a node.

    Exits with 1 on an error.
    """
    choice = Choice.of(status, older_than, newer_than, metadata)
    if db is None and (choice or limit is not None or full):
        fail("the options that choose or list threads need --db.")
    graph = load_target(target)
    try:
        report = graph.check(
            ignore=[each for each in ignore or () if db is None or each in FINDINGS]
        )
    except ValueError as error:
        fail(error)
    passed = report.ok and not (strict and report.advice)
    found: dict[str, Any] = dataclasses.asdict(report)
    if db is None:
        lines = reports.check(report, console().width)
    else:
        from foldgraph.deploy import check_threads

        with working("Checking") as progress:
            chosen = of_one_graph(db, None, choice, limit)
            threads = check_threads(graph, *chosen, ignore=ignore or (), progress=progress)
        passed = passed and threads.ok and not (strict and threads.problems)
        found["threads"] = dataclasses.asdict(threads)
        of_code = [*reports.findings(report), Line()] if report.findings else []
        lines = itertools.chain(of_code, threads._lines(full))
    if as_json:
        print_json({"ok": passed, **found})
    else:
        say_lines(lines)
    raise typer.Exit(0 if passed else 1)
