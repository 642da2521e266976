"""What an operator sees: spans, metrics, logs and warnings."""

import json
import subprocess
import sys
import uuid

from prometheus_client.parser import text_string_to_metric_families

from tests.server.serving import eventually, join
from tests.server.tenants import everything_logged, spans

LIBRARY = """
import asyncio, json, sys
from typing import TypedDict
from foldgraph.func import task
from foldgraph.graph import START, StateGraph
from foldgraph.types import RetryPolicy, interrupt

class State(TypedDict):
    log: list

def chain(**nodes):
    builder = StateGraph(State).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes)))

chain(quiet=lambda state: None).compile().invoke({})
assert "opentelemetry" not in sys.modules

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer, failures = trace.get_tracer("app"), []

@task
def fetch():
    tracer.start_span("GET").end()

def flaky(state):
    if failures:
        raise failures.pop()
    fetch().result()

at_once = RetryPolicy(initial_interval=0, jitter=False)
inner = StateGraph(State).add_node(flaky, retry_policy=at_once)
inner = inner.add_edge(START, "flaky").compile(name="inner")
graph = chain(team=inner, ask=lambda state: interrupt("?")).compile(name="outer")

def paths():
    by_id = {span.context.span_id: span for span in exporter.get_finished_spans()}
    def path(span):
        return (path(by_id[span.parent.span_id]) + " > " if span.parent else "") + span.name
    assert "private" not in "".join(span.to_json() for span in by_id.values())
    return [[path(span), span.attributes.get("foldgraph.outcome")] for span in by_id.values()]

for run in (graph.invoke, lambda x: list(graph.stream(x)), lambda x: asyncio.run(graph.ainvoke(x))):
    exporter.clear()
    failures.append(ConnectionError("private"))
    with tracer.start_as_current_span("app"):
        run({"log": ["private"]})
    print(json.dumps(paths()))
"""


def test_the_librarys_spans(tmp_path):
    """A process can install a provider only once, so this has a process of its own."""
    (tmp_path / "app.py").write_text(LIBRARY)
    ended = subprocess.run([sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    step, inner = "app > run outer > step", "app > run outer > step > node team > run inner"
    expected = [
        [f"{inner} > step > node flaky", "failed"],
        [f"{inner} > step > node flaky > task fetch > GET", None],
        [f"{inner} > step > node flaky > task fetch", "finished"],
        [f"{inner} > step > node flaky", "finished"],
        [f"{inner} > step", None],
        [inner, "finished"],
        [f"{step} > node team", "finished"],
        [step, None],
        [f"{step} > node ask", "paused"],
        [step, None],
        ["app > run outer", "paused"],
        ["app", None],
    ]
    assert list(map(json.loads, ended.stdout.splitlines())) == [expected] * 3


def test_a_runs_spans_join_the_requests_trace(project, ann):
    trace_id, thread = uuid.uuid4().hex, ann.thread()
    headers = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    run = ann.client.runs.create(thread, "echo", input={}, headers=headers)

    def of_the_trace():
        found = [span for span in spans(project) if span["context"]["trace_id"] == f"0x{trace_id}"]
        return len(found) == 4 and {span["parent_id"]: span for span in found}

    by_parent, chain = eventually(of_the_trace), []
    parent = "0x00f067aa0ba902b7"
    while span := by_parent.get(parent):
        chain, parent = [*chain, span], span["context"]["span_id"]
    names = [span["name"] for span in chain]
    assert names == ["POST /threads/{thread_id}/runs", "run LangGraph", "step", "node say"]
    ids = {"foldgraph.thread_id": thread, "foldgraph.run_id": run["run_id"]}
    assert chain[1]["attributes"].items() >= ids.items()


def test_metrics(mode, server, client, thread, gate):
    def sample(name, **labels):
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        found = (each for family in families for each in family.samples if each.name == name)
        return sum(each.value for each in found if each.labels.items() >= labels.items())

    requests = {"method": "POST", "route": "/threads/{thread_id}/runs", "status": "200"}
    ended = {"graph": "steps", "status": "success"}
    requested, counted = (
        sample("foldgraph_requests_total", **requests),
        sample("foldgraph_run_seconds_count", **ended),
    )
    client.runs.create(thread, "steps", input={"gate": gate.path})
    gate.reached()
    assert sample("foldgraph_open_runs", status="running") >= 1
    assert sample("foldgraph_requests_total", **requests) == requested + 1
    assert sample("foldgraph_executing") == (mode != "temporal")
    gate.open()
    if mode != "temporal":  # there the workers count them
        eventually(lambda: sample("foldgraph_run_seconds_count", **ended) > counted)


def test_the_apps_log_lines_name_their_run(project, mode, ann):
    run = ann.client.runs.create(
        None, "leaking", input={}, context={"api_key": "k-123", "pin": "1"}
    )
    join(ann.client, run)
    lines = [line for line in everything_logged(project).splitlines() if run["run_id"] in line]
    if mode == "temporal":  # the worker's log is text
        [line] = [line for line in lines if " WARNING support " in line]
        assert line.endswith(
            f"thread={run['thread_id']!r} run={run['run_id']}: Calling with [secret]"
        )
    else:
        line = json.loads(lines[0])
        assert line.pop("time").endswith("+00:00")
        assert line == {
            "level": "WARNING",
            "logger": "support",
            "thread_id": run["thread_id"],
            "run_id": run["run_id"],
            "message": "Calling with [secret]\nand [secret]",
        }


def test_each_run_keeps_its_own_warnings(ann):
    for thread in (ann.thread(), ann.thread()):
        ann.client.runs.wait(thread, "mistaken", input={})
        [warning] = ann.client.runs.list(thread)[0]["warnings"]
        assert (warning["node"], warning["key"]) == ("misspell", "nite")
        assert "'note'" in warning["message"]
        step = ann.client.threads.get_state(thread, checkpoint_id=warning["checkpoint_id"])
        assert step["next"] == ["misspell"]
