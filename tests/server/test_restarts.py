"""Accepted runs outlive the server."""

import signal
import sqlite3
from contextlib import suppress

import httpx
import pytest

from tests.server.serving import (
    PATIENCE,
    TARGETS,
    Gate,
    eventually,
    join,
    log_of,
    serving,
    status_of,
)

pytestmark = pytest.mark.long

STEPS = ["first", "hold", "last"]


@pytest.fixture
def server(mode, tmp_path):
    with serving(mode, tmp_path) as served:
        yield served


@pytest.fixture
def embedded(mode):
    if mode == "temporal":
        pytest.skip("Temporal's runs are not in the server's process")


def start(client, graph, gate, **options):
    thread = client.threads.create()["thread_id"]
    return client.runs.create(thread, graph, input={"gate": gate.path}, **options)


def test_runs_go_on_after_sigkill(server, gate):
    client = server.client
    running = start(client, "steps", gate, stream_mode="updates")
    queued = client.runs.create(running["thread_id"], "steps", input={"log": ["queued"]})
    asking = start(client, "asking", gate)
    join(client, asking)
    answering = client.runs.create(asking["thread_id"], "asking", command={"resume": "yes"})
    inner = start(client, "nested", gate)
    join(client, inner)
    inner = client.runs.create(inner["thread_id"], "nested", command={"resume": "deep"})
    guarded = start(client, "steps", gate, interrupt_before=["last"])
    stream = client.runs.join_stream(running["thread_id"], running["run_id"])
    seen = [next(stream), next(stream)]
    stream.close()
    gate.reached(4)

    server.kill()
    client = server.start().client
    gate.open()

    assert join(client, running)["log"] == STEPS
    assert join(client, queued)["log"] == [*STEPS, "queued", *STEPS]
    assert join(client, answering)["log"] == ["first", "yes", "last"]
    assert join(client, inner)["log"] == ["first", "deep", "last"]
    assert join(client, guarded)["log"] == STEPS[:2]
    seen += client.runs.join_stream(
        running["thread_id"], running["run_id"], last_event_id=seen[-1].id
    )
    assert [name for part in seen if part.event == "updates" for name in part.data] == STEPS


def test_input_that_was_not_stored_is_given_again(embedded, server, gate):
    """With durability="exit", a subgraph writes to the thread before its caller does."""
    client, options = server.client, {"durability": "exit"}
    new = start(client, "after_a_subgraph", gate, **options)
    thread = client.threads.create()["thread_id"]
    before = client.runs.wait(thread, "after_a_subgraph", input={})["log"]
    used = client.runs.create(thread, "after_a_subgraph", input={"gate": gate.path}, **options)
    gate.reached(2)

    server.kill()
    client = server.start().client
    gate.open()

    assert join(client, new) == {"log": ["first", "hold"], "gate": gate.path}
    assert join(client, used) == {"log": before * 3, "gate": gate.path}


def test_a_run_from_a_checkpoint_does_not_go_back_to_it(embedded, server, gate):
    client = server.client
    paused = start(client, "steps", gate, interrupt_before=["first"])
    join(client, paused)
    thread = paused["thread_id"]
    named = {"checkpoint_id": client.threads.get_state(thread)["checkpoint_id"]}
    run = client.runs.create(thread, "steps", config={"configurable": named}, **named)
    gate.reached()

    server.kill()
    client = server.start().client
    gate.open()

    assert join(client, run)["log"] == STEPS
    assert [past["next"] for past in client.threads.get_history(thread)].count(["hold"]) == 1


def restart_after_each_crash(server, run):
    """Give how often the server died before `run` ended."""
    for deaths in range(12):
        with suppress(httpx.TransportError, AssertionError):
            if deaths:
                server.start()
            server.http.get(f"/threads/{run['thread_id']}/runs/{run['run_id']}/join")
            return deaths
        assert server.process.wait(PATIENCE) == 9
    pytest.fail("The server keeps dying")


