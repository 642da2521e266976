import asyncio
import shutil
import socket
import ssl
import subprocess

import pytest

from foldgraph.server import Server
from foldgraph.temporal import TemporalRunner, connect, run_worker
from tests.server.serving import FOLDGRAPH, missing
from tests.temporal.graphs import GRAPHS, TARGETS
from tests.temporal.services import Relay, run

pytestmark = pytest.mark.long


def command(folder, *arguments):
    done = subprocess.run([FOLDGRAPH, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.fixture
def nobody():
    """An address of ours that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("name", ["serve", "worker"])
def test_the_commands_refuse_sqlite(name, tmp_path, nobody):
    told = command(tmp_path, name, TARGETS[0], "--temporal", nobody, "--db", "runs.db")
    assert "a SQLite file belongs to one machine" in told
    assert not (tmp_path / "runs.db").exists()


def test_the_library_refuses_sqlite(tmp_path, nobody):
    db = str(tmp_path / "runs.db")
    for opening in (
        run_worker(GRAPHS, db=db, address=nobody),
        connect(db=db, address=nobody).__aenter__(),
        Server(GRAPHS, db=db, runner=TemporalRunner(nobody)).lifespan().__aenter__(),
    ):
        with pytest.raises(ValueError, match="not SQLite"):
            asyncio.run(opening)


def test_a_worker_names_the_address_that_does_not_answer(deployment, tmp_path, nobody):
    told = command(tmp_path, "worker", TARGETS[0], "--temporal", nobody, "--db", deployment.db)
    assert f"Temporal at {nobody}" in told


def test_the_namespace_comes_from_the_environment_unless_it_is_given(deployment, monkeypatch):
    async def opening(**options):
        async with connect(**deployment.keywords, **options):
            pass

    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    with pytest.raises(ConnectionError, match="namespace 'absent'"):
        run(opening())
    run(opening(namespace="default"))


def test_an_api_key_is_not_sent_in_the_clear_or_shown(deployment, monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "made-up-key")
    with pytest.raises(ConnectionError, match="TLS is on") as refusal:
        run(run_worker(GRAPHS, **deployment.keywords))
    assert "made-up-key" not in str(refusal.value)


def test_address_and_tls_come_from_the_profile(deployment, tmp_path, monkeypatch):
    openssl = shutil.which("openssl") or missing("install openssl")
    make = f"{openssl} req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=t"
    extensions = ["subjectAltName=DNS:localhost", "basicConstraints=CA:FALSE"]
    arguments = [*make.split(), *(word for each in extensions for word in ("-addext", each))]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    tls.set_alpn_protocols(["h2"])
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", deployment.task_queue)

    async def scenario():
        async with Relay(deployment.address, tls) as relay, deployment.working(GRAPHS):
            (tmp_path / "temporal.toml").write_text(f"""
                [profile.secure]
                address = "{relay.address}"
                api_key = "made-up-key"
                tls.server_name = "localhost"
                tls.server_ca_cert_path = "{tmp_path / "cert.pem"}"
            """)
            async with connect(**deployment.keywords) as runs:
                await runs.result(await runs.submit("signing", {"name": "worker is connected"}))
            monkeypatch.setenv("TEMPORAL_PROFILE", "secure")
            async with connect(db=deployment.db) as runs:
                submitted = await runs.submit("signing", {"name": "x"}, thread_id="t")
                assert (await runs.result(submitted))["log"] == ["x"]
            history = await (await deployment.workflow("t")).fetch_history()
            assert history.events[1].HasField("workflow_execution_signaled_event_attributes")

    run(scenario())
