"""Runnables as nodes and routers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence
from langchain_core.runnables.retry import RunnableRetry

from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.discovery import graphs_used_by
from foldgraph._engine.drivers import finish
from foldgraph._engine.plan import Compiled
from foldgraph._engine.run import Attempt
from foldgraph._interop.callable import RunnableCallable
from foldgraph._interop.handlers import handlers_of, reads_chunks
from foldgraph._interop.reports import is_heard
from foldgraph._lazy import lazy

_PARTS = (
    *("bound", "runnable", "fallbacks", "default", "branches", "runnables", "mapper"),
    *("first", "middle", "last", "steps__", "func", "afunc", "coroutine"),
)
"""The attributes in which LangChain's Runnables keep other Runnables and functions."""


def runnable_callee(action: Any) -> Callee | None:
    """The callee of a Runnable or a dict of them; `None` for anything else."""
    if isinstance(action, Compiled):
        return action._as_callee()
    if isinstance(action, dict):
        action = RunnableParallel(action)
    if not isinstance(action, Runnable):
        return None
    kind = type(action)
    if kind.invoke is RunnableCallable.invoke and kind.ainvoke is RunnableCallable.ainvoke:
        return _Functions(action)
    return _AnyRunnable(action)


def piece_count(callee: Callee | None) -> int:
    """How many things a node calls in turn."""
    return len(callee.steps) if isinstance(callee, _AnyRunnable) else int(callee is not None)


class _Runnable(Callee):
    is_runnable = True

    def graphs(self) -> Sequence[Any]:
        return self._graphs

    @lazy
    def _graphs(self) -> list[Any]:
        return list(
            dict.fromkeys(each for each in _parts(self.target) if isinstance(each, Compiled))
        )


class _AnyRunnable(_Runnable):
    """Any Runnable. As a node, a sequence has no run of its own: its steps are the node's."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(runnable, runnable.get_name())
        self.steps = runnable.steps if type(runnable) is RunnableSequence else [runnable]
        self.call = lambda given, attempt: finish(self._invoke(given, attempt, False))
        self.acall = self._on_loop

    def _pieces(self, attempt: Attempt) -> Iterator[tuple[Runnable[Any, Any], Any]]:
        """What to run, each with its config."""
        config = attempt.config
        if len(self.steps) == 1 or attempt.node.callee is not self:
            yield self.target, config
            return
        for number, step in enumerate(self.steps, 1):
            if is_heard(attempt):
                callbacks = config["callbacks"].copy()
                callbacks.tags = [f"seq:step:{number}", *callbacks.inheritable_tags]
                config = config | {"callbacks": callbacks}
            yield step, config

    async def _invoke(self, value: Any, attempt: Attempt, on_loop: bool) -> Any:
        for step, config in self._pieces(attempt):
            value = await step.ainvoke(value, config) if on_loop else step.invoke(value, config)
        return value

    async def _on_loop(self, given: Any, attempt: Attempt) -> Any:
        if not (any(map(reads_chunks, handlers_of(attempt.config))) and self._streams_its_result):
            return await self._invoke(given, attempt, True)
        (first, config), *others = self._pieces(attempt)
        chunks, result = first.astream(given, config), None
        for step, config in others:
            chunks = step.atransform(chunks, config)
        async for chunk in chunks:
            try:
                result = chunk if result is None else result + chunk
            except TypeError:  # chunks that cannot be added each replace the last
                result = chunk
        return result

    @lazy
    def _streams_its_result(self) -> bool:
        """A graph streams its updates instead, and `with_retry` does not retry a stream."""
        return not any(isinstance(each, Compiled | RunnableRetry) for each in _parts(self.target))


class _Functions(_Runnable, Function):
    """A `RunnableCallable`. Unless it has a run to report, its functions are called directly."""

    def __init__(self, runnable: Any) -> None:
        plain: Function = runnable._function
        Callee.__init__(self, runnable, plain.name)
        self.function = plain.function
        self.call, self.acall = plain.call, plain.acall
        if runnable.trace:
            self.call = plain.call and _or_reported(plain.call, runnable.invoke)
            self.acall = plain.acall and _or_reported(plain.acall, runnable.ainvoke)

    def delegate(self, returned: Any) -> Callee | None:
        hands_on = self.target.recurse and isinstance(returned, Runnable)
        return runnable_callee(returned) if hands_on else None


def _or_reported(
    plain: Callable[[Any, Attempt], Any], invoke: Any
) -> Callable[[Any, Attempt], Any]:
    def call(given: Any, attempt: Attempt) -> Any:
        return invoke(given, attempt.config) if is_heard(attempt) else plain(given, attempt)

    return call


def _parts(part: Any) -> Iterator[Any]:
    """The Runnables in `part` at any depth, and the graphs that its functions are seen to call."""
    if isinstance(part, Compiled):
        yield part
    elif isinstance(part, Runnable):
        yield part
        yield from _parts([value for name, value in vars(part).items() if name in _PARTS])
    elif isinstance(part, Mapping | list | tuple):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from _parts(each)
    elif callable(part):
        yield from graphs_used_by(part)
