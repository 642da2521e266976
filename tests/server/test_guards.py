"""Who is let in, and how much."""

import json
import re
import socket
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client
from starlette.testclient import TestClient

from foldgraph.server import Server, ServerLimits
from tests.server import graphs
from tests.server.serving import eventually, join, refused, serving, status_of

SITE = "https://chat.example"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    options = ["--token", "sesame", "--cors", SITE, "--allow-host", "agents.example"]
    with serving("sqlite", tmp_path_factory.mktemp("guarded"), *options) as served:
        yield served


@pytest.fixture(scope="module")
def limited(mode, tmp_path_factory):
    options = ["--body-bytes", 1000, "--queued-runs", 2, "--event-seconds", 1]
    with serving(mode, tmp_path_factory.mktemp("limited"), *options) as served:
        yield served


def test_the_token(guarded):
    def status(**headers):
        return guarded.http.post("/threads", headers=headers).status_code

    assert status() == status(authorization="Bearer sesam") == status(authorization=b"\xe9") == 401
    assert status(authorization="Bearer sesame") == 200
    assert guarded.http.get("/info").status_code == 401
    assert guarded.http.get("/ok").status_code == 200
    with get_sync_client(url=guarded.url, api_key="sesame") as client:
        assert client.runs.wait(None, "steps", input={})["log"]


def test_the_host_header(server, guarded):
    def status(served, host):
        return served.http.get("/ok", headers={"host": host}).status_code

    assert status(server, "localhost:1") == status(server, "[::1]:1") == 200
    for host in ("agents.example", "localhost.other.example", "192.0.2.1", "[", ""):
        assert status(server, host) in (400, 421)
    assert status(guarded, "Agents.example:443") == status(guarded, "192.0.2.1") == 200
    assert status(guarded, "other.example") == 421


def test_other_sites_pages_are_refused(server):
    assert server.http.post("/threads", headers={"origin": server.url}).status_code == 200
    for origin in (SITE, "null", "http://127.0.0.1:1", "http://["):
        for method in ("POST", "OPTIONS"):
            answer = server.http.request(method, "/threads", headers={"origin": origin})
            assert answer.status_code == 403
            assert "access-control-allow-origin" not in answer.headers


def test_cors_is_for_the_named_sites(guarded):
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "x-api-key",
    }
    answer = guarded.http.options("/threads", headers=asking | {"origin": SITE})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, SITE)
    answer = guarded.http.post("/threads", headers={"origin": SITE, "x-api-key": "sesame"})
    assert "content-location" in answer.headers["access-control-expose-headers"]
    other = {"origin": "https://other.example", "x-api-key": "sesame"}
    assert guarded.http.post("/threads", headers=other).status_code == 403


def test_the_size_of_a_body(limited):
    body = json.dumps({"metadata": {}}).ljust(1000).encode()
    assert limited.http.post("/threads", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):
        answer = limited.http.post("/threads", content=content)
        assert (answer.status_code, "1,000 bytes" in answer.text) == (413, True)


def test_the_number_of_queued_runs(limited, gate):
    client = limited.client
    runs = [client.runs.create(None, "steps", input={"gate": gate.path}) for _ in range(2)]
    with refused(429, "2 runs"):
        client.runs.create("one too many", "steps", input={}, if_not_exists="create")
    with refused(404):
        client.threads.get("one too many")
    gate.open()
    for run in runs:
        join(client, run)
    assert client.runs.wait(None, "steps", input={})["log"]


def test_what_expires(limited):
    client = limited.client
    client.store.put_item(["brief"], "key", {}, ttl=0.001)
    passing = client.runs.create(None, "steps", input={})
    join(client, passing)
    run = client.runs.create(None, "steps", input={}, on_completion="keep")
    result = join(client, run)
    path = f"/threads/{run['thread_id']}/runs/{run['run_id']}/stream"
    eventually(lambda: limited.http.get(path).status_code != 200)
    with refused(410, "expired"):
        list(client.runs.join_stream(run["thread_id"], run["run_id"], last_event_id="1"))
    assert join(client, run) == result
    eventually(lambda: limited.http.get(f"/threads/{passing['thread_id']}").status_code == 404)
    eventually(lambda: not client.store.search_items(["brief"], refresh_ttl=False)["items"])


@pytest.mark.long
def test_the_number_of_runs_at_once(tmp_path, gate):
    with serving("sqlite", tmp_path, "--concurrent-runs", 1) as server:
        client = server.client
        client.runs.create(None, "steps", input={"gate": gate.path})
        waiting = client.runs.create(None, "steps", input={})
        gate.reached()
        assert status_of(client, waiting) == "pending"
        gate.open()
        assert join(client, waiting)["log"]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads memory from /proc")
@pytest.mark.long
def test_slow_readers_cost_little_memory_and_learn_what_they_missed(guarded):
    def megabytes():
        status = Path(f"/proc/{guarded.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024

    with get_sync_client(url=guarded.url, api_key="sesame") as client:
        given = {"count": 400, "size": 50_000}
        run = client.runs.create(None, "flooding", input=given, stream_mode="custom")
        join(client, run)
        before = megabytes()
        path = f"/threads/{run['thread_id']}/runs/{run['run_id']}/stream"
        readers = [socket.create_connection(("127.0.0.1", guarded.port)) for _ in range(20)]
        for reader in readers:
            reader.sendall(
                f"GET {path} HTTP/1.0\r\nHost: localhost\r\nx-api-key: sesame\r\n\r\n".encode()
            )
            reader.recv(1)
        # By the time that this one has read all 20 MB, the others could have been sent theirs.
        assert sum(1 for _ in client.runs.join_stream(run["thread_id"], run["run_id"])) == 401
        assert megabytes() - before < 60
        client.threads.delete(run["thread_id"])
        with readers[0].makefile("rb") as rest:
            assert b'event: error\ndata: {"error":"RunGone"' in rest.read()[-300:]
        for reader in readers:
            reader.close()


def test_values_are_counted_before_they_are_parsed(tmp_path):
    limits = ServerLimits(body_values=50)
    server = Server({"steps": graphs.steps}, db=tmp_path / "a.db", limits=limits)
    with TestClient(server, base_url="http://localhost") as http:
        for value, status in (([[]] * 30, 413), ([0] * 30, 200), ('\\"[,{' * 100, 200)):
            assert http.post("/threads", json={"metadata": {"a": value}}).status_code == status
