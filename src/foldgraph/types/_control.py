"""What a node returns or calls to steer the run."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar, Generic, Literal

from typing_extensions import TypeVar

from foldgraph._current import current_attempt
from foldgraph._extras import mark_as_tool_output
from foldgraph.types._policies import TimeoutPolicy

Target = TypeVar("Target", bound=Hashable, default=Any)

_NO_ANSWER: Any = object()


@dataclass(init=False, repr=False, slots=True, unsafe_hash=True)
class Send:
    """Run `node` in the next step with `arg` as its input, in place of the state."""

    node: str
    arg: Any
    timeout: TimeoutPolicy | None

    def __init__(
        self, node: str, arg: Any, *, timeout: float | timedelta | TimeoutPolicy | None = None
    ) -> None:
        self.node = node
        self.arg = arg
        self.timeout = None if timeout is None else TimeoutPolicy.coerce(timeout)

    def __repr__(self) -> str:
        timeout = f", timeout={self.timeout!r}" if self.timeout else ""
        return f"Send(node={self.node!r}, arg={self.arg!r}{timeout})"


@dataclass(init=False, repr=False, frozen=True)
class Command(Generic[Target]):
    """Write to the state and choose what runs next; as a run's input, also answer an interrupt.

    Args:
        graph: `Command.PARENT` addresses the graph that called this one.
        update: The keys to write, as a node would return them.
        resume: The answer to the pending interrupt, or a dict of answers by interrupt id.
            Any value is an answer, `None` too.
        goto: Node names and `Send`s to run next, in addition to the node's edges.
    """

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"
    _answers: ClassVar[bool] = False

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: Send | Sequence[Send | Target] | Target = ()

    def __init__(
        self,
        *,
        graph: str | None = None,
        update: Any = None,
        resume: Any = _NO_ANSWER,
        goto: Send | Sequence[Send | Target] | Target = (),
    ) -> None:
        mark_as_tool_output(Command)
        vars(self).update(graph=graph, update=update, resume=None, goto=goto)
        if resume is not _NO_ANSWER:
            vars(self).update(resume=resume, _answers=True)

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name)!r}"
            for name in ("graph", "update", "resume", "goto")
            if (self._answers if name == "resume" else getattr(self, name))
        ]
        return f"Command({', '.join(shown)})"


@dataclass(slots=True)
class Overwrite:
    """Write `value` to a key as it is, bypassing the key's reducer."""

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"


@dataclass(slots=True)
class Interrupt:
    """What a paused run waits to be told. `response_schema` is the answer's JSON schema."""

    value: Any
    id: str = "placeholder-id"
    response_schema: dict[str, Any] | None = field(default=None, kw_only=True)

    @property
    def interrupt_id(self) -> str:
        """The older name of `id`."""
        return self.id


def interrupt(value: Any, *, response_schema: dict[str, Any] | type | None = None) -> Any:
    """Pause the run and ask `value`; once `Command(resume=answer)` arrives, return the answer.

    The node starts again from its top when the run resumes. Each call gets the answer that was
    given to its value or, if no value matches, the one in its position. A type as `response_schema`
    validates the answer with Pydantic; a dict is a JSON schema, passed on to whoever answers.
    """
    return current_attempt("interrupt").ask(value, response_schema)
