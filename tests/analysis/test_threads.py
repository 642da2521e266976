"""Threads in real databases, through the functions and the commands."""

import json
import operator
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from rich.cells import cell_len
from typer.testing import CliRunner

from foldgraph import analysis, deploy
from foldgraph._cli import app
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import GraphRecursionError
from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.types import Command, Send, interrupt

HOSTILE = "\x1b[2J[bold]\r\u202e" + "検索 and a long tail " * 30


@dataclass
class Order:
    city: str


class State(MessagesState):
    log: Annotated[list, operator.add]
    order: Order


def approve(state):
    if state["order"].city == "nowhere":
        raise ValueError("no such city")
    return {"messages": [AIMessage(interrupt({"send": state["order"].city}), id="answer")]}


@contextmanager
def graph_on(db):
    team = StateGraph(State).add_node(approve).add_edge(START, "approve").compile()
    graph = StateGraph(State).add_node("team", team, merge="changes")
    graph.add_node("note", lambda _: {"log": ["noted"]})
    graph.add_edge(START, "team").add_edge(START, "note")
    with (PostgresSaver if "://" in db else SqliteSaver).from_conn_string(db) as saver:
        yield graph.compile(checkpointer=saver)


def on(thread):
    return {"configurable": {"thread_id": thread}}


def fill(db):
    with graph_on(db) as graph:
        for thread in ("finished", "waiting"):
            graph.invoke({"messages": "hi", "order": Order("Oslo")}, on(thread))
        graph.invoke(Command(resume=HOSTILE), on("finished"))
        with pytest.raises(ValueError, match="no such city"):
            graph.invoke({"order": Order("nowhere")}, on("broken"))
    return db


@pytest.fixture
def file(tmp_path):
    return fill(str(tmp_path / "threads.db"))


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    if request.param == "sqlite":
        return request.getfixturevalue("file")
    return fill(request.getfixturevalue("postgres_url"))


def cli(db, *args, input=None):
    return CliRunner().invoke(app, [*args, "--db", db], input=input)


def test_threads_newest_first(db):
    assert [(each.id, each.status, each.next) for each in analysis.threads(db)] == [
        ("broken", "failed", ["team"]),
        ("finished", "done", []),
        ("waiting", "paused", ["team"]),
    ]
    assert [each.id for each in analysis.threads(db, limit=1)] == ["broken"]


def test_history_matches_the_graphs_own(db):
    steps = analysis.history(db, "finished")
    with graph_on(db) as graph:
        own = [each.config for each in graph.get_state_history(on("finished"))]
    outer = [step.id for step in steps if not step.subgraph]
    assert outer[::-1] == [config["configurable"]["checkpoint_id"] for config in own]
    assert [(step.subgraph, step.number, step.wrote) for step in steps[-2:]] == [
        (["team"], 1, {"approve": ["messages"]}),
        ([], 1, {"note": ["log"], "team": ["messages"]}),
    ]
    assert [question.node for step in steps for question in step.questions] == ["team", "approve"]
    assert analysis.history(db, "finished", limit=2) == steps[-2:]


def test_show_what_a_thread_waits_for(db):
    shown = analysis.show(db, "waiting")
    with graph_on(db) as graph:
        [asked] = graph.get_state(on("waiting")).interrupts
    assert shown.questions == [analysis.Question("team", asked.id, {"send": "Oslo"})]
    assert shown.held == [analysis.Write("note", "log", ["noted"])]
    assert shown.values["order"]["city"] == "Oslo"
    assert analysis.show(db, "waiting", shown.inside[0].id).next == ["approve"]
    [failure] = analysis.show(db, "broken").step.failures
    assert failure == analysis.Failure("team", "ValueError('no such city')")
    past = analysis.show(db, "finished", 0)
    assert (past.status, past.questions, past.next) == (None, [], ["note", "team"])


def test_why_leaves_out_an_empty_default_unless_that_is_all(file):
    assert "default" not in cli(file, "why", "finished", "log").output
    assert "the key's default" in cli(file, "why", "broken", "messages").output
    assert analysis.why(file, "finished", "log")[0].cause == "default"


