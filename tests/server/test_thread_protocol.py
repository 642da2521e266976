"""`threads.stream`: commands and subscriptions. js/ has the tests of `@langchain/react`."""

import asyncio
import json

import pytest
from langgraph_sdk import get_client

from tests.server.serving import PATIENCE, eventually, join

pytestmark = pytest.mark.filterwarnings("ignore:`client.threads.stream:DeprecationWarning")

EVERYTHING = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints"]
EVERYTHING += ["tasks", "custom"]


def command(client, thread, method, **params):
    body = {"id": 7, "method": method, "params": params}
    answer = client.http.post(f"/threads/{thread}/commands", json=body)
    assert answer["id"] == 7
    return answer


def until_the_end(server, thread, channels=EVERYTHING, **options):
    body, events = {"channels": [*channels, "lifecycle"], **options}, []
    with server.http.stream("POST", f"/threads/{thread}/stream/events", json=body) as answer:
        for line in answer.iter_lines():
            if line.startswith("data: "):
                events.append(event := json.loads(line[6:]))
                told = event["params"]
                if (event["method"], told["namespace"]) == ("lifecycle", []) and (
                    told["data"]["event"] != "running"
                ):
                    return events
    raise AssertionError(f"The stream ended after {events}")


def data_of(events, method):
    return [each["params"]["data"] for each in events if each["method"] == method]


def with_stream(server, scenario, *thread, assistant):
    async def main():
        async with (
            get_client(url=server.url, api_key=None) as client,
            client.threads.stream(*thread, assistant_id=assistant) as stream,
        ):
            return await scenario(stream)

    return asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_tokens_and_tool_calls(server):
    async def scenario(stream):
        await stream.run.start(input={"messages": "add"})
        parts = [part async for part in stream.interleave_projections(["messages", "tool_calls"])]
        assert [kind for kind, _ in parts] == ["messages", "tool_calls", "messages"]
        calling, call, answering = (each for _, each in parts)
        [asked] = (await calling.output).tool_calls
        assert (asked["id"], asked["name"], asked["args"]) == ("c1", "add", {"a": 1, "b": 2})
        assert (call.name, call.input, (await call.output)["content"]) == (
            "add",
            asked["args"],
            "3",
        )
        assert [token async for token in answering.text] == ["It ", "is ", "3"]

    with_stream(server, scenario, assistant="agent")


def test_each_turn_on_a_thread_gets_its_own_output(server, thread):
    async def scenario(stream):
        await stream.run.start(input={})
        return len((await stream.output)["log"])

    assert [with_stream(server, scenario, thread, assistant="steps") for _ in range(2)] == [3, 6]


def test_an_interrupt_is_answered_and_an_error_raised(server):
    async def answering(stream):
        await stream.run.start(input={})
        while not stream.interrupts:
            await asyncio.sleep(0.01)
        assert stream.interrupts[0]["value"] == {"question": "Go on?"}
        await stream.run.respond("yes")
        return await stream.output

    async def failing(stream):
        await stream.run.start(input={})
        with pytest.raises(RuntimeError, match="ValueError: no luck"):
            await stream.output

    assert with_stream(server, answering, assistant="nested")["log"] == ["first", "yes", "last"]
    with_stream(server, failing, assistant="failing")


def test_subscriptions_agree_on_ids_and_go_on_from_a_seq(server, client, thread):
    command(client, thread, "run.start", assistant_id="nested_steps", input={"count": 1})
    events = until_the_end(server, thread)
    ids, seqs = ([each[key] for each in events] for key in ("event_id", "seq"))
    assert len(set(ids)) == len(ids) and seqs == sorted(seqs) and seqs[-1] < 2**53
    assert [each["event"] for each in data_of(events, "lifecycle")] == [
        *("running", "started", "completed", "completed")
    ]
    assert data_of(events, "custom") == [{"payload": {"at": "first"}}]

    def ids_of(*arguments, **options):
        return [each["event_id"] for each in until_the_end(server, thread, *arguments, **options)]

    assert ids_of(since=seqs[9]) == [id for id, seq in zip(ids, seqs, strict=True) if seq > seqs[9]]
    root = [each for each in events if not each["params"]["namespace"]]
    wanted = [each["event_id"] for each in root if each["method"] in ("updates", "lifecycle")]
    assert ids_of(["updates"], namespaces=[[]], depth=0) == wanted
    inner = until_the_end(server, thread, ["updates"], namespaces=[[], ["inner"]], depth=0)
    assert [each["node"] for each in data_of(inner, "updates")] == [
        "first",
        "hold",
        "last",
        "inner",
    ]

    # Each state comes just after the checkpoint that holds it.
    before = [root[at - 1] for at, each in enumerate(root) if each["method"] == "values"]
    history = [each["checkpoint_id"] for each in client.threads.get_history(thread)]
    assert [each["id"] for each in data_of(before, "checkpoints")] == history[1::-1]


def test_a_run_that_was_started_another_way_is_told_too(server, client, thread):
    client.runs.wait(thread, "asking", input={})
    events = until_the_end(server, thread)
    assert [each["method"] for each in events[1:]] == ["values", "input.requested", "lifecycle"]


def test_input_for_a_thread_that_asks_is_its_answer(client, thread):
    client.runs.wait(thread, "asking", input={})
    wrong = command(client, thread, "input.respond", interrupt_id="other", response=1)
    assert (wrong["type"], wrong["error"]) == ("error", "no_such_interrupt")
    run = command(client, thread, "run.start", assistant_id="asking", input="yes")["result"]
    assert join(client, run)["log"] == ["first", "yes", "last"]


def test_the_state_commands(client, thread):
    client.runs.wait(thread, "steps", input={"count": 1})
    state = command(client, thread, "state.get", namespace=[], keys=["count"])["result"]
    newest, older = command(client, thread, "state.listCheckpoints", limit=2)["result"][
        "checkpoints"
    ]
    assert (state["values"], state["checkpoint"]["id"]) == ({"count": 1}, newest["id"])
    command(client, thread, "state.fork", checkpoint_id=older["id"])
    eventually(lambda: len(client.runs.list(thread, status="success")) == 2)
    assert client.threads.get_state(thread)["values"]["log"] == ["first", "hold", "last"]
    assert command(client, thread, "input.inject")["error"] == "not_supported"
