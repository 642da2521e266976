"""The ways to start a server: the command, a project file, and an app of one's own."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.server import Server, ServerLimits
from foldgraph.store.memory import InMemoryStore
from foldgraph.store.sqlite import SqliteStore
from tests.server import graphs
from tests.server.serving import FOLDGRAPH, MODES, PATIENCE, TARGETS, Served, log_of, refused

LANGGRAPH_APP = """
import os
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

class State(TypedDict):
    word: str

def speak(state, store):
    return {"word": os.environ["WORD"] + store.get(("words",), "more").value["text"]}

store = InMemoryStore(index={"dims": 2, "embed": lambda texts: [[1.0, len(t)] for t in texts]})
graph = StateGraph(State).add_node(speak).add_edge(START, "speak").compile(store=store)
"""


def complaint(folder, *arguments):
    command = [FOLDGRAPH, "serve", "--port", "0", *map(str, arguments)]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 2
    [line] = ended.stderr.splitlines()
    return line


@pytest.mark.long
def test_a_langgraph_project(tmp_path):
    project = {"graphs": {"agent": "./app.py:graph"}, "env": ".env", "dependencies": ["."]}
    (tmp_path / "app.py").write_text(LANGGRAPH_APP)
    (tmp_path / ".env").write_text("WORD=hé\r\nFOLDGRAPH_TOKEN=sesame\r\n", encoding="utf-8-sig")
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    assert "`foldgraph exec -m`" in complaint(tmp_path)

    (tmp_path / "langgraph.json").write_text(json.dumps(project | {"ui": {"agent": "ui.tsx"}}))
    with Served(tmp_path, command=[FOLDGRAPH, "exec", "-m", "foldgraph", "serve"]) as server:
        assert '"ui" in langgraph.json is not supported' in server.log
        with refused(401):
            server.client.assistants.search()
        client, key = server.client, {"headers": {"x-api-key": "sesame"}}
        client.store.put_item(["words"], "more", {"text": "llo"}, index=["text"], **key)
        assert client.runs.wait(None, "agent", input={}, **key) == {"word": "héllo"}
        [found] = client.store.search_items(["words"], query="abc", **key)["items"]
        assert found["score"] == pytest.approx(1)
        assert server.stop() == 0
    assert (tmp_path / "foldgraph.db").exists()


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--host", "agents.example"], "needs --token"),
        (["--token", ""], "empty"),
        (["--db", "no/such/folder.db"], "cannot start"),
        (["--task-queue", "q"], "--temporal"),
    ],
)
@pytest.mark.long
def test_what_cannot_start_says_why_in_one_line(tmp_path, options, word):
    assert word in complaint(tmp_path, TARGETS[0], *options)


@pytest.mark.long
def test_a_project_that_expects_its_own_encryption_is_refused(tmp_path):
    project = {"graphs": {"agent": TARGETS[0]}, "encryption": {"path": "./keys.py:encryption"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    assert "FOLDGRAPH_AES_KEY" in complaint(tmp_path)


@pytest.mark.long
def test_a_second_server_that_would_execute_the_same_runs_is_refused(mode, tmp_path):
    if mode == "postgres":
        pytest.skip("there a second server waits for its turn")
    with MODES[mode](tmp_path, TARGETS[:1]) as options, Served(tmp_path, TARGETS[0], *options):
        assert "Another server or worker" in complaint(tmp_path, TARGETS[0], *options[:2])


@pytest.mark.long
def test_threads_that_were_written_without_a_server(tmp_path):
    def write(thread, **metadata):
        with SqliteSaver.from_conn_string(tmp_path / "foldgraph.db") as saver:
            config = {"configurable": {"thread_id": thread}, "metadata": metadata}
            asyncio.run(graphs.asking.compile(saver).ainvoke({}, config))

    targets = [each for each in TARGETS if each.endswith((":asking", ":steps"))]
    for thread in ("unnamed", "answered"):
        write(thread)
    with Served(tmp_path, *targets) as server:
        client = server.client
        write("imported", graph_id="asking")
        with refused(409, "exists"):
            client.threads.create(thread_id="unnamed")
        assert client.runs.wait("answered", "asking", command={"resume": 1})["log"][1] == 1
        paused = client.threads.search(status="interrupted", select=["thread_id", "values"])
        assert paused == [
            {"thread_id": "imported", "values": {"log": ["first"]}},
            {"thread_id": "unnamed", "values": None},
        ]
        for read in (client.threads.get_state, client.threads.get_history):
            with refused(409, "graph_id"):
                read("unnamed")
        client.threads.update("unnamed", metadata={"graph_id": "asking"})
        assert log_of(client, "unnamed") == ["first"]


@pytest.mark.long
def test_a_thread_of_the_run_command(tmp_path):
    command = [FOLDGRAPH, "run", TARGETS[0], "--db", "a.db", "--thread", "t", "--input", "{}"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    with Served(tmp_path, TARGETS[0], "--db", "a.db") as server:
        [thread] = server.client.threads.search(metadata={"graph_id": "steps"})
        assert thread["values"] == {"log": ["first", "hold", "last"]}
        assert "cannot listen" in complaint(tmp_path, TARGETS[0], "--port", server.port)


@pytest.mark.long
def test_mounted_under_a_prefix_a_stream_rejoins_by_itself(tmp_path, gate):
    command = [sys.executable, "-m", "tests.server.mounted"]
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        Served(tmp_path, command=command, env=env) as server,
        get_sync_client(url=f"{server.url}/agents", api_key="sesame") as client,
    ):
        assert server.http.get("/").text == "home"
        assert server.http.get("/agents/ok").status_code == 200
        assert server.http.get("/agents/info").status_code == 401
        thread = client.threads.create(thread_id="a/b")["thread_id"]
        stream = client.runs.stream(thread, "steps", input={"gate": gate.path})
        parts = [next(stream) for _ in range(3)]
        server.kill()
        server.start()
        gate.open()
        parts += stream
        assert parts[-1].data["log"] == ["first", "hold", "last"]
        assert [int(part.id) for part in parts] == list(range(1, len(parts) + 1))


@asynccontextmanager
async def in_process(server, peer="127.0.0.1"):
    transport = httpx.ASGITransport(server, client=(peer, 1))
    async with (
        server.lifespan(),
        httpx.AsyncClient(transport=transport, base_url="http://localhost") as http,
    ):
        yield http


def ask_in_process(server, method, path, peer="127.0.0.1", **options):
    async def main():
        async with in_process(server, peer) as http:
            return await http.request(method, path, **options)

    return asyncio.run(main())


def test_a_run_is_executed_though_the_outer_app_cancels_its_request(tmp_path):
    async def main():
        async with in_process(Server({"steps": graphs.steps}, db=tmp_path / "a.db")) as http:
            await http.post("/threads", json={"thread_id": "t"})
            with closing(sqlite3.connect(tmp_path / "a.db")) as other:
                other.execute("BEGIN IMMEDIATE")
                body = {"assistant_id": "steps", "input": {}}
                request = asyncio.create_task(http.post("/threads/t/runs", json=body))
                await asyncio.wait([request], timeout=0.2)
                request.cancel()
            await asyncio.wait([request])
            while (await http.get("/threads/t")).json()["status"] == "busy":
                await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_an_item_without_a_ttl_gets_the_stores_default(tmp_path):
    with SqliteStore.from_conn_string(tmp_path / "own.db", ttl={"default_ttl": 1e-9}) as store:
        server = Server({"steps": graphs.steps.compile(store=store)}, db=tmp_path / "a.db")
        item = {"namespace": ["a"], "key": "k", "value": {}}
        assert ask_in_process(server, "PUT", "/store/items", json=item).status_code == 204
        assert store.sweep_ttl() == 1


def test_an_app_without_a_token_is_for_its_own_machine(tmp_path):
    server = Server({"steps": graphs.steps}, db=tmp_path / "a.db")
    body = {"assistant_id": "steps", "input": {}}
    assert ask_in_process(server, "GET", "/info", peer="192.0.2.1").status_code == 403
    assert ask_in_process(server, "POST", "/runs/wait", json=body).json()["log"]


def test_an_unexpected_error_shows_only_its_type(tmp_path, caplog):
    class Broken(InMemoryStore):
        async def abatch(self, operations):
            raise KeyError("secret")

    server = Server({"steps": graphs.steps.compile(store=Broken())}, db=tmp_path / "a.db")
    answer = ask_in_process(server, "GET", "/store/items?namespace=a&key=b")
    assert answer.status_code == 500
    assert answer.json() == {"detail": "The server met a KeyError. Its log has the details."}
    assert "secret" in caplog.text


def test_mistakes_in_making_an_app(tmp_path):
    with pytest.raises(ValueError, match="queued_runs"):
        ServerLimits(queued_runs=0)
    with pytest.raises(TypeError, match="'agent' is neither"):
        ask_in_process(Server({"agent": 42}, db=tmp_path / "a.db"), "GET", "/ok")
