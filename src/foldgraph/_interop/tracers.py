"""A graph's run as LangChain sees it. Who listens decides how much is done for each task."""

from __future__ import annotations

import re
from collections import UserDict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from foldgraph._annotations import signature_of
from foldgraph._engine.configs import metadata_of, stored_metadata
from foldgraph._engine.drivers import StreamClosed, readers_turn
from foldgraph._engine.output import pick
from foldgraph._engine.plan import Router
from foldgraph._engine.position import Ending
from foldgraph._engine.run import Attempt, Listener, Run, Running, Work, Wrapper
from foldgraph._engine.task import Finished, Result
from foldgraph._interop.callees import piece_count
from foldgraph._interop.handlers import Pulse, handlers_of, is_anyone_listening, with_handlers
from foldgraph._interop.messages import INTEGRATION, MessageTap
from foldgraph._interop.reports import Report, Reporter, make_ambient
from foldgraph._interop.shortcuts import ambient
from foldgraph._interop.taps import Tap, ToolTap
from foldgraph._lazy import lazy
from foldgraph._observe.streams import Stream
from foldgraph.callbacks import GraphInterruptEvent, GraphResumeEvent
from foldgraph.constants import TAG_HIDDEN
from foldgraph.errors import ParentCommand

_TAPS = {"messages": MessageTap, "tools": ToolTap}
_LOOKS_SECRET = re.compile("key|token|secret|password|auth", re.IGNORECASE)


def with_tracer(
    config: dict[str, Any], name: str, own: Sequence[Listener]
) -> tuple[dict[str, Any], Wrapper]:
    """A run's config with taps for its `own` streams, and the listener that passes it on.

    The taps of the graphs around the run are in `config` already.
    """
    streams = [each for each in own if isinstance(each, Stream)]
    if taps := [
        tap(each, each.follows_subgraphs)
        for each in streams
        for mode, tap in _TAPS.items()
        if mode in each.modes
    ]:
        config = with_handlers(config, taps)
    handlers = handlers_of(config)
    if is_anyone_listening(handlers):
        return config, _Reported(handlers, name)
    return config, _Tapped(handlers) if handlers or config.get("tags") else UNHEARD


class _ConfigOnDemand(UserDict[str, Any]):
    """Stands for an attempt's config, which most never need to build."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @lazy
    def data(self) -> dict[str, Any]:
        return self._attempt.config

    def copy(self) -> Any:
        return self.data.copy()


class _Unheard(Wrapper):
    """The tracer when there is no handler at all. It adds no coroutine to a task."""

    reports = False

    def around_node(
        self, attempt: Attempt, on_loop: bool, work: Work, given: Any
    ) -> Awaitable[Result]:
        if attempt.timeout:
            _add_pulse(attempt)
        make_ambient(vars(attempt).get("config") or _ConfigOnDemand(attempt))
        return work(given)


UNHEARD = _Unheard()


class _Tapped(Wrapper):
    """The tracer when only the engine's own handlers listen: no chain runs are reported."""

    def __init__(self, handlers: Sequence[Any]) -> None:
        self._taps = [handler for handler in handlers if isinstance(handler, Tap)]

    async def around_node(self, attempt: Attempt, on_loop: bool, work: Work, given: Any) -> Result:
        _add_pulse(attempt)
        make_ambient(attempt.config)
        return await self._tapping(attempt, work, given)

    async def _tapping(self, attempt: Attempt, work: Work, given: Any) -> Result:
        for tap in self._taps:
            tap.task_starting(attempt, given)
        returned = None
        try:
            result: Result = await work(given)
            if isinstance(result, Finished) and not isinstance(result.returned, ParentCommand):
                returned = result.returned
            return result
        finally:
            for tap in self._taps:
                tap.task_ended(attempt, returned)


