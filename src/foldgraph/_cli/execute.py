"""`foldgraph exec`."""

import typer

commands = typer.Typer()