def queue_a_crash(server, gate, times):
    """A run that crashes the server, behind one that lets the client be answered first."""
    ahead = Gate(server.folder)
    thread = start(server.client, "steps", ahead)["thread_id"]
    given = {"gate": gate.path, "count": times}
    run = server.client.runs.create(thread, "crashing", input=given)
    return run, ahead


def test_a_run_that_keeps_killing_the_server_fails_and_no_other_does(embedded, server, gate):
    killer, ahead = queue_a_crash(server, gate, times=100)
    bystander = start(server.client, "dawdling", ahead)
    ahead.reached(2)
    ahead.open()

    assert restart_after_each_crash(server, killer) == 5
    error = join(server.client, killer)["__error__"]
    assert (error["error"], "5 attempts" in error["message"]) == ("RunAbandoned", True)
    assert join(server.client, bystander)["log"] == ["dawdle"]


def test_a_run_that_gets_further_between_crashes_goes_on(tmp_path, gate):
    with serving("sqlite", tmp_path) as server:
        run, ahead = queue_a_crash(server, gate, times=3)
        ahead.open()
        assert restart_after_each_crash(server, run) == 6
        assert status_of(server.client, run) == "success"


def test_sigterm_stops_at_the_end_of_the_step(embedded, server, gate):
    client = server.client
    run = start(client, "blocking", gate, stream_mode="updates")
    queued = client.runs.create(run["thread_id"], "steps", input={})
    # Stopped inside a subgraph, this run still stands at the breakpoint that it was to pass.
    inner = start(client, "nested_steps", gate, interrupt_before=["inner"])
    join(client, inner)
    inner = client.runs.create(inner["thread_id"], "nested_steps", interrupt_before=["inner"])
    stream = client.runs.join_stream(run["thread_id"], run["run_id"])
    next(stream)
    gate.reached(2)

    server.process.terminate()
    eventually(lambda: "Stopping" in server.log)
    assert server.http.get("/ok").status_code == 200
    gate.open()
    assert server.process.wait(PATIENCE) == 0
    assert "Traceback" not in server.log

    client = server.start().client
    # The stream was dropped without an error event, so the client rejoins it by itself.
    updates = [name for part in stream if part.event != "metadata" for name in part.data]
    assert updates == ["first", "block", "last"]
    assert join(client, queued)["log"] == ["first", "block", "last", *STEPS]
    assert join(client, inner)["log"] == STEPS
    assert status_of(client, run) == "success"
    assert gate.arrivals == 3  # once for each run: no node was repeated


def test_a_run_whose_graph_is_gone_fails(tmp_path, gate):
    with serving("sqlite", tmp_path) as server:
        run = start(server.client, "blocking", gate)
    with serving("sqlite", tmp_path, targets=TARGETS[:1]) as server:
        assert "no graph 'blocking'" in join(server.client, run)["__error__"]["message"]


def test_ctrl_c_twice_stops_at_once(tmp_path, gate):
    with serving("sqlite", tmp_path) as server:
        start(server.client, "blocking", gate)
        gate.reached()
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: "Stopping" in server.log)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 130


def test_a_run_that_died_as_it_paused_does_not_pass_the_breakpoint(tmp_path, gate):
    """The moment between a run's last commit and its status is too short to aim a signal at."""
    gate.open()
    with serving("sqlite", tmp_path) as server:
        threads = [
            start(server.client, graph, gate, **options)["thread_id"]
            for graph, options in (
                ("steps", {"interrupt_before": ["hold"]}),
                ("steps", {"interrupt_after": ["first"]}),
                ("asking", {}),
                ("nested_breakpoint", {}),
            )
        ]
        eventually(lambda: server.client.threads.count(status="interrupted") == 4)
        server.kill()
        with sqlite3.connect(tmp_path / "server.db") as database:
            database.execute("UPDATE foldgraph_runs SET status = 'running'")
        database.close()
        client = server.start().client
        eventually(lambda: client.threads.count(status="interrupted") == 4)
        assert [log_of(client, thread) for thread in threads] == [["first"]] * 3 + [[]]
        assert gate.arrivals == 0
