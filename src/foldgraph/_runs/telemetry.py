"""What a server or a worker tells Prometheus and OpenTelemetry.

OpenTelemetry's API does nothing until the program installs a tracer provider.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import context, propagate
from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.01, 0.05, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)

REQUESTS = Counter("foldgraph_requests", "HTTP requests answered.", ["method", "route", "status"])
OPEN_RUNS = Gauge("foldgraph_open_runs", "The database's runs that have not ended.", ["status"])
EXECUTING = Gauge("foldgraph_executing", "1 while this process has the right to execute runs.")
WEBHOOKS = Counter("foldgraph_webhooks", "Tries at sending a webhook.", ["outcome"])
WARNINGS = Counter("foldgraph_warnings", "StateWarnings of runs.", ["graph", "name"])
_RUN_SECONDS = Histogram(
    "foldgraph_run_seconds",
    "How long the last attempt took, of each run that this process ended.",
    ["graph", "status"],
    buckets=_SECONDS,
)


def run_ended(graph: str, status: str, seconds: float) -> None:
    """Count a run that this process has ended."""
    _RUN_SECONDS.labels(graph, status).observe(seconds)


def current_trace() -> dict[str, str]:
    """The headers that name the caller's span. Baggage is left out, as it may hold anything."""
    headers: dict[str, str] = {}
    propagate.inject(headers)
    headers.pop("baggage", None)
    return headers


def context_of(headers: Mapping[str, str]) -> context.Context:
    """The place in a trace that these headers name."""
    return propagate.extract(headers)


@contextmanager
def within(trace: Mapping[str, str] | None) -> Iterator[None]:
    """Have the block's spans join the trace that these headers name."""
    token = context.attach(context_of(trace or {}))
    try:
        yield
    finally:
        context.detach(token)
