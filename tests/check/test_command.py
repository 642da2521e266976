"""`foldgraph check`."""

import json
import sys

import pytest
from rich.cells import cell_len
from typer.testing import CliRunner

from foldgraph._cli import app

APP = """
import operator
from typing import Annotated, TypedDict
from foldgraph.graph import START, StateGraph

class State(TypedDict):
    question: str
    notes: Annotated[list[str], operator.add]

def note(state):
    return {"notes": [state["question"]]}

def slip(state):
    return {"note": []}

def graph(*nodes, schema=State):
    builder = StateGraph(schema).add_node(note).add_edge(START, "note")
    for node in nodes:
        builder.add_node(*node)
    return builder

right = graph()
untidy = graph(("spare", note))
wrong = graph(("slip", slip)).add_edge("note", "slip")
opaque = graph(("vague", lambda state: dict(map(reversed, state.items()))))
lengthy = graph(("HumanInTheLoopMiddleware.after_model", note))
Wide = TypedDict("Wide", {"question": str, "notes": dict[str, list[set[int]]], "鍵" * 50: int})
odd = graph(("[red]\\x1b[2J" + "n" * 90, lambda state: {"\\x1b[2J": state["鍵" * 50]}), schema=Wide)
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "checked_app.py").write_text(APP, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "80")
    yield lambda name, *more: CliRunner().invoke(app, ["check", f"checked_app.py:{name}", *more])
    sys.modules.pop("checked_app", None)


def test_the_table_and_the_findings(check):
    assert check("wrong").output == (
        "KEY       TYPE       REDUCER       READ BY  WRITTEN BY\n"
        "question  str        -             note     -\n"
        "notes     list[str]  operator.add  -        note\n"
        "\n"
        "checked_app.py:14: error [unknown-key]\n"
        '  | return {"note": []}\n'
        "  Node 'slip' writes 'note'; did you mean 'notes'? No schema has that key, so\n"
        "  the write is dropped. Correct the name, or add it to State (checked_app.py:6).\n"
        "\n"
        "Found 1 error.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("right --strict", 0),
        ("untidy", 0),
        ("untidy --strict", 1),
        ("untidy --strict --ignore unreachable-node", 0),
        ("wrong", 1),
        ("wrong --ignore unknown-key --ignore hidden-key", 0),
        ("missing", 2),
    ],
)
def test_exit_codes(check, arguments, code):
    assert check(*arguments.split()).exit_code == code
    as_json = check(*arguments.split(), "--json")
    assert as_json.exit_code == code
    assert code == 2 or json.loads(as_json.stdout)["ok"] == (code == 0)


def test_json(check, tmp_path):
    report = json.loads(check("wrong", "--json").stdout)
    (finding,) = report["findings"]
    assert finding.pop("message").startswith("Node 'slip' writes 'note'")
    assert finding == {
        "name": "unknown-key",
        "severity": "error",
        "file": str(tmp_path / "checked_app.py"),
        "line": 14,
        "node": "slip",
        "key": "note",
        "subgraph": "",
    }
    assert report["keys"][1] == {
        "key": "notes",
        "type": "list[str]",
        "reducer": "operator.add",
        "readers": [],
        "writers": ["note"],
        "subgraph": "",
    }


def test_a_wrong_name_to_ignore(check):
    result = check("wrong", "--ignore", "unknown-kee")
    assert result.exit_code == 2
    assert "did you mean 'unknown-key'?" in result.output


def test_any_name_fits_and_stays_text(check):
    output = check("odd").output
    assert "\x1b" not in output
    assert "[red]\\x1b[2J" in output
    assert max(map(cell_len, output.splitlines())) <= 80


def test_it_says_where_the_table_is_incomplete(check):
    said = " ".join(check("opaque").output.split())
    assert "READ BY may be incomplete: check could not see every key that is read by vague." in said
    assert "WRITTEN BY may be incomplete" in said


def test_long_names_make_the_table_a_list_and_are_not_broken(check):
    assert check("lengthy").output.startswith(
        "question\n"
        "  TYPE        str\n"
        "  READ BY     note, HumanInTheLoopMiddleware.after_model\n"
        "notes\n"
        "  TYPE        list[str]\n"
        "  REDUCER     operator.add\n"
    )
