"""The comparison catches bugs that are planted in foldgraph, also where an allowance has its cause.

Each bug is a wrapper around the compiled graph, so it relies on the public API alone.
"""

import pytest

from foldgraph.types import Command, Overwrite
from tests.differential.cases import START
from tests.differential.comparing import compare
from tests.differential.shrinking import explain

pytestmark = pytest.mark.long


class Planted:
    """Passes everything on to the graph."""

    def __init__(self, graph):
        self.graph = graph

    def __getattr__(self, name):
        return getattr(self.graph, name)


class InputWipesTheLog(Planted):
    def invoke(self, given, config, **options):
        if isinstance(given, dict) and self.graph.get_state(config).values.get("log"):
            given = given | {"log": Overwrite(given.get("log", []))}
        return self.graph.invoke(given, config, **options)


class EditIsAppliedTwice(Planted):
    def update_state(self, config, values, as_node):
        return self.graph.update_state(config, {"log": values["log"] * 2}, as_node)


class CommandLosesItsUpdate(Planted):
    def invoke(self, given, config, **options):
        if isinstance(given, Command):
            given = Command(resume=given.resume)
        return self.graph.invoke(given, config, **options)


class StreamLosesAnUpdate(Planted):
    def stream(self, *arguments, **options):
        chunks = self.graph.stream(*arguments, **options)
        return (chunk for chunk in chunks if not (chunk[1] == "updates" and "b" in chunk[2]))


class AsyncLosesInput(Planted):
    async def ainvoke(self, given, config, **options):
        return await self.graph.ainvoke(given and {}, config, **options)


class SqliteForgetsOldCheckpoints(Planted):
    def get_state_history(self, config):
        is_sqlite = "Sqlite" in type(self.graph.checkpointer).__name__
        return self.graph.get_state_history(config, limit=6 if is_sqlite else None)


class ReloadingForgetsTheLog(InputWipesTheLog):
    """Only the graph object that began a thread knows its log."""

    knows_the_thread = False

    def invoke(self, given, config, **options):
        run = self.graph.invoke if self.knows_the_thread else super().invoke
        self.knows_the_thread = True
        return run(given, config, **options)


WRITER, ASKER = {"writes": ["log"]}, {"writes": ["log"], "asks": 1}
INPUT = {"do": "input", "writes": ["log"]}
# LangGraph stores no checkpoint for an update to a finished thread, and so leaves the case.
PARTING = [INPUT, {"do": "command", "writes": ["log"]}]


def case(*script, a=WRITER, b=WRITER, **settings):
    """`a` and `b` run side by side, and `c` joins them."""
    edges = [[START, "a"], [START, "b"], [["a", "b"], "c"]]
    nodes = {"a": a, "b": b, "c": WRITER}
    graph = {"keys": ["log", "total"], "nodes": nodes, "edges": edges, "routers": []}
    return {"graph": graph, "script": list(script), "limit": 8, "saver": "memory", **settings}


EDIT_AS_A = {"do": "edit", "writes": ["log"], "as_node": "a"}
STREAMED = INPUT | {"stream": ["updates", "tasks"]}
BUGS = {
    "new input wipes the log, with a join": (InputWipesTheLog, case(INPUT, INPUT), "langgraph"),
    "the same, with a half-filled join": (
        InputWipesTheLog,
        case(INPUT, INPUT, a={"writes": ["log"], "asks": 1}),
        "langgraph",
    ),
    "an edit is applied twice, beside a finished sibling": (
        EditIsAppliedTwice,
        case(INPUT, EDIT_AS_A, a=ASKER, b={"writes": ["total"]}),
        "langgraph",
    ),
    "the same, when the sibling wrote that key": (
        EditIsAppliedTwice,
        case(INPUT, EDIT_AS_A, a=ASKER),
        "langgraph",
    ),
    "an answer loses its update": (
        CommandLosesItsUpdate,
        case(INPUT, {"do": "answer", "writes": ["log"]}, a=ASKER),
        "langgraph",
    ),
    "a stream loses a chunk, beside a handled failure": (
        StreamLosesAnUpdate,
        case(STREAMED | {"failing": ["a"]}, a=WRITER | {"handler": ["log"]}),
        "langgraph",
    ),
    "async loses its input": (AsyncLosesInput, case(INPUT, twin={"async": True}), "its twin"),
    "SQLite forgets checkpoints, after LangGraph has left": (
        SqliteForgetsOldCheckpoints,
        case(*PARTING, INPUT, twin={"saver": "sqlite"}),
        "its twin",
    ),
    "reloading forgets the log, after LangGraph has left": (
        ReloadingForgetsTheLog,
        case(*PARTING, INPUT, saver="sqlite", twin={"reload": True}),
        "its twin",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    bug, case, peer = BUGS[name]
    assert compare(case).disagreement is None

    verdict = compare(case, bug, graces=[0.01])

    assert (verdict.disagreement.peer, verdict.disagreement.action) == (
        peer,
        len(case["script"]) - 1,
    )
    assert verdict.langgraph.has_parted == ("has left" in name)


def test_a_failing_case_is_shrunk():
    failing = case(INPUT, {"do": "continue"}, INPUT, b={"says": True})

    message = explain(
        "seed 7", failing, compare(failing, InputWipesTheLog).disagreement, InputWipesTheLog
    )

    assert message.startswith("seed 7: after action 1, ['result']")
    assert not any(word in message for word in ("says", "total", "continue"))
