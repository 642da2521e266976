"""Runnables as nodes and routers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableParallel
from langchain_core.runnables.retry import RunnableRetry

from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.lazy import lazy
from foldgraph._engine.task import Task
from foldgraph._langchain.callable import RunnableCallable
from foldgraph._langchain.handlers import handlers_of, reads_chunks
from foldgraph.pregel._callees import as_callee, graphs_used_by
from foldgraph.pregel._running import Running

_PARTS = (
    *("bound", "runnable", "fallbacks", "default", "branches", "runnables", "mapper"),
    *("first", "middle", "last", "steps__", "func", "afunc", "coroutine"),
)
"""The attributes in which LangChain's Runnables keep other Runnables and functions."""


def runnable_callee(action: Any) -> Callee | None:
    """The callee of a Runnable or a dict of them; `None` for anything else."""
    if isinstance(action, dict):
        action = RunnableParallel(action)
    if not isinstance(action, Runnable):
        return None
    kind = type(action)
    if kind.invoke is RunnableCallable.invoke and kind.ainvoke is RunnableCallable.ainvoke:
        return _Functions(action)
    return _AnyRunnable(action)


class _Runnable(Callee):
    is_runnable = True

    def graphs(self) -> Sequence[Any]:
        return self._graphs

    @lazy
    def _graphs(self) -> list[Any]:
        return list(
            dict.fromkeys(each for each in _parts(self.target) if isinstance(each, Running))
        )


class _AnyRunnable(_Runnable):
    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(runnable, runnable.get_name())
        self.call = lambda given, task: self.target.invoke(given, task.config)
        self.acall = self._on_loop

    async def _on_loop(self, given: Any, task: Task) -> Any:
        if not (any(map(reads_chunks, handlers_of(task.config))) and self._streams_its_result):
            return await self.target.ainvoke(given, task.config)
        result = None
        async for chunk in self.target.astream(given, task.config):
            try:
                result = chunk if result is None else result + chunk
            except TypeError:  # chunks that cannot be added each replace the last
                result = chunk
        return result

    @lazy
    def _streams_its_result(self) -> bool:
        """A graph streams its updates instead, and `with_retry` does not retry a stream."""
        return not any(isinstance(each, Running | RunnableRetry) for each in _parts(self.target))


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
        if runnable.recurse:
            self.delegate = _returned_runnable


def _or_reported(plain: Callable[[Any, Task], Any], invoke: Any) -> Callable[[Any, Task], Any]:
    def call(given: Any, task: Task) -> Any:
        tracer = task.run.tracer
        return invoke(given, task.config) if tracer and tracer.listening else plain(given, task)

    return call


def _returned_runnable(result: Any) -> Callee | None:
    return as_callee(result, "A node's result") if isinstance(result, Runnable) else None


def _parts(part: Any) -> Iterator[Any]:
    """The Runnables in `part` at any depth, and the graphs that its functions are seen to call."""
    if isinstance(part, Running):
        yield part
    elif isinstance(part, Runnable):
        yield part
        yield from _parts([value for name, value in vars(part).items() if name in _PARTS])
    elif isinstance(part, Mapping | list | tuple):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from _parts(each)
    elif callable(part):
        yield from graphs_used_by(part)
