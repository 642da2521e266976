"""Telling the user of a mistake: a warning, or in strict mode an error."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from foldgraph._findings import is_commented_out
from foldgraph._wording import Place, caller_place
from foldgraph.errors import StateWarning

if TYPE_CHECKING:
    from foldgraph._engine.run import Run


def report(
    run: Run,
    name: str,
    message: str | Callable[[], str],
    *,
    place: Place | None = None,
    node: str | None = None,
    key: str | None = None,
    once: bool = True,
) -> None:
    """Report a mistake, unless it is silenced or, with `once`, was reported at this place before.

    A message that is costly to make can be a function. `place` defaults to the caller's line.
    """
    if is_silenced(run, name):
        return
    place = place or caller_place()
    identity = (name, node, key, place)
    if once and not run.strict and identity in run.plan.reported:
        return
    if is_commented_out(name, place):
        run.plan.reported.add(identity)
        return
    text = message if isinstance(message, str) else message()
    warning = StateWarning(f"{text} [{name}, {place}]", name, node, key)
    if run.strict:
        raise warning
    warnings.warn_explicit(warning, StateWarning, place.file, place.line)
    if once and len(run.plan.reported) < 10_000:  # keys and targets can come from data
        run.plan.reported.add(identity)


def is_silenced(run: Run, name: str) -> bool:
    """Whether this graph, or one around it, was compiled to ignore the mistake."""
    return name in run.plan.ignored or bool(run.caller and is_silenced(run.caller.run, name))
