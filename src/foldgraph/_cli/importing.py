"""`foldgraph import`."""

import typer

commands = typer.Typer()
