"""A compiled graph as a LangChain Runnable, in a program that may never import LangChain."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from foldgraph._extras import needs_extra

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

_BORROWED = (
    *("__or__", "__ror__", "pipe", "pick", "assign", "bind", "map", "as_tool"),
    *("with_retry", "with_fallbacks", "with_listeners", "with_alisteners", "with_types"),
    *("transform", "atransform", "batch_as_completed", "abatch_as_completed", "astream_log"),
    *("config_schema", "get_config_jsonschema", "get_prompts"),
)
"""The methods of Runnable that need only `invoke`, `stream` and the schemas to work on a graph."""


def runnable_class() -> Any:
    """LangChain's `Runnable`, imported now."""
    with needs_extra("langchain", "Using a graph as a Runnable"):
        from langchain_core.runnables import Runnable
    return Runnable


def as_real_runnable(graph: Any) -> Any:
    """A twin of `graph` that derives from Runnable, for methods that use its private ones."""
    kind: Any = type(graph)
    twin = object.__new__(_deriving_from_runnable(kind))
    vars(twin).update(vars(graph))
    return twin


@functools.cache
def _deriving_from_runnable(kind: type) -> Any:
    return types.new_class(kind.__name__, (kind, runnable_class()))


def _borrowed(name: str) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(runnable_class(), name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"LangChain's `Runnable.{name}`."
    return method


if TYPE_CHECKING:
    LikeRunnable = Runnable[Any, Any]
else:

    class LikeRunnable:
        """What deriving from Runnable would give, without importing it."""

        @property
        def __class__(self):
            # isinstance() asks for this before it consults an abstract class's registry.
            base = getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", None)
            if base is not None:
                base.register(LikeRunnable)
            return type(self)

    for _name in _BORROWED:
        setattr(LikeRunnable, _name, _borrowed(_name))
