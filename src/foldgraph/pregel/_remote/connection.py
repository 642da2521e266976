"""The SDK's two clients behind one async interface, so that the logic on top exists once.

Over the blocking client nothing ever suspends, and `finished` and `iterated` run that logic
without an event loop.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Connection:
    """A client, with the headers and query parameters to add to each request."""

    client: Any
    is_async: bool
    headers: Mapping[str, str] | None
    params: Any

    async def ask(self, method: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """The answer of one of the client's methods."""
        answer = method(*args, headers=self.headers, params=self.params, **options)
        return await answer if self.is_async else answer

    async def run(self, **options: Any) -> AsyncGenerator[Any]:
        """Start a run, and give its events. Closing this closes the response."""
        events = self.client.runs.stream(headers=self.headers, params=self.params, **options)
        try:
            if self.is_async:
                async for event in events:
                    yield event
            else:
                for event in events:
                    yield event
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()
            elif hasattr(events, "close"):
                events.close()


def finished(work: Awaitable[T]) -> T:
    """The result of work that uses only the blocking client."""
    try:
        next(work.__await__())
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("the blocking client suspended")


def iterated(items: AsyncGenerator[T]) -> Iterator[T]:
    """The items of a generator that uses only the blocking client."""
    try:
        while True:
            yield finished(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finished(items.aclose())
