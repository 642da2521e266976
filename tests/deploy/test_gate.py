"""`foldgraph check --db` and `foldgraph migrate`."""

import json
import operator
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel
from starlette.testclient import TestClient
from typer.testing import CliRunner

from foldgraph import analysis, deploy
from foldgraph._cli import app
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import START, StateGraph
from foldgraph.server import Server
from foldgraph.types import Command, Send, interrupt
from tests.support import Log, ask, chain, fail, mark, parallel, raises, single

NEVER = fail(AssertionError("a node ran"))


class Old(TypedDict):
    price: str
    log: Annotated[list, operator.add]


class New(BaseModel):
    price: int
    log: Annotated[list, operator.add]


def on(thread):
    return {"configurable": {"thread_id": thread}}


def version_1():
    return chain(Old, quote=mark("quote"), pay=ask("Pay?"))


def version_2(
    migration=lambda state: state | {"price": int(state["price"].split()[0])}, saver=None
):
    builder = chain(New, quote=NEVER, pay=lambda state: {"log": [(interrupt("Pay?"), state.price)]})
    return builder.compile(saver, version=2, migrations={1: migration} if migration else {})


def stored(builder, given=None, saver=None):
    builder.compile(saver := saver or InMemorySaver()).invoke(given or {"log": []}, on("t"))
    return saver


def problems(builder, saver, **options):
    graph = builder.compile(**options) if isinstance(builder, StateGraph) else builder
    found = deploy.check_threads(graph, saver).problems
    return [(each.severity, each.name, each.key or each.node) for each in found]


@pytest.fixture
def saver():
    return stored(version_1(), {"price": "25 USD"})


def test_values_that_the_schema_refuses(saver):
    class Annotated_(Old):
        price: int

    assert problems(version_1(), saver) == []
    assert problems(chain(New, quote=NEVER, pay=NEVER), saver) == [("error", "wrong-type", "price")]
    unenforced = chain(Annotated_, quote=NEVER, pay=NEVER)
    assert problems(unenforced, saver) == [("advice", "wrong-type", "price")]


def test_keys_and_nodes_that_have_gone(saver):
    class Renamed(Log):
        cost: str

    builder = chain(Renamed, quote=NEVER, settle=NEVER)
    assert problems(builder, saver) == [
        ("error", "stored-key-unknown", "price"),
        ("error", "stored-node-unknown", "pay"),
    ]
    assert problems(builder, saver, renamed={"price": "cost", "pay": "settle"}) == []
    assert problems(builder, saver, renamed={"pay": "settle"}, ignore=["stored-key-unknown"]) == []


def test_keys_that_a_node_now_needs(saver):
    class Priced(Old):
        currency: str

    @dataclass
    class Required:
        price: str
        log: Annotated[list, operator.add]
        currency: str

    def needs(state):
        return {"log": [state["currency"]]}

    def may_lack(state):
        return {"log": [state["currency"] if "currency" in state else state.get("currency")]}

    missing = [("error", "missing-key", "currency")]
    assert problems(chain(Required, quote=NEVER, pay=NEVER), saver) == missing
    assert problems(chain(Priced, quote=needs, pay=needs), saver) == missing
    assert problems(chain(Priced, quote=dict, pay=lambda state: {}, after=needs), saver) != []
    assert problems(chain(Priced, quote=needs, pay=may_lack), saver) == []


def test_a_class_that_has_gone(monkeypatch):
    class Holding(Log):
        owed: object

    Money = dataclass(type("Money", (), {"__module__": "purse"}))
    monkeypatch.setitem(sys.modules, "purse", purse := ModuleType("purse"))
    purse.Money = Money
    saver = stored(builder := single(Holding, ask("?")), {"owed": Money()})
    del purse.Money
    assert problems(builder, saver) == [("error", "stored-class-unknown", "owed")]


def test_sends_that_no_longer_fit():
    class Job(TypedDict):
        url: str
        depth: int

    class Model(BaseModel):
        url: str

    def by_url(job):
        interrupt(job["url"])

    def with_depth(job: Job):
        interrupt((job["url"], job["depth"]))

    def by_attribute(job: Model):
        interrupt(job.url)

    def crawl(node, route):
        return StateGraph(Log).add_node("fetch", node).add_conditional_edges(START, route)

    def old(state):
        return [Send("fetch", {"url": "a"})]

    def deeper(state):
        return [Send("fetch", {"url": "a", "depth": 1})]

    saver = stored(crawl(by_url, old))
    assert problems(crawl(by_url, deeper), saver) == []
    assert problems(crawl(with_depth, deeper), saver) == [("error", "stored-send-misfit", "depth")]
    assert problems(crawl(by_attribute, old), saver) == [("error", "stored-send-misfit", "url")]


