"""`foldgraph draw`."""

import typer

commands = typer.Typer()
