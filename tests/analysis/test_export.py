"""A thread as a file, and results in a notebook."""

import json
import os

import pytest
from typer.testing import CliRunner

from foldgraph import analysis
from foldgraph._cli import app
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.types import Command
from tests.support import Log, ask, chain, mark, raises, single

CONFIG = {"configurable": {"thread_id": "t"}}
HOSTILE = "<script>alert('é')</script>"


def graph(saver):
    inner = chain(Log, draft=mark(HOSTILE), approve=ask("Send it?")).compile()
    return single(Log, inner, merge="changes").compile(saver)


def cli(*args, code=0):
    done = CliRunner().invoke(app, list(args))
    assert done.exit_code == code, done.output
    return done.output


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FOLDGRAPH_DB", raising=False)
    with SqliteSaver.from_conn_string("a.db") as saver:
        graph(saver).invoke({"log": ["hi"]}, CONFIG)
    cli("export", "t", "--db", "a.db", "-o", "t.json")
    return tmp_path / "t.json"


@pytest.mark.parametrize("command", ["history", "show", "diff -1", "why log", "size", "usage"])
def test_every_reading_command_takes_the_file(command):
    name, *more = command.split()
    told = cli(name, "t", *more, "--db", "a.db")
    assert cli(name, "t.json", *more) == cli(name, "t", *more, "--db", "t.json") == told


def test_the_file_is_listed_and_filtered_as_a_database():
    assert cli("threads", "--db", "t.json") == cli("threads", "--db", "a.db")
    assert "No thread passes" in cli("threads", "--db", "t.json", "--metadata", "owner=ann")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_an_imported_thread_goes_on(request, kind):
    db = "b.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    cli("import", "t.json", "--into", db)
    assert "exists already" in cli("import", "t.json", "--into", db, code=2)
    cli("import", "t.json", "--into", db, "--as", "copy")
    assert analysis.history(db, "copy") == analysis.history("a.db", "t")
    analysis.export(db, "copy", "copy.json")
    analysis.import_thread("copy.json", saver := InMemorySaver(), thread="t")
    assert graph(saver).invoke(Command(resume="yes"), CONFIG)["log"][-2:] == [HOSTILE, "yes"]


def test_an_encrypted_thread_is_exported_plain_and_imported_encrypted(monkeypatch):
    monkeypatch.setenv("FOLDGRAPH_AES_KEY", "k" * 32)
    cli("import", "t.json", "--into", "b.db")
    cli("export", "t", "--db", "b.db", "-o", "again.json")
    monkeypatch.delenv("FOLDGRAPH_AES_KEY")
    assert "encrypted" in cli("show", "t", "--db", "b.db", code=2)
    assert cli("show", "again.json") == cli("show", "t.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved(exported, encoding):
    told = cli("history", "t.json")
    exported.write_bytes(exported.read_text().replace("\n", "\r\n").encode(encoding))
    assert cli("history", "t.json") == told


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file.update(version=2), "Upgrade foldgraph"),
        (lambda file: file.pop("format"), "not an exported thread"),
        (lambda file: file.pop("tasks"), "damaged"),
        (lambda file: file["checkpoints"][1].update(id=7), "damaged"),
        (lambda file: file["checkpoints"][1].update(record="AAAAAAAA"), "checksum"),
        (lambda file: file["checkpoints"][1].update(base_id="z"), "a later one"),
        (lambda file: file["checkpoints"].pop(0), "missing"),
    ],
)
def test_a_damaged_file_is_refused_and_stores_nothing(exported, change, words):
    change(file := json.loads(exported.read_text()))
    exported.write_text(json.dumps(file))
    done = CliRunner().invoke(app, ["import", "t.json", "--into", "b.db"])
    assert done.exit_code and words in done.output and done.output.count("\n") == 1
    assert not os.path.exists("b.db")


def test_nothing_is_overwritten_but_an_earlier_export(exported):
    before = exported.read_bytes()
    cli("export", "t", "--db", "a.db", "-o", "t.json")
    assert "not an exported thread" in cli("export", "t", "--db", "a.db", "-o", "a.db", code=2)
    assert "cannot be changed" in cli("prune", "--db", "t.json", "--yes", code=2)
    with raises(ValueError, "cannot be changed"):
        analysis.import_thread("t.json", "t.json", thread="other")
    assert exported.read_bytes() == before
    assert "needs a database" in cli("show", "absent.json", code=2)


def test_a_notebook_shows_users_text_as_text():
    changes = analysis.why("t.json", "t", "log")
    assert changes == list(changes)
    shown = changes._repr_html_()
    assert "a &gt; step 1: draft" in shown and "&lt;script&gt;" in shown and "<script" not in shown
    shown = single(Log, lambda state: {"<b>": 1}).compile().check()._repr_html_()
    assert "unknown-key" in shown and "&lt;b&gt;" in shown and "<b>" not in shown
