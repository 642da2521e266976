import uuid

from tests.server.serving import GRAPHS, refused


def test_health(server):
    assert server.http.get("/ok").json() == {"ok": True}
    assert server.http.get("/info").json()["server"] == "foldgraph"


def test_each_graph_is_an_assistant(client):
    own = {"metadata": {"created_by": "system"}}
    found = client.assistants.search(**own, limit=100, sort_by="name", sort_order="asc")
    assert [each["graph_id"] for each in found] == sorted(GRAPHS)
    assert client.assistants.count(**own) == len(GRAPHS)
    assert client.assistants.search(limit=2, response_format="object")["next"] == "2"
    [steps] = client.assistants.search(graph_id="steps", metadata={"created_by": "system"})
    assert client.assistants.get(steps["assistant_id"]) == client.assistants.get("steps") == steps
    assert client.assistants.search(name="FAIL", select=["name"]) == [{"name": "failing"}]
    assert client.runs.wait(None, steps["assistant_id"], input={})["log"]
    with refused(409, "cannot be changed"):
        client.assistants.delete("steps")


def test_an_assistant_has_versions(client):
    assistants, mine = client.assistants, {"team": uuid.uuid4().hex}
    first = assistants.create("introspecting", context={"user": "ann"}, metadata=mine, name="Één")
    name = first["assistant_id"]

    def user():
        return client.runs.wait(None, name, input={})["log"][0]["user"]

    second = assistants.update(name, context={"user": "bob"}, metadata={"more": 1})
    assert (second["version"], second["metadata"], user()) == (2, mine | {"more": 1}, "bob")
    assert assistants.search(metadata=mine, name="éÉN") == [second]
    assert (assistants.set_latest(name, 1)["version"], user()) == (1, "ann")
    assert assistants.search(metadata=mine | {"more": 1}) == []
    assert assistants.update(name, name="third")["version"] == 3
    assert [each["version"] for each in assistants.get_versions(name)] == [3, 2, 1]
    with refused(404, "version 9"):
        assistants.set_latest(name, 9)
    with refused(409, "exists"):
        assistants.create("steps", assistant_id=name)
    assert assistants.create("steps", assistant_id=name, if_exists="do_nothing")["name"] == "third"

    thread = client.runs.create(None, name, input={}, on_completion="keep")["thread_id"]
    client.crons.create(name, schedule="0 0 1 1 *")
    assistants.delete(name, delete_threads=True)
    assert client.threads.search(ids=[thread]) == client.crons.search(assistant_id=name) == []
    with refused(404, name):
        assistants.get(name)


def test_shapes_and_schemas(client):
    edges = [(e["source"], e["target"]) for e in client.assistants.get_graph("failing")["edges"]]
    assert set(edges) == {("__start__", "first"), ("first", "explode"), ("explode", "__end__")}
    for xray in (True, 1):
        nodes = client.assistants.get_graph("nested", xray=xray)["nodes"]
        assert "inner:ask" in [node["id"] for node in nodes]
    schemas = client.assistants.get_schemas("introspecting")
    for kind in ("input", "output", "state"):
        assert schemas[f"{kind}_schema"]["properties"]["count"]["type"] == "integer"
    assert list(schemas["context_schema"]["properties"]) == ["user"]
    assert "messages" in client.assistants.get_schemas("chat")["state_schema"]["properties"]
    assert list(client.assistants.get_subgraphs("nested", recurse=True)) == ["inner"]
    assert list(client.assistants.get_subgraphs("nested", namespace="inner")) == ["inner"]


def test_the_store(client):
    store, top = client.store, uuid.uuid4().hex
    for number, space in enumerate("aab"):
        store.put_item([top, space], f"k/{number}", {"number": number})
    item = store.get_item([top, "a"], "k/1")
    assert (item["namespace"], item["key"], item["value"]) == ([top, "a"], "k/1", {"number": 1})
    assert len(store.search_items([top])["items"]) == 3
    assert len(store.search_items([top], limit=2, offset=2)["items"]) == 1
    [found] = store.search_items([top], filter={"number": {"$gt": 1}})["items"]
    assert found["key"] == "k/2"
    assert store.list_namespaces(prefix=[top])["namespaces"] == [[top, "a"], [top, "b"]]
    assert store.list_namespaces(prefix=[top], suffix=["b"])["namespaces"] == [[top, "b"]]
    assert store.list_namespaces(prefix=[top], max_depth=1)["namespaces"] == [[top]]
    store.delete_item([top, "a"], "k/1")
    with refused(404, "k/1"):
        store.get_item([top, "a"], "k/1")
    with refused(422, "query", "index"):
        store.search_items([top], query="meaning")
    with refused(422, "index"):
        store.put_item([top], "k", {}, index=["text"])


def test_graphs_share_the_store_unless_they_bring_one(client):
    client.store.put_item(["notes"], "known", {"from": "a client"})
    assert client.runs.wait(None, "remembering", input={})["log"] == [{"from": "a client"}]
    assert client.store.get_item(["notes"], "written")["value"] == {"by": "remember"}
    assert client.runs.wait(None, "own_store", input={})["log"] == [{"from": "its own store"}]
