"""Workers that are killed, frozen or told to stop. Run with -s to see the takeover times."""

import asyncio
import os
import time
from itertools import pairwise

import psycopg
import pytest
from langgraph_sdk import get_client

from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.temporal import RunError, connect
from tests.temporal.graphs import STEPS, counting
from tests.temporal.services import run, until

pytestmark = pytest.mark.long

# With many more, a busy machine makes Temporal miss the heartbeats of workers that are alive.
RUNS = int(os.environ.get("FOLDGRAPH_TEST_TAKEOVER_RUNS", "16"))
FIRST_GATE, LAST_GATE = 1, STEPS - 1


async def stream(client, journal, name):
    given = journal.input(name, gates=[FIRST_GATE, LAST_GATE])
    options = {"input": given, "stream_mode": "values", "if_not_exists": "create"}
    return [part async for part in client.runs.stream(name, "counting", **options)]


def lose_one_of_two_workers(deployment, journal, lose, come_back=lambda worker: None):
    workers = [deployment.worker(), deployment.worker()]
    server = deployment.server()
    for worker in workers:
        worker.ready()
    names = [f"thread-{number}" for number in range(RUNS)]

    def at(gate, worker=None):
        return {s.name for s in journal.starts(gate) if worker is None or s.pid == worker.pid}

    async def scenario():
        async with get_client(url=server.url, api_key=None) as client:
            streams = asyncio.gather(*(stream(client, journal, name) for name in names))
            await until(lambda: len(at(FIRST_GATE)) == RUNS or streams.done())
            survivor, victim = sorted(workers, key=lambda worker: len(at(FIRST_GATE, worker)))
            journal.open(FIRST_GATE)
            await until(lambda: at(FIRST_GATE + 1, victim) or streams.done())
            await asyncio.to_thread(lose, victim)
            lost_at = time.time()
            await until(lambda: len(at(LAST_GATE, survivor)) == RUNS or streams.done())
            come_back(victim)
            journal.open(LAST_GATE)
            return survivor, victim, lost_at, await streams

    survivor, victim, lost_at, streams = run(scenario())

    orphans = {s.name for s in journal.starts() if s.pid == victim.pid and s.time < lost_at}
    assert len(orphans) >= RUNS / 2
    with PostgresSaver.from_conn_string(deployment.db) as saver:
        graph = counting.compile(checkpointer=saver)
        for name, parts in zip(names, streams, strict=True):
            history = list(graph.get_state_history({"configurable": {"thread_id": name}}))
            assert [past.metadata["step"] for past in history] == list(range(STEPS, -2, -1))
            log = history[0].values["log"]
            assert [step for step, _ in log] == list(range(STEPS))
            assert {part.event for part in parts} == {"metadata", "values"}
            assert all(int(a.id) < int(b.id) for a, b in pairwise(parts))
            assert parts[-1].data["log"] == log
            assert [each["status"] for each in server.client.runs.list(name)] == ["success"]

    later = [s for s in journal.starts() if s.pid == survivor.pid and s.time > lost_at]
    waits = sorted(min(s.time for s in later if s.name == name) - lost_at for name in orphans)
    print(f"\n{len(waits)} runs were taken over after {waits[0]:.1f} to {waits[-1]:.1f} s")
    return victim


def test_the_runs_of_a_killed_worker_go_on(deployment, journal):
    lose_one_of_two_workers(deployment, journal, lambda worker: worker.kill())


def test_the_runs_of_a_worker_that_froze_holding_locks_go_on(deployment, journal):
    def freeze_in_a_transaction(worker):
        # It must freeze with a row locked. Only a transaction that has written has an id.
        query = """SELECT pid, backend_xid::text FROM pg_stat_activity WHERE application_name = %s
            AND backend_xid IS NOT NULL AND wait_event_type = 'Client'"""
        name = [f"foldgraph worker {deployment.task_queue}"]
        with psycopg.connect(deployment.db, autocommit=True) as database:
            for _ in range(200):
                worker.freeze()
                if held := set(database.execute(query, name)):
                    time.sleep(0.3)  # the other worker's transactions end meanwhile
                    if held & set(database.execute(query, name)):
                        return
                worker.thaw()
                time.sleep(0.005)
        worker.freeze()

    victim = lose_one_of_two_workers(
        deployment, journal, freeze_in_a_transaction, lambda worker: worker.thaw()
    )
    victim.process.terminate()
    assert victim.exit_code() == 0, victim.log


def test_an_attempt_that_was_given_up_loses_even_if_it_finishes_first(deployment, journal):
    first = deployment.worker().ready()

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            submitted = await runs.submit("counting", journal.input(gates=[LAST_GATE]))
            await until(lambda: journal.starts(LAST_GATE))
            deployment.freeze_between_transactions(first)
            second = deployment.worker()
            await until(lambda: len(journal.starts(LAST_GATE)) == 2)
            journal.open(LAST_GATE, only_for=first.pid)
            first.thaw()
            first.process.terminate()
            assert await asyncio.to_thread(first.exit_code) == 0
            journal.open(LAST_GATE)
            return second, await runs.result(submitted)

    second, state = run(scenario())
    assert [pid for _, pid in state["log"]] == [first.pid] * LAST_GATE + [second.pid]


def test_an_attempt_that_was_given_up_commits_nothing_to_a_cancelled_run(deployment, journal):
    first = deployment.worker().ready()

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            submitted = await runs.submit("counting", journal.input(gates=[2]), thread_id="t")
            await until(lambda: journal.starts(2))
            deployment.freeze_between_transactions(first)
            await runs.cancel(submitted)
            async with deployment.working({"counting": counting}):
                with pytest.raises(RunError, match="was cancelled"):
                    await runs.result(submitted)

    run(scenario())
    journal.open(2)
    first.thaw()
    first.process.terminate()
    assert first.exit_code() == 0
    with PostgresSaver.from_conn_string(deployment.db) as saver:
        state = counting.compile(checkpointer=saver).get_state({"configurable": {"thread_id": "t"}})
    assert len(state.values["log"]) == 2


def test_sigterm_ends_a_worker_after_its_step_and_another_goes_on(deployment, journal):
    first = deployment.worker().ready()

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            submitted = await runs.submit("counting", journal.input(gates=[2]))
            await until(lambda: journal.starts(2))
            first.process.terminate()
            second = deployment.worker()
            await until(lambda: "Stopping" in first.log and "Working on" in second.log)
            assert first.process.poll() is None
            journal.open(2)
            return second, await runs.result(submitted)

    second, state = run(scenario())
    assert first.exit_code() == 0
    assert [pid for _, pid in state["log"]] == [first.pid] * 3 + [second.pid] * (STEPS - 3)
    assert [start.step for start in journal.starts()] == list(range(STEPS))


def test_a_second_signal_ends_a_worker_whose_loop_is_blocked(deployment, journal):
    worker = deployment.worker().ready()

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            await runs.submit("blocking", journal.input(seconds=3600))
            await until(journal.starts)
            await until(lambda: worker.process.terminate() or worker.process.poll())

    run(scenario())
    assert worker.exit_code() == 130


def test_a_node_that_blocks_the_event_loop_is_not_taken_for_dead(deployment, journal):
    deployment.worker().ready()

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            submitted = await runs.submit("blocking", journal.input(seconds=6.5))
            return submitted, await runs.result(submitted)

    submitted, state = run(scenario())
    assert state["log"] == ["done"]
    assert len(journal.starts()) == 1
    assert run(deployment.activity_attempts(submitted.thread_id)) == [1]
