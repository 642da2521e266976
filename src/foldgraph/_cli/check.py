"""`foldgraph check`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from foldgraph._cli.output import fail, print_json, say_lines
from foldgraph._cli.target import Target, load_target
from foldgraph._reports import check as reports
from foldgraph._text import console

commands = typer.Typer()


@commands.command()
def check(
    target: Target,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on advice too.")] = False,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave out the findings of this name. Repeatable."),
    ] = None,
) -> None:
    """Find state mistakes without running a node. Exits with 1 on an error."""
    graph = load_target(target)
    try:
        report = graph.check(ignore=ignore or ())
    except ValueError as error:
        fail(error)
    passed = report.ok and not (strict and report.advice)
    if as_json:
        print_json({"ok": passed, **dataclasses.asdict(report)})
    else:
        say_lines(reports.check(report, console().width))
    raise typer.Exit(0 if passed else 1)
