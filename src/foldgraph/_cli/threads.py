"""The commands that read and prune stored threads."""

import typer

commands = typer.Typer()
