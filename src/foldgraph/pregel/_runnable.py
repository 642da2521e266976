"""A compiled graph as a LangChain Runnable, in a program that may never import LangChain."""

from __future__ import annotations

import sys
import typing
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from foldgraph._engine import configs
from foldgraph._engine.callee import parameters
from foldgraph._engine.run import DEFAULT_RECURSION_LIMIT
from foldgraph._extras import needs_extra
from foldgraph._state.schema import ROOT
from foldgraph.pregel._attributes import Config
from foldgraph.pregel._core import Core

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable
    from langchain_core.runnables.schema import StreamEvent
    from pydantic import BaseModel

_BORROWED = (
    *("__or__", "__ror__", "pipe", "pick", "assign", "bind", "map", "as_tool"),
    *("with_retry", "with_fallbacks", "with_listeners", "with_alisteners", "with_types"),
    *("transform", "atransform", "batch_as_completed", "abatch_as_completed", "astream_log"),
    *("config_schema", "get_config_jsonschema", "get_prompts", "_astream_events_v1_v2"),
)
"""The methods of Runnable that need only `invoke`, `stream` and the schemas to work on a graph."""


def _runnable_class() -> Any:
    with needs_extra("langchain", "Using a graph as a Runnable"):
        from langchain_core.runnables import Runnable
    return Runnable


def _borrowed(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(_runnable_class(), name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"LangChain's `Runnable.{name}`."
    return method


if TYPE_CHECKING:
    _Runnable = Runnable[Any, Any]
else:

    class _Runnable:
        """What deriving from Runnable would give, without importing it."""

        @property
        def __class__(self):
            # isinstance() asks for this before it consults an abstract class's registry.
            base = getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", None)
            if base is not None:
                base.register(_Runnable)
            return type(self)

    for _name in _BORROWED:
        setattr(_Runnable, _name, _borrowed(_name))


class AsRunnable(Core, _Runnable):  # type: ignore[misc]
    """LangChain's Runnable interface. The schemas need only Pydantic."""

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """The graph's name, with `suffix` added in the same style."""
        name = name or self.name or "LangGraph"
        if not suffix:
            return name
        return name + suffix.title() if name[0].isupper() else f"{name}_{suffix.lower()}"

    @property
    def InputType(self) -> Any:
        """The input schema, as it was declared."""
        if function := self._plan.start.bound:  # an entrypoint
            return typing.get_type_hints(function).get(parameters(function)[0].name, Any)
        return self._plan.input.schema

    @property
    def OutputType(self) -> Any:
        """The output schema, as it was declared."""
        if function := self._plan.start.bound:
            hint = typing.get_type_hints(function).get("return", Any)
            origin = typing.get_origin(hint)
            is_final = getattr(origin, "__qualname__", None) == "entrypoint.final"
            return typing.get_args(hint)[0] if is_final else hint
        return self._plan.output.schema

    @property
    def input_schema(self) -> type[BaseModel]:
        """`get_input_schema()`."""
        return self.get_input_schema()

    @property
    def output_schema(self) -> type[BaseModel]:
        """`get_output_schema()`."""
        return self.get_output_schema()

    @property
    def config_specs(self) -> list[Any]:
        """Always empty: a graph declares its settings as a `context_schema`."""
        return []

    def get_input_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A Pydantic model of the input. No config changes it."""
        from foldgraph.pregel._schemas import as_model

        return as_model(self.InputType, self.get_name("Input"))

    def get_output_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A Pydantic model of the output. No config changes it."""
        from foldgraph.pregel._schemas import as_model, as_partial_model

        plan, name = self._plan, self.get_name("Output")
        if ROOT in plan.output.keys:
            return as_model(self.OutputType, name)
        fields = {key: plan.layout.fields[key] for key in plan.output.keys}
        return as_partial_model(self.OutputType, fields, name)

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON schema of the input. No config changes it."""
        from foldgraph.pregel._schemas import as_json_schema

        if self._plan.start.bound:
            return self.get_input_schema().model_json_schema()
        return as_json_schema(self.InputType, self.get_name("Input"))

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON schema of the output. No config changes it."""
        from foldgraph.pregel._schemas import as_json_schema

        if self._plan.start.bound:
            return self.get_output_schema().model_json_schema()
        return as_json_schema(self.OutputType, self.get_name("Output"))

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        """The JSON schema of a run's `context`, if the graph declares one."""
        from foldgraph.pregel._schemas import as_json_schema

        return None if self.context_schema is None else as_json_schema(self.context_schema)

    def astream_events(  # type: ignore[override]
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v1", "v2"] = "v2",
        **options: Any,
    ) -> AsyncIterator[StreamEvent]:
        """Run, and give LangChain's events of the graph and of everything that runs in it.

        Takes the `include_...` and `exclude_...` filters of Runnable, and `astream`'s options.
        """
        if version not in ("v1", "v2") or "transformers" in options:
            _refuse_events(f"astream_events(version={version!r}) or transformers=")
        # Left out, the limit would become LangChain's own default of 25.
        limit = configs.resolve(self.config, config)[0].get("recursion_limit")
        config = {**(config or {}), "recursion_limit": limit or DEFAULT_RECURSION_LIMIT}
        events: AsyncIterator[StreamEvent] = _runnable_class().astream_events(
            self, input, config, version=version, **options
        )
        return events

    def stream_events(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not offered: it exists only for LangGraph's v3 protocol."""
        _refuse_events("stream_events")


def _refuse_events(what: str) -> NoReturn:
    raise NotImplementedError(
        f"foldgraph does not offer {what}: it lacks LangGraph's v3 protocol. Use "
        "astream_events(version='v2'), or stream(stream_mode=['messages', 'updates'])."
    )
