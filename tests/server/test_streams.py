import json
import uuid
from contextlib import contextmanager
from itertools import takewhile

import pytest

from tests.server.serving import eventually, join, refused, status_of
from tests.server.tenants import tables_holding


def named(parts):
    return [(part.event, part.data) for part in parts if part.event != "metadata"]


def test_modes_come_in_the_graphs_order(client, thread):
    modes = ["values", "updates", "custom"]
    parts = list(client.runs.stream(thread, "asking", input={"log": []}, stream_mode=modes))
    [run], [question] = client.runs.list(thread), client.threads.get_state(thread)["interrupts"]
    assert parts[0][:2] == ("metadata", {"run_id": run["run_id"], "attempt": 1})
    assert named(parts) == [
        ("values", {"log": []}),
        ("custom", {"at": "first"}),
        ("updates", {"first": {"log": ["first"]}}),
        ("values", {"log": ["first"]}),
        ("updates", {"__interrupt__": [question]}),
        ("values", {"log": ["first"], "__interrupt__": [question]}),
    ]


def test_tokens(client, thread):
    given = {"messages": [{"role": "user", "content": "héllo\n世界"}]}
    parts = named(client.runs.stream(thread, "chat", input=given, stream_mode="messages-tuple"))
    assert {(name, data[1]["langgraph_node"]) for name, data in parts} == {("messages", "reply")}
    tokens = [data[0] for _, data in parts]
    asked, said = client.threads.get_state(thread)["values"]["messages"]
    assert (asked["type"], said["type"]) == ("human", "ai")
    assert len(tokens) > 3
    assert (
        "".join(token["content"] for token in tokens) == said["content"] == "You said héllo\n世界"
    )
    assert {token["id"] for token in tokens} == {said["id"]}


def test_a_subgraphs_events_carry_its_namespace(client, thread):
    options = {"stream_mode": "updates", "stream_subgraphs": True}
    name, data = named(client.runs.stream(thread, "nested", input={}, **options))[0]
    assert name.startswith("updates|inner:")
    assert data == {"first": {"log": ["first"]}}


def test_the_second_version_of_the_clients_parts(client, thread):
    *_, last = client.runs.stream(thread, "asking", input={}, version="v2")
    assert (last["type"], last["data"]) == ("values", {"log": ["first"]})
    assert last["interrupts"][0]["value"] == {"question": "Go on?"}


def test_no_mode_shows_internal_keys(client, thread):
    modes = ["tasks", "checkpoints", "debug", "tools", "messages-tuple"]
    parts = named(client.runs.stream(thread, "chat", input={"messages": "hi"}, stream_mode=modes))
    assert {name for name, _ in parts} == {"tasks", "checkpoints", "debug", "messages"}
    assert "__foldgraph" not in json.dumps(parts)


def test_brief_tasks_leave_the_state_out(client, thread):
    start, end, *_ = named(client.runs.stream(thread, "steps", input={}, stream_mode="tasks-brief"))
    assert start == ("tasks", {"id": start[1]["id"], "name": "first"})
    assert end == ("tasks", start[1] | {"result": None})


def test_rejoining_goes_on_after_the_last_event(client, thread, gate):
    given, modes = {"gate": gate.path}, ["updates", "custom"]
    stream = client.runs.stream(thread, "steps", input=given, stream_mode=modes)
    before = [next(stream), next(stream)]
    stream.close()
    run_id = before[0].data["run_id"]
    stream = client.runs.join_stream(thread, run_id, last_event_id=before[-1].id)
    after = [next(stream)]
    gate.open()
    after += stream
    assert [part.id for part in before + after] == ["1", "2", "3", "4", "5"]
    assert list(client.runs.join_stream(thread, run_id)) == before + after
    assert list(client.runs.join_stream(thread, run_id, last_event_id="-1")) == before + after
    assert list(client.runs.join_stream(thread, run_id, last_event_id="5")) == []
    only = client.runs.join_stream(thread, run_id, stream_mode="custom")
    assert named(only) == [("custom", {"at": "first"})]
    with refused(422, "Last-Event-ID"):
        list(client.runs.join_stream(thread, run_id, last_event_id="1-0"))


@pytest.mark.parametrize(("count", "size"), [(1500, 0), (12, 100_000)])
def test_many_events_arrive_once_and_in_order(client, thread, count, size):
    given = {"count": count, "size": size}
    live = list(client.runs.stream(thread, "flooding", input=given, stream_mode="custom"))
    assert [part.data["number"] for part in live[1:]] == list(range(count))
    assert list(client.runs.join_stream(thread, live[0].data["run_id"])) == live


