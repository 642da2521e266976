"""Runnables as nodes and routers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence
from langchain_core.runnables.retry import RunnableRetry

from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.drivers import finish
from foldgraph._engine.task import Task
from foldgraph._interop.callable import RunnableCallable
from foldgraph._interop.handlers import handlers_of, reads_chunks
from foldgraph._lazy import lazy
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
            dict.fromkeys(each for each in _parts(self.target) if isinstance(each, Running))
        )


class _AnyRunnable(_Runnable):
    """Any Runnable. As a node, a sequence has no run of its own: its steps are the node's."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(runnable, runnable.get_name())
        self.steps = runnable.steps if type(runnable) is RunnableSequence else [runnable]
        self.call = lambda given, task: finish(self._invoke(given, task, False))
        self.acall = self._on_loop

    def _pieces(self, task: Task) -> Iterator[tuple[Runnable[Any, Any], Any]]:
        """What to run, each with its config."""
        config = task.config
        if len(self.steps) == 1 or task.acting.callee is not self:
            yield self.target, config
            return
        for number, step in enumerate(self.steps, 1):
            if _is_heard(task):
                callbacks = config["callbacks"].copy()
                callbacks.tags = [f"seq:step:{number}", *callbacks.inheritable_tags]
                config = config | {"callbacks": callbacks}
            yield step, config

    async def _invoke(self, value: Any, task: Task, on_loop: bool) -> Any:
        for step, config in self._pieces(task):
            value = await step.ainvoke(value, config) if on_loop else step.invoke(value, config)
        return value

    async def _on_loop(self, given: Any, task: Task) -> Any:
        if not (any(map(reads_chunks, handlers_of(task.config))) and self._streams_its_result):
            return await self._invoke(given, task, True)
        (first, config), *others = self._pieces(task)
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
        return invoke(given, task.config) if _is_heard(task) else plain(given, task)

    return call


def _is_heard(task: Task) -> bool:
    return bool(task.run.tracer and task.run.tracer.listening)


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
