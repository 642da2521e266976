"""A graph's run as LangChain sees it. Who listens decides how much is done for each task."""

from __future__ import annotations

import inspect
import re
from collections import UserDict
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any, cast

from foldgraph._engine.configs import stored_metadata
from foldgraph._engine.loop import steps
from foldgraph._engine.plan import Router
from foldgraph._engine.run import Run
from foldgraph._engine.stream import pick
from foldgraph._engine.task import Task
from foldgraph._interop.callees import piece_count
from foldgraph._interop.handlers import Pulse, handlers_of, is_anyone_listening, with_handlers
from foldgraph._interop.messages import INTEGRATION, MessageTap
from foldgraph._interop.reports import Report, ambient, make_ambient
from foldgraph._interop.taps import Tap, ToolTap
from foldgraph._lazy import lazy
from foldgraph.callbacks import GraphInterruptEvent, GraphLifecycleStatus, GraphResumeEvent
from foldgraph.constants import TAG_HIDDEN

Work = Callable[[], Awaitable[Any]]

_TAPS = {"messages": MessageTap, "tools": ToolTap}
_IDS_IN_METADATA = ("thread_id", "checkpoint_id", "run_id", "assistant_id", "graph_id")
_LOOKS_SECRET = re.compile("key|token|secret|password|auth", re.IGNORECASE)


def traced_steps(run: Run, given: Any, name: str) -> AsyncGenerator[None, None]:
    """`steps`, with the run's config passed on to the models and tools that its nodes call."""
    if run.modes and (taps := _new_taps(run)):
        run.config = with_handlers(run.config, taps)
    handlers = handlers_of(run.config)
    if is_anyone_listening(handlers):
        return _reported_steps(run, given, name, handlers)
    run.tracer = _Tapped(handlers) if handlers or run.config.get("tags") else _UNHEARD
    return steps(run, given)


def _new_taps(run: Run) -> list[Tap]:
    """The taps of the run's own readers. Those of the graphs around it are in its config."""
    inherited = run.caller.run.streams if run.caller else ()
    own = [stream for stream in run.streams if stream not in inherited]
    return [tap(stream) for stream in own for mode, tap in _TAPS.items() if mode in stream.modes]


class _ConfigOnDemand(UserDict[str, Any]):
    """Stands for a task's config, which most tasks never need to build."""

    def __init__(self, task: Task) -> None:
        self._task = task

    @lazy
    def data(self) -> dict[str, Any]:
        return self._task.config

    def copy(self) -> Any:
        return self.data.copy()


class _Unheard:
    """The tracer when there is no handler at all. It adds no coroutine to a task."""

    listening = False

    def node(self, task: Task, given: Any, on_loop: bool, work: Work) -> Awaitable[Any]:
        if task.send or task.acting.timeout:
            _add_pulse(task)
        make_ambient(vars(task).get("config") or _ConfigOnDemand(task))
        return work()

    def router(
        self, task: Task, router: Router, given: Any, on_loop: bool, work: Work
    ) -> Awaitable[Any]:
        return work()

    async def resumed(self, run: Run) -> None:
        pass


_UNHEARD = _Unheard()


class _Tapped(_Unheard):
    """The tracer when only the engine's own handlers listen: no chain runs are reported."""

    def __init__(self, handlers: Sequence[Any]) -> None:
        self._taps = [handler for handler in handlers if isinstance(handler, Tap)]

    async def node(self, task: Task, given: Any, on_loop: bool, work: Work) -> Any:
        _add_pulse(task)
        make_ambient(task.config)
        return await self._tapping(task, given, work)

    async def _tapping(self, task: Task, given: Any, work: Work) -> Any:
        for tap in self._taps:
            tap.task_starting(task, given)
        result = None
        try:
            result = await work()
            return result
        finally:
            for tap in self._taps:
                tap.task_ended(task, None if task.passed_up else result)


