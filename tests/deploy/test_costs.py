"""The time and the tokens that recorded runs keep."""

import json
import time
from dataclasses import astuple

import pytest
from typer.testing import CliRunner

from foldgraph import analysis
from foldgraph._cli import app
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.func import task
from foldgraph.types import interrupt
from tests.deploy.scripted import Scripted
from tests.support import AT_ONCE, Api, Conversation, Log, chain, mark, parallel, single

SMALL, LARGE = Scripted(), Scripted(model_name="large")


def counts(sums):
    """Attempts, model calls, and tokens in, out and cached, by name."""
    return {each.name: (each.tasks, *astuple(each)[3:]) for each in sums}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_every_call_counts_once_wherever_it_is_made(api, durability):
    @task
    def summarise():
        return LARGE.invoke(["a", "b"]).content

    def think(state):
        SMALL.invoke("unseen", {"callbacks": []})
        list(SMALL.stream("streamed"))
        SMALL.batch(["one", "two"])
        return {"log": [summarise().result()]}

    def ask(state):
        SMALL.invoke("before the question")
        interrupt("Go on?")

    stored = single(Log, lambda state: SMALL.invoke("inner") and {}).compile()
    unstored = single(Log, lambda state: SMALL.invoke("inner") and {}).compile(False)
    builder = chain(Log, think=think, ask=ask)
    for name, inner in (("stored", stored), ("unstored", unstored)):
        builder.add_node(name, inner, merge="changes").add_edge("ask", name)
    thread = Conversation(api, builder.compile(saver := InMemorySaver(), record=True))
    thread.invoke({"log": []}, durability=durability)
    assert counts(analysis.usage(saver).nodes)["ask"] == (1, 1, 10, 3, 4)
    thread.answer("yes", durability=durability)

    usage = analysis.usage(saver)
    assert counts(usage.nodes) == {
        "think": (1, 4, 40, 12, 16),
        "think > summarise": (1, 1, 20, 3, 4),
        "ask": (2, 2, 20, 6, 8),
        "stored": (1, 0, 0, 0, 0),
        "stored > a": (1, 1, 10, 3, 4),
        "unstored": (1, 1, 10, 3, 4),
    }
    assert counts(usage.models) == {"small": (5, 8, 80, 24, 32), "large": (1, 1, 20, 3, 4)}
    assert counts(usage.threads) == {"t": (5, 9, 100, 27, 36)}


def test_async_calls_and_failed_attempts_count():
    async def flaky(state):
        [chunk async for chunk in SMALL.astream("streamed")]
        await LARGE.ainvoke("asked")
        time.sleep(0.01)
        raise ConnectionError

    graph = single(Log, flaky, retry_policy=AT_ONCE).compile(saver := InMemorySaver(), record=True)
    with pytest.raises(ConnectionError):
        Conversation(Api("async"), graph).invoke({"log": []})
    [node] = analysis.usage(saver).nodes
    assert (node.tasks, node.calls, node.input_tokens) == (3, 6, 60) and node.seconds >= 0.03


def test_a_migration_and_a_fork_count_nothing_twice(api):
    def ask(state):
        interrupt(SMALL.invoke("hi").content)

    builder, saver = chain(Log, a=lambda s: SMALL.invoke("hi") and {}, ask=ask), InMemorySaver()
    Conversation(api, builder.compile(saver, record=True)).invoke({"log": []})
    thread = Conversation(api, builder.compile(saver, version=2, migrations={1: dict}))
    thread.invoke(None, at=thread.before("ask").config)
    assert analysis.usage(saver).total.calls == 2


def test_the_commands(api, tmp_path):
    db = str(tmp_path / "a.db")
    builder = parallel(Log, quick=mark("quick"), think=lambda state: LARGE.invoke("hi") and {})
    with SqliteSaver.from_conn_string(db) as saver:
        Conversation(api, builder.compile(saver), "plain").invoke({"log": []})
        assert "No costs are stored" in CliRunner().invoke(app, ["usage", "--db", db]).output
        for name in ("t", "u"):
            Conversation(api, builder.compile(saver, record=True), name).invoke({"log": []})

    [*_, step] = analysis.history(db, "t")
    assert sorted(cost.node for cost in step.costs) == ["quick", "think"]
    assert "s; large 10 in, 3 out" in CliRunner().invoke(app, ["history", "t", "--db", db]).output
    rows = CliRunner().invoke(app, ["usage", "--db", db]).output.splitlines()
    assert rows[-1].split()[:2] + rows[-1].split()[-4:] == ["total", "4", "2", "20", "8", "6"]
    assert max(map(len, rows)) <= 80
    told = CliRunner().invoke(app, ["usage", "--db", db, "--limit", "1", "--json"]).output
    assert [each["name"] for each in json.loads(told)["threads"]] == ["u"]


def test_results_print_as_the_commands_do(tmp_path):
    with SqliteSaver.from_conn_string(db := str(tmp_path / "a.db")) as saver:
        graph = single(Log, lambda state: {"log": [SMALL.invoke("Hi").content]})
        graph.compile(saver, record=True).invoke({"log": []}, {"configurable": {"thread_id": "t"}})
    results = {("usage",): analysis.usage(db), ("why", "t", "log"): analysis.why(db, "t", "log")}
    for command, result in results.items():
        assert f"{result}\n" == CliRunner().invoke(app, [*command, "--db", db]).stdout
        assert result._repr_html_().startswith("<pre")
