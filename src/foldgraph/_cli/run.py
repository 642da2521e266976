"""`foldgraph run`."""

import typer

commands = typer.Typer()
