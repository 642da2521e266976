"""Everything that foldgraph raises or warns with."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from foldgraph.types import Command, Interrupt

__all__ = [
    "CorruptDataError",
    "EmptyChannelError",
    "EmptyInputError",
    "EncryptionKeyError",
    "FormatVersionError",
    "GraphBubbleUp",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "InvalidUpdateError",
    "LimitExceededError",
    "MigrationError",
    "NewerThreadError",
    "NodeCancelledError",
    "NodeError",
    "NodeInterrupt",
    "NodeTimeoutError",
    "ParentCommand",
    "StateWarning",
    "ThreadConflictError",
    "UnknownClassError",
    "UnstorableValueError",
    "is_invalid_resume",
]

_REFUSED_INTERRUPT = "_foldgraph_refused"
"""The attribute that has the interrupt, on the error with which its schema refused an answer."""


def is_invalid_resume(error: BaseException) -> bool:
    """Whether `error` is that of an interrupt's `response_schema`, which refused an answer.

    Code that catches errors around `interrupt()` should let such a one through: then the answer is
    not kept, and the interrupt stays pending.
    """
    return hasattr(error, _REFUSED_INTERRUPT)


class StateWarning(UserWarning):
    """Something that is almost surely a mistake. Strict mode raises it.

    `name` is the stable name of the kind of mistake; `node` and `key` are set where they apply.
    """

    def __init__(
        self, message: str, name: str = "", node: str | None = None, key: str | None = None
    ) -> None:
        super().__init__(message)
        self.name = name
        self.node = node
        self.key = key


class InvalidUpdateError(Exception):
    """A write cannot be folded into the state."""


class EmptyChannelError(Exception):
    """A channel was read while it holds no value."""


class EmptyInputError(Exception):
    """A run has neither input nor a stored thread to continue."""


class GraphRecursionError(RecursionError):
    """A run used up its `recursion_limit`."""


class LimitExceededError(GraphRecursionError):
    """A run passed one of its `Limits`."""


class ThreadConflictError(RuntimeError):
    """Another run, edit or answer got to the thread first. This one's last step was not stored."""


class UnstorableValueError(TypeError):
    """A value cannot be stored so that it comes back the same."""


class CorruptDataError(ValueError):
    """Stored bytes are damaged."""


class EncryptionKeyError(ValueError):
    """Stored data is encrypted, and the key is missing or is not the one that was used."""


class UnknownClassError(LookupError):
    """Stored data holds an object whose class this program lacks, or no longer matches.

    Attributes:
        key: The key of the state that holds it, or the name of whatever else does.
    """

    key: str | None = None


class FormatVersionError(RuntimeError):
    """A database was written in a format that this release cannot read."""


class MigrationError(RuntimeError):
    """A thread cannot be brought to the graph's version. It was left as it is."""


class NewerThreadError(MigrationError):
    """A later version of the graph has stored this thread, and no migration leads back."""


class GraphBubbleUp(Exception):
    """Control flow that travels as an exception. A node that catches it must raise it again."""


class GraphInterrupt(GraphBubbleUp):
    """Carries the interrupts of `interrupt()` up to the outermost graph, which pauses."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(interrupts)


class NodeInterrupt(GraphInterrupt):
    """The older way to pause: raise it in a node. Unlike `interrupt()`, it takes no answer."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        super().__init__([Interrupt(value) if id is None else Interrupt(value, id)])


class ParentCommand(GraphBubbleUp):
    """Carries a step's `Command(graph=Command.PARENT)` results up to the calling node."""

    def __init__(self, command: Command[Any], *others: Command[Any]) -> None:
        super().__init__(command, *others)


class GraphDrained(GraphBubbleUp):
    """A run stopped between two steps because its `RunControl` asked it to."""

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The run was asked to stop between two steps ({self.reason})"


@dataclass(frozen=True)
class NodeError:
    """What an error handler receives in its `error: NodeError` parameter."""

    node: str
    error: BaseException


class NodeCancelledError(Exception):
    """A node raised `asyncio.CancelledError` though nobody cancelled the run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(
            message
            or f"An asyncio.CancelledError came out of {node!r}, whose run was not cancelled"
        )
        self.node = node

    def __reduce__(self) -> Any:
        return type(self), (self.node, str(self))


class NodeTimeoutError(Exception):
    """An attempt of a node ran, or stayed idle, for longer than its `timeout`."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["idle", "run"],
        idle_timeout: float | None = None,
        run_timeout: float | None = None,
    ) -> None:
        self.node = node
        self.elapsed = elapsed
        self.kind = kind
        self.idle_timeout = idle_timeout
        self.run_timeout = run_timeout
        self.timeout = idle_timeout if kind == "idle" else run_timeout
        super().__init__(
            f"Node {node!r} was stopped after {elapsed:.3f}s, by its {kind} timeout of "
            f"{self.timeout}s. Raise its timeout=, or give it a retry_policy= or error_handler=."
        )

    def __reduce__(self) -> Any:
        return (
            functools.partial(type(self), kind=self.kind),
            (self.node, self.elapsed),
            {
                **vars(self),
                "args": self.args,
            },
        )
