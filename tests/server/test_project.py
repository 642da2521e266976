"""The keys of langgraph.json, and a run's settings."""

import pytest

from tests.server.serving import refused


def said(tenant, graph="echo", thread=None, **options):
    options = options if "command" in options else {"input": {}} | options
    return tenant.client.runs.wait(thread, graph, **options)["log"][-1]


def test_context_and_configurable_fill_each_other(ann):
    assert said(ann)["model"] == ["small", None]
    assert said(ann, context={"model": "a"})["model"] == ["a", "a"]
    assert said(ann, config={"configurable": {"model": "b", "more": 1}})["model"] == ["b", "b"]


def test_a_run_overrides_its_assistant(ann):
    assistant = ann.client.assistants.create("echo", context={"model": "a"})["assistant_id"]
    assert said(ann, assistant)["model"] == ["a", "a"]
    assert said(ann, assistant, config={"configurable": {"model": "b"}})["model"] == ["b", "b"]


def test_a_resume_keeps_the_paused_runs_context(ann):
    thread = ann.thread()
    ann.client.runs.wait(thread, "asking", input={}, context={"model": "a"})
    assert said(ann, "asking", thread, command={"resume": 1})["model"] == ["a", "a"]
    assert said(ann, "echo", thread)["model"] == ["small", None]


def test_a_factory_is_called_for_each_run_on_its_loop(ann):
    for model in "ab":
        assert said(ann, "by_config", context={"model": model}) == [model, True]
    assert said(ann, "by_runtime", context={"model": "c"}) == ["threads.create_run", ann.name, "c"]


@pytest.mark.parametrize("graph", ["managed", "managed_async"])
def test_a_context_manager_is_open_for_just_its_run(ann, graph):
    thread = ann.thread()
    assert [said(ann, graph, thread) for _ in range(2)] == [1, 1]
    assert ann.client.threads.get_state(thread)["values"] == {"log": [1, 1]}
    assert len(ann.client.assistants.get_graph(graph)["nodes"]) == 3


def test_descriptions_and_the_default_ttl(ann):
    assert ann.client.assistants.get("echo")["description"] == "Says what it was given."
    assert ann.client.threads.get(ann.thread(), include=["ttl"])["ttl"]["ttl_minutes"] == 1440


def test_the_store_has_its_index(ann):
    for text in ("a cat", "a dog"):
        ann.client.store.put_item(["pets"], text, {"text": text})
    found = ann.client.store.search_items(["pets"], query="dog")["items"]
    assert [(item["key"], item["score"] > 0.9) for item in found] == [
        ("a dog", True),
        ("a cat", False),
    ]


def test_the_apps_middleware_and_cors(ann):
    assert ann.http.get("/ok").headers["x-shop"] == "open"
    headers = ann.http.get("/hello", headers={"origin": "https://app.example"}).headers
    assert headers["access-control-allow-origin"] == "https://app.example"
    assert headers["access-control-allow-credentials"] == "true"
    with refused(403, "--cors"):
        ann.client.threads.search(headers={"origin": "https://other.example"})
