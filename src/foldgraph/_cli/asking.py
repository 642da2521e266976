"""Showing a paused run's interrupts, and asking them at the terminal."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import typer

from foldgraph._cli.output import say, to_json
from foldgraph._cli.reading import parse_json
from foldgraph._cli.showing import in_full
from foldgraph._text import fold
from foldgraph.types import Command, Interrupt

_SAMPLES = {"boolean": True, "integer": 0, "number": 0, "array": [], "object": {}}
_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def show_interrupt(interrupt: Interrupt, *, with_id: bool, err: bool) -> None:
    """Print what a node asked, and what kind of answer it wants."""
    say(
        f"\nInterrupt {interrupt.id}" if with_id else "\nInterrupt",
        color="yellow",
        bold=True,
        err=err,
    )
    say(in_full(interrupt.value), err=err)
    if interrupt.response_schema and _kind(interrupt) not in ("boolean", "string"):
        say(fold(f"The answer's schema: {to_json(interrupt.response_schema)}", "  "), err=err)


def ask(interrupts: Sequence[Interrupt]) -> Command[Any] | None:
    """What continues the run: the answers, or `None` at a breakpoint. Ctrl-D is `EOFError`."""
    if not interrupts:
        _read_line("\nPaused at a breakpoint. Press Enter to go on: ")
        return None
    answers = {}
    for interrupt in interrupts:
        show_interrupt(interrupt, with_id=False, err=True)
        answers[interrupt.id] = _answer_to(interrupt)
    return Command(resume=answers)


def sample_answer(interrupts: Sequence[Interrupt]) -> str:
    """JSON in the shape that `--resume` takes for these interrupts."""
    samples = {each.id: _sample(each.response_schema or {}) for each in interrupts}
    return to_json(samples if len(samples) > 1 else samples[interrupts[0].id])


def _sample(schema: Any, depth: int = 3) -> Any:
    if not isinstance(schema, dict):
        return "ANSWER"
    if isinstance(choices := schema.get("enum"), list) and choices:
        return choices[0]
    if isinstance(fields := schema.get("properties"), dict) and depth:
        return {name: _sample(field, depth - 1) for name, field in fields.items()}
    return _SAMPLES.get(str(schema.get("type")), "ANSWER")


def _answer_to(interrupt: Interrupt) -> Any:
    kind = _kind(interrupt)
    hint = {"boolean": "y/n", "string": "text"}.get(kind, "JSON or text")
    while True:
        typed = _read_line(f"Answer ({hint}): ")
        if kind == "boolean":
            if typed.lower() in _YES_OR_NO:
                return _YES_OR_NO[typed.lower()]
        elif typed:
            try:
                return typed if kind == "string" else parse_json(typed)
            except ValueError as error:
                if not typed.startswith(("{", "[")):
                    return typed
                say(fold(f"That is not JSON: {error}. To send it as text, quote it."), err=True)


def _kind(interrupt: Interrupt) -> str:
    return str((interrupt.response_schema or {}).get("type"))


def _read_line(prompt: str) -> str:
    typer.echo(prompt, nl=False, err=True)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()
