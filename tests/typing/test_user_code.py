"""Users' graphs pass strict mypy."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("user_graph.py")
TYPED_EXAMPLES = ["approval", "chat", "library", "mistakes", "research", "router", "tool_loop"]


def test_a_typical_program_and_the_examples_pass_strict_mypy():
    files = [PROGRAM, *(ROOT / "examples" / f"{name}.py" for name in TYPED_EXAMPLES)]
    options = ["--strict", "--follow-imports=silent", "--cache-dir=.mypy_cache/users"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *files], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_typical_program_runs():
    done = subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
