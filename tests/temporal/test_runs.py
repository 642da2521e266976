"""Submitting from Python, to workers in this process."""

import asyncio

import psycopg
import pytest
from temporalio.client import WorkflowExecutionStatus

from foldgraph.temporal import Run, RunError, connect
from foldgraph.types import Command
from tests.support import Log, ask, chain, mark
from tests.temporal.graphs import GRAPHS, STEPS, signing
from tests.temporal.services import Relay, run, until


def test_a_paused_thread_holds_no_workflow_and_another_client_resumes_it(deployment):
    async def scenario():
        async with deployment.working(GRAPHS):
            async with connect(**deployment.keywords) as runs:
                paused = await runs.result(await runs.submit("asking", {}, thread_id="t"))
                assert [each["value"] for each in paused["__interrupt__"]] == ["Go on?"]
                await (await deployment.workflow("t")).result()
                answer = await runs.submit("asking", thread_id="t", command={"resume": "yes"})
            async with connect(**deployment.keywords) as runs:
                assert await runs.result(Run(*answer)) == {"log": ["yes"]}

    run(scenario())


@pytest.mark.long
def test_a_nodes_error_fails_the_run_once(deployment, journal):
    async def scenario():
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            failing = await runs.submit("failing", journal.input(), thread_id="t")
            with pytest.raises(RunError, match="ValueError: no luck"):
                await runs.result(failing)
            assert await deployment.activity_attempts("t") == [1]

    run(scenario())
    assert len(journal.starts()) == 1