class _Reported(_Tapped):
    """The tracer that reports each attempt of a node, and each router, as a chain run."""

    listening = True

    def __init__(self, handlers: Sequence[Any], graph: Report, given: Any) -> None:
        super().__init__(handlers)
        self._graph = graph
        self._input = given
        self._nodes: dict[Task, Report] = {}

    async def node(self, task: Task, given: Any, on_loop: bool, work: Work) -> Any:
        node, config = task.acting, task.config
        if node.callee is None:
            if not node.routers:
                return await work()
            config = config | {"tags": [*config.get("tags", ()), TAG_HIDDEN]}
        if task.outer:
            config = config | {"callbacks": task.outer.config["callbacks"]}
        else:
            config = self._graph.below(config, f"graph:step:{task.run.step}")
        shown = _shown_input(task, given) if node.callee else self._input
        report = await Report.start(config, task.name, shown, on_loop, policy=node.trace)
        self._nodes[task] = report
        task.config = report.below(config, "seq:step:1")
        _add_pulse(task)
        try:
            with ambient(task.config):
                result = await self._tapping(task, given, work)
        except BaseException as error:
            await report.fail(error)
            raise
        finally:
            del self._nodes[task]
        if task.passed_up:
            await report.fail(task.passed_up)
            return result
        output = result if node.callee else shown
        if on_loop:
            await report.stream(output)
        await report.end(output)
        return result

    async def router(
        self, task: Task, router: Router, given: Any, on_loop: bool, work: Work
    ) -> Any:
        # LangGraph numbers a node's pieces from 1: what it calls, its writes, its routers.
        place = piece_count(task.acting.callee) + 2 + task.acting.routers.index(router)
        config = self._nodes[task].below(task.config, f"seq:step:{place}")

        async def call() -> Any:
            task.config = config
            _add_pulse(task)
            with ambient(task.config):
                return await work()

        if router.callee.is_runnable:
            return await call()
        name = router.callee.name
        if name == "<lambda>":  # LangGraph's names for it
            name = None if on_loop else "RunnableCallable"
        report = await Report.start(config, name, given, on_loop)
        config = report.below(config)
        return await report.around(call)

    async def resumed(self, run: Run) -> None:
        place = run.checkpoint_id, run.path
        await self._graph.announce("on_resume", lambda id: GraphResumeEvent(id, "pending", *place))


async def _reported_steps(
    run: Run, given: Any, name: str, handlers: Sequence[Any]
) -> AsyncGenerator[None, None]:
    config, configurable = run.config, run.config["configurable"]
    metadata = INTEGRATION | {k: configurable[k] for k in _IDS_IN_METADATA if configurable.get(k)}
    if run.caller:
        metadata["checkpoint_ns"] = run.caller.ns
    metadata |= config.get("metadata", {})
    searchable = stored_metadata({"configurable": configurable})
    report = await Report.start(
        config | {"metadata": metadata},
        name,
        given,
        run.driver.on_loop,
        for_langsmith={k: v for k, v in searchable.items() if not _LOOKS_SECRET.search(k)},
    )
    run.config = config | {"callbacks": report.below(config)["callbacks"]}
    run.tracer = _Reported(handlers, report, given)
    try:
        async with aclosing(steps(run, given)) as progress:
            async for _ in progress:
                yield
        if status := cast("GraphLifecycleStatus | None", run.paused_by):
            pause = status, run.checkpoint_id, run.path, tuple(run.interrupts)
            await report.announce("on_interrupt", lambda id: GraphInterruptEvent(id, *pause))
        yield  # the last chunks come before the run's end
    except BaseException as error:
        await report.fail(error)
        raise
    keys = run.output_keys or (None if run.stream else run.plan.output.keys)
    await report.end(pick((run.interrupts and run.shown) or run.state, keys))


def _add_pulse(task: Task) -> None:
    """Let the events below a task that has an idle timeout keep it alive."""
    timeout = (task.send and task.send.timeout) or task.acting.timeout
    if timeout and timeout.idle_timeout and timeout.refresh_on == "auto":
        task.config = with_handlers(task.config, [Pulse(task)])


def _shown_input(task: Task, given: Any) -> Any:
    """A node's input as it is, and a `@task`'s arguments by name."""
    if task.outer is None:
        return given
    args, kwargs = given
    try:
        return dict(inspect.signature(task.acting.bound).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # the call itself will say what is wrong with them
        return {"args": args, "kwargs": kwargs}