def test_joins_that_no_longer_fit():
    def joined(*sources):
        builder = parallel(Log, a=mark("a"), b=mark("b"), extra=mark("extra"))
        builder.add_node("ask", ask("?")).add_node("later", lambda s: {}).add_node("end", NEVER)
        builder.add_edge("b", "ask").add_edge("ask", "later")
        return builder.add_edge(list(sources), "end")

    saver = stored(joined("a", "ask"))
    assert problems(joined("a", "ask"), saver) == problems(joined("a", "ask", "later"), saver) == []
    assert problems(joined("b", "ask"), saver) == [("error", "stored-node-unknown", "end")]
    assert problems(joined("a", "ask", "extra"), saver) == [("error", "stuck-join", "end")]


def test_a_finished_write_that_is_now_refused():
    saver = stored(parallel(Old, a=ask("?"), b=lambda state: {"price": "free"}), {"price": "1"})
    [(_, name, _)] = problems(parallel(New, a=NEVER, b=NEVER), saver)
    assert name == "stored-write-refused"


def test_migrations(saver):
    assert problems(version_2(None), saver) == [("error", "missing-migration", None)]
    assert problems(version_2(dict), saver) == [("error", "failed-migration", None)]
    report = deploy.check_threads(version_2(), saver)
    assert str(report) == "1 thread resumes (1 after a migration), 0 break."
    deploy.migrate(version_2(), saver)
    assert problems(version_1(), saver) == [("error", "newer-thread", None)]


