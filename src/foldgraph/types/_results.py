"""What runs, streams and stored threads give back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias

from typing_extensions import TypeVar

from foldgraph.types._control import Interrupt

Value = TypeVar("Value", default=Any)

All: TypeAlias = Literal["*"]
Durability: TypeAlias = Literal["sync", "async", "exit"]
StreamMode: TypeAlias = Literal[
    "values", "updates", "custom", "messages", "tools", "checkpoints", "tasks", "debug"
]
StreamWriter: TypeAlias = Callable[[Any], None]


class _Saver(Protocol):
    def get_tuple(self, config: Any) -> Any: ...


Checkpointer: TypeAlias = _Saver | bool | None


@dataclass(frozen=True)
class GraphOutput(Generic[Value]):
    """The result of `invoke` under `version="v2"`."""

    value: Value
    interrupts: tuple[Interrupt, ...] = ()

    def __getitem__(self, key: str) -> Any:
        if key == "__interrupt__":
            return self.interrupts
        return self._keys()[key]

    def __contains__(self, key: object) -> bool:
        return bool(self.interrupts) if key == "__interrupt__" else key in self._keys()

    def _keys(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else getattr(self.value, "__dict__", {})


class StateUpdate(NamedTuple):
    """One edit in `bulk_update_state`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


class PregelTask(NamedTuple):
    """A task that a checkpoint schedules, and how far it got. `state` leads to its subgraph."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint. Pass `config` to a run or an edit to continue from it."""

    values: Any
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]