@pytest.mark.long
def test_a_lost_database_connection_is_retried(deployment, journal):
    end_the_commit = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE %s = ANY (pg_blocking_pids(pid))"""

    async def scenario(locker, admin):
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            given = journal.input(gates=[2])
            submitted = await runs.submit("counting", given, thread_id="t", durability="sync")
            await until(lambda: journal.starts(2))
            locker.execute("SELECT * FROM foldgraph_threads FOR UPDATE")
            journal.open(2)
            await until(lambda: admin.execute(end_the_commit, [locker.info.backend_pid]).rowcount)
            locker.rollback()
            state = await runs.result(submitted)
            assert [step for step, _ in state["log"]] == list(range(STEPS))
            assert await deployment.activity_attempts("t") == [2]

    with (
        psycopg.connect(deployment.db) as locker,
        psycopg.connect(deployment.db, autocommit=True) as admin,
    ):
        run(scenario(locker, admin))


@pytest.mark.long
def test_cancelling_stops_only_the_run_that_is_named(deployment, journal):
    async def scenario():
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            held = await runs.submit("counting", journal.input(gates=[1]), thread_id="t")
            dropped = await runs.submit("counting", {"name": "dropped"}, thread_id="t")
            kept = await runs.submit("counting", {"name": "kept", "gates": []}, thread_id="t")
            await until(lambda: journal.starts(1))
            for each in (dropped, held):
                await runs.cancel(each)
                with pytest.raises(RunError, match="was cancelled"):
                    await runs.result(each)
            assert (await runs.result(kept))["name"] == "kept"

    run(scenario())
    started = [(start.name, start.step) for start in journal.starts()]
    assert started == [("run", 0), ("run", 1), *(("kept", step) for step in range(1, STEPS))]


@pytest.mark.long
def test_a_threads_runs_keep_their_order_while_its_workflow_continues_as_new(deployment):
    names = [str(number) for number in range(30)]

    async def scenario():
        async with connect(**deployment.keywords) as one, connect(**deployment.keywords) as other:
            for name in names:
                last = await (one, other)[int(name) % 2].submit(
                    "signing", {"name": name}, thread_id="t"
                )
            first = (await (await deployment.workflow("t")).describe()).run_id
            async with deployment.working(GRAPHS):
                assert (await one.result(last))["log"] == names
        described = await (await deployment.workflow("t", first)).describe()
        assert described.status == WorkflowExecutionStatus.CONTINUED_AS_NEW

    run(scenario())


@pytest.mark.long
def test_runs_that_come_just_as_the_workflow_ends_are_executed(deployment):
    async def scenario():
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            for count in range(1, 9):
                submitted = await runs.submit("signing", {"name": "x"}, thread_id="t")
                assert len((await runs.result(submitted))["log"]) == count

    run(scenario())


@pytest.mark.long
def test_only_ids_pass_through_temporal(deployment):
    large, long_id = "secret" * 500_000, "ü" * 512

    async def scenario():
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            for thread_id in ("t", long_id):
                submitted = await runs.submit("signing", {"name": large}, thread_id=thread_id)
                assert (await runs.result(submitted))["log"] == [large]
            history = await (await deployment.workflow("t")).fetch_history()
        stored = b"".join(event.SerializeToString() for event in history.events)
        assert b"secret" not in stored
        assert len(stored) < 10_000

    run(scenario())


@pytest.mark.long
def test_a_run_that_temporal_was_never_told_of_is_found(deployment, caplog):
    async def scenario():
        async with (
            Relay(deployment.address) as relay,
            connect(**deployment.keywords | {"address": relay.address}) as runs,
            deployment.working(GRAPHS),
        ):
            relay.cut()
            submitted = await runs.submit("signing", {"name": "stray"})
            assert "will start when Temporal answers" in caplog.text
            assert (await runs.result(submitted))["log"] == ["stray"]

    run(scenario())


@pytest.mark.long
def test_a_run_whose_workflow_is_lost_goes_on(deployment, journal):
    async def scenario():
        async with deployment.working(GRAPHS), connect(**deployment.keywords) as runs:
            submitted = await runs.submit("counting", journal.input(gates=[2]), thread_id="t")
            await until(lambda: journal.starts(2))
            await (await deployment.workflow("t")).terminate()
            await until(lambda: len(journal.starts(2)) == 2)
            journal.open(2)
            assert [step for step, _ in (await runs.result(submitted))["log"]] == [*range(STEPS)]

    run(scenario())


async def until_it_is_refused(deployment, thread_id):
    workflow = await deployment.workflow(thread_id)
    while b"no graph" not in b"".join(
        event.SerializeToString() for event in (await workflow.fetch_history()).events
    ):
        await asyncio.sleep(0.05)


@pytest.mark.long
def test_a_run_waits_for_the_worker_that_has_its_graph(deployment):
    async def scenario():
        async with deployment.working({"old": signing}), connect(**deployment.keywords) as runs:
            submitted = await runs.submit("new", {"name": "x"}, thread_id="t")
            await until_it_is_refused(deployment, "t")
            async with deployment.working({"new": signing}):
                assert (await runs.result(submitted))["log"] == ["x"]

    run(scenario())


@pytest.mark.parametrize("made_by_a_factory", [False, True])
@pytest.mark.long
def test_an_older_worker_leaves_a_newer_thread_to_another(deployment, made_by_a_factory):
    old = chain(Log, pay=ask("Pay?"))
    new = chain(Log, pay=ask("Pay?"), receipt=mark("receipt")).compile(version=2)

    async def scenario():
        async with connect(**deployment.keywords) as runs:
            async with deployment.working({"shop": new}):
                await runs.result(await runs.submit("shop", {}, thread_id="t"))
            async with deployment.working({"shop": (lambda: old) if made_by_a_factory else old}):
                answer = await runs.submit("shop", thread_id="t", command={"resume": "yes"})
                await until_it_is_refused(deployment, "t")
                async with deployment.working({"shop": new}):
                    assert (await runs.result(answer))["log"] == ["yes", "receipt"]
            async with deployment.working({"shop": old}, missing_graph_seconds=0.1):
                with pytest.raises(RunError, match="stored by version 2"):
                    await runs.result(await runs.submit("shop", {}, thread_id="t"))

    run(scenario())


@pytest.mark.long
def test_a_run_whose_graph_no_worker_has_fails_and_frees_its_thread(deployment):
    async def scenario():
        async with (
            deployment.working(GRAPHS, missing_graph_seconds=0.1),
            connect(**deployment.keywords) as runs,
        ):
            wrong = await runs.submit("singing", {}, thread_id="t")
            right = await runs.submit("signing", {"name": "x"}, thread_id="t")
            with pytest.raises(RunError, match=r"graph 'singing'.*'signing'"):
                await runs.result(wrong)
            assert (await runs.result(right))["log"] == ["x"]

    run(scenario())


@pytest.mark.long
def test_workers_expire_results_without_a_server(deployment):
    async def scenario():
        async with (
            deployment.working(GRAPHS, event_seconds=0.1),
            connect(**deployment.keywords) as runs,
        ):
            submitted = await runs.submit("signing", {"name": "x"}, thread_id="t")
            with pytest.raises(RunError, match="has expired"):
                while True:
                    await runs.result(submitted)
                    await asyncio.sleep(0.05)

    run(scenario())


def test_bad_submissions_are_refused(deployment):
    async def scenario():
        async with connect(**deployment.keywords, queued_runs=1) as runs:
            with pytest.raises(TypeError, match="command="):
                await runs.submit("asking", Command(resume="yes"))
            with pytest.raises(ValueError, match="webhook"):
                await runs.submit("asking", {}, webhook="somewhere")
            for thread_id in ("", "a\0b", 7):
                with pytest.raises(ValueError, match="thread_id"):
                    await runs.submit("asking", {}, thread_id=thread_id)
            await runs.submit("asking", {}, thread_id="t")
            with pytest.raises(RunError, match="busy"):
                await runs.submit("asking", {}, thread_id="t", multitask_strategy="reject")
            with pytest.raises(RunError, match="limit"):
                await runs.submit("asking", {})
            for method in (runs.result, runs.cancel):
                with pytest.raises(RunError, match="no run"):
                    await method(Run("t", "unknown"))

    run(scenario())