def test_only_a_thread_that_waits_for_a_person_is_paused(tmp_path):
    db = str(tmp_path / "a.db")
    loop = StateGraph(State).add_node("again", lambda _: {"log": [1]})
    with SqliteSaver.from_conn_string(db) as saver:
        graph = loop.add_edge(START, "again").add_edge("again", "again").compile(saver)
        for thread in "limit", "continued":
            with pytest.raises(GraphRecursionError):
                graph.invoke({}, on(thread) | {"recursion_limit": 3})
        graph.invoke(None, on("continued"), interrupt_after=["again"])
        graph.invoke({}, on("breakpoint"), interrupt_before=["again"])
        with closing(graph.stream({}, on("closed"))) as stream:
            next(stream)
    statuses = {each.id: each.status for each in analysis.threads(db)}
    expected = {
        "limit": "failed",
        "continued": "paused",
        "breakpoint": "paused",
        "closed": "stopped",
    }
    assert statuses == expected == {id: analysis.show(db, id).status for id in statuses}
    assert "the run failed: GraphRecursionError" in cli(db, "show", "limit").output
    assert "closed" in cli(db, "threads", "--status", "stopped").output


def test_history_tells_sends_apart_and_shows_a_migrated_interrupt_once(tmp_path):
    db = str(tmp_path / "a.db")
    team = StateGraph(dict).add_node("ask", lambda city: interrupt(city)).add_edge(START, "ask")
    builder = StateGraph(State).add_node("team", team.compile())
    builder.add_conditional_edges(START, lambda _: [Send("team", {"n": n}) for n in (7, 8)])
    with SqliteSaver.from_conn_string(db) as saver:
        builder.compile(saver).invoke({}, on("t"))
    assert deploy.migrate(builder.compile(version=2, migrations={1: dict}), db).migrated == 1
    asked = [line.strip() for line in cli(db, "history", "t").output.split("\n") if "asked" in line]
    assert sorted(asked) == [
        'team (Send 0) > ask asked {"n": 7}',
        'team (Send 1) > ask asked {"n": 8}',
    ]


def test_a_thread_at_work_is_running(tmp_path):
    path = tmp_path / "live.db"
    graph = StateGraph(State).add_node("look", lambda _: {"log": [analysis.show(path, "t").status]})
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = graph.add_edge(START, "look").compile(checkpointer=saver)
        assert graph.invoke({"log": []}, on("t"))["log"] == ["running"]


def test_checkpoints_by_number_id_or_part(file):
    first = analysis.history(file, "finished")[0]
    for reference in (-1, "-1", first.id, first.id[9:18]):
        assert analysis.show(file, "finished", reference).step == first
    with pytest.raises(LookupError, match="steps go from -1 to 1"):
        analysis.show(file, "finished", "8")
    with pytest.raises(LookupError, match="fits 6 checkpoints"):
        analysis.show(file, "finished", "-")


def test_size(file):
    found = analysis.size(file, "finished")
    largest = found.keys[0]
    assert (found.checkpoints, largest.key, largest.items) == (6, "messages", 2)
    assert largest.bytes == largest.peak > len(HOSTILE.encode())
    assert [step for step, _ in largest.points] == [-1, 0, 1]
    assert largest.growth == (largest.bytes - 1) / 2


def test_prune_asks_first_and_does_what_it_said(db):
    plan = analysis.prune(db, ["finished", "waiting"], dry_run=True)
    assert [(each.deleted, each.kept) for each in plan] == [(5, 1), (2, 2)]
    for refusal in ("n\n", ""):
        refused = cli(db, "prune", "finished", "waiting", input=refusal)
        assert refused.exit_code == 1
        assert "To delete: 7 checkpoints of 2 threads" in refused.stdout
    assert cli(db, "prune", "--dry-run", "--yes").exit_code == 0
    assert cli(db, "prune", "finished", "typo", "--yes").exit_code == 2
    assert len(analysis.history(db, "finished")) == 6

    assert cli(db, "prune", "finished", "waiting", input="y\n").exit_code == 0
    assert [len(analysis.history(db, each.thread)) for each in plan] == [1, 2]
    with graph_on(db) as graph:
        assert graph.invoke(Command(resume="ok"), on("waiting"))["messages"][-1].content == "ok"


