"""`foldgraph import`, on databases that LangGraph wrote."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from importlib import import_module
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph import func
from langgraph.checkpoint import postgres, sqlite
from langgraph.store.sqlite import SqliteStore as TheirStore
from pydantic import BaseModel, SecretStr
from typer.testing import CliRunner

from foldgraph._cli import app
from foldgraph.checkpoint._sql_saver import open_saver
from foldgraph.func import entrypoint
from foldgraph.store.sqlite import SqliteStore
from foldgraph.types import Command
from tests.savers.graphs import (
    CALLS,
    ROUNDS,
    TANGLED,
    THREAD,
    Log,
    answer_round,
    counter,
    engine,
    finish,
    story,
    tangle,
    thread,
)


@contextmanager
def their_saver(address):
    kind = postgres.PostgresSaver if "://" in address else sqlite.SqliteSaver
    with kind.from_conn_string(address) as saver:
        saver.setup()
        yield saver


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "theirs.db")


def run_import(*args, code=0):
    result = CliRunner().invoke(app, ["import", *args])
    assert result.exit_code == code, result.output
    return result.output


def test_a_paused_thread_resumes_with_its_ids_answers_and_finished_work(address):
    calls = []
    with their_saver(address) as theirs:
        before = tangle(theirs, calls, "langgraph")
        before.invoke({"log": []}, THREAD)
        asked = answer_round(before, package="langgraph")["__interrupt__"]
        untouched = list(theirs.list(None))
        assert "1 imported" in run_import(address)
        with open_saver(address, create=False) as saver:
            graph = tangle(saver, calls)
            assert {each.id for each in graph.get_state(THREAD).interrupts} == {
                each.id for each in asked
            }
            assert finish(graph) == (TANGLED, ROUNDS[1:]) and sorted(calls) == CALLS
        assert list(theirs.list(None)) == untouched


def test_history_and_time_travel(address, tmp_path):
    into = str(tmp_path / "ours.db")
    with their_saver(address) as theirs:
        before = counter(theirs, "langgraph")
        before.invoke({"log": ["a"], "not a key": 1}, THREAD)
        before.invoke({"log": ["b"]}, THREAD)
        before.update_state(THREAD, {"log": ["edit"]})
        expected, old = story(before), list(before.get_state_history(THREAD))
    run_import(address, "--into", into)
    with open_saver(into, create=False) as saver:
        graph = counter(saver)
        assert story(graph) == expected
        for ours, theirs in zip(graph.get_state_history(THREAD), old, strict=True):
            assert (ours.config, ours.created_at) == (theirs.config, theirs.created_at)
        graph.update_state(THREAD, {"log": ["acts as count"]})
        assert graph.get_state(THREAD).next == ()
        assert graph.invoke(None, old[-2].config) == {"log": ["a", 1]}


def test_an_unimported_thread_is_never_empty(address):
    with their_saver(address) as theirs:
        counter(theirs, "langgraph").invoke({"log": []}, THREAD)
    with pytest.raises(ValueError, match="foldgraph import"), open_saver(address, create=False):
        pass
    with open_saver(address, create=True) as saver:
        graph = counter(saver)
        for use in (
            lambda: graph.get_state(THREAD),
            lambda: story(graph),
            lambda: graph.invoke({"log": []}, THREAD),
            lambda: list(saver.list(THREAD)),
            lambda: saver.delete_thread("t"),
        ):
            with pytest.raises(RuntimeError, match="foldgraph import"):
                use()
        with pytest.warns(UserWarning, match="foldgraph import"):
            assert list(saver.list(None)) == []
        assert graph.invoke({"log": []}, thread("new")) == {"log": [0]}
        run_import(address)
        assert graph.get_state(THREAD).values == {"log": [0]}
        saver.delete_thread("t")
        assert "1 unchanged" in run_import(address)
        assert graph.get_state(THREAD).values == {}


def test_a_rerun_takes_what_is_new_and_undoes_nothing(address):
    with their_saver(address) as theirs, open_saver(address, create=True) as saver:
        before, graph = counter(theirs, "langgraph"), counter(saver)
        for name in ("theirs", "ours", "both"):
            before.invoke({"log": []}, thread(name))
        run_import(address)
        for name in ("theirs", "both"):
            before.invoke({"log": ["theirs"]}, thread(name))
        for name in ("ours", "both"):
            graph.invoke({"log": ["ours"]}, thread(name))
        told = run_import(address, code=1)
        assert "1 imported (6 checkpoints), 1 unchanged, 1 failed" in told and "'both'" in told
        logs = [graph.get_state(thread(name)).values["log"] for name in ("theirs", "ours", "both")]
        assert logs == [[0, "theirs", 2], [0, "ours", 2], [0, "ours", 2]]


@pytest.mark.parametrize("has_paths", [True, False])
def test_an_update_to_a_paused_step_and_a_join_that_nothing_reached(path, has_paths):
    def build(saver, package):
        e = engine(package)
        builder = e.StateGraph(Log).set_entry_point("ask")
        builder.add_node("ask", lambda state: {"log": [e.interrupt(1), e.interrupt(2)]})
        builder.add_node("x", lambda state: None).add_node("y", lambda state: None)
        return builder.add_edge(["x", "y"], "ask").compile(checkpointer=saver)

    with their_saver(path) as theirs:
        build(theirs, "langgraph").invoke({"log": ["start"]}, THREAD)
        command = engine("langgraph").Command(resume="one", update={"log": ["update"]})
        build(theirs, "langgraph").invoke(command, THREAD)
        if not has_paths:  # as in the tables of older releases
            theirs.conn.execute("ALTER TABLE writes DROP COLUMN task_path")
    run_import(path)
    with open_saver(path, create=False) as saver:
        result = build(saver, "foldgraph").invoke(Command(resume="two"), THREAD)
    assert result == {"log": ["start", "update", "one", "two"]}


def test_a_tool_that_waits_for_approval(path):
    def build(saver, package):
        e, prebuilt = engine(package), pytest.importorskip(f"{package}.prebuilt")

        def pay(amount: int) -> str:
            """Pay."""
            return f"{amount}: {e.interrupt({'pay': amount})}"

        builder = e.StateGraph(e.MessagesState).add_node("tools", prebuilt.ToolNode([pay]))
        return builder.set_entry_point("tools").compile(checkpointer=saver)

    call = AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "c"}])
    with their_saver(path) as theirs:
        build(theirs, "langgraph").invoke({"messages": [call]}, THREAD)
    run_import(path)
    with open_saver(path, create=False) as saver:
        messages = build(saver, "foldgraph").invoke(Command(resume="yes"), THREAD)["messages"]
    assert [messages[0].tool_calls, messages[1].content] == [call.tool_calls, "5: yes"]


def test_entrypoints_are_imported_between_runs_only(path):
    def total(order, *, previous):
        return (previous or 0) + (order["n"] or engine("langgraph").interrupt("how many?"))

    with their_saver(path) as theirs:
        func.entrypoint(checkpointer=theirs)(total).invoke({"n": 2}, THREAD)
        func.entrypoint(checkpointer=theirs)(total).invoke({"n": 0}, thread("paused"))
    assert "Finish that run with LangGraph" in run_import(path, code=1)
    with open_saver(path, create=False) as saver:
        flow = entrypoint(checkpointer=saver)(total)
        assert flow.get_state(THREAD).values == 2 and len(story(flow)) == 2
        assert flow.invoke({"n": 3}, THREAD) == 5


def test_task_calls_of_a_paused_node_are_reported(path):
    pay, ask = func.task(lambda: "paid"), engine("langgraph").interrupt
    builder = engine("langgraph").StateGraph(Log).set_entry_point("a")
    builder.add_node("a", lambda state: {"log": [pay().result(), ask("ok?")]})
    with their_saver(path) as theirs:
        builder.compile(checkpointer=theirs).invoke({"log": []}, THREAD)
    assert "that work runs again" in run_import(path)


def test_values_arrive_as_langgraph_reads_them(path):
    values = [
        SecretStr("key"),
        re.compile("a"),
        {1},
        Decimal("1.0"),
        date(2020, 1, 2),
        b"\0",
        {1: 2},
    ]
    with their_saver(path) as theirs:
        counter(theirs, "langgraph").invoke({"log": values}, THREAD)
    run_import(path)
    with open_saver(path, create=False) as saver:
        assert counter(saver).get_state(THREAD).values == {"log": [*values, len(values)]}


def test_what_cannot_be_read_faithfully_is_refused(path):
    with their_saver(path) as theirs:
        for name in ("old", "pickled", "sound"):
            counter(theirs, "langgraph").invoke({"log": []}, thread(name))
        old = theirs.get_tuple(thread("old"))
        theirs.put(old.parent_config, {**old.checkpoint, "v": 3}, old.metadata, {})
        theirs.conn.execute("UPDATE checkpoints SET type = 'pickle' WHERE thread_id = 'pickled'")
        theirs.conn.commit()
    told = run_import(path, code=1)
    assert all(part in told for part in ("format 3", "'pickle'", "1 imported", "2 failed"))


def deltas(saver=None, package="foldgraph"):
    e = engine(package)
    channel = e.DeltaChannel(lambda current, writes: [*current, *writes], snapshot_frequency=4)
    builder = e.StateGraph(TypedDict("State", {"items": Annotated[list, channel]}))
    builder.add_node("a", lambda state: {"items": e.Overwrite([]) if "x" in state["items"] else 1})
    builder.add_node("b", lambda state: {"items": 2}).set_entry_point("a").set_entry_point("b")
    return builder.compile(checkpointer=saver)


def test_delta_channels_need_the_graph(address):
    with their_saver(address) as theirs:
        before = deltas(theirs, "langgraph")
        before.update_state(thread("edited"), {"items": "e"}, as_node="a")
        for item in "abcxd":
            before.invoke({"items": item}, THREAD)
        before.update_state(THREAD, {"items": "e"}, as_node="a")
        expected = [each.values for each in before.get_state_history(THREAD)]
    assert "'items' is a DeltaChannel" in run_import(address, code=1)
    run_import(address, "--graph", "tests.savers.test_import:deltas")
    with open_saver(address, create=False) as saver:
        assert [each.values for each in deltas(saver).get_state_history(THREAD)] == expected
        assert deltas(saver).get_state(thread("edited")).values == {"items": ["e"]}


APP = """
import sys
from dataclasses import dataclass
from typing import TypedDict
from pydantic import BaseModel
from {0}.checkpoint.sqlite import SqliteSaver
from {0}.graph import StateGraph

