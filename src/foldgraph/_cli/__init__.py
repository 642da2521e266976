"""The `foldgraph` command."""

import typer

from foldgraph._cli import check, draw, execute, importing, run, serve, threads, worker

app = typer.Typer(
    name="foldgraph",
    help="Run, serve, check, draw and inspect state graphs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for module in (run, serve, worker, check, draw, threads, importing, execute):
    app.add_typer(module.commands)


def main() -> None:
    """Run the command line."""
    app()
