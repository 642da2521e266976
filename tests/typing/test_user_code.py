"""Users' graphs pass strict mypy and pyright, and their mistakes do not."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("user_graph.py")
MISTAKES = PROGRAM.with_name("signatures.py")
TYPED_EXAMPLES = ["approval", "chat", "library", "mistakes", "research", "router", "tool_loop"]


def test_a_typical_program_and_the_examples_pass_strict_mypy():
    files = [PROGRAM, MISTAKES, *(ROOT / "examples" / f"{name}.py" for name in TYPED_EXAMPLES)]
    options = ["--strict", "--follow-imports=silent", "--cache-dir=.mypy_cache/users"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *files], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_pyright_rejects_just_what_is_marked(tmp_path):
    (tmp_path / MISTAKES.name).write_text(MISTAKES.read_text())
    settings = {"reportUnnecessaryTypeIgnoreComment": "error", "extraPaths": [str(ROOT / "src")]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    done = subprocess.run(
        [sys.executable, "-m", "pyright", "--pythonpath", sys.executable],
        cwd=tmp_path,
        env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},  # no look for a newer release
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_typical_program_runs():
    done = subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
