"""Programs that use only the core pay for no optional package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import foldgraph

EXAMPLES = Path(__file__).parent.parent / "examples"
OPTIONAL = {
    *("langchain", "langchain_core", "langgraph", "langsmith", "pydantic", "numpy"),
    *("psycopg", "psycopg_pool", "pygraphviz", "cryptography", "pandas", "pyarrow"),
}
COMMAND_LINE = {"typer", "rich", "dotenv"}


def packages_imported(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    names = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "foldgraph" in names
    return names


@pytest.mark.parametrize("example", ["research", "approval"])
def test_a_core_program_imports_no_optional_package(example, tmp_path):
    assert not packages_imported(tmp_path, EXAMPLES / f"{example}.py") & (OPTIONAL | COMMAND_LINE)


def test_the_command_imports_no_optional_package(tmp_path):
    run = ["run", f"{EXAMPLES / 'router.py'}:graph", "--db", "t.db", "--input", '{"ticket": ""}']
    imported = packages_imported(tmp_path, "-m", "foldgraph", *run)
    assert imported & OPTIONAL <= {"pydantic"}  # Typer reads options with it


def test_langgraph_is_loaded_only_to_work_with_its_data():
    """import-linter forbids import statements, but cannot see `import_module`."""
    source = Path(foldgraph.__file__).parent
    allowed = ("compat/", "checkpoint/_importing/", "checkpoint/_contract/", "store/importing.py")
    loaders = [
        file.relative_to(source).as_posix()
        for file in source.rglob("*.py")
        if re.search(r'import_module\(\s*f?"langgraph', file.read_text(encoding="utf-8"))
    ]
    assert [name for name in loaders if not name.startswith(allowed)] == []
