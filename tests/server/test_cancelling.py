"""Cancelling, and several runs on one thread."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.serving import join, log_of, refused, status_of

STEPS = ["first", "hold", "last"]


def held(client, thread, gate, graph="steps"):
    run = client.runs.create(thread, graph, input={"gate": gate.path})
    gate.reached()
    return run


def test_enqueued_runs_take_turns(client, thread, gate):
    held(client, thread, gate)
    queued = [client.runs.create(thread, "steps", input={"log": [n]}) for n in (1, 2)]
    assert [status_of(client, run) for run in queued] == ["pending", "pending"]
    gate.open()
    assert join(client, queued[-1])["log"] == [*STEPS, 1, *STEPS, 2, *STEPS]


def test_of_racing_runs_that_reject_one_is_accepted(server, thread, gate):
    body = {"assistant_id": "steps", "input": {"gate": gate.path}, "multitask_strategy": "reject"}
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda _: server.http.post(f"/threads/{thread}/runs", json=body), [0] * 8
        )
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7


def test_interrupt_stops_the_earlier_runs_and_keeps_their_steps(client, thread, gate):
    earlier = [held(client, thread, gate), client.runs.create(thread, "steps", input={})]
    given = {"gate": "", "log": ["new"]}
    result = client.runs.wait(thread, "steps", input=given, multitask_strategy="interrupt")
    assert result["log"] == ["first", "new", *STEPS]
    assert [status_of(client, run) for run in earlier] == ["interrupted", "interrupted"]


@pytest.mark.parametrize("graph", ["steps", "blocking"])
def test_a_cancelled_run_keeps_its_steps_and_can_be_continued(client, thread, gate, graph):
    run = held(client, thread, gate, graph)
    for wait in (False, True, True):
        client.runs.cancel(thread, run["run_id"], wait=wait)
    assert (status_of(client, run), join(client, run)["log"]) == ("interrupted", ["first"])
    gate.open()
    assert len(client.runs.wait(thread, graph)["log"]) == 3


def test_a_run_that_is_cancelled_while_queued_never_begins(client, thread, gate):
    first = held(client, thread, gate)
    queued = client.runs.create(thread, "steps", input={"log": ["never"]})
    client.runs.cancel(thread, queued["run_id"], wait=True)
    assert (status_of(client, first), status_of(client, queued)) == ("running", "interrupted")
    assert list(client.runs.join_stream(thread, queued["run_id"])) == []
    gate.open()
    assert client.runs.wait(thread, "steps", input={})["log"] == STEPS * 2


def test_cancelling_an_ended_run_changes_nothing(client, thread):
    run = client.runs.create(thread, "steps", input={})
    join(client, run)
    client.runs.cancel(thread, run["run_id"], wait=True)
    assert status_of(client, run) == "success"
    with refused(409, "rolled back"):
        client.runs.cancel(thread, run["run_id"], action="rollback")


@pytest.mark.long
def test_cancelling_at_any_moment_leaves_a_sound_thread(client):
    """The graph does little but commit, so most of these land in a commit."""

    def trial(milliseconds):
        thread = client.threads.create()["thread_id"]
        run = client.runs.create(thread, "counting", input={"count": 20})
        time.sleep(milliseconds / 1000)
        client.runs.cancel(thread, run["run_id"])
        client.runs.cancel(thread, run["run_id"], wait=True)
        log = log_of(client, thread)
        assert status_of(client, run) in ("interrupted", "success")
        assert log == list(range(len(log))) == join(client, run).get("log", [])
        assert client.runs.wait(thread, "counting", input={"count": 21})["log"] == list(range(21))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trial, range(0, 48, 4)))


def test_deleting_a_thread_stops_its_runs(client, thread, gate):
    run = held(client, thread, gate)
    client.runs.create(thread, "steps", input={})
    with refused(409, "busy"):
        client.threads.update_state(thread, {"log": ["edit"]})
    client.threads.delete(thread)
    gate.open()
    with refused(404):
        status_of(client, run)
    assert client.threads.create(thread_id=thread, graph_id="steps")["values"] is None
    assert client.threads.get_history(thread) == []


@pytest.mark.parametrize("how", ["delete", "interrupt"])
def test_runs_that_are_stopped_together_do_not_begin_in_turn(client, thread, gate, how):
    held(client, thread, gate)
    for _ in range(20):
        client.runs.create(thread, "going_wrong", input={"gate": gate.path})
    if how == "delete":
        client.threads.delete(thread)
    else:
        client.runs.wait(thread, "steps", input={"gate": ""}, multitask_strategy="interrupt")
        assert len(client.threads.get_history(thread, metadata={"source": "input"})) == 2
    assert gate.arrivals == 1


def test_a_thread_that_is_deleted_as_a_run_comes_stays_deleted(server, client):
    body = {"assistant_id": "counting", "input": {"count": 5}}
    threads = [client.threads.create()["thread_id"] for _ in range(30)]
    with ThreadPoolExecutor(2) as pool:
        for thread in threads:
            running = pool.submit(server.http.post, f"/threads/{thread}/runs/wait", json=body)
            client.threads.delete(thread)
            assert running.result().status_code in (200, 404)
    assert client.threads.search(ids=threads) == []


def test_rollback_leaves_no_trace_of_the_run(client, thread, gate):
    client.runs.wait(thread, "steps", input={})
    before = client.threads.get_history(thread)
    run = held(client, thread, gate)
    client.runs.cancel(thread, run["run_id"], wait=True, action="rollback")
    assert client.threads.get_history(thread) == before
    assert (client.threads.get(thread)["status"], len(client.runs.list(thread))) == ("idle", 1)

    client.runs.create(thread, "steps", input={"gate": gate.path, "log": ["undone"]})
    gate.reached(2)
    result = client.runs.wait(thread, "steps", input={}, multitask_strategy="rollback")
    assert result == {"log": STEPS * 2}


@pytest.mark.parametrize("graph", ["asking", "nested"])
def test_an_answer_that_is_rolled_back_is_asked_for_again(client, thread, gate, graph):
    client.runs.wait(thread, graph, input={"gate": gate.path})
    before = client.threads.get_state(thread, subgraphs=True)
    run = client.runs.create(thread, graph, command={"resume": "undone"})
    gate.reached()
    client.runs.cancel(thread, run["run_id"], wait=True, action="rollback")
    gate.open()
    assert client.threads.get_state(thread, subgraphs=True) == before
    assert client.runs.wait(thread, graph, command={"resume": 2})["log"] == ["first", 2, "last"]


def test_many_runs_are_cancelled_and_one_is_deleted(client, thread, gate):
    runs = [held(client, thread, gate), client.runs.create(thread, "steps", input={})]
    ids = [run["run_id"] for run in runs]
    with refused(409, "Cancel it first"):
        client.runs.delete(thread, ids[0])
    client.runs.cancel_many(thread_id=thread, run_ids=ids)
    assert join(client, runs[0])["log"] == ["first"]
    assert [status_of(client, run) for run in runs] == ["interrupted"] * 2
    client.runs.delete(thread, ids[0])
    assert (len(client.runs.list(thread)), log_of(client, thread)) == (1, ["first"])
