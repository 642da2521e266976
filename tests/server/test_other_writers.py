"""Threads that the command line writes in a server's database."""

import json
import subprocess

import pytest

from tests.server.serving import FOLDGRAPH, MODES, Served, refused

pytestmark = pytest.mark.long

APP = """
from foldgraph.graph import MessagesState, StateGraph
from foldgraph.types import Send, interrupt

def ask(state):
    return {"answer": interrupt("ok?")}

asking = StateGraph(dict).add_node(ask).set_conditional_entry_point(lambda _: Send("ask", 1))

def other(config):
    return StateGraph(MessagesState).add_node("chat", lambda state: None).set_entry_point("chat")
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def written_to(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "app.py").write_text(APP)
    graphs = {"asking": "./app.py:asking", "other": "./app.py:other"}
    (folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    with MODES[request.param](folder, []) as db, Served(folder, *db) as served:

        def command(*words):
            return subprocess.run([FOLDGRAPH, *words, *db], cwd=folder, capture_output=True)

        served.command = command
        yield served


def paused_by_the_server(client):
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "asking", input={"private": "text"})
    return thread


def test_a_thread_paused_in_a_send_is_listed_with_its_graph(written_to):
    written_to.command("run", "asking", "--thread", "t", "--input", "{}")
    [found] = written_to.client.threads.search(ids=["t"], status="interrupted")
    assert found["metadata"]["graph_id"] == "asking"
    assert written_to.client.threads.get_state("t")["next"] == ["ask"]


def test_a_thread_finished_elsewhere_is_idle(written_to):
    threads = written_to.client.threads
    one, other = (paused_by_the_server(written_to.client) for _ in range(2))
    for thread in (one, other):
        assert threads.get(thread)["status"] == "interrupted"
        written_to.command("run", "asking", "--thread", thread, "--resume", "1")
    assert threads.get(one)["status"] == "idle"
    assert len(threads.search(ids=[other], status="idle")) == 1


def test_deleting_a_thread_takes_its_runs_along(written_to):
    thread = paused_by_the_server(written_to.client)
    assert written_to.command("prune", thread, "--delete", "--yes").returncode == 0
    with refused(404):
        written_to.client.runs.list(thread)


def test_a_failed_run_of_the_wrong_graph_leaves_the_thread_to_its_own(written_to):
    client = written_to.client
    thread = paused_by_the_server(client)
    run = client.runs.create(thread, "other", command={"resume": 1})
    client.runs.join(thread, run["run_id"])
    assert client.runs.get(thread, run["run_id"])["status"] == "error"
    assert client.threads.get(thread)["metadata"]["graph_id"] == "asking"
