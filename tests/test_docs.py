"""The README and the manual are true: their examples run, and their links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def script(page):
    """A page's Python blocks as one program, each line under its number on the page."""
    lines = []
    for token in tokens(page):
        if token.type == "fence" and token.info.strip() == "python":
            lines += [""] * (token.map[0] + 1 - len(lines)) + token.content.split("\n")[:-1]
    return "\n".join(lines)


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    program = tmp_path / f"{page.stem.replace('-', '_')}_md.py"
    program.write_text(script(page), encoding="utf-8")
    empty = tmp_path / "empty"
    empty.mkdir()
    launch = (
        "import runpy, sys, warnings, foldgraph;"
        "warnings.simplefilter('error', foldgraph.StateWarning);"
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", launch, program],
        cwd=empty,
        env={**os.environ, "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.replace(str(program), str(page))


def without_ids(printed):
    return re.sub(r"#[0-9a-f]{6}\b|\b[0-9a-f]{4}-[0-9a-f]{4}\b", "ID", printed)


@contextmanager
def serving(command, **options):
    """Runs a `foldgraph serve` command on a free port, and gives its URL."""
    arguments = [*shlex.split(command), "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(arguments, **output, **options) as server:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            yield next(filter(None, urls))[0]
        finally:
            server.terminate()


@pytest.mark.long
def test_the_tutorial_can_be_followed(tmp_path):
    """Saves its files and types its commands in order, and expects the output that it shows."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PYTHONUTF8": "1", "COLUMNS": "80"}
    options = {"cwd": tmp_path, "env": env, "encoding": "utf-8"}
    url = default_url = "http://127.0.0.1:2024"
    typed = []
    with ExitStack() as servers:
        for block in tokens(ROOT / "docs" / "tutorial.md"):
            if name := block.info.partition("file=")[2]:
                (tmp_path / name).write_text(block.content.replace(default_url, url), "utf-8")
            elif block.info == "sh" and block.content.startswith("foldgraph serve"):
                url = servers.enter_context(serving(block.content, **options))
            elif block.info == "console":
                for exchange in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
                    command, _, shown = exchange.partition("\n")
                    done = subprocess.run(command, shell=True, capture_output=True, **options)
                    assert without_ids(done.stdout + done.stderr) == without_ids(shown), command
                    typed.append(command)
    assert typed[-1] == "python client.py"


@each_page
def test_relative_links_resolve(page):
    links = [
        child.attrs.get("href") or child.attrs["src"]
        for token in tokens(page)
        for child in token.children or ()
        if child.type in ("link_open", "image")
    ]
    broken = []
    for link in (unquote(link) for link in links if not re.match(r"\w+:", link)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    assert broken == []
