"""`foldgraph exec`."""

import os
import sys
from typing import Annotated

import typer

from foldgraph._cli.output import fail
from foldgraph.compat._finder import STAND_IN_FOLDER

commands = typer.Typer()


@commands.command(
    "exec", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
def execute(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SCRIPT | -m MODULE | -c CODE [ARGS]...",
            help="What you would write after `python`.",
        ),
    ],
) -> None:
    """Run a Python program with `import langgraph` resolving to foldgraph."""
    first = arguments[0]
    # Some of Python's options, such as -I and -E, would quietly bring LangGraph back.
    if first.startswith("-") and first != "-" and not first.startswith(("-m", "-c")):
        fail(
            f"exec takes a script, -m MODULE or -c CODE, not the option {first}. "
            "Set Python's options by their variables, such as PYTHONUNBUFFERED=1."
        )
    folders = filter(None, [STAND_IN_FOLDER, os.getenv("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    command = [sys.executable, *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        import subprocess

        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)
