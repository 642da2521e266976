"""Telling LangChain's callbacks of a run, with one piece of code on and off the event loop."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.runnables.config import _set_config_context


class Report:
    """One chain run in the callback tree, from its start to its end or error."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager

    @classmethod
    async def start(
        cls,
        config: Mapping[str, Any],
        name: str,
        given: Any,
        on_loop: bool,
        tags: Sequence[str] = (),
    ) -> Report:
        """Begin a run below `config`'s callbacks. Its children do not inherit `tags`."""
        manager = (AsyncCallbackManager if on_loop else CallbackManager).configure(
            inheritable_callbacks=config.get("callbacks"),
            inheritable_tags=config.get("tags"),
            local_tags=list(tags),
            inheritable_metadata=config.get("metadata"),
        )
        name = config.get("run_name") or name
        return cls(
            await _settled(manager.on_chain_start(None, given, config.get("run_id"), name=name))
        )

    def below(self, config: Mapping[str, Any], tag: str | None = None) -> dict[str, Any]:
        """`config` for what runs inside this run."""
        kept = {key: value for key, value in config.items() if key not in ("run_name", "run_id")}
        return kept | {"callbacks": self.manager.get_child(tag)}

    async def around(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """Await `work`, and end this run with its result or error."""
        try:
            result = await work()
        except BaseException as error:
            await self.fail(error)
            raise
        await self.end(result)
        return result

    async def end(self, output: Any) -> None:
        await _settled(self.manager.on_chain_end(output))

    async def fail(self, error: BaseException) -> None:
        await _settled(self.manager.on_chain_error(error))


def make_ambient(config: Any) -> None:
    """Give `config` to whatever LangChain and LangSmith run in this context from now on."""
    _set_config_context(config)


async def _settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
