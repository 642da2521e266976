"""The project in project/, served with its auth, and a receiver for its webhooks."""

import json
import shutil
import threading
import uuid
import zlib
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from langgraph_sdk import get_sync_client

from foldgraph._sql import open_database
from tests.server.serving import MODES, PATIENCE, Served

FOLDER = Path(__file__).with_name("project")
ENV = json.loads((FOLDER / "langgraph.json").read_text())["env"]


class Tenant:
    """A user whom no other test has. `client` is the SDK's, `http` a plain one."""

    def __init__(self, server, kind):
        self.name = f"{kind}-{uuid.uuid4().hex}"
        self.client = get_sync_client(url=server.url, api_key=self.name, timeout=PATIENCE)
        self.http = self.client.http.client

    def thread(self, **options):
        return self.client.threads.create(**options)["thread_id"]


class Receiver(ThreadingHTTPServer):
    """Records requests by path. It answers /NAME/500,200 with those statuses in turn."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.got = f"127.0.0.1:{self.server_port}", {}

    def url(self, *statuses):
        return f"http://{self.host}/{uuid.uuid4().hex}/{','.join(map(str, statuses))}"

    def requests(self, url):
        return self.got.get(httpx.URL(url).path, [])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        earlier = self.server.got.setdefault(self.path, [])
        statuses = self.path.rpartition("/")[2].split(",")
        self.send_response(int(statuses[min(len(earlier), len(statuses) - 1)]))
        self.send_header("location", "/elsewhere/200")
        self.end_headers()
        earlier.append((dict(self.headers), body))

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_the_project(mode, folder):
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    with Receiver() as receiver, MODES[mode](folder, []) as options:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        more = ["--webhook-host", receiver.host, "--log-format", "json"]
        with Served(folder, *options, *more) as served:
            served.receiver, served.db = receiver, str(options[1])
            yield served
        receiver.shutdown()


def everything_logged(server):
    """By the server and by its workers."""
    return "".join(file.read_text() for file in server.folder.glob("*.log"))


def spans(server):
    lines = "".join(file.read_text() for file in server.folder.glob("*.spans")).split("\n")
    return [json.loads(line) for line in lines if line.endswith("}")]


def tables_holding(db, text):
    """The tables that have `text` in any column, compressed or not."""
    with closing(open_database(db)) as database, database.snapshot() as session:
        listing = {
            "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
            "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
        }
        return {
            table
            for (table,) in session.execute(listing[database.dialect])
            for row in session.execute(f"SELECT * FROM {table}")
            if any(text.encode() in _bytes(cell) for cell in row)
        }


def _bytes(cell):
    if not isinstance(cell, bytes | memoryview):
        return str(cell).encode()
    with suppress(zlib.error):
        return zlib.decompress(cell)
    return bytes(cell)
