"""What a compiled graph consists of, and which of that may be assigned after `compile`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from foldgraph._engine import configs
from foldgraph._engine.plan import Plan
from foldgraph._lazy import lazy
from foldgraph._state.schema import ROOT
from foldgraph._wording import did_you_mean
from foldgraph.constants import START
from foldgraph.pregel._node import PregelNode
from foldgraph.types import All, Checkpointer, StreamMode

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache
    from foldgraph.store.base import BaseStore

Config = Mapping[str, Any]
Keys = str | Sequence[str]


class _Compiled:
    """A setting that the nodes took at `compile`, so that assigning it would do nothing."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, graph: Any, owner: type | None = None) -> Any:
        return self._value

    def __set__(self, graph: Any, value: Any) -> None:
        raise AttributeError(
            f"{self._name} cannot be assigned to a compiled graph. "
            f"Call builder.set_node_defaults({self._name}=...) before compile()."
        )


class Attributes:
    """A plan, and what it runs with. These attributes may be assigned after `compile`."""

    checkpointer: Checkpointer = None
    store: BaseStore | None = None
    cache: BaseCache[Any] | None = None
    config: Config | None = None
    debug: bool = False
    stream_mode: StreamMode = "updates"
    interrupt_before_nodes: All | Sequence[str] = ()
    interrupt_after_nodes: All | Sequence[str] = ()
    step_timeout: float | None = None
    """The seconds after which a step raises `TimeoutError`. A sync node finishes first."""

    retry_policy = _Compiled(())
    cache_policy = _Compiled(None)

    _output_keys: Keys | None = None
    _stream_keys: Keys | None = None

    def __init__(self, plan: Plan | None = None, /, **low_level: Any) -> None:
        if not isinstance(plan, Plan) or low_level:
            raise NotImplementedError(
                "foldgraph does not offer low-level Pregel construction. "
                "Build the graph with StateGraph or @entrypoint."
            )
        self._plan = plan
        self.name = plan.name

    @property
    def nodes(self) -> Mapping[str, PregelNode]:
        """START and the nodes, by name."""
        return MappingProxyType(self._nodes)

    @lazy
    def _nodes(self) -> dict[str, PregelNode]:
        nodes = (self._plan.start, *self._plan.nodes.values())
        return {node.name: PregelNode(self, node) for node in nodes}

    @property
    def channels(self) -> Mapping[str, Any]:
        """The channel of each key."""
        return {key: field.channel for key, field in self._plan.layout.fields.items()}

    @property
    def input_channels(self) -> str:
        """Where the input goes: always START."""
        return START

    @property
    def output_channels(self) -> Keys:
        """The keys that `invoke` gives. Assigning it sets the default of `output_keys=`."""
        return self._output_keys or _spelt(self._plan.output.keys)

    @output_channels.setter
    def output_channels(self, keys: Keys) -> None:
        self._output_keys = self._known("output_channels", keys)

    @property
    def stream_channels(self) -> Keys:
        """The keys that streams and `get_state` show: all, unless this is assigned."""
        return self._stream_keys or _spelt(self._plan.everything.keys)

    @stream_channels.setter
    def stream_channels(self, keys: Keys) -> None:
        self._stream_keys = self._known("stream_channels", keys)

    @property
    def stream_channels_list(self) -> Sequence[str]:
        """`stream_channels`, as a list even if it is one key."""
        return _listed(self.stream_channels)

    @property
    def context_schema(self) -> Any:
        """The type of a run's `context`."""
        return self._plan.context_schema

    def validate(self) -> Self:
        """This graph, which `compile` has validated already."""
        return self

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """This graph with some of its attributes replaced."""
        twin = copy.copy(self)
        vars(twin).pop("_nodes", None)  # they run with the original's store and config
        for name, value in (update or {}).items():
            if not hasattr(self, name):
                raise TypeError(f"A compiled graph has no attribute {name!r} to replace")
            setattr(twin, name, value)
        return twin

    def with_config(self, config: Config | None = None, **kwargs: Any) -> Self:
        """This graph with defaults for the config of each run."""
        return self.copy({"config": configs.merge(self.config, config, kwargs)})

    def _known(self, setting: str, keys: Keys) -> Keys:
        for key in _listed(keys):
            if key not in (fields := self._plan.layout.fields):
                raise ValueError(f"{setting} has the unknown {key!r}{did_you_mean(key, fields)}")
        return keys


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _spelt(keys: Sequence[str]) -> Keys:
    return ROOT if ROOT in keys else list(keys)
