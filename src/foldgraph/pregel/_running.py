"""Running a graph: to its result, as a stream, or on many inputs. Each serves sync and async."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from foldgraph._engine.drivers import SideBySide, StreamClosed, new_driver, until_readers_turn
from foldgraph._engine.loop import run_to_rest
from foldgraph._engine.output import output_of
from foldgraph._engine.plan import Compiled
from foldgraph._engine.run import Listener, Run, Running, Wrapper
from foldgraph._observe.streams import ReadStream
from foldgraph._value import NOTHING
from foldgraph.pregel import _replaced
from foldgraph.pregel._launch import Config, new_run

_streamed_on_a_loop: set[Any] = set()
"""The runs of open async streams. If the garbage collector found one of them before its abandoned
stream, it would close the run on the spot, where that cannot wait for its tasks or its saver."""


async def invoke(
    graph: Compiled,
    given: Any,
    config: Config | None,
    asked: Mapping[str, Any],
    on_loop: bool,
    listeners: Sequence[Listener] = (),
) -> Any:
    """The result of a run, or with a `stream_mode` the list of its chunks."""
    if _replaced.has_other_stream(graph, on_loop):
        return await _replaced.through_stream(graph, given, config, asked, on_loop)
    if asked and asked.get("stream_mode") not in (None, "values"):
        asked = {"output_keys": graph._output_keys or graph._plan.output.keys, **asked}
        return [chunk async for chunk in stream(graph, given, config, asked, on_loop, listeners)]
    run = new_run(graph, given, config, asked, on_loop, listeners=listeners)
    ending = await run_to_rest(run)
    is_typed = asked.get("version") == "v2"
    return output_of(run.plan, ending, run.options.output_keys, as_object=is_typed)


async def stream(
    graph: Compiled,
    given: Any,
    config: Config | None,
    asked: Mapping[str, Any],
    on_loop: bool,
    listeners: Sequence[Listener] = (),
) -> AsyncGenerator[Any, None]:
    """The chunks of a run. The run and its reader take turns, so neither gets ahead."""
    run = new_run(graph, given, config, asked, on_loop, is_streamed=True, listeners=listeners)
    reader, running, failure = run.options.reader, run_to_rest(run), None
    assert isinstance(reader, ReadStream)
    if on_loop:
        _streamed_on_a_loop.add(running)
    is_waiting = True
    try:
        while is_waiting:
            is_waiting = False  # it stays so if the run raises
            try:
                is_waiting = await until_readers_turn(running)
            except Exception as error:
                failure = error
            if not is_waiting:
                reader.release()
            while reader.chunks:
                yield reader.chunks.popleft()
    finally:
        _streamed_on_a_loop.discard(running)
        if is_waiting and running.cr_frame:  # type: ignore[attr-defined]
            with suppress(StreamClosed):
                await until_readers_turn(running, StreamClosed())
        reader.handlers = NOTHING  # they refer to it, and would leave it to the cycle collector
    if failure is not None:
        raise failure


class _Batched(Wrapper):
    """Knows the runs of a batch. Those on threads cannot be cancelled, but can be told to stop."""

    def __init__(self) -> None:
        self._runs: WeakSet[Run] = WeakSet()
        self._is_stopped = False
        self._lock = threading.Lock()

    def around_run(self, run: Run, work: Callable[[], Running]) -> Running:
        with self._lock:
            self._runs.add(run)
            if self._is_stopped:
                run.cancel()
        return work()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for run in self._runs:
                run.cancel()


async def batch(
    graph: Compiled,
    inputs: Sequence[Any],
    config: Config | Sequence[Config] | None,
    return_exceptions: bool,
    asked: Mapping[str, Any],
    on_loop: bool,
) -> list[Any]:
    """The result of a run on each input, in order."""
    configs = list(config) if isinstance(config, Sequence) else [config] * len(inputs)
    if len(configs) != len(inputs):
        raise ValueError(f"batch got {len(inputs)} inputs, but {len(configs)} configs")
    batched = _Batched()

    async def work(at: int, on_loop: bool) -> Any:
        if _replaced.has_other_invoke(graph, on_loop):
            return await _replaced.through_invoke(graph, inputs[at], configs[at], asked, on_loop)
        return await invoke(graph, inputs[at], configs[at], asked, on_loop, [batched])

    first = {**(graph.config or {}), **(configs[0] or {} if inputs else {})}
    driver = new_driver(on_loop, first.get("max_concurrency"))
    results: list[Any] = [None] * len(inputs)
    try:
        async with SideBySide(driver, work, range(len(inputs)), batched.stop) as runs:
            while runs.has_work:
                for at, result, error in await runs.next_ended():
                    if error is not None and not (
                        return_exceptions and isinstance(error, Exception)
                    ):
                        raise error
                    results[at] = result if error is None else error
    finally:
        driver.close()
    return results
