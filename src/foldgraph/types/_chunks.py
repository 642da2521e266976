"""The shapes of stream chunks, for annotations."""

from typing import Any, Generic, Literal, NotRequired, TypeAlias

from typing_extensions import TypeAliasType, TypedDict, TypeVar

from foldgraph.types._control import Interrupt
from foldgraph.types._results import Value

State = TypeVar("State", default=Any)
Output = TypeVar("Output", default=State)


class TaskPayload(TypedDict):
    """A task has started."""

    id: str
    name: str
    input: Any
    triggers: tuple[str, ...]
    metadata: NotRequired[dict[str, Any]]


class TaskResultPayload(TypedDict):
    """A task has ended."""

    id: str
    name: str
    error: Any
    result: dict[str, Any]
    interrupts: list[dict[str, Any]]


class CheckpointTask(TypedDict):
    """A task that a checkpoint schedules."""

    id: str
    name: str
    result: NotRequired[Any]
    interrupts: tuple[dict[str, Any], ...]
    state: Any


class CheckpointPayload(TypedDict, Generic[State]):
    """A checkpoint was made."""

    config: dict[str, Any]
    parent_config: dict[str, Any] | None
    values: State
    metadata: dict[str, Any]
    next: list[str]
    tasks: list[CheckpointTask]


class DebugPayload(TypedDict, Generic[State]):
    """Any of the above, with its step and time."""

    step: int
    timestamp: str
    type: Literal["checkpoint", "task", "task_result"]
    payload: CheckpointPayload[State] | Any


ToolsPayload: TypeAlias = dict[str, Any]
"""Its "event" is "tool-started", "tool-output-delta", "tool-finished" or "tool-error"."""


class _Part(TypedDict):
    ns: tuple[str, ...]


class ValuesStreamPart(_Part, Generic[Value]):
    """The state after a step."""

    type: Literal["values"]
    data: Value
    interrupts: tuple[Interrupt, ...]


class UpdatesStreamPart(_Part):
    """What a node wrote, under its name."""

    type: Literal["updates"]
    data: dict[str, Any]


class MessagesStreamPart(_Part):
    """A message or a token, with its metadata."""

    type: Literal["messages"]
    data: tuple[Any, dict[str, Any]]


class CustomStreamPart(_Part):
    """What a node gave its stream writer."""

    type: Literal["custom"]
    data: Any


class ToolsStreamPart(_Part):
    """A tool's start, output or end."""

    type: Literal["tools"]
    data: ToolsPayload


class CheckpointStreamPart(_Part, Generic[State]):
    """A checkpoint."""

    type: Literal["checkpoints"]
    data: CheckpointPayload[State]


class TasksStreamPart(_Part):
    """A task's start or end."""

    type: Literal["tasks"]
    data: TaskPayload | TaskResultPayload


class DebugStreamPart(_Part, Generic[State]):
    """A checkpoint, or a task's start or end."""

    type: Literal["debug"]
    data: DebugPayload[State]


StreamPart = TypeAliasType(
    "StreamPart",
    ValuesStreamPart[Output]
    | UpdatesStreamPart
    | MessagesStreamPart
    | CustomStreamPart
    | ToolsStreamPart
    | CheckpointStreamPart[State]
    | TasksStreamPart
    | DebugStreamPart[State],
    type_params=(State, Output),
)
"""A chunk of a stream under `version="v2"`: `StreamPart[State, Output]`, or `StreamPart[State]`."""
