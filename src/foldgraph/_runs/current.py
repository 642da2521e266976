"""The run that the calling code is part of, for logs and for a client inside a node."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from foldgraph._runs.hub import Hub
    from foldgraph._runs.sealing import Secrets
    from foldgraph._runs.users import User


class CurrentRun(NamedTuple):
    """A run that is being executed."""

    hub: Hub
    thread_id: str
    run_id: str
    user: User | None
    secrets: Secrets


CURRENT_RUN: ContextVar[CurrentRun | None] = ContextVar("foldgraph_current_run", default=None)


@contextmanager
def running(run: CurrentRun) -> Iterator[None]:
    """Make `run` the current one during the block."""
    token = CURRENT_RUN.set(run)
    try:
        yield
    finally:
        CURRENT_RUN.reset(token)
