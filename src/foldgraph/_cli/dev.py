"""`foldgraph dev`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from pathlib import Path

import typer

from foldgraph._cli import serve
from foldgraph._cli.output import fail, say
from foldgraph._cli.target import PROJECT_FILE
from foldgraph._extras import needs_extra

commands = typer.Typer()

_SECONDS_TO_DRAIN = 3


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def dev(context: typer.Context) -> None:
    """Serve, and start again whenever the code changes. Takes what `serve` takes."""
    try:
        with needs_extra("server", "foldgraph dev"):
            import watchfiles
    except ModuleNotFoundError as error:
        fail(error)
    # Started through `foldgraph exec`, the server must be too.
    through = ["exec", "-m", "foldgraph"] if _is_through_exec() else []
    command = [sys.executable, "-m", "foldgraph", *through, "serve", *context.args]
    # Cached bytecode is judged by the second, which two quick edits can share.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    _check_options(context)
    is_source = watchfiles.PythonFilter(extra_extensions=[".env", PROJECT_FILE.name])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server, has_failed = None, False
    try:
        # The first, empty, set of changes comes once the watching has begun, so none is missed.
        for changes in watchfiles.watch(
            *_folders(context.args), watch_filter=is_source, rust_timeout=200, yield_on_timeout=True
        ):
            if changes:
                say(f"{os.path.relpath(min(changes)[1])} changed. Starting again.", err=True)
            if changes or server is None:
                _stop(server)
                server, has_failed = subprocess.Popen(command, env=environment), False
            elif server.poll() is not None and not has_failed:
                say("The server has stopped. It will start again at the next change.", err=True)
                has_failed = True
    except KeyboardInterrupt:
        pass
    finally:
        _stop(server)


def _check_options(context: typer.Context) -> None:
    """No change of the code would mend a wrong option, so that ends the command at once."""
    serving = typer.main.get_command(serve.commands)
    serving.make_parser(type(context)(serving, context.parent, "dev")).parse_args([*context.args])


def _is_through_exec() -> bool:
    return any(type(each).__module__.startswith("foldgraph.compat") for each in sys.meta_path)


def _folders(arguments: list[str]) -> set[Path]:
    """This one, and those of the files that are named."""
    files = [Path(text.rpartition(":")[0]) for text in arguments if ".py:" in text]
    return {Path.cwd(), *(file.resolve().parent for file in files if file.is_file())}


def _stop(server: subprocess.Popen[bytes] | None) -> None:
    """A run that is cut off goes on after the restart, so a long step is not waited for."""
    if server is not None:
        server.terminate()
        try:
            server.wait(_SECONDS_TO_DRAIN)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
