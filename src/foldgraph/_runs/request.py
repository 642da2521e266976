"""What a client may ask of a run. Anything else is refused by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from foldgraph._runs.refusals import Invalid
from foldgraph._sql import check_text
from foldgraph.types import Command, Durability, Send

T = TypeVar("T")

Text = Annotated[str, AfterValidator(lambda text: check_text(text, "It"))]
Name = Annotated[Text, Field(min_length=1, max_length=512)]
Mode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tools",
    "tasks",
    "tasks-brief",
    "checkpoints",
    "debug",
    "events",
]
Modes = Annotated[list[Mode], BeforeValidator(lambda m: [m] if isinstance(m, str) else m)]

_INTERNAL_PREFIXES = ("__", "langgraph_")
_INTERNAL = {"checkpoint_ns", "checkpoint_map", "run_id", "graph_id", "assistant_id"}


def graph_mode(mode: str) -> str:
    """The graph's stream mode, and the name of its stored events, for a client's mode."""
    return mode.partition("-")[0]


def is_internal(key: str) -> bool:
    """Whether only the server and the engine may set this key of `configurable`."""
    return key in _INTERNAL or key.startswith(_INTERNAL_PREFIXES)


def valid(validate: Callable[[Any], T], given: Any) -> T:
    """Call a Pydantic validator, and refuse what it refuses, naming the fields."""
    try:
        return validate(given)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, each['loc'])) or 'The request'}: "
            + ("this option is not supported" if each["type"] == "extra_forbidden" else each["msg"])
            + (f", not {each['input']!r:.60}" if each["type"] == "literal_error" else "")
            for each in error.errors()[:5]
        ]
        raise Invalid("; ".join(faults)) from None


class Body(BaseModel):
    """A request's JSON. Clients send `null` for what they leave out."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class CheckpointRef(Body):
    """Names a checkpoint. The thread is the one in the URL."""

    thread_id: Name | None = None
    checkpoint_ns: Text = ""
    checkpoint_id: Name | None = None
    checkpoint_map: dict[str, str] | None = None

    def check_thread(self, thread_id: str | None) -> None:
        if self.thread_id not in (None, thread_id):
            raise Invalid("checkpoint.thread_id is not the thread in the URL.")

    def configurable(self, thread_id: str) -> dict[str, Any]:
        self.check_thread(thread_id)
        place = {"thread_id": thread_id, "checkpoint_ns": self.checkpoint_ns}
        return place | ({"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {})


class SendRef(Body):
    node: str
    input: Any = None
    args: Any = None  # the JavaScript client's name for it

    def send(self) -> Send:
        return Send(self.node, self.input if self.args is None else self.args)


class CommandRef(Body):
    update: Any = None
    resume: Any = None
    goto: str | SendRef | list[str | SendRef] = []

    def command(self) -> Command[Any]:
        goto = [
            each if isinstance(each, str) else each.send()
            for each in (self.goto if isinstance(self.goto, list) else [self.goto])
        ]
        # The clients leave out a null answer, so a command with nothing else in it is one.
        if self.resume is None and (self.update is not None or goto):
            return Command(update=self.update, goto=goto)
        return Command(update=self.update, goto=goto, resume=self.resume)


class ConfigRef(Body):
    tags: list[str] = []
    metadata: dict[str, Any] = {}
    configurable: dict[str, Any] = {}
    recursion_limit: Annotated[int, Field(ge=1)] | None = None
    max_concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    run_name: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in filter(is_internal, self.configurable):
            raise ValueError(f"configurable[{key!r}] is internal, and cannot be set")
        return self


class RunRequest(Body):
    """The body that creates a run."""

    assistant_id: Name
    input: Any = None
    command: CommandRef | None = None
    metadata: dict[str, Any] = {}
    config: ConfigRef = ConfigRef()
    context: Any = None
    checkpoint: CheckpointRef = CheckpointRef()
    checkpoint_id: Name | None = None
    interrupt_before: Literal["*"] | list[str] = []
    interrupt_after: Literal["*"] | list[str] = []
    durability: Durability | None = None
    checkpoint_during: bool | None = None
    stream_mode: Modes = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = True  # every stream is
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] | None = None
    if_not_exists: Literal["create", "reject"] = "reject"
    after_seconds: Annotated[float, Field(ge=0, le=10**9)] = 0
    webhook: Annotated[Text, Field(max_length=4096)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command is not None and self.input not in (None, {}):
            raise ValueError("give input or command, not both")
        # Left in the config, it would send every later attempt back to that checkpoint.
        in_config = self.config.configurable.pop("checkpoint_id", None)
        named = self.checkpoint_id or in_config
        if named and not self.checkpoint.checkpoint_id:
            self.checkpoint = CheckpointRef.model_validate(
                dict(self.checkpoint, checkpoint_id=named)
            )
        return self

    def given(self) -> Any:
        """The run's input."""
        return self.input if self.command is None else self.command.command()

    def graph_modes(self) -> list[str]:
        """The stream modes to ask the graph for."""
        return list(dict.fromkeys(map(graph_mode, self.stream_mode)))

    def stored(self) -> dict[str, Any]:
        """The request in JSON's types, less what goes without saying."""
        return self.model_dump(exclude_defaults=True)

    def options(self) -> dict[str, Any]:
        """The run's keyword arguments, other than its context and what it streams."""
        names = ("interrupt_before", "interrupt_after", "durability", "checkpoint_during")
        return {name: getattr(self, name) for name in names}
