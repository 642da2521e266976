"""A Runnable made of a sync and an async function that take what a node may take."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.callee import Function, name_of
from foldgraph._engine.configs import ATTEMPT_KEY, RUNTIME_KEY
from foldgraph._engine.drivers import finish
from foldgraph._interop.reports import Report
from foldgraph._interop.shortcuts import ambient
from foldgraph.runtime import Runtime


class RunnableCallable(Runnable[Any, Any]):
    """Functions as a Runnable. They may ask for `config`, `runtime`, `store` and `writer`.

    Args:
        func: What `invoke` calls, and `ainvoke` too if there is no `afunc`.
        afunc: What `ainvoke` calls.
        name: The name of its runs, and of its node. By default, the function's.
        tags: Tags for its runs.
        trace: Whether callbacks see it as a run of its own.
        recurse: Whether a Runnable that the function returns is invoked with the same input.
        **kwargs: Further arguments for the function.
    """

    def __init__(
        self,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        tags: Sequence[str] | None = None,
        trace: bool = True,
        recurse: bool = True,
        **kwargs: Any,
    ) -> None:
        if func is None and afunc is None:
            raise ValueError("RunnableCallable needs a sync function, an async function or both")
        own_name = name_of(func or afunc)
        self.name = name or (None if own_name == "<lambda>" else own_name)
        self.func, self.afunc = func, afunc
        self.tags, self.trace, self.recurse, self.kwargs = tags, trace, recurse, kwargs
        self._function = self._with_arguments({})

    def _with_arguments(self, more: Mapping[str, Any]) -> Function:
        arguments = {**self.kwargs, **more}
        func, afunc = (
            functools.partial(each, **arguments) if each and arguments else each
            for each in (self.func, self.afunc)
        )
        return Function(func, afunc, name=self.get_name())

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Call the sync function."""
        return finish(self._run(input, config, kwargs, False))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Call the async function, or else the sync one on a worker thread."""
        if self._function.acall is None:
            return await super().ainvoke(input, config, **kwargs)
        return await self._run(input, config, kwargs, True)

    async def _run(
        self, given: Any, config: Any, arguments: Mapping[str, Any], on_loop: bool
    ) -> Any:
        function = self._with_arguments(arguments) if arguments else self._function
        call = function.acall if on_loop else function.call
        if call is None:
            raise TypeError(
                f"No synchronous function provided to {function.name!r}: it is async. Use ainvoke."
            )
        config = ensure_config(config)

        async def work() -> Any:
            with ambient(config):
                result = call(given, _supplies(config))
                return await result if on_loop else result

        if self.trace:
            report = await Report.start(config, self.get_name(), given, on_loop, tags=self.tags)
            config = report.below(config)
            result = await report.around(work)
        else:
            result = await work()
        if not (self.recurse and isinstance(result, Runnable)):
            return result
        return await result.ainvoke(given, config) if on_loop else result.invoke(given, config)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.get_name()!r})"


def _supplies(config: Mapping[str, Any]) -> Any:
    """What stands for the attempt when parameters are filled in. Outside a graph it is empty."""
    attempt = config["configurable"].get(ATTEMPT_KEY) or CURRENT_ATTEMPT.get()
    runtime = config["configurable"].get(RUNTIME_KEY) or (attempt.runtime if attempt else Runtime())
    return SimpleNamespace(
        config=config,
        runtime=runtime,
        store=runtime.store,
        write_custom=runtime.stream_writer,
        failure=attempt and attempt.failure,
    )
