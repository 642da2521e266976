"""`foldgraph worker`."""

import typer

commands = typer.Typer()
