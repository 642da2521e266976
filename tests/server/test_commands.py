"""`new`, `dev`, `reindex`, and the filters of `threads` and `prune`."""

import json
import socket
import subprocess
import sys

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from foldgraph._cli import app
from foldgraph.server import Server
from foldgraph.store.sqlite import SqliteStore
from tests.server import graphs
from tests.server.serving import FOLDGRAPH, Served, eventually


def in_process(*words, code=0):
    ended = CliRunner().invoke(app, list(map(str, words)))
    assert ended.exit_code == code, ended.output
    return ended.stdout


@pytest.mark.long
def test_a_new_project_passes_its_test_and_is_reloaded_with_its_threads(tmp_path):
    in_process("new", folder := tmp_path / "shop")
    in_process("new", folder, code=2)
    assert {"Dockerfile", ".gitignore"} < {file.name for file in folder.iterdir()}
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, env=env, check=True)

    server, source = Served(folder, command=[FOLDGRAPH, "dev"]), folder / "agent.py"
    with socket.create_server(("127.0.0.1", 0)) as free:
        server.port = free.getsockname()[1]
    with server:
        try:
            thread = server.client.threads.create()["thread_id"]
            server.client.runs.wait(thread, "agent", input={"ticket": "Help"})
            changed = source.read_text().replace("approved is True", "'reloaded'")
            source.write_text("this is not Python")
            eventually(lambda: "The server has stopped" in server.log)
            source.write_text(changed)
            eventually(lambda: server.log.count("Serving agent") == 2)
            answered = server.client.runs.wait(thread, "agent", command={"resume": True})
        finally:
            assert server.stop() == 0
    assert (answered["ticket"], answered["sent"]) == ("Help", "reloaded")


def test_dev_ends_at_an_option_that_serve_lacks():
    assert "No such option" in CliRunner().invoke(app, ["dev", "--no-browser"]).output


@pytest.mark.long
@pytest.mark.parametrize(("options", "made"), [([], "env.db"), (["--db", "given.db"], "given.db")])
def test_the_env_file_gives_the_servers_own_options(tmp_path, options, made):
    in_process("new", tmp_path)
    (tmp_path / ".env").write_text("FOLDGRAPH_DB=env.db\nFOLDGRAPH_LOG_LEVEL=info\n")
    with Served(tmp_path, *options) as server:
        assert "This server executes the runs" in server.log
    assert [file.name for file in tmp_path.glob("*.db")] == [made]


@pytest.mark.long
def test_graphs_with_one_name_are_called_after_their_files(tmp_path):
    source = """
from foldgraph.func import entrypoint

@entrypoint()
def graph(given):
    return {!r}
"""
    files = {"a": "a.py", "b": "b/agent.py", "c": "c/agent.py"}
    for name, file in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(source.format(name))
    with Served(tmp_path, *(f"{file}:graph" for file in files.values())) as server:
        assert [server.client.runs.wait(None, name, input={}) for name in files] == list(files)


@pytest.mark.long
def test_reindex_takes_the_projects_index(tmp_path):
    (tmp_path / "embed.py").write_text("async def embed(texts): return [[1, 2]] * len(texts)")
    index = {"dims": 2, "embed": "./embed.py:embed"}
    project = {"graphs": {"agent": "./agent.py:graph"}, "store": {"index": index}}
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    same = {"embed": lambda texts: [[1, 2]] * len(texts)}
    with SqliteStore.from_conn_string(tmp_path / "a.db", index=same) as store:
        store.put(("a",), "k", {"text": "old"}, index=False)
        command = [FOLDGRAPH, "reindex", "--db", "a.db"]
        assert subprocess.check_output(command, cwd=tmp_path) == b"Embedded 1 item.\n"
        assert store.search(("a",), query="any")[0].score == pytest.approx(1)


def test_threads_are_chosen_by_status_age_and_metadata(tmp_path):
    db, served = tmp_path / "a.db", {"steps": graphs.steps, "asking": graphs.asking}
    with TestClient(Server(served, db=db), base_url="http://localhost") as http:
        for thread, graph, owner in (
            ("1", "steps", "ann"),
            ("2", "asking", "ann"),
            ("3", "steps", 7),
        ):
            http.post("/threads", json={"thread_id": thread, "metadata": {"owner": owner}})
            http.post(f"/threads/{thread}/runs/wait", json={"assistant_id": graph, "input": {}})

    def chosen(*options):
        return [
            each["id"] for each in json.loads(in_process("threads", "--db", db, "--json", *options))
        ]

    assert chosen("--status", "paused") == chosen("--status", "interrupted") == ["2"]
    assert (chosen("--status", "idle"), chosen("--status", "busy")) == (["3", "1"], [])
    assert chosen("--metadata", "owner=ann") == ["2", "1"]
    assert chosen("--metadata", "owner=7", "--newer-than", "1h") == ["3"]
    assert chosen("--older-than", "1h") == []
    in_process("threads", "--db", db, "--older-than", "soon", code=2)
    in_process("prune", "--db", db, "--delete", "--yes", "--older-than", "1d")
    assert len(chosen()) == 3
    in_process("prune", "--db", db, "--delete", "--yes", "--older-than", "0s", "--status", "done")
    assert chosen() == ["2"]
