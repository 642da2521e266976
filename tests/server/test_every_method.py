"""Every method of the Python SDK is served. One that a new version adds fails here."""

import inspect

import pytest

from tests.server.serving import join

NEVER = "0 0 1 1 *"


@pytest.mark.filterwarnings("ignore:`client.threads.stream:DeprecationWarning")
def test_every_method_of_the_sdk(client):
    called = set()

    class Noting:
        def __init__(self, part):
            self._part = part

        def __getattr__(self, name):
            called.add((self._part, name))
            return getattr(getattr(client, self._part), name)

    parts = sorted(vars(client).keys() - {"http"})
    use(client, **{part: Noting(part) for part in parts})
    assert called == {
        (part, name)
        for part in parts
        for name, _ in inspect.getmembers(getattr(client, part), inspect.ismethod)
        if not name.startswith("_")
    }


def use(client, assistants, crons, runs, store, threads):
    assistant = assistants.create("nested_steps", name="every method")["assistant_id"]
    assert assistants.update(assistant, description="new")["version"] == 2
    assert assistants.set_latest(assistant, 1) == assistants.get(assistant)
    assert len(assistants.get_versions(assistant)) == 2
    assert len(assistants.search(name="every method")) == assistants.count(name="every method") == 1
    assert assistants.get_graph(assistant)["nodes"]
    assert assistants.get_schemas(assistant)["graph_id"] == "nested_steps"
    assert list(assistants.get_subgraphs(assistant)) == ["inner"]

    thread = threads.create(metadata={"by": assistant})["thread_id"]
    assert runs.wait(thread, assistant, input={})["log"]
    assert list(runs.stream(thread, assistant, input={}))
    run = runs.create(thread, assistant, input={})["run_id"]
    assert runs.join(thread, run)["log"] and list(runs.join_stream(thread, run))
    assert runs.get(thread, run) == runs.list(thread)[0]
    runs.cancel(thread, run)
    runs.cancel_many(thread_id=thread, run_ids=[run])
    runs.delete(thread, run)
    assert join(client, *runs.create_batch([{"assistant_id": assistant, "input": {}}]))["log"]

    assert threads.update(thread, metadata={"a": 1}) == threads.get(thread)
    threads.update_state(thread, {"count": 1})
    assert threads.get_state(thread) == threads.get_history(thread)[0]
    assert next(iter(threads.join_stream(thread, last_event_id="-"))).event == "metadata"
    copy = threads.copy(thread)["thread_id"]
    mine = {"by": assistant}
    assert len(threads.search(metadata=mine)) == threads.count(metadata=mine) == 2
    with threads.stream(assistant_id=assistant) as stream:
        stream.run.start(input={})
        assert stream.output["log"]

    cron = crons.create(assistant, schedule=NEVER, input={})["cron_id"]
    crons.create_for_thread(thread, assistant, schedule=NEVER, input={})
    assert crons.update(cron, enabled=False)["next_run_date"] is None
    assert len(crons.search(assistant_id=assistant)) == crons.count(assistant_id=assistant) == 2
    crons.delete(cron)

    store.put_item([thread], "key", {"a": 1})
    assert store.get_item([thread], "key")["value"] == {"a": 1}
    assert store.search_items([thread])["items"]
    assert store.list_namespaces(prefix=[thread])["namespaces"] == [[thread]]
    store.delete_item([thread], "key")

    assert threads.prune([copy]) == {"pruned_count": 1}
    threads.delete(thread)
    assistants.delete(assistant)
