"""`foldgraph check`."""

import typer

commands = typer.Typer()
