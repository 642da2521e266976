"""`@task`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Generator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from foldgraph._current import current_attempt
from foldgraph._engine.callee import Callee, is_async, name_of
from foldgraph._engine.plan import Node
from foldgraph._engine.tasks.caching import cache_namespace
from foldgraph._engine.tasks.calls import call_task
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT, read_fields
from foldgraph._state.view import View
from foldgraph._wording import caller_place, function_place
from foldgraph.graph._compile import make_node
from foldgraph.graph._specs import NodeSpec, Policies, retry_policies
from foldgraph.types import CachePolicy, RetryPolicy, TimeoutPolicy

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache

P = ParamSpec("P")
T = TypeVar("T")
Result = TypeVar("Result", covariant=True)


class _Future(Protocol[Result]):
    """Call `result()` on it in sync code, and await it in async code."""

    def result(self) -> Result: ...
    def done(self) -> bool: ...
    def __await__(self) -> Generator[Any, None, Result]: ...


class _Body(Callee):
    """The function of a task, called with `(args, kwargs)`. Its result is one plain value."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(function, name)
        call = lambda given, attempt: function(*given[0], **given[1])  # noqa: E731
        self.call, self.acall = (None, call) if is_async(function) else (call, None)
        self.as_writes = lambda result: [(ROOT, result)]


class _TaskFunction(Generic[P, T]):
    """A function that starts in the background when called, and gives a future."""

    def __init__(self, function: Callable[P, Any], name: str | None, policies: Policies) -> None:
        functools.update_wrapper(self, function)
        self.func = function
        self.__name__ = name or name_of(function)
        if policies.cache and (key_func := policies.cache.key_func):
            policies.cache = dataclasses.replace(
                policies.cache, key_func=lambda given: key_func(*given[0], **given[1])
            )
        place = function_place(function) or caller_place()
        spec = NodeSpec(_Body(function, self.__name__), None, place, policies)
        self._node: Node = make_node(self.__name__, spec, single_value_view(), Policies())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> _Future[T]:
        future: _Future[T] = call_task(current_attempt(self.__name__), self._node, (args, kwargs))
        return future

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def clear_cache(self, cache: BaseCache[Any]) -> None:
        """Forget this task's results in `cache`."""
        cache.clear([cache_namespace(self._node)])

    async def aclear_cache(self, cache: BaseCache[Any]) -> None:
        """`clear_cache` without blocking the event loop."""
        await cache.aclear([cache_namespace(self._node)])


def single_value_view() -> View:
    """The view of a state that is one value."""
    fields = read_fields(Any)
    return View(Any, fields, Layout(fields))


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Awaitable[T]], /) -> _TaskFunction[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> _TaskFunction[P, T]: ...


@overload
def task(function: Callable[P, Awaitable[T]], /) -> _TaskFunction[P, T]: ...
@overload
def task(function: Callable[P, T], /) -> _TaskFunction[P, T]: ...
@overload
def task(
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: float | timedelta | TimeoutPolicy | None = None,
    retry: RetryPolicy | Sequence[RetryPolicy] | None = None,
) -> _Decorator: ...
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
    cache_policy: CachePolicy | None = None,
    timeout: float | timedelta | TimeoutPolicy | None = None,
    retry: RetryPolicy | Sequence[RetryPolicy] | None = None,
) -> Any:
    """Make a function a unit of work, to call from an entrypoint or a node.

    A call gives a future at once. With a checkpointer the result is stored, and when the caller
    runs again after a pause or a failure, a call with the same arguments gives it back;
    failing that, the call in the same position does.
    `retry` is the older name of `retry_policy`.
    """

    def decorate(function: Callable[..., Any]) -> _TaskFunction[..., Any]:
        retries, limit = retry_policies(retry_policy or retry), TimeoutPolicy.coerce(timeout)
        return _TaskFunction(function, name, Policies(retries, cache_policy, None, limit))

    return decorate if function is None else decorate(function)
