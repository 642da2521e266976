"""Secrets, hidden errors and erasure."""

import json
import subprocess
import uuid

import pytest
from starlette.testclient import TestClient

from foldgraph.checkpoint._sql_saver import open_saver
from foldgraph.server import Server
from tests.server import graphs
from tests.server.serving import FOLDGRAPH, eventually, join, refused
from tests.server.tenants import everything_logged, spans, tables_holding

MODES = ["values", "updates", "tasks", "checkpoints", "debug", "tools", "messages-tuple", "events"]


def unique():
    return uuid.uuid4().hex


def all_that_is_told(http, thread):
    runs = http.get(f"/threads/{thread}/runs").json()
    paths = [f"/threads/{thread}{end}" for end in ("", "/state", "/runs")]
    paths += [f"/inspector/threads/{thread}{end}" for end in ("", "/steps/0", "/steps/0/changes")]
    for run in runs:
        paths += [f"/threads/{thread}/runs/{run['run_id']}/{end}" for end in ("join", "stream")]
    answers = [http.get(path) for path in paths]
    answers.append(http.post(f"/threads/{thread}/history", json={}))
    answers.append(http.post("/threads/search", json={"select": ["config", "context"]}))
    assert {answer.status_code for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


@pytest.mark.parametrize("place", ["context", "config"])
def test_a_secret_reaches_the_node_and_nothing_else(project, ann, place):
    key, pin, thread = unique(), unique(), ann.thread()
    settings = {"api_key": key, "pin": pin, "max_tokens": 77}
    options = {place: settings if place == "context" else {"configurable": settings}}
    options |= {"input": {}, "stream_mode": MODES}
    good, bad = (ann.client.runs.create(thread, name, **options) for name in ("echo", "leaking"))
    assert join(ann.client, good)["log"][0]["lengths"] == [32, 32]
    error = join(ann.client, bad)["__error__"]
    assert error["message"].startswith("[secret] and [secret] were refused")
    eventually(lambda: f"Run {bad['run_id']} of thread" in everything_logged(project))

    told = all_that_is_told(ann.http, thread)
    assert '"max_tokens":77' in told
    for secret in (key, pin, f"token-of-{ann.name}"):
        assert secret not in told + everything_logged(project) + json.dumps(spans(project))
        assert tables_holding(project.db, secret) == set()


def test_secrets_that_wait_are_encrypted(project, ann):
    context = {"api_key": (key := unique()), "model": (model := unique())}
    client, thread = ann.client, ann.thread()
    made = [
        client.runs.create(thread, "echo", input={}, context=context, after_seconds=3600),
        client.crons.create("echo", schedule="0 0 1 1 *", input={}, context=context),
        assistant := client.assistants.create("echo", context=context),
    ]
    assert [(model in str(each), key in str(each)) for each in made] == [(True, False)] * 3
    assert (len(tables_holding(project.db, model)), tables_holding(project.db, key)) == (3, set())
    [said] = client.runs.wait(None, assistant["assistant_id"], input={})["log"]
    assert said["lengths"] == [32, 0]


def test_without_a_key_a_secret_is_kept_until_its_run_ends(server, client, thread, gate):
    config = {"configurable": {"provider": {"api_key": (key := unique())}}}
    run = client.runs.create(thread, "steps", input={"gate": gate.path}, config=config)
    gate.reached()
    assert tables_holding(server.db, key) == {"foldgraph_runs"}
    gate.open()
    join(client, run)
    assert tables_holding(server.db, key) == set()


def test_the_database_file_is_its_owners(tmp_path):
    with TestClient(Server({"steps": graphs.steps}, db=tmp_path / "a.db")):
        files = [file for file in tmp_path.iterdir() if file.stat().st_size]
        assert {file.name: file.stat().st_mode & 0o777 for file in files}["a.db"] == 0o600
        assert [file for file in files if file.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("graph", ["failing", "nested_failing"])
def test_the_text_of_an_error_can_be_kept_from_clients(tmp_path, caplog, graph):
    server = Server({graph: getattr(graphs, graph)}, db=tmp_path / "a.db", hide_errors=True)
    with TestClient(server, base_url="http://localhost") as http:
        body = {"assistant_id": graph, "input": {}, "if_not_exists": "create"}
        body |= {"stream_mode": MODES, "stream_subgraphs": True}
        streamed = http.post("/threads/t/runs/stream", json=body).text
        told = all_that_is_told(http, "t") + http.get("/threads/t/state?subgraphs=true").text
    assert '"error":"ValueError"' in streamed
    assert "no luck" not in streamed + told
    assert "no luck" in caplog.text


def talked_thread(client, text, **metadata):
    thread = client.threads.create(metadata={"topic": text, **metadata})["thread_id"]
    join(client, client.runs.create(thread, "asking", input={"log": [text]}, metadata={"a": text}))
    client.runs.create(thread, "steps", input={"log": [text]}, after_seconds=3600)
    client.crons.create_for_thread(thread, "steps", schedule="0 0 1 1 *", input={"log": [text]})
    return thread


@pytest.mark.parametrize("way", ["delete", "prune", "metadata", "saver", "command"])
def test_a_deleted_thread_leaves_no_text_in_any_table(server, client, way):
    text, owner = unique(), unique()
    thread, other = talked_thread(client, text, owner=owner), talked_thread(client, unique())
    assert len(tables_holding(server.db, text)) >= 4
    if way == "delete":
        client.threads.delete(thread)
    elif way == "prune":
        assert client.threads.prune([thread]) == {"pruned_count": 1}
    elif way == "metadata":
        assert client.http.post("/threads/prune", json={"metadata": {"owner": owner}})
    elif way == "saver":
        with open_saver(server.db, create=False) as saver:
            saver.delete_thread(thread)
    else:
        command = [FOLDGRAPH, "prune", "--db", server.db, "--delete", "--yes"]
        subprocess.run([*command, "--metadata", f"owner={owner}"], check=True)
    assert tables_holding(server.db, text) == tables_holding(server.db, thread) == set()
    assert client.threads.get(other)["status"] == "interrupted"


@pytest.mark.parametrize("on_completion", ["delete", "keep"])
def test_an_erasure_by_metadata_finds_the_thread_that_a_run_made(server, client, on_completion):
    text, hers = unique(), {"owner": unique()}
    client.runs.wait(
        None, "steps", input={"log": [text]}, metadata=hers, on_completion=on_completion
    )
    assert client.http.post("/threads/prune", json={"metadata": hers}) == {"pruned_count": 1}
    assert tables_holding(server.db, text) == set()


def test_a_saver_also_deletes_a_thread_that_has_no_checkpoint(server, client):
    thread = client.threads.create(metadata={"topic": (text := unique())})["thread_id"]
    client.runs.create(thread, "steps", input={"log": [text]}, after_seconds=3600)
    with open_saver(server.db, create=False) as saver:
        saver.delete_thread(thread)
    assert tables_holding(server.db, text) == set()


def test_pruning_needs_to_be_told_which(client):
    with refused(422, "thread_ids", "metadata"):
        client.http.post("/threads/prune", json={"metadata": {}})
