"""`@entrypoint`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from foldgraph._engine.callee import Callee, parameters
from foldgraph._engine.configs import is_switched_on
from foldgraph._engine.plan import Plan
from foldgraph._engine.run import PREVIOUS
from foldgraph._state.fold import Write
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT, Field, read_fields
from foldgraph._state.view import View
from foldgraph._wording import caller_place, function_place
from foldgraph.channels import LastValue
from foldgraph.graph._compile import make_node
from foldgraph.graph._specs import NodeSpec, Policies, retry_policies
from foldgraph.pregel import Pregel
from foldgraph.pregel._callees import UserFunction
from foldgraph.types import CachePolicy, Checkpointer, RetryPolicy, TimeoutPolicy

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache
    from foldgraph.store.base import BaseStore

Returned = TypeVar("Returned")
Saved = TypeVar("Saved")


class entrypoint:
    """Turn a function of one input into something that runs, streams and pauses like a graph.

    The function may also take `config`, `runtime`, `store`, `writer`, and `previous`: what the
    thread's last run returned. `retry` and `config_schema` are the older names of `retry_policy`
    and `context_schema`.
    """

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[Returned, Saved]):
        """Return `value` to the caller, and `save` as the next run's `previous`."""

        value: Returned
        save: Saved

    def __init__(
        self,
        checkpointer: Checkpointer = None,
        store: BaseStore | None = None,
        cache: BaseCache[Any] | None = None,
        context_schema: type[Any] | None = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: float | timedelta | TimeoutPolicy | None = None,
        *,
        retry: RetryPolicy | Sequence[RetryPolicy] | None = None,
        config_schema: type[Any] | None = None,
    ) -> None:
        if inspect.isfunction(checkpointer):
            raise TypeError("Write @entrypoint() with parentheses")
        self._attached = {"checkpointer": checkpointer, "store": store, "cache": cache}
        self._context_schema = context_schema or config_schema
        retries, limit = retry_policies(retry_policy or retry), TimeoutPolicy.coerce(timeout)
        self._policies = Policies(retries, cache_policy, None, limit)

    def __call__(self, function: Callable[..., Any]) -> Pregel[Any, Any, Any, Any]:
        """Compile `function`."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError(
                "An entrypoint cannot be a generator. To stream values, take a `writer` parameter."
            )
        if not parameters(function):
            raise ValueError("An entrypoint needs a first parameter, for its input")
        fields = read_fields(Any) | {PREVIOUS: Field(PREVIOUS, Any, Any, LastValue(Any, PREVIOUS))}
        layout = Layout(fields)
        view = View(Any, {ROOT: fields[ROOT]}, layout)
        callee = _Body(function)
        spec = NodeSpec(callee, None, function_place(function) or caller_place(), self._policies)
        node = make_node(str(callee.name), spec, view, Policies())
        plan = Plan("LangGraph", layout, node, {node.name: node}, {}, view, view, view, view)
        plan.context_schema, plan.strict = self._context_schema, is_switched_on("FOLDGRAPH_STRICT")
        plan.records = is_switched_on("FOLDGRAPH_RECORD")
        return Pregel[Any, Any, Any, Any](plan).copy(self._attached)


class _Body(UserFunction):
    """The function of an entrypoint. Its result is one plain value, even if that is a Runnable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.as_writes = _as_writes

    def delegate(self, returned: Any) -> Callee | None:
        return None


def _as_writes(result: Any) -> list[Write]:
    if isinstance(result, entrypoint.final):
        return [(ROOT, result.value), (PREVIOUS, result.save)]
    return [(ROOT, result), (PREVIOUS, result)]
