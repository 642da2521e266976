"""What `check` makes of the source of nodes."""

import ast
import gc
import re
import runpy
import sys
from pathlib import Path
from typing import TypedDict

import pytest

from foldgraph.graph import START, StateGraph
from tests.check import right_nodes, wrong_nodes
from tests.support import Log


def alone(schema, node):
    builder = StateGraph(schema).add_node("node", node)
    return builder.add_edge(START, "node").compile()


def test_each_marked_line_and_no_other_gets_its_finding():
    lines = Path(wrong_nodes.__file__).read_text(encoding="utf-8").splitlines()
    marked = {
        (number, *each.split())
        for number, line in enumerate(lines, 1)
        if (mark := re.search(r"  # <- (.*)", line))
        for each in mark[1].split("; ")
    }
    reports = [alone(wrong_nodes.State, node).check() for node in wrong_nodes.NODES]
    findings = [each for report in reports for each in report.findings]
    assert {(each.line, each.name, each.key) for each in findings} == marked
    assert {(each.file, each.node, each.severity) for each in findings} == {
        (wrong_nodes.__file__, "node", "error")
    }


@pytest.mark.parametrize("node", right_nodes.NODES, ids=lambda node: getattr(node, "__name__", ""))
def test_a_correct_node_gets_no_finding(node):
    graph = alone(right_nodes.State, node)
    assert graph.check().findings == ()
    assert graph.invoke(right_nodes.INPUT)["question"] == "?"


class Count(TypedDict):
    count: int


def test_no_code_of_the_user_runs():
    calls = []

    class Watchful:
        def __getattribute__(self, name):
            calls.append(name)
            return object.__getattribute__(self, name)

        def __bool__(self):
            return calls.append("bool")

        def __eq__(self, other):
            return calls.append("eq")

        def __hash__(self):
            return calls.append("hash")

        @property
        def key(self):
            calls.append("property")
            return "cuont"

    lazy = Watchful()

    def node(state):
        calls.append("node")
        if lazy and lazy == 1 and lazy.missing(state):
            return {lazy: lazy[0]}
        return {lazy.key: 1}

    graph = alone(Count, node)
    calls.clear()
    assert [each.key for each in graph.check().findings] == ["cuont"]
    assert calls == []


APP = """\
from typing import TypedDict
from foldgraph.graph import START, StateGraph
class State(TypedDict):
    größe: int
a, b = lambda s: {"größe": "é"}, lambda s: {"grösse": 1}
graph = StateGraph(State).add_sequence([("a", a), ("b", b)]).add_edge(START, "a").compile()
"""


@pytest.mark.parametrize(
    "saved",
    [
        APP.encode(),
        APP.replace("\n", "\r\n").encode("utf-8-sig"),
        APP.replace("import TypedDict", "import TypedDict\f").encode(),
    ],
    ids=["clean", "bom-crlf", "form-feed"],
)
def test_a_file_gives_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "app.py").write_bytes(saved)
    (found,) = runpy.run_path(str(tmp_path / "app.py"))["graph"].check().findings
    assert (found.node, found.key, found.line) == ("b", "grösse", 5)


@pytest.mark.parametrize("now", ["", "not python (", "\n" + APP])
def test_a_file_that_changed_since_its_import_counts_as_missing(now, tmp_path):
    (tmp_path / "app.py").write_text(APP, encoding="utf-8")
    graph = runpy.run_path(str(tmp_path / "app.py"))["graph"]
    (tmp_path / "app.py").write_text(now, encoding="utf-8")
    report = graph.check()
    assert (report.findings, report.unknown_writers) == ((), ("a", "b"))


def test_a_very_long_chain_of_branches_is_survived(tmp_path):
    branches = "".join(f"    elif s['count'] == {n}: return {{'count': 0}}\n" for n in range(400))
    (tmp_path / "long.py").write_text(f"def node(s):\n    if not s: pass\n{branches}")
    node = runpy.run_path(str(tmp_path / "long.py"))["node"]
    assert alone(Count, node).check().findings == ()


def test_another_parse_in_the_midst_of_ours_does_not_fail_the_check():
    """A collection lets other threads run. On Python 3.11, their parsing then upsets ours."""
    met = []

    def parse_meanwhile(phase, info):
        if not met and sys._getframe(1).f_code is ast.parse.__code__:
            met.append(ast.parse("[[1]]"))

    graph = alone(Log, lambda state: {"lgo": []})
    thresholds = gc.get_threshold()
    gc.callbacks.append(parse_meanwhile)
    gc.set_threshold(50)
    try:
        report = graph.check()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(parse_meanwhile)
    assert [each.name for each in report.findings] == ["unknown-key"]
