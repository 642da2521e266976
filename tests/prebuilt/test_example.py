"""examples/agent.py, against a small OpenAI-compatible endpoint on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

EXAMPLE = Path(__file__).parents[2] / "examples" / "agent.py"


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = request["messages"][-1]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if last["role"] == "tool":
            self.send({"role": "assistant", "content": "Result:\n"})
            self.server.streamed_live = self.server.first_token_shown.wait(10)
            self.send({"content": "\x1b" + last["content"]})
        else:
            function = {"name": "refund", "arguments": '{"order": "A17", "dollars": 25}'}
            calls = [{"index": 0, "id": "c1", "type": "function", "function": function}]
            self.send({"role": "assistant", "tool_calls": calls})
        self.wfile.write(b"data: [DONE]\n\n")

    def send(self, delta):
        chunk = {"id": "reply", "model": "mock", "choices": [{"index": 0, "delta": delta}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.first_token_shown = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def start(folder, *arguments):
    clean = {k: v for k, v in os.environ.items() if "OPENAI" not in k and "PROXY" not in k.upper()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, EXAMPLE, *arguments], cwd=folder, env=clean, **pipes)


def test_a_new_process_approves_the_refund_and_tokens_stream(endpoint, tmp_path):
    where = ["--base-url", f"http://127.0.0.1:{endpoint.server_port}/v1", "--model", "mock"]
    asked, _ = start(tmp_path, *where, "ask", "Refund my order.").communicate()
    assert asked.strip() == "Waiting for `approve` or `reject`: Refund 25 dollars for order A17?"
    with start(tmp_path, *where, "approve") as approving:
        assert approving.stdout.readline() == "[refund] Refunded 25 dollars for order A17.\n"
        assert approving.stdout.readline() == "Result:\n"
        endpoint.first_token_shown.set()
        assert approving.stdout.read() == "Refunded 25 dollars for order A17.\n"
    assert endpoint.streamed_live
    assert approving.returncode == 0


def test_it_has_no_default_host(tmp_path):
    assert "give --base-url" in start(tmp_path, "ask", "Hello").communicate()[0]
