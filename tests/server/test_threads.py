import uuid
from urllib.parse import quote, unquote

import pytest
from starlette.testclient import TestClient

from foldgraph.server import Server
from tests.server.serving import log_of, refused


def ids(threads):
    return [each["thread_id"] for each in threads]


def test_create_get_update_delete(client):
    thread = client.threads.create(metadata={"a": 1})
    name = thread["thread_id"]
    assert (thread["status"], thread["metadata"], thread["values"]) == ("idle", {"a": 1}, None)
    assert client.threads.get(name) == thread
    assert client.threads.create(thread_id=name, if_exists="do_nothing") == thread
    with refused(409, name):
        client.threads.create(thread_id=name)
    assert client.threads.update(name, metadata={"b": 2})["metadata"] == {"a": 1, "b": 2}
    assert client.threads.update(name, metadata={"b": 3}, return_minimal=True) is None
    assert (client.threads.get_state(name)["values"], client.threads.get_history(name)) == ({}, [])
    client.threads.delete(name)
    for call in (client.threads.get, client.threads.delete, client.threads.get_state):
        with refused(404, name):
            call(name)


@pytest.mark.parametrize("name", ["a/b", "100%", "%2F", "名前 ?#&", "'; --", "x/runs"])
def test_any_text_is_an_id(client, name):
    assert client.threads.create(thread_id=name)["thread_id"] == name
    assert client.runs.wait(name, "steps", input={})["log"] == log_of(client, name)
    assert client.threads.get(name)["thread_id"] == name


def test_search(client):
    mine = {"owner": {"id": str(uuid.uuid4())}}
    made = ids(client.threads.create(metadata=mine) for _ in range(3))
    client.runs.wait(made[1], "asking", input={"count": 7})
    client.runs.wait(made[0], "steps", input={})

    def search(**options):
        return ids(client.threads.search(metadata=mine, **options))

    assert search() == made[::-1]
    assert search(sort_order="asc", limit=1, offset=1) == [made[1]]
    assert search(sort_by="thread_id", sort_order="asc") == sorted(made)
    assert search(sort_by="updated_at") == made
    assert search(status="interrupted") == search(values={"count": 7}) == [made[1]]
    assert search(ids=made[:1]) == made[:1]
    assert ids(client.threads.search(metadata=mine | {"graph_id": "asking"})) == [made[1]]
    assert client.threads.count(metadata=mine, status="idle") == 2
    assert client.threads.search(ids=made[1:2], select=["values"]) == [
        {"values": {"log": ["first"], "count": 7}}
    ]


def test_history_and_earlier_states(client, thread):
    client.runs.wait(thread, "steps", input={})
    history = client.threads.get_history(thread)
    assert [each["next"] for each in history] == [[], ["last"], ["hold"], ["first"], ["__start__"]]
    assert history[0] == client.threads.get_state(thread)
    assert [s["parent_checkpoint"] for s in history] == [s["checkpoint"] for s in history[1:]] + [
        None
    ]
    place = history[1]["checkpoint"]
    for before in (place, place["checkpoint_id"]):
        assert client.threads.get_history(thread, before=before, limit=2) == history[2:4]
    assert client.threads.get_history(thread, metadata={"source": "input"}) == history[-1:]
    for named in ({"checkpoint": place}, {"checkpoint_id": place["checkpoint_id"]}):
        assert client.threads.get_state(thread, **named)["values"] == {"log": ["first", "hold"]}
    with refused(404, "nothing"):
        client.threads.get_state(thread, checkpoint_id="nothing")


def test_an_edit_and_a_fork(client, thread):
    client.runs.wait(thread, "steps", input={})
    client.threads.update_state(thread, {"log": ["edit"]})
    assert log_of(client, thread) == ["first", "hold", "last", "edit"]
    place = next(s for s in client.threads.get_history(thread) if s["next"] == ["hold"])
    edit = {"as_node": "hold", "checkpoint": place["checkpoint"]}
    fork = client.threads.update_state(thread, {"log": ["fork"]}, **edit)["checkpoint"]
    assert client.threads.get(thread)["status"] == "interrupted"
    assert client.runs.wait(thread, "steps", checkpoint=fork) == {"log": ["first", "fork", "last"]}
    with refused(422, "nowhere"):
        client.threads.update_state(thread, {}, as_node="nowhere")
    with refused(422, "log"):
        client.threads.update_state(thread, {"log": 1})


