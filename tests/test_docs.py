"""The README and the manual are true: their Python runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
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
