"""Many clients at once, and a database that is not always there."""

import asyncio
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg.conninfo import conninfo_to_dict

from benchmarks.server import TARGET, load
from tests.server.serving import TARGETS, Served, eventually, join, serving
from tests.temporal.services import Relay

pytestmark = pytest.mark.long


def test_no_event_is_lost_or_repeated_among_concurrent_runs(mode, tmp_path):
    with serving(mode, tmp_path, targets=[TARGET]) as server:
        assert asyncio.run(load(server.port, clients=40, runs=40, pause=0))["runs"] == 40


def test_refusals_leave_nothing_behind_and_acceptances_are_stored(tmp_path, gate):
    """Concurrent writers share SQLite's commits, and each must still be all or nothing."""
    body = {"assistant_id": "steps", "input": {"gate": gate.path}, "if_not_exists": "create"}
    threads = [str(uuid.uuid4()) for _ in range(60)]
    with serving("sqlite", tmp_path, "--queued-runs", 30) as server, ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda t: server.http.post(f"/threads/{t}/runs", json=body), threads)
        runs = [answer.json() for answer in answers if answer.status_code != 429]
        server.kill()
        with closing(sqlite3.connect(tmp_path / "server.db")) as database:
            stored = database.execute("SELECT id FROM foldgraph_server_threads").fetchall()
        assert len(runs) == 30
        assert sorted(stored) == sorted((run["thread_id"],) for run in runs)
        gate.open()
        client = server.start().client
        assert [join(client, run)["log"] for run in runs] == [["first", "hold", "last"]] * 30


def test_a_run_outlasts_the_loss_of_its_database(postgres_url, tmp_path, gate):
    def scenario(relay, cut):
        url = f"{postgres_url}&host=127.0.0.1&port={relay.address.split(':')[1]}"
        with Served(tmp_path, TARGETS[0], "--db", url) as server:
            run = server.client.runs.create(None, "steps", input={"gate": gate.path})
            gate.reached()
            cut()
            eventually(lambda: relay.cut_off)
            gate.open()
            eventually(lambda: "WARNING" in server.log)
            relay.cut_off = False
            eventually(
                lambda: (
                    server.http.get(f"/threads/{run['thread_id']}").json().get("status") == "idle"
                )
            )
            assert join(server.client, run)["log"] == ["first", "hold", "last"]

    async def main():
        place, loop = conninfo_to_dict(postgres_url), asyncio.get_running_loop()
        async with Relay(f"{place['host']}:{place.get('port', 5432)}") as relay:
            await asyncio.to_thread(scenario, relay, lambda: loop.call_soon_threadsafe(relay.cut))

    asyncio.run(main())
