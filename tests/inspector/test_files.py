import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "src/foldgraph/server/static").iterdir())


@pytest.fixture
def client(site):
    with httpx.Client(base_url=site, trust_env=False) as client:
        yield client


def test_the_wheel_has_every_file_of_the_page(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if "/static/" in name}
    assert packed == {f"foldgraph/server/static/{file.name}" for file in FILES}


def test_the_page_has_a_strict_policy(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy


def test_only_the_pages_files_are_served_and_only_they_without_a_token(client):
    for file in FILES:
        assert client.get(f"/locked/static/{file.name}").content == file.read_bytes()
    for path in ("/static/_app.py", "/static/..%2F_app.py", "/static/%2E%2E"):
        assert client.get(path).status_code == 404
    assert client.get("/locked/inspector/graphs/order").status_code == 401


def test_no_script_parses_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write")
    assert [file.name for file in FILES if sinks.search(file.read_text(encoding="utf-8"))] == []
