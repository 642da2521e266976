"""A project that uses every key of langgraph.json. Each process writes its spans to a file."""

import os
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

_file = Path(f"{os.getpid()}.spans").open("a")  # noqa: SIM115
_exporter = ConsoleSpanExporter(out=_file, formatter=lambda span: span.to_json(None) + "\n")
_provider = TracerProvider()
_provider.add_span_processor(SimpleSpanProcessor(_exporter))
trace.set_tracer_provider(_provider)
