"""Runs the tests in js/, which use the JavaScript client and the React hooks."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.serving import missing

pytestmark = pytest.mark.long

FOLDER = Path(__file__).with_name("js")


def test_the_javascript_client(server, tmp_path):
    if not (shutil.which("node") and (FOLDER / "node_modules").exists()):
        missing("install Node.js, and run `npm install` in tests/server/js")
    env = os.environ | {"FOLDGRAPH_URL": server.url, "FOLDGRAPH_SCRATCH": str(tmp_path)}
    command = ["node", "--test", "--test-reporter=spec", *FOLDER.glob("*.test.js")]
    ended = subprocess.run(
        command, cwd=FOLDER, env=env, capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
