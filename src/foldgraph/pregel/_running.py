"""`invoke`, `stream` and `batch`. Each sync and async pair is two doors to one coroutine."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Generic, TypeVar, Unpack

from foldgraph._engine.drivers import AsyncDriver, SyncDriver, finish, iterate
from foldgraph._engine.run import Run
from foldgraph._engine.stream import Stream, run_output
from foldgraph.pregel._attributes import Config
from foldgraph.pregel._core import Core, RunOptions
from foldgraph.runtime import RunControl
from foldgraph.types import Command

InputT = TypeVar("InputT")


class Running(Core, Generic[InputT]):
    """The ways to run a graph."""

    def invoke(
        self,
        input: InputT | Mapping[str, Any] | Command[Any] | None,
        config: Config | None = None,
        **options: Unpack[RunOptions],
    ) -> dict[str, Any] | Any:
        """Run to the end or a pause, and give the output keys.

        `input` starts a run; `None` continues the thread, and `Command(resume=)` answers it.
        A paused run's result lists its questions under "__interrupt__".
        """
        return finish(self._invoke(input, config, options, False))

    async def ainvoke(
        self,
        input: InputT | Mapping[str, Any] | Command[Any] | None,
        config: Config | None = None,
        **options: Unpack[RunOptions],
    ) -> dict[str, Any] | Any:
        """`invoke` on the event loop. Sync nodes run on worker threads."""
        return await self._invoke(input, config, options, True)

    def stream(
        self,
        input: InputT | Mapping[str, Any] | Command[Any] | None,
        config: Config | None = None,
        **options: Unpack[RunOptions],
    ) -> Iterator[Any]:
        """Run, and give chunks as they come: by default each node's update.

        No step starts before the chunks of the last one have been taken.
        """
        return iterate(self._stream(input, config, options, False))

    def astream(
        self,
        input: InputT | Mapping[str, Any] | Command[Any] | None,
        config: Config | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[Any]:
        """`stream` on the event loop."""
        return self._stream(input, config, options, True)

    def batch(
        self,
        inputs: Sequence[InputT | Mapping[str, Any] | Command[Any] | None],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """`invoke` each input, side by side, and give the results in order."""
        results: list[Any] = finish(self._batch(inputs, config, return_exceptions, options, False))
        return results

    async def abatch(
        self,
        inputs: Sequence[InputT | Mapping[str, Any] | Command[Any] | None],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """`batch` on the event loop."""
        return await self._batch(inputs, config, return_exceptions, options, True)

    async def _invoke(
        self, given: Any, config: Config | None, options: Mapping[str, Any], on_loop: bool
    ) -> Any:
        if options and options.get("stream_mode") not in (None, "values"):
            options = {"output_keys": self._output_keys or self._plan.output.keys, **options}
            return [chunk async for chunk in self._stream(given, config, options, on_loop)]
        run = self._new_run(config, options, on_loop)
        await self._complete(run, given)
        output = run_output(run, options.get("version") == "v2")
        run.release()
        return output

    async def _complete(self, run: Run, given: Any) -> None:
        async for _ in self._steps(run, given):
            pass

    async def _stream(
        self, given: Any, config: Config | None, options: Mapping[str, Any], on_loop: bool
    ) -> AsyncGenerator[Any, None]:
        run = self._new_run(config, options, on_loop, streamed=True)
        stream = Stream(
            options.get("stream_mode") or self.stream_mode,
            options.get("subgraphs", False),
            options.get("version", "v1"),
        )
        run.read_by(stream)
        chunks, failure = stream.chunks, None
        async with aclosing(self._steps(run, given)) as steps:
            going = True
            while going:
                try:
                    await anext(steps)
                except StopAsyncIteration:
                    going = False
                except Exception as error:
                    going, failure = False, error
                while chunks:
                    yield chunks.popleft()
        run.release()
        if failure is not None:
            raise failure

    async def _batch(
        self,
        inputs: Sequence[Any],
        config: Config | Sequence[Config] | None,
        return_exceptions: bool,
        options: Mapping[str, Any],
        on_loop: bool,
    ) -> list[Any]:
        each_config = list(config) if isinstance(config, Sequence) else [config] * len(inputs)
        if len(each_config) != len(inputs):
            raise ValueError(f"batch got {len(inputs)} inputs, but {len(each_config)} configs")
        jobs = [_Job(given, config) for given, config in zip(inputs, each_config, strict=True)]

        stop = RunControl()  # runs on threads cannot be cancelled, but can be asked to stop
        options = {**options, "control": options.get("control") or stop}

        async def work(job: Any, on_loop: bool) -> None:
            job.result = await self._invoke(job.given, job.config, options, on_loop)

        most = {**(self.config or {}), **(each_config[0] or {} if inputs else {})}.get(
            "max_concurrency"
        )
        driver = (AsyncDriver if on_loop else SyncDriver)(most)
        try:
            async with aclosing(driver.side_by_side(work, jobs, stop.request_drain)) as progress:
                async for ended in progress:
                    for error in (job.error for job in ended if job.error is not None):
                        if not (return_exceptions and isinstance(error, Exception)):
                            raise error
        finally:
            driver.close()
        return [job.result if job.error is None else job.error for job in jobs]


class _Job:
    """One input of a batch."""

    result: Any = None
    error: BaseException | None = None

    def __init__(self, given: Any, config: Config | None) -> None:
        self.given = given
        self.config = config
