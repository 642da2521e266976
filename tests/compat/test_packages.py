"""create_agent, langgraph-supervisor and langgraph-swarm behave alike on both engines."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

APPS = [
    "plain_agent",
    "structured_output",
    "human_in_the_loop",
    "stock_middleware",
    "summarization",
    "supervisor",
    "supervisor_with_history_and_format",
    "supervisor_forwarding",
    "swarm",
]


@pytest.fixture(scope="module")
def reports():
    running = [
        subprocess.Popen(
            [sys.executable, *launcher, "-m", "tests.compat.apps"],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        for launcher in (["-m", "foldgraph", "exec"], [])
    ]
    ours, theirs = [json.loads(each.communicate()[0]) for each in running]
    assert (ours["engine"], theirs["engine"]) == ("foldgraph", "langgraph")
    return ours, theirs


@pytest.mark.parametrize("app", APPS)
def test_results_chunks_and_callbacks_match_without_warnings(reports, app):
    ours, theirs = reports
    assert ours[app]["warnings"] == []
    assert ours[app] == theirs[app]


def test_every_parallel_handoff_is_followed(reports):
    seen = reports[0]["supervisor_in_parallel"]
    assert seen["warnings"] == []
    for mode in ("sync", "async"):
        said = {message[1] for message in seen[mode]["results"][0]["messages"]}
        assert {"three", "a poem", "all done"} <= said