@pytest.mark.parametrize("kind", ["stream", "wait"])
@pytest.mark.parametrize("choice", ["cancel", "continue"])
def test_on_disconnect(server, client, thread, gate, kind, choice):
    body = {"assistant_id": "steps", "input": {"gate": gate.path}, "on_disconnect": choice}
    with server.http.stream("POST", f"/threads/{thread}/runs/{kind}", json=body):
        gate.reached()
    [run] = client.runs.list(thread)
    if choice == "cancel":
        eventually(lambda: status_of(client, run) == "interrupted")
    gate.open()
    assert len(join(client, run)["log"]) == (1 if choice == "cancel" else 3)


def test_a_reader_that_joined_may_cancel_by_leaving(client, thread, gate):
    run = client.runs.create(thread, "steps", input={"gate": gate.path})
    stream = client.runs.join_stream(thread, run["run_id"], cancel_on_disconnect=True)
    next(stream)
    stream.close()
    eventually(lambda: status_of(client, run) == "interrupted")


def test_the_mode_messages_sends_each_message_as_far_as_it_has_got(client, thread):
    parts = named(
        client.runs.stream(thread, "agent", input={"messages": "?"}, stream_mode="messages")
    )
    whole = [data[0] for name, data in parts if name != "messages/metadata"]
    assert [each["type"] for name, [each] in parts if name == "messages/complete"] == ["tool"]
    assert list(dict.fromkeys(each["content"] for each in whole)) == [
        "",
        "3",
        "It ",
        "It is ",
        "It is 3",
    ]
    assert whole[1]["tool_calls"][0]["args"] == {"a": 1, "b": 2}
    assert len([name for name, _ in parts if name == "messages/metadata"]) == 3


def test_the_modes_tools_and_events(client, thread):
    modes = ["tools", "events", "updates"]
    parts = named(client.runs.stream(thread, "agent", input={"messages": "?"}, stream_mode=modes))
    start, end = (data for name, data in parts if name == "tools")
    call = {"toolCallId": "c1", "name": "add"}
    assert start == call | {"event": "on_tool_start", "input": {"a": 1, "b": 2}}
    assert (end["event"], end["name"], end["output"]["content"]) == ("on_tool_end", "add", "3")
    events = {data["event"] for name, data in parts if name == "events"}
    assert events >= {"on_chain_start", "on_chat_model_stream", "on_tool_end"}
    assert [[*data] for name, data in parts if name == "updates"] == [
        ["model"],
        ["tools"],
        ["model"],
    ]


def test_a_background_run_is_joined_in_any_mode(client, thread):
    run = client.runs.create(thread, "agent", input={"messages": "?"})
    for mode in (
        "values",
        "updates",
        "messages-tuple",
        "messages",
        "tools",
        "tasks",
        "checkpoints",
    ):
        parts = named(client.runs.join_stream(thread, run["run_id"], stream_mode=mode))
        assert {name.partition("/")[0] for name, _ in parts} == {mode.partition("-")[0]}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_stored_state_refers_to_its_checkpoint_and_reads_the_same(server, thread, durability):
    client, text = server.client, uuid.uuid4().hex * 20
    options = {"stream_mode": ["values", "debug"], "durability": durability}
    client.runs.wait(thread, "asking", input={"log": [text]})
    for given in ({"input": {}}, {"command": {"resume": 1, "update": {"log": ["edit"]}}}):
        live = list(client.runs.stream(thread, "asking", **given, **options))
        assert list(client.runs.join_stream(thread, live[0].data["run_id"])) == live
        assert text in str(live[-1].data) + str(live[-2].data)


def test_the_events_of_a_conversation_do_not_hold_its_state(server, client, thread):
    client.threads.update(thread, metadata={"graph_id": "steps"})
    client.threads.update_state(thread, {"log": [(text := uuid.uuid4().hex) * 20]}, as_node="last")
    assert text in str(list(client.runs.stream(thread, "steps", input={}))[-1].data)
    assert "foldgraph_run_events" not in tables_holding(server.db, text)


def test_a_thread_is_followed_over_its_runs(client, thread):
    client.runs.wait(thread, "steps", input={"log": ["before"]})
    modes = ["run_modes", "state_update"]
    with server_stream(client, thread, modes) as lines:
        runs = [client.runs.create(thread, "steps", input={}, stream_mode="custom") for _ in "ab"]
        seen = list(takewhile(lambda line: line != "id: 3-end", lines))
        assert "event: state_update" in seen or "event: state_update" in lines
    assert seen.count("event: custom") == 2
    again = client.threads.join_stream(thread, last_event_id="2-end")
    assert next(iter(again)).data["run_id"] == runs[1]["run_id"]


@contextmanager
def server_stream(client, thread, modes):
    """The SDK connects only when it is first read from."""
    path = f"/threads/{thread}/stream"
    with client.http.client.stream("GET", path, params={"stream_mode": modes}) as answer:
        yield answer.iter_lines()
