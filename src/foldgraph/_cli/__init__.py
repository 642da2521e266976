"""The `foldgraph` command."""

from typing import Annotated

import typer

from foldgraph._cli import (
    check,
    deploy,
    dev,
    draw,
    execute,
    importing,
    new,
    reindex,
    run,
    serve,
    threads,
    worker,
)

app = typer.Typer(
    name="foldgraph",
    help="Run, serve, check, draw and inspect state graphs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for module in (
    new,
    run,
    dev,
    serve,
    worker,
    check,
    draw,
    threads,
    deploy,
    reindex,
    importing,
    execute,
):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"foldgraph {version('foldgraph')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line."""
    app()
