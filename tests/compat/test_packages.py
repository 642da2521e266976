"""Packages that are built on LangGraph behave alike on both engines."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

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


def on_both(module):
    running = [
        subprocess.Popen(
            [sys.executable, *launcher, "-m", module],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        for launcher in (["-m", "foldgraph", "exec"], [])
    ]
    ours, theirs = [json.loads(each.communicate()[0]) for each in running]
    assert (ours["engine"], theirs["engine"]) == ("foldgraph", "langgraph")
    return ours, theirs


@pytest.fixture(scope="module")
def reports():
    return on_both("tests.compat.apps")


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


def test_deepagents_langmem_mcp_and_ag_ui():
    ours, theirs = on_both("tests.compat.large_apps")
    for app in "deepagents", "langmem", "mcp", "ag_ui":
        assert ours[app] == theirs[app] | {"warnings": []}, app

    paused, done = ours["deepagents"]["seen"]["sync"]["results"]
    assert paused["__interrupt__"][0][1]["action_requests"][0]["name"] == "edit_file"
    assert "count larks" in str(done["files"]["/plan.md"])
    assert ours["langmem"]["seen"]["found"] == [{"content": "likes owls"}]
    assert ours["langmem"]["seen"]["stored"][0][0] == ["extracted", "ada"]
    assert ["tool", "hello, ada"] in ours["mcp"]["seen"]
    asked, answered = ours["ag_ui"]["seen"]
    assert ["CUSTOM", "on_interrupt"] in asked
    assert ["TEXT_MESSAGE_CONTENT", "three"] in answered
