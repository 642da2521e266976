"""One attempt at a task: call the node, take its writes, ask its routers."""

from __future__ import annotations

import functools
from typing import Any

from foldgraph._current import CURRENT_TASK
from foldgraph._engine import mistakes, strict
from foldgraph._engine.callee import Callee
from foldgraph._engine.drivers import finish
from foldgraph._engine.echoes import note_echoes
from foldgraph._engine.plan import Router
from foldgraph._engine.results import finish_writes, routed_targets, take_result
from foldgraph._engine.task import Task
from foldgraph._state.fold import State
from foldgraph.errors import ParentCommand
from foldgraph.types import Send


async def attempt(task: Task, on_loop: bool) -> None:
    """Fill in the task's writes and targets, or raise."""
    run = task.run
    tracer = run.tracer
    if on_loop and task.acting.blocking and not (tracer and tracer.listening):
        await run.driver.blocking(lambda: finish(attempt(task, False)))
        return
    given = dict(task.writes) if task.prepared else task.given()
    if run.strict:
        given = strict.private_input(task, given)
    if tracer:
        await tracer.node(task, given, on_loop, functools.partial(_work, task, given, on_loop))
    else:
        await _work(task, given, on_loop)


async def call_alone(task: Task, given: Any) -> Any:
    """What the task's node returns for `given`, outside any step."""
    result = given

    async def work(task: Task, on_loop: bool) -> None:
        nonlocal result
        CURRENT_TASK.set(task)
        if callee := task.node.callee:
            result = await _call(task, callee, given, on_loop)

    await task.run.driver.alone(work, task)
    return result


async def _work(task: Task, given: Any, on_loop: bool) -> Any:
    run, node, result = task.run, task.acting, given
    callee = node.callee
    if callee and not task.prepared:
        watch = run.strict and strict.watch_edits(task, given, f"node {node.name!r}", node.place)
        try:
            if node.timeout or (task.send and task.send.timeout) or run.bounds:
                result = await _call_in_time(task, callee, given, on_loop)
            elif callee.call and not on_loop:
                result = callee.call(given, task)
            elif callee.acall and on_loop:
                result = await callee.acall(given, task)
            else:
                result = await _call(task, callee, given, on_loop)
            if type(result) is not dict and callee.delegate and (other := callee.delegate(result)):
                result = await _call(task, other, given, on_loop)
        except ParentCommand as passed_up:
            task.passed_up = passed_up
            result = passed_up.args[0] if len(passed_up.args) == 1 else passed_up.args
        except BaseException as error:
            if not task.send:
                task.node.view.explain(error, given, f"node {node.name!r}")
            if task.parts:
                await task.parts.settle(error, on_loop)
            raise
        if task.parts:
            await task.parts.settle(None, on_loop)
        if callee.as_writes:
            task.writes = callee.as_writes(result)
        else:
            take_result(task, result)
        if task.pushed:
            task.writes = [*task.pushed, *task.writes]
        if watch:
            watch(result)
        if task.unanswered:
            mistakes.report_swallowed(task)
        layout = run.plan.layout
        if layout.accumulating:
            note_echoes(task, given, result)
        if layout.owners or layout.preparers:
            finish_writes(task, result)
    if node.routers:
        await _route(task, result, on_loop)
    return result


async def _call_in_time(task: Task, callee: Callee, given: Any, on_loop: bool) -> Any:
    timeout = (task.send and task.send.timeout) or task.acting.timeout
    bounds = task.run.bounds
    if on_loop and callee.acall and (timeout or (bounds and bounds.deadline)):
        from foldgraph._engine.timeouts import within_time

        return await within_time(task, timeout, functools.partial(callee.acall, given, task))
    if timeout:
        raise ValueError(
            f"Node {task.name!r} has a timeout, but is running as sync code, which cannot be "
            "cancelled. Make it `async def`, and run the graph with ainvoke or astream."
        )
    result = await _call(task, callee, given, on_loop)
    if bounds:
        bounds.node_returned()
    return result


async def _call(task: Task, callee: Callee, given: Any, on_loop: bool) -> Any:
    if on_loop and callee.acall:
        return await callee.acall(given, task)
    if callee.call is None:
        raise TypeError(
            f"No synchronous function provided to {task.name!r}: {callee.name} is async. "
            "Run the graph with ainvoke or astream."
        )
    if on_loop:
        return await task.run.driver.blocking(callee.call, given, task)
    return callee.call(given, task)


async def _route(task: Task, result: Any, on_loop: bool) -> None:
    run = task.run
    if task.alone and not task.node.guarded:
        # Nothing else can write in this step, so this fold is the step's: reducers run once.
        state = task.folded = run.fold([task])
    else:
        state = run.state.preview(task, run.step, run.spares)
    routed: list[str | Send] = []
    for router in task.acting.routers:
        given = _router_input(task, router, state, result)
        watch = run.strict and strict.watch_edits(task, given, _router_of(task), router.place)
        try:
            if run.tracer:
                work = functools.partial(_call, task, router.callee, given, on_loop)
                choice = await run.tracer.router(task, router, given, on_loop, work)
            elif router.callee.call and not on_loop:
                choice = router.callee.call(given, task)
            else:
                choice = await _call(task, router.callee, given, on_loop)
        except (KeyError, AttributeError) as error:
            router.view.explain(error, given, _router_of(task))
            raise
        if watch:
            watch(choice)
        if type(choice) is str and router.targets is None and choice in run.plan.nodes:
            routed.append(choice)
        else:
            routed += routed_targets(task, router, choice)
    task.routed = routed


def _router_of(task: Task) -> str:
    return f"the router of {task.name!r}"


def _router_input(task: Task, router: Router, state: State, result: Any) -> Any:
    """A router without a view of its own also sees the graph's state and its node's raw result."""
    run = task.run
    remaining = run.last_step - run.step
    given = router.view.read(state.values, remaining)
    if router.annotated or state.layout.is_root:
        return given
    if router.wider:
        entries = given if type(given) is dict else getattr(given, "__dict__", {})
        entries |= router.wider.entries(state.values, remaining) | entries
    if type(given) is dict and type(result) is dict and not result.keys() <= given.keys():
        return result | given
    return given
