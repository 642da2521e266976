"""The arguments of a tool that come from the graph, and never from the model."""

import dataclasses
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Generic, Union, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.utils.pydantic import get_fields
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, ErrorDetails, core_schema
from typing_extensions import TypeVar

from foldgraph._engine.callee import parameters
from foldgraph._engine.configs import ATTEMPT_KEY
from foldgraph._interop.shortcuts import injected_by_type
from foldgraph.graph._specs import _resolved
from foldgraph.prebuilt._common import read_key
from foldgraph.runtime import ExecutionInfo, ServerInfo
from foldgraph.store.base import BaseStore
from foldgraph.types import StreamWriter
from foldgraph.typing import ContextT

StateT = TypeVar("StateT", default=dict)  # type: ignore[type-arg]

_ABSENT: Any = object()
_InjectedByType: Any = injected_by_type()


class InjectedState(InjectedToolArg):
    """`Annotated[T, InjectedState]` gives a tool the state; `InjectedState("key")`, one key."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[BaseStore, InjectedStore]` gives a tool the graph's long-term memory."""


@dataclass
class ToolRuntime(_InjectedByType, Generic[ContextT, StateT]):  # type: ignore[misc]
    """Given to a tool with a parameter of this type: the state, and what surrounds the call."""

    state: StateT
    context: ContextT
    config: RunnableConfig
    stream_writer: StreamWriter
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[BaseTool] = dataclasses.field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        # LangChain dumps a tool's arguments as it validates them, which would copy the whole state.
        skipped = core_schema.plain_serializer_function_ser_schema(lambda _: None)
        return core_schema.any_schema(serialization=skipped)

    def emit_output_delta(self, delta: Any) -> None:
        """Send a piece of the tool's output to the "tools" stream, if someone reads that."""
        if attempt := (self.config or {}).get("configurable", {}).get(ATTEMPT_KEY):
            event = {"event": "tool-output-delta", "tool_call_id": self.tool_call_id}
            attempt.run.stream("tools", event | {"delta": delta})


class Injections:
    """What one tool asks for, worked out once from its schema and its function.

    Attributes:
        hidden: Every argument that the model may not set.
        wanted: For each argument that the graph fills in, the marker that asks for it.
    """

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.hidden: set[str] = set()
        self.wanted: dict[str, Any] = {}
        self._optional: set[str] = set()
        for name, annotation, optional in _arguments(tool):
            markers = list(_markers(annotation))
            if name == "runtime" and not any(map(_is_filled_in, markers)):
                is_the_models = name in tool.args and not markers and _is_specific(annotation)
                markers = markers if is_the_models else [ToolRuntime]
            for marker in markers:
                self.hidden.add(name)
                if _is_filled_in(marker):
                    self.wanted[name] = marker
            if optional:
                self._optional.add(name)

    # langchain-quickjs calls tools by itself, and fills their arguments in by these three.

    @property
    def runtime(self) -> str | None:
        """The argument that takes the `ToolRuntime`."""
        return next(iter(self._asking_for(ToolRuntime)), None)

    @property
    def store(self) -> str | None:
        """The argument that takes the store."""
        return next(iter(self._asking_for(InjectedStore)), None)

    @property
    def state(self) -> dict[str, str | None]:
        """For each argument that is taken from the state, its key, or `None` for all of it."""
        asking = self._asking_for(InjectedState)
        return {name: getattr(self.wanted[name], "field", None) for name in asking}

    def _asking_for(self, kind: type) -> list[str]:
        return [name for name, each in self.wanted.items() if issubclass(_class_of(each), kind)]

    def fill(self, args: dict[str, Any], runtime: ToolRuntime[Any, Any], state: Any) -> None:
        """Add the wanted arguments to `args`."""
        for name, marker in self.wanted.items():
            kind = _class_of(marker)
            if issubclass(kind, ToolRuntime):
                args[name] = runtime
            elif issubclass(kind, InjectedStore):
                args[name] = self._store(name, runtime)
            elif (key := getattr(marker, "field", None)) is None:
                args[name] = state
            elif (value := read_key(state, key, _ABSENT)) is not _ABSENT:
                args[name] = value
            elif name not in self._optional:
                error = KeyError(key)
                error.add_note(
                    f"Tool {self.tool.name!r} takes {name!r} from the state's {key!r}, which has "
                    f"no value. Write that key first, or give {name!r} a default."
                )
                raise error

    def _store(self, name: str, runtime: ToolRuntime[Any, Any]) -> BaseStore:
        if runtime.store is None:
            raise ValueError(
                f"Tool {self.tool.name!r} asks for a store as {name!r}, and the graph has "
                "none. Use compile(store=InMemoryStore())."
            )
        return runtime.store


def errors_of_the_model(error: ValidationError, injections: Injections) -> list[ErrorDetails]:
    """Those of a call's validation errors that are not about an injected argument."""
    hidden = injections.hidden
    return [each for each in error.errors() if not (each["loc"] and each["loc"][0] in hidden)]


def _arguments(tool: BaseTool) -> Iterator[tuple[str, Any, bool]]:
    """The name and annotation of each argument, and whether it has a default."""
    described = set()
    if isinstance(tool.args_schema, type):
        for name, field in get_fields(tool.args_schema).items():
            described.add(name)
            if isinstance(field, FieldInfo):
                yield name, field.rebuild_annotation(), not field.is_required()
            else:  # a model of Pydantic 1
                yield name, field.annotation, not field.required
    # An explicit schema often leaves the injected parameters out.
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    bound = function.keywords if isinstance(function, functools.partial) else ()
    for parameter in parameters(function):
        annotation = _resolved(parameter.annotation, function)
        untyped = annotation is parameter.empty and parameter.name in described
        if parameter.name not in bound and not untyped:
            yield parameter.name, annotation, parameter.default is not parameter.empty


def _markers(annotation: Any) -> Iterator[Any]:
    """The injection markers in an annotation, also inside `Optional`."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _markers(part)
    elif issubclass(_class_of(origin or annotation), InjectedToolArg | _InjectedByType):
        yield origin or annotation


def _is_filled_in(marker: Any) -> bool:
    return issubclass(_class_of(marker), InjectedState | InjectedStore | ToolRuntime)


def _is_specific(annotation: Any) -> bool:
    """Whether it names a type that the runtime could not pass for, as `runtime: str` does."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return all(map(_is_specific, get_args(annotation)))
    return not any(annotation is each for each in (Any, object, inspect.Parameter.empty))


def _class_of(marker: Any) -> type:
    return marker if isinstance(marker, type) else type(marker)
