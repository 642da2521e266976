"""Settings for retries, timeouts, caching, tracing and the bounds of a run."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple

_FAILS_AGAIN = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)


def default_retry_on(error: Exception) -> bool:
    """Retry lost connections, HTTP 429 and 5xx, and unfamiliar errors, but not errors of logic."""
    if _is_from("httpx", error, "HTTPStatusError") or _is_from("requests", error, "HTTPError"):
        response = getattr(error, "response", None)
        return response is None or response.status_code == 429 or 500 <= response.status_code < 600
    # These are OSErrors, so they must be named. Those of httpx count as unfamiliar.
    if _is_from("requests.exceptions", error, "ConnectionError", "Timeout", "ChunkedEncodingError"):
        return True
    return isinstance(error, ConnectionError) or not isinstance(error, _FAILS_AGAIN)


def _is_from(module: str, error: Exception, *classes: str) -> bool:
    """Whether `error` is of one of a module's classes. A module that is not loaded raised none."""
    return any(isinstance(error, getattr(sys.modules.get(module), name, ())) for name in classes)


class RetryPolicy(NamedTuple):
    """When and how often to run a failed node again. Intervals are in seconds.

    `retry_on` is an exception class, several of them, or a predicate. `jitter` adds up to one
    second to each wait.
    """

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        default_retry_on
    )


@dataclass(frozen=True, kw_only=True)
class TimeoutPolicy:
    """How long one attempt of an async node may take.

    `run_timeout` caps the attempt; `idle_timeout` caps the time between signs of life. With
    `refresh_on="heartbeat"` only `runtime.heartbeat()` is such a sign; with "auto", so are stream
    writes, subgraph steps and LangChain callbacks.
    """

    run_timeout: float | timedelta | None = None
    idle_timeout: float | timedelta | None = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @classmethod
    def coerce(cls, value: float | timedelta | TimeoutPolicy | None) -> TimeoutPolicy | None:
        """Check any spelling of a timeout, and give it as a policy in seconds."""
        if value is None:
            return None
        policy = value if isinstance(value, TimeoutPolicy) else cls(run_timeout=value)
        if policy.run_timeout is None and policy.idle_timeout is None:
            raise ValueError("A TimeoutPolicy needs run_timeout= or idle_timeout=")
        if policy.refresh_on not in ("auto", "heartbeat"):
            raise ValueError(f"refresh_on is {policy.refresh_on!r}. Use 'auto' or 'heartbeat'.")
        return cls(
            run_timeout=_seconds(policy.run_timeout),
            idle_timeout=_seconds(policy.idle_timeout),
            refresh_on=policy.refresh_on,
        )


def _seconds(duration: float | timedelta | None) -> float | None:
    if duration is None:
        return None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
    if not seconds > 0:
        raise ValueError(f"A timeout of {duration!r} leaves no time. Give a positive one.")
    return seconds


@dataclass(frozen=True, kw_only=True)
class CachePolicy:
    """Reuse a node's result for `ttl` seconds. `key_func` maps its input to the cache key."""

    key_func: Callable[..., str | bytes] | None = None
    ttl: int | None = None


@dataclass(frozen=True, kw_only=True)
class TracePolicy:
    """Change what callbacks and tracing tools are told of a node's input and output."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(_value: Any) -> dict[str, Any]:
    """A `TracePolicy` processor that records nothing."""
    return {}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on each run of a graph; passing one raises `LimitExceededError`.

    Args:
        seconds: Time for the run. An async node is cancelled when it is up; a sync node cannot
            be, so the run stops before the next step.
        visits: The most times that each named node may run. Each `Send` counts.
        state_bytes: The largest size of the state, as it would be stored.
    """

    seconds: float | None = None
    visits: Mapping[str, int] = field(default_factory=dict)
    state_bytes: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.visits, Mapping):
            raise TypeError(f"visits maps node names to counts, as in {{'agent': {self.visits!r}}}")
        bounds = {"seconds": self.seconds, "state_bytes": self.state_bytes}
        bounds |= {f"visits[{node!r}]": count for node, count in self.visits.items()}
        for name, bound in bounds.items():
            if bound is not None and not (isinstance(bound, int | float) and bound > 0):
                raise ValueError(f"Limits: {name} must be a number above 0, not {bound!r}")
