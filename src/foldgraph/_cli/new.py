"""`foldgraph new`."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from foldgraph._cli.output import fail, say

commands = typer.Typer()


@commands.command()
def new(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write a small project: a graph, its test, langgraph.json and a Dockerfile."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not each.name.startswith(".") for each in folder.iterdir()):
            fail(f"{str(folder)!r} is not empty. Name a new folder.")
        # The suffix keeps this repository's tools from taking the templates for its own files.
        templates = {
            folder / each.name.removesuffix(".txt").replace("dot-", "."): each.read_bytes()
            for each in (files("foldgraph._cli") / "template").iterdir()
        }
        for file, text in templates.items():
            if not file.exists():
                file.write_bytes(text)
    except OSError as error:
        fail(f"cannot write the project: {error}")
    say(f"Wrote a project in {folder}. There, `pytest` tests it and `foldgraph dev` serves it.")
