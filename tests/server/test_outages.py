"""Several servers on one PostgreSQL, which they reach through a relay that can fail."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from datetime import datetime
from urllib.parse import urlsplit

import pytest

from tests.server.serving import Served, eventually, join, postgres, status_of

pytestmark = pytest.mark.long

STEPS = ["first", "hold", "last"]
APP = __file__.replace("test_outages.py", "graphs.py:steps")


class Relay(socketserver.ThreadingTCPServer):
    """While `is_down`, it drops every connection. `lose_answer_to` drops one, after a commit."""

    daemon_threads = True

    def __init__(self, db):
        super().__init__(("127.0.0.1", 0), _Connection)
        place = urlsplit(db)
        self.behind = place.hostname, place.port or 5432
        netloc = f"{place.netloc.rpartition('@')[0]}@127.0.0.1:{self.server_address[1]}"
        self.url = place._replace(netloc=netloc).geturl() + "&sslmode=disable"
        self.is_down, self.lose_answer_to = False, []


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, is_doomed, has_committed = self.server, False, False
        with suppress(OSError), socket.create_connection(relay.behind) as database:
            while not relay.is_down:
                for source in select.select([self.request, database], [], [], 0.02)[0]:
                    data = source.recv(1 << 16)
                    if not data or (source is database and has_committed):
                        return
                    if any(text in data for text in relay.lose_answer_to):
                        is_doomed, relay.lose_answer_to = True, []
                    has_committed = is_doomed and b"COMMIT" in data
                    (self.request if source is database else database).sendall(data)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The first server to start is behind the relay, and executes. The second is not."""
    folder = tmp_path_factory.mktemp("outages")
    with postgres(folder, []) as (_, db), Relay(db) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        with (
            Served(folder, APP, "--db", relay.url) as one,
            Served(folder, APP, "--db", db) as other,
        ):
            yield one, other, relay
        relay.shutdown()


def executes(server):
    return "\nfoldgraph_executing 1" in server.http.get("/metrics").text


def updates(parts):
    return [name for part in parts if part.event == "updates" for name in part.data]


@pytest.mark.parametrize("statement", ["INTO foldgraph_runs", "INTO foldgraph_checkpoints"])
def test_a_commit_that_is_not_acknowledged_counts_once(pair, statement):
    one, other, relay = pair
    assert executes(one)
    thread = one.client.threads.create()["thread_id"]
    relay.lose_answer_to = [statement.encode()]
    body = {"assistant_id": "steps", "input": {"log": ["in"]}, "stream_mode": "updates"}
    assert one.http.post(f"/threads/{thread}/runs", json=body).status_code in (200, 503)
    [run] = other.client.runs.list(thread)
    assert updates(other.client.runs.join_stream(thread, run["run_id"])) == STEPS
    assert (join(other.client, run)["log"], relay.lose_answer_to) == (["in", *STEPS], [])


def test_each_firing_of_a_cron_makes_one_run(pair):
    client = pair[1].client
    thread = client.threads.create()["thread_id"]
    cron = client.crons.create_for_thread(thread, "steps", schedule="* * * * * *", input={})
    eventually(lambda: len(client.runs.list(thread)) >= 3)
    first_due = datetime.fromisoformat(cron["next_run_date"])
    stopped = datetime.fromisoformat(client.crons.update(cron["cron_id"], enabled=False)["now"])
    assert len(client.runs.list(thread, limit=100)) <= (stopped - first_due).total_seconds() + 1


def test_a_server_that_loses_the_database_stops_and_the_other_goes_on(pair, gate):
    """It leaves the other server executing, so it comes last."""
    one, other, relay = pair
    assert (executes(one), executes(other)) == (True, False)
    thread = other.client.threads.create()["thread_id"]
    run = other.client.runs.create(
        thread, "steps", input={"gate": gate.path}, stream_mode="updates"
    )
    stream = one.client.runs.join_stream(thread, run["run_id"])
    seen = [next(stream), next(stream)]
    gate.reached()

    relay.is_down = True
    assert (one.http.get("/ready").status_code, one.http.get("/ok").status_code) == (503, 200)
    eventually(lambda: "Lost the right" in one.log)
    gate.reached(2)
    gate.open()
    eventually(lambda: status_of(other.client, run) == "success")

    relay.is_down = False
    eventually(lambda: one.http.get("/ready").status_code == 200)
    assert updates([*seen, *stream]) == STEPS
    assert one.client.runs.wait(thread, "steps", input={"gate": ""})["log"] == STEPS * 2
    assert (executes(one), executes(other), gate.arrivals) == (False, True, 2)
