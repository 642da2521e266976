"""OpenTelemetry spans: one for a run, one for each of its steps, and one for each try at a node.

A node's span is the current one while the node works, so the spans of the libraries that it uses,
and those of its subgraphs, come under it. No span holds a value of the state or the text of an
error, since either may quote anything.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from foldgraph._engine.events import TasksStarting
from foldgraph._engine.position import Ending
from foldgraph._engine.run import Attempt, Run, Running, Work, Wrapper
from foldgraph._engine.task import Failed, Paused, Result
from foldgraph.errors import GraphBubbleUp

_IDS = ("thread_id", "run_id", "graph_id", "assistant_id")
_tracer = trace.get_tracer("foldgraph")


def is_recording() -> bool:
    """Whether the program has installed a tracer provider."""
    idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), idle)


class Spans(Wrapper):
    """The spans of one run. Each subgraph has a listener of its own."""

    def __init__(self, graph_name: str) -> None:
        self._graph_name = graph_name
        self._run_span: trace.Span = trace.INVALID_SPAN
        self._step_span: trace.Span = trace.INVALID_SPAN
        self._step: int | None = None
        self.handlers = {TasksStarting: self._on_step}

    async def around_run(self, run: Run, work: Callable[[], Running]) -> Ending:
        # It is not made the current span: between the chunks of a stream, the reader's code runs.
        ids = run.options.config["configurable"]
        attributes = {f"foldgraph.{key}": str(ids[key]) for key in _IDS if ids.get(key) is not None}
        span = self._run_span = _tracer.start_span(f"run {self._graph_name}", attributes=attributes)
        try:
            ending = await work()
            span.set_attribute("foldgraph.outcome", "paused" if ending.pause else "finished")
            return ending
        except BaseException as error:
            _note_error(span, error)
            raise
        finally:
            self._step_span.end()
            span.end()

    def _on_step(self, run: Run, event: TasksStarting) -> None:
        if run.position.step == self._step:
            return  # a retry or a call is starting
        self._step = run.position.step
        self._step_span.end()
        self._step_span = trace.INVALID_SPAN
        if any(task.node.callee for task in event.tasks):  # the input's own step has no node
            parent = trace.set_span_in_context(self._run_span)
            number = {"foldgraph.step": run.position.step}
            self._step_span = _tracer.start_span("step", parent, attributes=number)

    async def around_node(self, attempt: Attempt, on_loop: bool, work: Work, given: Any) -> Result:
        if attempt.node.callee is None:
            untraced: Result = await work(given)
            return untraced
        # A `@task` or a tool call comes under the node that made it, whose span is the current one.
        parent = None if attempt.outer else trace.set_span_in_context(self._step_span)
        with _tracer.start_as_current_span(
            f"{'task' if attempt.outer else 'node'} {attempt.node.name}",
            parent,
            attributes={"foldgraph.node": attempt.node.name, "foldgraph.attempt": attempt.number},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            result: Result = await work(given)
            if isinstance(result, Failed):
                _note_error(span, result.error)
            else:
                outcome = "paused" if isinstance(result, Paused) else "finished"
                span.set_attribute("foldgraph.outcome", outcome)
            return result


def _note_error(span: trace.Span, error: BaseException) -> None:
    """Pauses, drains and cancellations travel as exceptions too, and are no failures."""
    if isinstance(error, GraphBubbleUp) or not isinstance(error, Exception):
        span.set_attribute("foldgraph.outcome", "stopped")
    else:
        span.set_attributes({"foldgraph.outcome": "failed", "error.type": type(error).__name__})
        span.set_status(trace.StatusCode.ERROR)
