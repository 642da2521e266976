"""The `foldgraph` command."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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


class _Commands(TyperGroup):
    """Typer's help shows `<bool>` beside a flag, as if the flag took a value. This hides it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for command in (self, *self.commands.values()):
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""
        return super().parse_args(ctx, args)


app = typer.Typer(
    name="foldgraph",
    cls=_Commands,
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
