"""Runnables as nodes and routers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableParallel

from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.lazy import lazy
from foldgraph._engine.task import Task
from foldgraph._langchain.callable import RunnableCallable
from foldgraph.pregel._callees import graphs_used_by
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
        return list(dict.fromkeys(_graphs_in(self.target)))


class _AnyRunnable(_Runnable):
    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(runnable, runnable.get_name())
        self.call = lambda given, task: runnable.invoke(given, _config(task))
        self.acall = lambda given, task: runnable.ainvoke(given, _config(task))


class _Functions(_Runnable, Function):
    """A `RunnableCallable`. Unless it has a run to report, its functions are called directly."""

    def __init__(self, runnable: Any) -> None:
        plain: Function = runnable._function
        Callee.__init__(self, runnable, plain.name)
        self.function = plain.function
        call, acall = plain.call, plain.acall

        def on_thread(given: Any, task: Task) -> Any:
            if call is None or (runnable.trace and _is_heard(task)):
                return runnable.invoke(given, task.config)
            result = call(given, task)
            return result.invoke(given, task.config) if goes_on(result) else result

        async def on_loop(given: Any, task: Task) -> Any:
            if acall is None or (runnable.trace and _is_heard(task)):
                return await runnable.ainvoke(given, task.config)
            result = await acall(given, task)
            return await result.ainvoke(given, task.config) if goes_on(result) else result

        def goes_on(result: Any) -> bool:
            return type(result) is not dict and runnable.recurse and isinstance(result, Runnable)

        self.call, self.acall = call and on_thread, acall and on_loop


def _config(task: Task) -> Any:
    return task.config


def _is_heard(task: Task) -> bool:
    return bool(task.run.tracer and task.run.tracer.listening)


def _graphs_in(part: Any) -> Iterator[Any]:
    if isinstance(part, Running):
        yield part
    elif isinstance(part, Runnable):
        attributes = vars(part)
        yield from _graphs_in([attributes[name] for name in _PARTS if name in attributes])
    elif isinstance(part, Mapping | list | tuple):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from _graphs_in(each)
    elif callable(part):
        yield from graphs_used_by(part)