@dataclass
class Item:
    n: int

class Order(BaseModel):
    items: list[Item]

class State(TypedDict):
    order: Order
    item: Item

builder = StateGraph(State).add_node("a", lambda s: {{"item": Item(2)}}).set_entry_point("a")
if __name__ == "__main__":
    with SqliteSaver.from_conn_string("app.db") as saver:
        graph, config = builder.compile(checkpointer=saver), {{"configurable": {{"thread_id": 1}}}}
        if "{0}" == "langgraph":
            graph.invoke({{"order": Order(items=[Item(1)])}}, config)
        print(graph.get_state(config).values)
"""


@pytest.mark.parametrize("switch", ["imports", "exec", "install"])
@pytest.mark.long
def test_objects_of_a_scripts_classes_need_the_graph(tmp_path, switch):
    def python(*args):
        done = subprocess.run([sys.executable, *args], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "shop.py").write_text(APP.format("langgraph"))
    before = python("shop.py")
    assert "__main__.Order, which is not loaded" in run_import(str(tmp_path / "app.db"), code=1)
    first = "import foldgraph.compat; foldgraph.compat.install()" if switch == "install" else ""
    library = "foldgraph" if switch == "imports" else "langgraph"
    (tmp_path / "shop.py").write_text(first + APP.format(library))
    under = ["-m", "foldgraph", "exec"] if switch == "exec" else []
    python(*under, "-m", "foldgraph", "import", "app.db", "--graph", "shop.py:builder")
    (tmp_path / "shop.py").write_text(APP.format("foldgraph"))
    assert python("shop.py") == before == "{'order': Order(items=[Item(n=1)]), 'item': Item(n=2)}\n"


def test_what_a_pydantic_subgraph_wrote_before_its_pause_reaches_the_parent(path):
    class Child(BaseModel):
        note: str

    def build(package, saver):
        graphs, types = (import_module(f"{package}.{name}") for name in ("graph", "types"))
        nodes = [("write", lambda s: {"note": "new"}), ("ask", lambda s: types.interrupt("?"))]
        child = graphs.StateGraph(Child).add_sequence(nodes).set_entry_point("write").compile()
        parent = graphs.StateGraph(TypedDict("Parent", {"note": str})).add_node("child", child)
        return parent.set_entry_point("child").compile(saver)

    with their_saver(path) as theirs:
        build("langgraph", theirs).invoke({"note": "old"}, THREAD)
    run_import(path)
    with open_saver(path, create=False) as saver:
        assert build("foldgraph", saver).invoke(Command(resume={}), THREAD) == {"note": "new"}


def test_the_store_comes_along(path):
    with TheirStore.from_conn_string(path) as theirs:
        theirs.setup()
        theirs.put(("users",), "ann", {"likes": "tea"})
    assert "Store items: 1" in run_import(path)
    with SqliteStore.from_conn_string(path) as store:
        assert store.get(("users",), "ann").value == {"likes": "tea"}


def test_what_is_not_a_langgraph_database_is_refused(path, tmp_path):
    assert "no database file" in run_import(path, code=2)
    with pytest.raises(FileNotFoundError), open_saver(path, create=False):
        pass
    assert list(tmp_path.iterdir()) == []
    with closing(sqlite3.connect(path)) as conn:
        conn.execute("CREATE TABLE checkpoints (mile INTEGER)")
        assert "no tables of a LangGraph" in run_import(path, code=2)
        with pytest.raises(ValueError, match="no foldgraph tables"), open_saver(path, create=False):
            pass
        assert conn.execute("SELECT count(*) FROM sqlite_master").fetchone() == (1,)
