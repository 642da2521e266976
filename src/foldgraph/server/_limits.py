"""How much a server takes, and reading a request's JSON at a cost that those limits bound."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from foldgraph._runs.refusals import Invalid


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    """A request past a limit gets a 4xx at once.

    Args:
        body_bytes: The size of a request's body.
        body_values: How many values its JSON has, counting each list and object as one more.
        nesting: The depth of its JSON.
        queued_runs: Runs that are waiting or running, over all threads.
        concurrent_runs: Runs that this process executes at once; the others wait.
        event_seconds: How long after its end a run's stream can still be joined.
    """

    body_bytes: int = 16 << 20
    body_values: int = 1_000_000
    nesting: int = 64
    queued_runs: int = 10_000
    concurrent_runs: int = 256
    event_seconds: float = 3600

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"The limit {name} must be above 0, not {value!r}.")


async def read_json(request: Request, limits: ServerLimits) -> Any:
    """The request's body; an empty object if it has none."""
    most = limits.body_bytes
    too_large = HTTPException(413, f"The request's body is over the limit of {most:,} bytes.")
    if int(request.headers.get("content-length") or 0) > most:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > most:
            raise too_large
    if _has_more_values(data, limits.body_values):
        told = f"The request's JSON has over {limits.body_values:,} values, the limit."
        raise HTTPException(413, told)
    too_deep = Invalid(f"The request's JSON nests over {limits.nesting} levels deep.")
    try:
        parsed = json.loads(data or b"{}")
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise HTTPException(400, f"The request's body is not JSON: {error}") from None
    if _is_deeper(parsed, limits.nesting):
        raise too_deep
    return parsed


def _has_more_values(data: bytearray, most: int) -> bool:
    """Counted without parsing: as Python's objects, `[],` takes thirty times its three bytes."""
    if not _counts_over(data, most):
        return False
    # Commas and brackets inside strings do not count. A member has two strings at most.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    if unescaped.count(b'"') > 4 * most:
        return True
    return _counts_over(b"".join(unescaped.split(b'"')[::2]), most)


def _counts_over(text: bytes | bytearray, most: int) -> bool:
    counts = itertools.accumulate(map(text.count, (b",", b"[", b"{")))
    return len(text) > most and any(count > most for count in counts)


def _is_deeper(value: Any, levels: int) -> bool:
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(levels):
        containers = [
            item
            for each in containers
            for item in (each.values() if type(each) is dict else each)
            if type(item) is dict or type(item) is list
        ]
    return bool(containers)
