"""What the first release stored opens whole, and its unfinished work is finished."""

import asyncio
import json
from contextlib import closing

import pytest

from foldgraph.cache.sqlite import SqliteCache
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.store.postgres import PostgresStore
from foldgraph.store.sqlite import SqliteStore
from tests.released.conftest import load_into_sqlite
from tests.released.others import CACHED, INDEX, ITEMS, Served, answers, cached_graph
from tests.released.threads import STORIES, SameQuestionTwice, Size, TwoAnswersOfThree, history
from tests.released.write import FIXTURES


def recorded(name):
    """What the release itself read from the dump of this name."""
    return json.loads((FIXTURES / f"{name}.json").read_text())


def open_saver(address):
    return (PostgresSaver if "://" in address else SqliteSaver).from_conn_string(address)


@pytest.mark.parametrize("kind", STORIES, ids=lambda kind: kind.__name__)
def test_a_thread_reads_as_it_did_and_resumes(released, kind):
    with open_saver(released("checkpoints")) as saver:
        story = kind(saver)
        before = history(story)
        assert before == recorded("checkpoints")[kind.__name__]
        assert story.resume() == story.result
        assert sorted(story.done) == story.left
        assert story.graph.get_state(story.config).next == ()
        after = {each["at"][1]: each["values"] for each in history(story)["history"]}
        for old in before["history"][1:]:
            assert after[old["at"][1]] == old["values"]


@pytest.mark.parametrize("kind", STORIES, ids=lambda kind: kind.__name__)
def test_a_pruned_thread_resumes_in_an_async_run(tmp_path, kind):
    with open_saver(load_into_sqlite("checkpoints", tmp_path / "a.db")) as saver:
        story = kind(saver)
        story.invoke = lambda given: asyncio.run(story.graph.ainvoke(given, story.config))
        saver.prune([kind.__name__])
        assert story.resume() == story.result
        assert sorted(story.done) == story.left


@pytest.mark.parametrize("kind", [TwoAnswersOfThree, SameQuestionTwice])
def test_answers_stored_by_position_survive_an_edit(tmp_path, kind):
    with open_saver(load_into_sqlite("checkpoints", tmp_path / "a.db")) as saver:
        story = kind(saver)
        story.graph.update_state(story.config, {"log": ["edit"]})
        assert story.resume() == {"log": ["in", "edit", 1, 2, "yes"]}


def test_the_store(released):
    address = released("store")
    kind = PostgresStore if "://" in address else SqliteStore
    with kind.from_conn_string(address, index=INDEX) as store:
        assert store.sweep_ttl() == 1
        found = store.search(())
        assert {(each.namespace, each.key): each.value for each in found} == ITEMS
        times = {each.key: [str(each.created_at), str(each.updated_at)] for each in found}
        assert times == recorded("store")
        for query, key in [("a", "food"), ("b", "pets"), ("c", "日本")]:
            assert store.search(("users",), query=query)[0].key == key
        assert [each.key for each in store.search((), filter={"count": 2})] == ["pets"]
        store.put(("users", "ann"), "food", {"text": "bb"})
        assert store.search(("users",), query="b")[0].key == "food"


def test_the_cache(tmp_path):
    with closing(SqliteCache(path=load_into_sqlite("cache", tmp_path / "a.db"))) as cache:
        assert cache.get([CACHED]) == {CACHED: ITEMS}
        calls = []
        graph = cached_graph(cache, calls)
        for given in ("in", "other"):
            assert graph.invoke({"log": [given]}) == {"log": [given, Size.LARGE, "after"]}
        assert calls == [["other"]]


def without_additions(new, old):
    """`new`, less the fields that the release did not send."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [without_additions(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_the_server(released):
    served = Served()
    served.gate.set()
    with served.client(released("server")) as client:
        assert without_additions(answers(client), recorded("server")) == recorded("server")
        found = client.post("/threads/search", json={"metadata": {"name": "paused"}}).json()
        assert [(each["thread_id"], each["status"]) for each in found] == [
            ("paused", "interrupted")
        ]

        for run in client.get("/threads/cut/runs").json():
            client.get(f"/threads/cut/runs/{run['run_id']}/join")
        assert [run["status"] for run in client.get("/threads/cut/runs").json()] == ["success"] * 2
        log = client.get("/threads/cut/state").json()["values"]["log"]
        assert log == ["in", "first", "ann", "in", "first", "bob"]

        body = {"assistant_id": "asking", "command": {"resume": "yes"}}
        resumed = client.post("/threads/paused/runs/wait", json=body).json()
        assert resumed == {"log": ["in", "first", "yes"]}
        assert served.done == ["first"]
