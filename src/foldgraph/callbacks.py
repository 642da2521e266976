"""A LangChain callback handler that also hears when a graph pauses and resumes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from uuid import UUID

from foldgraph._extras import needs_extra
from foldgraph.types import Interrupt

with needs_extra("langchain", "foldgraph.callbacks"):
    from langchain_core.callbacks import BaseCallbackHandler

__all__ = [
    "GraphCallbackHandler",
    "GraphInterruptEvent",
    "GraphLifecycleEvent",
    "GraphLifecycleStatus",
    "GraphResumeEvent",
]

GraphLifecycleStatus: TypeAlias = Literal[
    "input", "pending", "done", "interrupt_before", "interrupt_after", "out_of_steps"
]
"""Where a run stood. A breakpoint gives its own name; `interrupt()` and a resume give "pending"."""


@dataclass(frozen=True)
class GraphInterruptEvent:
    """The outermost graph paused at this checkpoint. A breakpoint has no `interrupts`."""

    run_id: UUID | None
    status: GraphLifecycleStatus
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


@dataclass(frozen=True)
class GraphResumeEvent:
    """A graph or subgraph continues from this checkpoint."""

    run_id: UUID | None
    status: GraphLifecycleStatus
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]


GraphLifecycleEvent: TypeAlias = GraphInterruptEvent | GraphResumeEvent


class GraphCallbackHandler(BaseCallbackHandler):
    """Pass it in a config's "callbacks". Either method may be overridden with `async def`."""

    def on_interrupt(self, event: GraphInterruptEvent) -> Any:
        """Called once the pause is stored, before the graph's run ends."""

    def on_resume(self, event: GraphResumeEvent) -> Any:
        """Called before the first node of a resumed run."""
