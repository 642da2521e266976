"""TARGET and the JSON options: every form that works, and one line for each that does not."""

import json
import os
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from foldgraph._cli import app

APP = """
import os
from typing import Any, TypedDict
from foldgraph.graph import START, StateGraph

class State(TypedDict):
    value: Any

builder = StateGraph(State).add_node("keep", lambda state: None).add_edge(START, "keep")
graph = builder.compile()
unfinished = StateGraph(State)
number = 3

def make(): return builder
def configured(config): return graph
async def awaited(): return graph
def needs(model): return graph
def broken(): raise ValueError("no\\nkey")
def nothing(): pass
def secret():
    node = lambda state: {"value": os.environ["RUN_TEST_KEY"]}
    return StateGraph(State).add_node("read", node).add_edge(START, "read")
"""
FILES = {
    "app.py": APP,
    "my agents/first-try.py": "from neighbour import graph\nprint('loading')",
    "my agents/neighbour.py": APP,
    "my agents/types.py": APP,
    "pack/__init__.py": "",
    "pack/parts.py": APP,
    "pack/pack.py": "from .parts import graph\nfrom pack.parts import builder",
    "bad_syntax.py": "def (",
    "bad_import.py": "\nimport no_such_package",
    "exits.py": "raise SystemExit(0)",
    "theirs.py": APP.replace("foldgraph", "langgraph"),
    "notes.txt": "",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    os.environ.pop("RUN_TEST_KEY", None)
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


def value(target, given='{"value": 1}'):
    done = CliRunner().invoke(app, ["run", target, "--json", "--input", given])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)["value"]


def refusal(*arguments):
    done = CliRunner().invoke(app, ["run", *arguments])
    assert (done.exit_code, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    "target",
    [
        *(f"app.py:{name}" for name in ("graph", "builder", "make", "configured", "awaited")),
        "app:graph",
        "./app.py:graph.builder",
        "my agents/first-try.py:graph",
        "my agents/types.py:graph",
        "pack/pack.py:graph",
        "pack.parts:builder",
    ],
)
def test_targets(target):
    assert value(target) == 1


@pytest.mark.parametrize(
    ("target", "told"),
    [
        ("app.py", "as in app.py:graph"),
        ("app.py:", "as in app.py:"),
        (":graph", "names no file or module"),
        ("ap.py:graph", "did you mean 'app.py'?"),
        ("nowhere/app.py:graph", "there is no file"),
        ("./notes.txt:graph", "not a .py file"),
        ("app.py:grpah", "did you mean 'graph'?"),
        ("app.py:number", "is int, not a StateGraph"),
        ("app.py:State", "is the class State"),
        ("app.py:unfinished", "compiling app.py:unfinished raised ValueError"),
        ("app.py:needs", "needs 'model'"),
        ("app.py:broken", "ValueError: no key (app.py:"),
        ("app.py:nothing", "returned NoneType"),
        ("absent.module:graph", "there is no module 'absent.module'"),
        ("not a module:graph", "neither a module's name nor a .py file"),
        ("bad_syntax.py:graph", "bad_syntax.py, line 1"),
        ("bad_import:graph", "'no_such_package' (bad_import.py:2)"),
        ("exits.py:graph", "called sys.exit()"),
        ("theirs.py:graph", "is a LangGraph graph"),
        ("agent", "this folder has no langgraph.json"),
    ],
)
def test_wrong_targets(target, told):
    assert told in refusal(target)


@pytest.mark.parametrize("env", [".env", {"RUN_TEST_KEY": "clé 1"}])
def test_a_name_in_the_project_file_brings_its_environment(env, monkeypatch):
    graphs = {"a": "./app.py:secret", "b": {"path": "app:secret"}}
    Path("langgraph.json").write_text(json.dumps({"graphs": graphs, "env": env}), "utf-8-sig")
    Path(".env").write_bytes('RUN_TEST_KEY="clé 1" # note\r\n'.encode("utf-8-sig"))
    assert value("a") == "clé 1"
    os.environ["RUN_TEST_KEY"] = "already set"
    assert value("b") == "already set"


@pytest.mark.parametrize(
    ("project_file", "told"),
    [
        ("{", "cannot read langgraph.json"),
        ("[]", "lists no graphs"),
        ('{"graphs": {"agents": "app:graph"}}', "did you mean 'agents'?"),
        ('{"graphs": {"agent": 1}}', "must be file.py:name"),
        ('{"graphs": {"agent": "app:graph"}, "env": 1}', '"env"'),
    ],
)
def test_wrong_project_files(project_file, told):
    Path("langgraph.json").write_text(project_file)
    assert told in refusal("agent")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_files_as_people_save_them(encoding):
    Path("in.json").write_bytes('{\r\n"value": "Zoë 漢"\r\n}\r\n'.encode(encoding))
    assert value("app:graph", "@in.json") == "Zoë 漢"


def test_nesting_up_to_the_limit():
    deep = "[" * 99 + "]" * 99
    assert value("app:graph", f'{{"value": {deep}}}') == json.loads(deep)
    assert "more than 100 levels" in refusal("app:graph", "--input", f'{{"value": [{deep}]}}')


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"", "is empty"),
        (b'{\n"value": 1,,}', "line 2, column 12"),
        ('{"value": "Zoë"}'.encode("cp1252"), "Save it as UTF-8"),
        (b'{"value": 1, "value": 2}', "the key 'value' twice"),
        (b'{"value": NaN}', "NaN is not a JSON value"),
        (b'{"value": 1e999}', "1e999 is too large"),
        pytest.param(b"[" * 100_000, "more than 100 levels", id="deep"),
        pytest.param(b"1" * (16 * 2**20 + 1), "larger than 16 MB", id="large"),
        (b"[1]", "must be a JSON object. The keys are 'value'."),
        (b"null", "leave --input out"),
    ],
)
def test_wrong_input(content, told):
    Path("in.json").write_bytes(content)
    assert told in refusal("app:graph", "--input", "@in.json")


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--input", "in.json"], "A file is given as @file"),
        (["--input", "@absent.json"], "No such file"),
        (["--input", "-", "--context", "-"], "only one option"),
        (["--input", "{}", "--resume", "1"], "not both"),
        (["--resume", "1"], "needs the --thread"),
        (["--thread", "t"], "--thread needs --db"),
        (["--db", "typo.db", "--thread", "t", "--resume", "1"], "no database file"),
        (["--db", "app.py"], "cannot open --db"),
        (["--db", "nowhere/threads.db"], "cannot open --db"),
        (["--db", "sqlite:///typo.db"], "plain path"),
        (["--db", "postgresql+psycopg://me:secret@127.0.0.1/x"], "postgresql+psycopg:// is not"),
        (["--config", '{"recursion_limit": "5"}'], "without quotes"),
        (["--config", "[]"], "must be a JSON object"),
    ],
)
def test_wrong_options(options, told):
    assert told in refusal("app:graph", *options)
    assert not Path("typo.db").exists()
    assert Path("app.py").read_text() == APP


@pytest.mark.parametrize("command", [[], ["run"], ["diff"], ["replay"], ["usage"], ["prune"]])
def test_help_shows_no_value_for_a_flag_and_no_doubled_brackets(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).output
    assert "--help" in shown and "<bool>" not in shown and "[[" not in shown