def test_subgraphs_that_will_be_read():
    def team(inner):
        def call(state):
            return {"log": inner.invoke({"price": "25 USD"})["log"]}

        return single(Log, call)

    saver = stored(team(version_1().compile()))
    [problem] = deploy.check_threads(team(version_2(None)).compile(), saver).problems
    assert (problem.name, problem.subgraph) == ("missing-migration", "a")
    assert problems(single(Log, NEVER), saver) == [("advice", "unchecked-subgraph", None)]

    saver.copy_thread("t", "finished")
    team(version_1().compile()).compile(saver).invoke(Command(resume="yes"), on("finished"))
    graph = team(version_2()).compile(saver)
    assert str(deploy.migrate(graph, saver)).startswith("1 thread migrated, 1 up to date")
    graph = team(version_2(None)).compile(saver)
    assert graph.invoke(Command(resume="yes"), on("t"))["log"] == ["quote", ("yes", 25)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_migrate_can_be_stopped_and_run_again(request, tmp_path, kind):
    db = request.getfixturevalue("postgres_url") if kind == "postgres" else str(tmp_path / "a.db")
    with (PostgresSaver if kind == "postgres" else SqliteSaver).from_conn_string(db) as saver:
        old = version_1().compile(saver)
        asked = {name: old.invoke({"price": name}, on(name))["__interrupt__"] for name in "123x"}

        def stop_after_one(done, total):
            raise KeyboardInterrupt

        assert deploy.migrate(version_2(), db, dry_run=True).migrated == 3
        with pytest.raises(KeyboardInterrupt):
            deploy.migrate(version_2(), db, progress=stop_after_one)
        result = deploy.migrate(version_2(), db)
        assert (result.migrated, result.current, result.broken, result.ok) == (2, 1, 1, False)
        assert result.problems[0].threads == ["x"]

        new = version_2(None, saver)
        for name in "123":
            assert list(new.get_state(on(name)).interrupts) == asked[name]
            assert new.invoke(Command(resume="ok"), on(name))["log"] == ["quote", ("ok", int(name))]
            assert [step.source for step in analysis.history(db, name)].count("migration") == 1
        assert old.invoke(Command(resume="ok"), on("x"))["log"] == ["quote", "ok"]


def test_migrate_leaves_a_thread_that_is_in_use():
    def meanwhile(state):
        results.append(deploy.migrate(version_2(), saver))

    results, saver = [], InMemorySaver()
    stored(chain(Old, quote=mark("quote"), pay=meanwhile), {"price": "1"}, saver)
    assert results[0].running == ["t"] and not results[0].ok


def test_mistakes_in_the_call(saver):
    with raises(LookupError, "no thread 'tt'"):
        deploy.check_threads(version_2(), saver, ["tt"])
    with raises(TypeError, ".compile()"):
        deploy.check_threads(version_1(), saver)
    with raises(ValueError, "did you mean 'stuck-join'"):
        deploy.check_threads(version_2(), saver, ignore=["stuck-joins"])


APP = """
from tests.deploy.test_gate import NEVER, New, chain, version_1, version_2

same, migrating, careless = version_1(), version_2(), chain(New, quote=NEVER, pay=NEVER)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    (tmp_path / "gated_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with SqliteSaver.from_conn_string("a.db") as saver:
        graph = version_1().compile(saver)
        for number in range(12):
            price = f"{number} USD" if number < 10 else str(number)
            graph.invoke({"price": price}, on(f"<t{number}>") | {"metadata": {"odd": number % 2}})

    def run(command, name, *args):
        done = CliRunner().invoke(app, [command, f"gated_app.py:{name}", "--db", "a.db", *args])
        return done.exit_code, done.stdout

    yield run
    sys.modules.pop("gated_app", None)


def test_the_commands(cli, tmp_path):
    before = (tmp_path / "a.db").read_bytes()
    assert cli("check", "same") == (0, "12 threads resume, 0 break.\n")
    code, told = cli("check", "careless")
    assert code == 1 and told.endswith("2 threads resume, 10 break.\n")
    for words in ("10 threads: error [wrong-type]", "'0 USD' for 'price'", "<t0>, <t1>", "2 more"):
        assert words in " ".join(told.split())
    assert cli("check", "careless", "--limit", "2")[0] == 0
    assert cli("check", "careless", "--ignore", "wrong-type")[0] == 0
    found = json.loads(cli("check", "careless", "--json", "--metadata", "odd=1")[1])
    assert (found["ok"], found["threads"]["resume"], found["threads"]["broken"]) == (False, 1, 5)
    assert cli("migrate", "migrating", "--dry-run")[0] == 0
    assert (tmp_path / "a.db").read_bytes() == before

    shown = deploy.check_threads(chain(New, quote=NEVER, pay=NEVER).compile(), "a.db")._repr_html_()
    assert "&lt;t0&gt;" in shown and "<t0>" not in shown
    assert cli("migrate", "migrating")[1].startswith("12 threads migrated")
    assert json.loads(cli("migrate", "migrating", "--json")[1])["current"] == 12


def test_a_filter_that_chooses_nothing_is_pointed_out(cli):
    misspelt = ["--db", "a.db", "--metadata", "od=1"]
    done = CliRunner().invoke(app, ["check", "gated_app.py:careless", *misspelt])
    assert (done.exit_code, done.stderr) == (0, "warning: no thread passes these filters.\n")
    assert CliRunner().invoke(app, ["threads", *misspelt]).stdout.startswith("No thread passes")


def test_the_threads_of_a_servers_other_graphs_are_not_migrated(cli):
    server = Server({"shop": version_1(), "twin": version_1()}, db="a.db")
    with TestClient(server, "http://localhost", client=("127.0.0.1", 1)) as client:
        for name in "shop", "twin":
            request = {"assistant_id": name, "input": {"price": "1"}, "if_not_exists": "create"}
            client.post(f"/threads/{name}/runs/wait", json=request).raise_for_status()
    for command, code in ("check", 0), ("migrate", 2):
        done = CliRunner().invoke(app, [command, "gated_app.py:migrating", "--db", "a.db"])
        assert done.exit_code == code and "several graphs: shop, twin" in done.stderr
    told = cli("migrate", "migrating", "--metadata", "graph_id=shop")[1]
    assert told.startswith("1 thread migrated")
    assert analysis.show("a.db", "twin").step.version == 1


def test_a_damaged_thread_does_not_stop_the_others(cli):
    with closing(sqlite3.connect("a.db")) as conn, conn:
        conn.execute("UPDATE foldgraph_checkpoints SET record = x'00' WHERE thread = '<t3>'")
    code, told = cli("check", "same")
    assert code == 1 and "[unreadable-thread]" in told and "11 threads resume, 1 breaks" in told


def test_the_gate_and_the_list_read_many_threads_with_a_few_statements():
    statements, conn = [], sqlite3.connect(":memory:", check_same_thread=False)
    with closing(conn):
        graph = version_1().compile(saver := SqliteSaver(conn))
        graph.invoke({"price": "1"}, on("0"))
        for number in range(1, 200):
            saver.copy_thread("0", str(number))
        conn.set_trace_callback(statements.append)
        assert deploy.check_threads(version_2(), saver).outdated == 200
        assert [each.status for each in analysis.threads(saver)] == ["paused"] * 200
    assert len(statements) < 120


@pytest.mark.filterwarnings("ignore::foldgraph.errors.StateWarning")
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_threads_that_build_on_old_rows_are_checked_like_the_others(request, tmp_path, kind):
    db = request.getfixturevalue("postgres_url") if kind == "postgres" else str(tmp_path / "a.db")

    def graph(schema, saver=None):
        remembering = chain(schema, note=mark("note" * 300)).compile(checkpointer=True)
        paused = chain(schema, pay=ask("Pay?")).compile()
        return chain(schema, remembering=remembering, paused=paused).compile(saver)

    with (PostgresSaver if kind == "postgres" else SqliteSaver).from_conn_string(db) as saver:
        old = graph(Old, saver)
        for name in "plain", "forked":
            old.invoke({"price": "x", "log": []}, on(name))
        first = old.get_state(on("forked")).config
        for _ in range(4):
            old.invoke({"price": "x" * 9000}, on("forked"))
            old.invoke({"price": "y"}, on("forked"))
        old.update_state(first, {"log": ["fork"]})
        problems = deploy.check_threads(graph(New), saver).problems
        assert {(each.name, each.subgraph): each.threads for each in problems} == {
            ("wrong-type", ""): ["forked", "plain"],
            ("wrong-type", "remembering"): ["forked", "plain"],
            ("wrong-type", "paused"): ["plain"],
        }
        assert "holds 'x' for" in problems[0].message
