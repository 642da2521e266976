"""Crons, delayed runs and what expires."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from starlette.testclient import TestClient

from foldgraph.server import Server, ServerLimits
from tests.server import graphs
from tests.server.serving import eventually, join, log_of, refused, status_of

STEPS = ["first", "hold", "last"]


def test_a_cron_fires_on_its_thread_until_it_is_disabled(client, thread):
    options = {"input": {"log": ["tick"]}, "metadata": {"kind": "tick"}}
    cron = client.crons.create_for_thread(thread, "steps", schedule="* * * * * *", **options)
    eventually(lambda: log_of(client, thread)[:4] == ["tick", *STEPS])
    assert client.crons.update(cron["cron_id"], enabled=False)["next_run_date"] is None
    assert client.runs.list(thread)[-1]["metadata"] == {"kind": "tick", "cron_id": cron["cron_id"]}
    [found] = client.crons.search(thread_id=thread, enabled=False, select=["schedule", "payload"])
    assert (found["schedule"], found["payload"]["input"]) == ("* * * * * *", {"log": ["tick"]})
    client.threads.delete(thread)
    assert client.crons.count(thread_id=thread) == 0


def test_the_threads_that_a_cron_keeps_are_found_by_its_id(client):
    cron = client.crons.create("steps", schedule="* * * * * *", input={}, on_run_completed="keep")
    try:
        eventually(lambda: client.threads.search(metadata={"cron_id": cron["cron_id"]}))
    finally:
        client.crons.delete(cron["cron_id"])


def test_changes_of_a_cron_at_the_same_time_all_count(client):
    cron = client.crons.create("steps", schedule="0 0 1 1 *", metadata={"a": uuid.uuid4().hex})
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda key: client.crons.update(cron["cron_id"], metadata={key: 1}), "bcdefghi"
            )
        )
    [found] = client.crons.search(metadata=cron["metadata"])
    assert sorted(found["metadata"]) == list("abcdefghi")
    client.crons.delete(cron["cron_id"])


def test_a_schedule_is_in_its_time_zone_and_ends(client):
    cron = client.crons.create("steps", schedule="30 9 1 7 *", timezone="America/New_York")
    due = datetime.fromisoformat(cron["next_run_date"])
    assert f"{due.astimezone(ZoneInfo('America/New_York')):%m-%d %H:%M}" == "07-01 09:30"
    assert f"{due.astimezone(UTC):%H:%M}" == "13:30"
    ended = client.crons.update(cron["cron_id"], end_time=due - timedelta(seconds=1))
    assert ended["next_run_date"] is None
    client.crons.delete(cron["cron_id"])


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"schedule": "often"}, "schedule"),
        ({"schedule": "* * * * *", "timezone": "Mars/Olympus"}, "timezone"),
        ({"schedule": "* * * * *", "interrupt_before": ["nowhere"]}, "nowhere"),
    ],
)
def test_a_cron_that_could_never_run_is_refused(client, options, word):
    with refused(422, word):
        client.crons.create("steps", **options)


def test_a_delayed_run_holds_up_no_other(client, thread):
    late = client.runs.create(thread, "steps", input={}, after_seconds=3600)
    began = time.time()
    soon = client.runs.create(thread, "steps", input={}, after_seconds=1)
    assert join(client, soon)["log"] == STEPS
    assert time.time() - began >= 1
    assert status_of(client, late) == "pending"
    client.runs.cancel_many(status="pending", thread_id=thread)
    assert status_of(client, late) == "interrupted"


def test_what_has_expired_goes(tmp_path):
    limits = ServerLimits(event_seconds=0.1)
    server = Server({"steps": graphs.steps}, db=tmp_path / "a.db", limits=limits)
    with TestClient(server, base_url="http://localhost") as http:
        for name in ("delete", "keep_latest", "kept"):
            body = {"assistant_id": "steps", "input": {}, "if_not_exists": "create"}
            run = http.post(f"/threads/{name}/runs/wait", json=body).headers["content-location"]
            if name != "kept":
                change = {"ttl": {"ttl": 1e-4, "strategy": name}}
                http.patch(f"/threads/{name}", json=change, headers={"prefer": "return=minimal"})
        eventually(lambda: http.get("/threads/delete").status_code == 404)
        eventually(lambda: len(http.post("/threads/keep_latest/history").json()) == 1)
        eventually(lambda: http.get(f"{run}/stream").status_code == 410)
        assert http.get("/threads/keep_latest").json()["values"] == {"log": STEPS}
        assert len(http.post("/threads/kept/history").json()) == 5