def test_prune_deletes_only_named_threads(file):
    assert cli(file, "prune", "--delete", "--yes").exit_code == 2
    [deleted] = json.loads(cli(file, "prune", "broken", "--delete", "--yes", "--json").stdout)
    assert (deleted["thread"], deleted["kept"]) == ("broken", 0)
    assert [each.id for each in analysis.threads(file)] == ["finished", "waiting"]


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["threads"], "waiting   paused"),
        (["history", "finished"], 'team > approve asked {"send": "Oslo"}'),
        (["show", "finished"], "[1] ai #answer: \\x1b[2J[bold]\\r\\u202e検索"),
        (["show", "finished", "--full"], 'order: Order(city="Oslo")'),
        (["show", "waiting"], 'team asks: {"send": "Oslo"}'),
        (["show", "broken"], "team failed: ValueError('no such city')"),
        (["diff", "finished", "-1", "1"], 'log\n  + [0] "noted"'),
        (["why", "finished", "messages", "--item", "answer"], "team > step 1: approve"),
        (["why", "finished", "log", "--index", "0"], "step 1: note"),
        (["size", "finished"], "Stored: 6 checkpoints"),
    ],
)
def test_commands_fit_a_terminal_and_change_nothing(file, tmp_path, args, told):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    text = cli(file, *args).stdout
    assert told in text
    assert all(cell_len(line) <= 80 and line.isprintable() for line in text.split("\n"))
    assert json.loads(cli(file, *args, "--json").stdout)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_long_and_hostile_names_fit_too(tmp_path):
    path, name = str(tmp_path / "names.db"), HOSTILE[:120]
    graph = StateGraph(dict).add_node(name, lambda _: {name: [{name: name}] * 40, "q": 1})
    graph.add_node("ask", lambda _: interrupt(name)).add_edge(START, name).add_edge(name, "ask")
    with SqliteSaver.from_conn_string(path) as saver:
        graph.compile(checkpointer=saver).invoke({name: []}, on(name))
    for args in (
        *(["threads"], ["history", name], ["show", name], ["size", name], ["diff", name, "0"]),
        *(["why", name, "__root__"], ["prune", "--dry-run"]),
    ):
        result = cli(path, *args)
        assert result.exit_code == 0
        assert all(
            cell_len(line) <= 80 and line.isprintable() for line in result.stdout.split("\n")
        )


def test_mistakes_get_one_line(file, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, but long enough to be read as one" * 9)
    for db, args, told in [
        (file, ["show", "finishd"], "no thread 'finishd'; did you mean 'finished'?"),
        (file, ["why", "finished", "mesages"], "did you mean 'messages'?"),
        (file, ["threads", "--limit", "0"], "limit must be 1 or more"),
        (str(tmp_path / "missing.db"), ["threads"], "no database file"),
        (str(tmp_path / "notes.txt"), ["threads"], "not a database"),
    ]:
        result = cli(db, *args)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert told in result.stderr
    assert not (tmp_path / "missing.db").exists()


def test_a_damaged_record_gets_one_line(file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE foldgraph_checkpoints SET record = x'0102030405'")
    result = cli(file, "history", "finished")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "damaged" in result.stderr


def test_reading_an_unused_saver_creates_no_tables():
    with closing(sqlite3.connect(":memory:")) as connection:
        assert analysis.threads(SqliteSaver(connection)) == []
        assert connection.execute("SELECT * FROM sqlite_master").fetchall() == []


def test_the_users_classes_and_langchain_are_not_needed(file):
    script = """
import sys
from foldgraph import analysis
assert analysis.why(sys.argv[1], "finished", "order")[0].edits[0].after["city"] == "Oslo"
assert analysis.show(sys.argv[1], "finished").values["messages"][0]["content"] == "hi"
assert "langchain_core" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, file], check=True)
