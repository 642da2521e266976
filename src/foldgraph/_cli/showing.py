"""What `foldgraph run` prints: steps as they end, the result, warnings and errors."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from rich.cells import cell_len

from foldgraph._cli.output import say, to_json, user_frames, warn
from foldgraph._engine.events import Chunk, ResultsRestored, TaskEnded
from foldgraph._engine.run import PREVIOUS, Listener, Run
from foldgraph._engine.task import Finished, Result
from foldgraph._state.schema import ROOT
from foldgraph._text import WIDTH, fold, safe, shorten
from foldgraph.channels import BinaryOperatorAggregate, Topic
from foldgraph.errors import StateWarning, is_invalid_resume
from foldgraph.types import Overwrite

_LINES_PER_WRITE = 2
_MOST_FRAMES = 8
_TASK_NOTE = re.compile(r"During task with name '(.*)' and id ")


class Steps(Listener):
    """Prints each task when it ends, subgraphs' too, and what nodes give to their `writer`."""

    follows_subgraphs = True

    def __init__(self, *, full: bool) -> None:
        self.full = full
        self._printing = threading.Lock()
        self.handlers = {
            Chunk: self._on_chunk,
            ResultsRestored: self._on_restored,
            TaskEnded: lambda run, event: self._show(run, event.result),
        }

    def _on_chunk(self, run: Run, event: Chunk) -> None:
        if event.mode == "custom":
            text = event.data if isinstance(event.data, str) else compact(event.data)
            with self._printing:
                say(self._folded("     | ", text))

    def _on_restored(self, run: Run, event: ResultsRestored) -> None:
        for result in event.finished:
            self._show(run, result)

    def _show(self, run: Run, result: Result) -> None:
        """Print a task's name and writes. Interrupts are shown once the run has paused."""
        if not (isinstance(result, Finished) and result.task.node.callee):
            return
        path = [node for node, _ in run.ns.calls()]
        step = f"{run.root.position.step:>3}  "
        title = " > ".join([*path, result.by.name])
        title += " (stored result)" if result.is_replayed else ""
        lines = []
        for key, value in result.update.writes:
            if key == PREVIOUS:  # an entrypoint's copy of its result
                continue
            field = run.plan.layout.fields.get(key)
            merges = field and isinstance(field.channel, BinaryOperatorAggregate | Topic)
            if isinstance(value, Overwrite):
                merges, value = False, value.value
            lead = f"       {'value' if key == ROOT else key} {'<-' if merges else '='} "
            lines.append(self._folded(lead, compact(value), rest=" " * 9))
        with self._printing:
            say(fold(safe(title), step), color="cyan", bold=True)
            if lines:
                say("\n".join(lines))

    def _folded(self, lead: str, text: str, rest: str | None = None) -> str:
        indent = " " * (len(lead) - len(lead.lstrip()))
        rest = lead if rest is None else rest
        whole = lead.lstrip() + text
        if self.full:
            return fold(whole, indent, rest)
        lines = fold(whole[: 8 * WIDTH], indent, rest).split("\n")
        if len(lines) > _LINES_PER_WRITE:
            tail = " ".join(line.removeprefix(rest) for line in lines[_LINES_PER_WRITE - 1 :])
            lines[_LINES_PER_WRITE - 1 :] = [shorten(rest + tail, WIDTH)]
        return "\n".join(lines)


def compact(value: Any) -> str:
    """A value on one line: JSON, but for messages, which show their role and what they say."""
    if isinstance(value, list | tuple) and any(map(_is_message, value)):
        return f"[{', '.join(map(compact, value))}]"
    if not _is_message(value):
        return to_json(value)
    if value.type == "remove":
        return f"remove {value.id}"
    calls = [
        f"{call['name']}({to_json(call['args'])})" for call in getattr(value, "tool_calls", ())
    ]
    said = [to_json(value.content)] if value.content or not calls else []
    return f"{value.type}: {' '.join(said + calls)}"


def _is_message(value: Any) -> bool:
    return any(
        cls.__name__ == "BaseMessage" and cls.__module__.startswith("langchain_core.")
        for cls in type(value).__mro__
    )


def in_full(value: Any, indent: str = "  ") -> str:
    """A value for reading: a line or block for each key, text as text, nothing left out."""
    if not (isinstance(value, Mapping) and value):
        return _block(value, indent)
    blocks = []
    for key, item in value.items():
        line = f"{indent}{safe(key)}: {item if isinstance(item, str) and item else compact(item)}"
        if "\n" not in line and len(line) < 4 * WIDTH and cell_len(safe(line)) <= WIDTH:
            blocks.append(safe(line))
        else:
            blocks += [fold(f"{safe(key)}:", indent), _block(item, indent + "  ")]
    return "\n".join(blocks)


def _block(value: Any, indent: str) -> str:
    if isinstance(value, list | tuple) and value:
        items = (item if isinstance(item, str) else compact(item) for item in value)
        return "\n".join(fold(item, f"{indent}- ") for item in items)
    return fold(value if isinstance(value, str) else compact(value), indent)


@contextlib.contextmanager
def readable_warnings() -> Iterator[None]:
    """Show each `StateWarning` as a short paragraph on standard error."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Any, kind: Any, file: str, line: int, *more: Any) -> None:
            if not isinstance(message, StateWarning):
                return usual(message, kind, file, line, *more)
            return warn(message)

        warnings.showwarning = show  # type: ignore[assignment]
        yield


def show_error(error: BaseException, *, whole: bool) -> None:
    """Tell on standard error which node failed, how, and at which lines of the user's code."""
    if whole:
        say("".join(traceback.format_exception(error)).rstrip(), err=True)
        return
    if is_invalid_resume(error):
        say(fold(f"error: the answer was refused: {error}", rest="  "), color="red", err=True)
        return
    notes = [str(note) for note in getattr(error, "__notes__", ())]
    nodes = [match[1] for note in reversed(notes) if (match := _TASK_NOTE.match(note))]
    nodes = [node for node in nodes if node != "__start__"]
    subject = f"node {' > '.join(map(repr, nodes))} raised " if nodes else ""
    say(fold(f"error: {subject}{_told(error)}", rest="  "), color="red", err=True)
    lines = [fold(note, "  ") for note in notes if not _TASK_NOTE.match(note)]
    for frame in user_frames(error)[-_MOST_FRAMES:]:
        file = frame.filename.removeprefix(os.getcwd() + os.sep).split(f"site-packages{os.sep}")[-1]
        lines.append(f"  at {safe(file)}:{frame.lineno} in {frame.name}")
        lines += [shorten(f"      {frame.line}", WIDTH)] if frame.line else []
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    lines += [fold(f"caused by {_told(cause)}", "  ", "    ") for cause in inner if cause]
    if lines:
        say("\n".join(lines), err=True)


def _told(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
