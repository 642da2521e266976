import asyncio
import uuid

import pytest
from langgraph_sdk import get_client

from tests.server.serving import eventually, join, log_of, refused, serving, status_of

STEPS = ["first", "hold", "last"]


def test_wait_gives_the_last_state(client, thread):
    created = []
    result = client.runs.wait(thread, "steps", input={"log": ["in"]}, on_run_created=created.append)
    assert result == {"log": ["in", *STEPS]}
    assert [run["run_id"] for run in client.runs.list(thread)] == [created[0]["run_id"]]


def test_a_background_run_is_followed_to_its_end(client, thread, gate):
    run = client.runs.create(thread, "steps", input={"gate": gate.path}, metadata={"by": "me"})
    assert (run["status"], run["metadata"]) == ("pending", {"by": "me"})
    gate.reached()
    assert (status_of(client, run), client.threads.get(thread)["status"]) == ("running", "busy")
    gate.open()
    assert join(client, run)["log"] == STEPS
    assert (status_of(client, run), client.threads.get(thread)["status"]) == ("success", "idle")


def test_each_run_keeps_its_own_result_and_place_in_the_list(client, thread):
    runs = [client.runs.create(thread, graph, input={}) for graph in ("steps", "steps", "failing")]
    join(client, runs[-1])
    assert [join(client, run)["log"] for run in runs[:2]] == [STEPS, STEPS * 2]
    ids = [{"run_id": run["run_id"]} for run in runs]
    assert client.runs.list(thread, select=["run_id"]) == ids[::-1]
    assert client.runs.list(thread, select=["run_id"], limit=1, offset=1) == [ids[1]]
    assert client.runs.list(thread, select=["run_id"], status="error") == [ids[2]]


def test_a_run_needs_no_thread(client):
    assert client.runs.wait(None, "steps", input={}) == {"log": STEPS}
    assert list(client.runs.stream(None, "steps", input={}))[-1].data == {"log": STEPS}
    passing = client.runs.create(None, "steps", input={})
    kept = client.runs.create(None, "steps", input={}, on_completion="keep")
    assert join(client, passing) == join(client, kept) == {"log": STEPS}
    listed = client.threads.search(ids=[passing["thread_id"], kept["thread_id"]])
    assert [each["thread_id"] for each in listed] == [kept["thread_id"]]


def test_a_missing_thread_is_made_only_on_request(client):
    thread = str(uuid.uuid4())
    with refused(404, thread):
        client.runs.create(thread, "steps", input={})
    assert client.runs.wait(thread, "steps", input={}, if_not_exists="create") == {"log": STEPS}


@pytest.mark.parametrize("beside", [{}, {"input": {}}])
@pytest.mark.parametrize("answer", ["yes", False, 0, "", None, {"a": [1]}])
def test_a_question_is_answered(client, thread, answer, beside):
    [question] = client.runs.wait(thread, "asking", input={})["__interrupt__"]
    assert question["value"] == {"question": "Go on?"}
    paused = client.threads.get(thread)
    assert (paused["status"], list(paused["interrupts"].values())) == ("interrupted", [[question]])
    result = client.runs.wait(thread, "asking", command={"resume": answer}, **beside)
    assert result == {"log": ["first", answer, "last"]}


def test_a_command_answers_by_id_edits_and_sends(client, thread):
    [question] = client.runs.wait(thread, "asking", input={})["__interrupt__"]
    command = {"resume": {question["id"]: "yes"}, "update": {"count": 3}}
    assert client.runs.wait(thread, "asking", command=command)["count"] == 3
    result = client.runs.wait(thread, "asking", command={"goto": {"node": "last", "input": {}}})
    assert result["log"] == ["first", "yes", "last", "last"]


@pytest.mark.parametrize("option", [{"interrupt_before": ["last"]}, {"interrupt_after": ["hold"]}])
def test_a_breakpoint_pauses_until_a_run_without_input(client, thread, option):
    assert client.runs.wait(thread, "steps", input={}, **option) == {"log": STEPS[:2]}
    assert client.threads.get(thread)["status"] == "interrupted"
    assert client.runs.wait(thread, "steps", **option) == {"log": STEPS}


@pytest.mark.parametrize("spelling", ["checkpoint", "checkpoint_id", "config"])
def test_a_run_starts_from_a_checkpoint(client, thread, spelling):
    client.runs.wait(thread, "steps", input={})
    place = next(s for s in client.threads.get_history(thread) if s["next"] == ["last"])
    client.runs.wait(thread, "steps", input={"log": ["later"]})
    named = {"checkpoint_id": place["checkpoint_id"]}
    value = named | {"checkpoint": place["checkpoint"], "config": {"configurable": named}}
    assert client.runs.wait(thread, "steps", **{spelling: value[spelling]}) == {"log": STEPS}