def test_a_subgraphs_state(client, thread):
    client.runs.wait(thread, "nested", input={})
    [task] = client.threads.get_state(thread, subgraphs=True)["tasks"]
    assert (task["state"]["values"], task["state"]["next"]) == ({"log": ["first"]}, ["ask"])
    [task] = client.threads.get_state(thread)["tasks"]
    assert client.threads.get_state(thread, checkpoint=task["checkpoint"])["next"] == ["ask"]
    assert client.threads.get_history(thread, checkpoint=task["checkpoint"])[0]["next"] == ["ask"]


def test_a_thread_starts_with_given_steps(client):
    steps = [{"updates": [{"values": {"log": ["given"]}, "as_node": "first"}]}]
    thread = client.threads.create(graph_id="steps", supersteps=steps)
    assert client.runs.wait(thread["thread_id"], "steps")["log"] == ["given", "hold", "last"]
    steps.append({"updates": [{"values": {}, "as_node": "nowhere"}]})
    with refused(422, "nowhere"):
        client.threads.create(thread_id="half made", graph_id="steps", supersteps=steps)
    with refused(404):
        client.threads.get("half made")


def test_a_thread_without_a_graph_cannot_be_edited(client, thread):
    with refused(409, "graph_id"):
        client.threads.update_state(thread, {"log": []})


def test_a_copy_goes_its_own_way(client):
    thread = client.threads.create(metadata={"a": 1})["thread_id"]
    client.runs.wait(thread, "asking", input={})
    copy = client.threads.copy(thread)
    assert (copy["status"], copy["metadata"]) == (
        "interrupted",
        client.threads.get(thread)["metadata"],
    )
    answered = client.runs.wait(copy["thread_id"], "asking", command={"resume": 1})
    assert (answered["log"], log_of(client, thread)) == (["first", 1, "last"], ["first"])


def test_pruning_history_keeps_the_question(client, thread):
    client.runs.wait(thread, "nested", input={})
    assert client.threads.prune([thread, "none"], strategy="keep_latest") == {"pruned_count": 1}
    assert len(client.threads.get_history(thread)) == 1
    assert client.runs.wait(thread, "nested", command={"resume": 1})["log"] == ["first", 1, "last"]


def test_select_and_extract(client, thread):
    client.runs.wait(thread, "steps", input={"count": 2})
    paths = {"last": "values.log[-1]", "graph": "metadata.graph_id", "none": "values.log[9].x"}
    [found] = client.threads.search(ids=[thread], select=["status"], extract=paths)
    assert found == {
        "status": "idle",
        "extracted": {"last": "last", "graph": "steps", "none": None},
    }
    state = client.threads.get_state(thread, select=["next", "values.count"])
    assert state == {"next": [], "values": {"count": 2}}
    with refused(422, "colour"):
        client.threads.search(ids=[thread], select=["colour"])


@pytest.mark.parametrize("form", ["user:ID@example.com", "auth0|ID", ' "a b" <ID> [^`{}] '])
def test_an_id_survives_on_run_created(client, form):
    name, created = form.replace("ID", uuid.uuid4().hex), []
    client.runs.wait(name, "steps", input={}, if_not_exists="create", on_run_created=created.append)
    assert created[0]["thread_id"] == name


@pytest.mark.parametrize("start", ["a\r\nx-more: 1", "ø日本", "a/runs/b?c#d%41\\"])
def test_what_a_header_cannot_carry_of_an_id_is_escaped(server, start):
    name = start + uuid.uuid4().hex
    body = {"assistant_id": "steps", "input": {}, "if_not_exists": "create"}
    answer = server.http.post(f"/threads/{quote(name, safe='')}/runs", json=body)
    place = answer.headers["content-location"]
    assert unquote(place.split("/")[2]) == name
    assert server.http.get(place).json()["thread_id"] == name


def test_a_search_is_the_same_whether_its_metadata_is_common_or_rare(monkeypatch, tmp_path):
    monkeypatch.setattr("foldgraph._runs.labels._COMMON", 3)
    with TestClient(Server({}, db=tmp_path / "a.db"), base_url="http://localhost") as http:
        for n in range(8):
            metadata = {"all": True, "odd": n % 2, "half": n // 4, "own": n}
            http.post("/threads", json={"thread_id": str(n), "metadata": metadata})
        for wanted, found in (
            ({"odd": 1, "half": 0}, ["3", "1"]),
            ({"all": True, "own": 5}, ["5"]),
        ):
            assert ids(http.post("/threads/search", json={"metadata": wanted}).json()) == found
            assert http.post("/threads/count", json={"metadata": wanted}).json() == len(found)