class _Reported(_Tapped, Reporter):
    """The tracer that reports one run, each attempt at a node and each router as chain runs."""

    _graph: Report

    def __init__(self, handlers: Sequence[Any], name: str) -> None:
        super().__init__(handlers)
        self._name = name
        self._nodes: dict[Attempt, Report] = {}

    async def around_run(self, run: Run, work: Callable[[], Running]) -> Ending:
        report = self._graph = await _start_report(run, self._name)
        try:
            ending = await work()
            if cause := ending.pause:
                pause = cause, run.checkpoint_id, run.path, tuple(ending.interrupts)
                await report.announce("on_interrupt", lambda id: GraphInterruptEvent(id, *pause))
            if run.options.reader:
                await readers_turn()  # the last chunks come before the run's end
        except BaseException as error:
            await report.fail(GeneratorExit() if isinstance(error, StreamClosed) else error)
            raise
        state = (ending.shown if ending.interrupts else None) or ending.position.state
        await report.end(pick(state, run.visible_keys))
        return ending

    async def on_resume(self, run: Run) -> None:
        place = run.checkpoint_id, run.path
        await self._graph.announce("on_resume", lambda id: GraphResumeEvent(id, "pending", *place))

    async def around_node(self, attempt: Attempt, on_loop: bool, work: Work, given: Any) -> Result:
        node, config = attempt.node, attempt.config
        if node.callee is None:
            if not node.routers:
                return await work(given)  # type: ignore[no-any-return]
            config = config | {"tags": [*config.get("tags", ()), TAG_HIDDEN]}
        if attempt.outer:
            config = config | {"callbacks": attempt.outer.config["callbacks"]}
        else:
            config = self._graph.below(config, f"graph:step:{attempt.run.position.step}")
        shown = _shown_input(attempt, given) if node.callee else attempt.run.given
        report = await Report.start(config, node.name, shown, on_loop, policy=node.trace)
        self._nodes[attempt] = report
        attempt.use_config(report.below(config, "seq:step:1"))
        _add_pulse(attempt)
        try:
            with ambient(attempt.config):
                result = await self._tapping(attempt, work, given)
        except BaseException as error:
            await report.fail(error)
            raise
        finally:
            del self._nodes[attempt]
        if not isinstance(result, Finished):
            await report.fail(result.error)
        elif isinstance(result.returned, ParentCommand):
            await report.fail(result.returned)
        else:
            output = result.returned if node.callee else shown
            if on_loop:
                await report.stream(output)
            await report.end(output)
        return result

    async def around_router(
        self, attempt: Attempt, router: Router, on_loop: bool, work: Work, given: Any
    ) -> Any:
        # LangGraph numbers a node's pieces from 1: what it calls, its writes, its routers.
        place = piece_count(attempt.node.callee) + 2 + attempt.node.routers.index(router)
        config = self._nodes[attempt].below(attempt.config, f"seq:step:{place}")

        async def call() -> Any:
            attempt.use_config(config)
            _add_pulse(attempt)
            with ambient(attempt.config):
                return await work(given)

        if router.callee.is_runnable:
            return await call()
        name = router.callee.name
        if name == "<lambda>":  # LangGraph's names for it
            name = None if on_loop else "RunnableCallable"
        report = await Report.start(config, name, given, on_loop)
        config = report.below(config)
        return await report.around(call)


async def _start_report(run: Run, name: str) -> Report:
    config, configurable = run.options.config, run.options.config["configurable"]
    metadata = dict(INTEGRATION)
    if run.caller:
        metadata["checkpoint_ns"] = run.caller.ns.text
    metadata |= metadata_of(config)
    searchable = stored_metadata({"configurable": configurable})
    return await Report.start(
        config | {"metadata": metadata},
        name,
        run.given,
        run.driver.on_loop,
        for_langsmith={k: v for k, v in searchable.items() if not _LOOKS_SECRET.search(k)},
    )


def _add_pulse(attempt: Attempt) -> None:
    """Let the events below an attempt that has an idle timeout keep it alive."""
    timeout = attempt.timeout
    if timeout and timeout.idle_timeout and timeout.refresh_on == "auto":
        attempt.use_config(with_handlers(attempt.config, [Pulse(attempt)]))


def _shown_input(attempt: Attempt, given: Any) -> Any:
    """A node's input as it is, and a `@task`'s arguments by name."""
    if attempt.outer is None:
        return given
    args, kwargs = given
    try:
        return dict(signature_of(attempt.node.bound).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # the call itself will say what is wrong with them
        return {"args": args, "kwargs": kwargs}