def test_a_node_gets_the_config_and_context(client, thread):
    config = {"tags": ["t"], "configurable": {"model": "m", "run_idea": "fine"}}
    options = {"config": config, "context": {"user": "ann"}, "metadata": {"topic": "x"}}
    [told] = client.runs.wait(thread, "introspecting", input={}, **options)["log"]
    [run] = client.runs.list(thread)
    expected = {"model": "m", "user": "ann", "tags": ["t"], "topic": "x", "thread_id": thread}
    expected |= {"run_id": run["run_id"], "graph_id": "introspecting"}
    assert told.items() >= expected.items()


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_durability(client, thread, durability):
    assert client.runs.wait(thread, "steps", input={}, durability=durability) == {"log": STEPS}
    assert len(client.threads.get_history(thread)) == (1 if durability == "exit" else 5)


def test_an_error_fails_the_run_once_and_has_no_traceback(client, thread):
    *_, last = client.runs.stream(thread, "failing", input={})
    assert (last.event, last.data["error"]) == ("error", "ValueError")
    assert last.data["message"].startswith("no luck")
    assert "Traceback" not in last.data["message"]
    [run] = client.runs.list(thread)
    assert (run["status"], client.threads.get(thread)["status"]) == ("error", "error")
    assert join(client, run) == {"__error__": last.data}
    assert log_of(client, thread) == ["first"]
    assert client.threads.get_state(thread)["tasks"][0]["error"] == "ValueError('no luck')"


@pytest.mark.parametrize("error", ["Abort", "Unspeakable", "OperationalError"])
def test_an_unusual_error_fails_the_run_once(client, gate, error):
    """The last comes from a database of the node's own, which is not the server's being lost."""
    run = client.runs.create(None, "going_wrong", input={"gate": gate.path, "log": [error]})
    eventually(lambda: status_of(client, run) == "error")
    assert (join(client, run)["__error__"]["error"], gate.arrivals) == (error, 1)


def test_a_node_that_drains_stops_only_its_run(client, thread):
    run = client.runs.create(thread, "draining", input={})
    eventually(lambda: status_of(client, run) == "interrupted")
    assert join(client, run) == {"log": ["first", "drain"]}
    assert client.runs.wait(thread, "draining") == {"log": ["first", "drain", "last"]}


@pytest.mark.long
def test_a_node_that_exits_fails_only_its_run(tmp_path):
    with serving("sqlite", tmp_path) as server:
        for graph in ("exiting", "exiting_in_a_thread"):
            for stream_mode in ("values", "custom"):
                run = server.client.runs.create(None, graph, input={}, stream_mode=stream_mode)
                eventually(lambda run=run: status_of(server.client, run) == "error")
                assert join(server.client, run)["__error__"]["error"] == "SystemExit"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"input": {}, "config": {"recursion_limit": 1}}, "GraphRecursionError"),
        ({}, "EmptyInputError"),
        ({"input": {}, "checkpoint_id": "none"}, "EmptyInputError"),
        ({"command": {"resume": 1}}, "EmptyInputError"),
    ],
)
def test_what_the_graph_refuses_is_the_runs_error(client, thread, options, error):
    run = client.runs.create(thread, "steps", **options)
    assert join(client, run)["__error__"]["error"] == error


def test_the_async_client(server):
    async def main():
        async with get_client(url=server.url, api_key=None) as client:
            parts = [part async for part in client.runs.stream(None, "steps", input={})]
            assert parts[-1].data == {"log": STEPS}
            with pytest.raises(Exception, match="ValueError: no luck"):
                await client.runs.wait(None, "failing", input={})

    asyncio.run(main())


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"webhook": "/hook"}, "webhook"),
        ({"strict_resume": True}, "strict_resume"),
        ({"stream_mode": "everything"}, "everything"),
        ({"on_completion": "delete"}, "on_completion"),
        ({"interrupt_before": ["nowhere"]}, "nowhere"),
        ({"input": {"log": []}, "command": {"resume": 1}}, "not both"),
        ({"checkpoint": {"thread_id": "other", "checkpoint_id": "c"}}, "checkpoint.thread_id"),
        ({"config": {"callbacks": []}}, "callbacks"),
        *(
            ({"config": {"configurable": {key: "x"}}}, key)
            for key in (
                "__foldgraph_task",
                "__pregel_checkpointer",
                "langgraph_auth_user",
                "checkpoint_ns",
                "run_id",
                "thread_id",
            )
        ),
    ],
)
def test_an_unsupported_or_internal_option_is_refused_by_name(client, thread, options, word):
    with refused(422, word):
        client.runs.create(thread, "steps", **options)
    assert client.runs.list(thread) == []


def test_unknown_things_are_named(client, thread):
    with refused(404, "stepz", "steps"):
        client.runs.create(thread, "stepz", input={})
    with refused(404, "nothing"):
        client.runs.get(thread, "nothing")
    with refused(404, "nothing"):
        client.crons.delete("nothing")
