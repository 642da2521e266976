"""What a thread cost, replaying it, and exporting it."""

import re
import time
from typing import Annotated, TypedDict

import pytest
from langgraph_sdk import Auth
from playwright.sync_api import expect

from foldgraph import analysis
from foldgraph.checkpoint.sqlite import SqliteSaver
from tests.inspector.graphs import GRAPHS, gates
from tests.support import chain, mark

pytestmark = pytest.mark.long


def test_tokens_by_step_node_and_model(inspector):
    inspector.open_run("drafting", {"log": []})
    expect(inspector.selected).to_contain_text("1,234 tokens")
    expect(inspector.panel.locator(".task").first).to_contain_text("1,234 tokens")
    inspector.tab("Usage")
    for table, name in [("node", "draft ×1"), ("model", "tiny ×1"), ("step", "step 1: draft")]:
        first = inspector.panel.get_by_role("table", name=f"By {table}").get_by_role("row").nth(1)
        expect(first).to_have_text(re.compile(f"^{name}.*s1,20034$"))
    expect(inspector.panel).to_contain_text("unfinished, after step 1")


def test_a_duration_has_no_wait_for_a_person_in_it(inspector, serve, tmp_path, monkeypatch):
    with (
        SqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver,
        monkeypatch.context() as patch,
    ):
        patch.setattr(time, "time_ns", lambda now=time.time_ns: now() - 3 * 3600 * 10**9)
        graph = GRAPHS["order"].compile(checkpointer=saver)
        graph.invoke({"amount": 1}, {"configurable": {"thread_id": "three hours old"}})
    serve("order")
    inspector.open(thread="three hours old")
    inspector.press("Yes")
    expect(inspector.selected.locator(".title")).to_have_text("review")
    expect(inspector.selected.locator(".took")).to_have_text(re.compile(r"\d m?s$"))


def test_an_export_is_a_file_that_the_analysis_reads(inspector, tmp_path):
    inspector.open_run("fan", {"log": []})
    with inspector.page.expect_download() as download:
        inspector.press("Export")
    assert download.value.suggested_filename == f"{inspector.thread}.json"
    download.value.save_as(tmp_path / "thread.json")
    assert analysis.show(tmp_path / "thread.json", inspector.thread).values == {"log": ["a", "b"]}


def test_an_export_does_not_give_a_user_what_is_masked(inspector, serve):
    auth = Auth()

    @auth.authenticate
    async def authenticate():
        return "ann"

    inspector.expected_errors = ["403"]
    serve("secret", auth=auth)
    inspector.open_run("secret", {"messages": []})
    expect(inspector.panel).to_contain_text('SecretStr("**********")')
    inspector.press("Export")
    expect(inspector.dialog).to_contain_text("holds a secret value")


class NewestFirst(TypedDict):
    """The state of "fragile" as it once was, with another reducer."""

    log: Annotated[list, lambda old, new: new + old]


def test_replay_finds_where_the_served_code_differs(inspector, serve, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver:
        earlier = chain(NewestFirst, first=mark("first"), fragile=mark("second"))
        config = {"configurable": {"thread_id": "old"}}
        earlier.compile(checkpointer=saver).invoke({"log": []}, config)
    serve("fragile")
    inspector.open(thread="old")
    inspector.press("Replay")
    expect(inspector.dialog).to_contain_text("The first difference is in step 2: fragile")
    expect(inspector.dialog.locator(".card")).to_contain_text("another order")
    inspector.press("Go to that step")
    expect(inspector.selected.locator(".title")).to_have_text("fragile")

    gates["repaired"].set()
    inspector.open_run("fragile", {"log": []})
    expect(inspector.panel).to_contain_text("repaired")
    inspector.press("Replay")
    expect(inspector.dialog).to_contain_text("No difference")
