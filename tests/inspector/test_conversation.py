"""Reading a conversation, adding to it, and deciding on an agent's tool calls."""

import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.inspector.graphs import gates

pytestmark = pytest.mark.long


def test_a_reply_streams_its_tokens(inspector):
    page = inspector.page
    inspector.open(graph="echo", tab="conversation")
    page.get_by_label("Reply").fill("hello")
    page.keyboard.press("Enter")
    said = inspector.panel.locator(".message p")
    expect(said).to_have_text(["hello", "You said"])
    page.get_by_label("Reply").fill("too soon")
    page.keyboard.press("Enter")
    refusal = page.locator("#reply").get_by_role("alert")
    expect(refusal).to_contain_text("Wait for the run to end")
    gates["token"].set()
    expect(inspector.status).to_have_text("idle")
    expect(refusal).to_be_hidden()
    expect(said).to_have_text(["hello", "You said hello"])
    page.get_by_label("Reply").fill("again")
    page.keyboard.press("Enter")
    expect(said).to_have_text(["hello", "You said hello", "again", "You said again"])
    expect(page.get_by_label("Reply")).to_have_value("")
    expect(page.get_by_label("Reply")).to_be_focused()


def test_the_warning_of_a_pending_interrupt_goes_once_it_is_answered(inspector):
    inspector.open_run("asking", {"messages": ["hello"]}, tab="conversation")
    expect(inspector.status).to_have_text("paused")
    inspector.page.get_by_label("Reply").fill("never mind")
    inspector.press("Send")
    refusal = inspector.page.locator("#reply").get_by_role("alert")
    expect(refusal).to_contain_text("New input drops that interrupt")
    inspector.run("asking", command={"resume": "yes"})
    inspector.look_again()
    expect(refusal).to_be_hidden()
    expect(inspector.page.get_by_label("Reply")).to_have_value("never mind")


def test_editing_an_earlier_message_branches_from_it_and_runs(inspector):
    gates["token"].set()
    thread = str(uuid.uuid4())
    for text in ("one", "two", "three"):
        inspector.run("echo", {"messages": [text]}, thread=thread)
    inspector.open(thread=thread, tab="conversation")
    said = inspector.panel.locator(".message")
    expect(said).to_have_count(6)
    expect(inspector.status).to_have_text("idle")
    said.nth(2).get_by_role("button", name="Edit").click()
    inspector.dialog.get_by_role("textbox").fill('"2"\nlines')
    inspector.press("Fork and run")
    texts = ["one", "You said one", '"2"\nlines', 'You said "2"\nlines']
    expect(said.locator("p")).to_have_text(texts)
    expect(inspector.page.locator(".step.abandoned")).to_have_count(4)


def test_every_kind_of_block_is_shown_and_results_are_under_their_calls(inspector):
    calls = [
        {"name": "weather", "args": {"city": city}, "id": city} for city in ("Oslo", "Rome", "Bern")
    ]
    invalid = {"name": "clock", "args": "{oops", "id": "bad", "error": "Unterminated object"}
    blocks = [
        {"type": "thinking", "thinking": "Let me ponder."},
        {"type": "refusal", "refusal": "I will not."},
        {"type": "error", "error": {"message": "Overloaded"}},
    ]
    messages = [
        {"type": "human", "content": "שלום, world!"},
        {"type": "ai", "content": blocks, "tool_calls": calls, "invalid_tool_calls": [invalid]},
        {"type": "tool", "content": "warm", "tool_call_id": "Rome"},
        {"type": "tool", "content": "no data", "tool_call_id": "Oslo", "status": "error"},
        {"type": "tool", "content": "stray", "tool_call_id": "nobody"},
        {"role": "assistant", "content": "", "refusal": "Not that either."},
    ]
    inspector.open_run("raw", {"messages": messages}, tab="conversation")
    panel = inspector.panel
    expected = [
        "Oslo.*error.*no data",
        "Rome.*warm",
        "Bern.*no result",
        "oops.*Unterminated object",
    ]
    expect(panel.locator(".call")).to_have_text([re.compile(each) for each in expected])
    expect(panel.locator(".reasoning")).to_contain_text("Let me ponder.")
    troubles = ["refusalI will not.", "errorOverloaded", "invalid call", "refusalNot that either."]
    expect(panel.locator(".trouble")).to_contain_text(troubles)
    expect(panel.locator(".message").filter(has_text="stray")).to_contain_text("answers no call")
    expect(panel.get_by_text("שלום")).to_have_css("direction", "rtl")

    panel.locator(".message.tool").filter(has_text="warm").get_by_text("Edit").click()
    inspector.dialog.get_by_role("textbox").fill("cold")
    inspector.press("Fork")
    expect(panel.locator(".message.tool > p")).to_have_text(["no data", "cold", "stray"])


def test_a_human_interrupt_is_answered_in_its_own_words(inspector):
    inspector.open_run("inbox", {"log": []})
    expect(inspector.attention.get_by_role("button")).to_have_text(["Reject", "Approve"])
    inspector.press("Approve")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"] == [[{"type": "accept", "args": None}]]


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """A server of LangChain's agents. They need a process in which foldgraph is `langgraph`."""
    here = Path(__file__).parent
    targets = [f"{here / 'agents.py'}:{name}" for name in ("batched", "per_call")]
    options = ["--port", "0", "--db", tmp_path_factory.mktemp("agents") / "agents.db"]
    command = [sys.executable, "-m", "foldgraph", "serve", *targets, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(
                filter(None, (re.search(r"http://[\d.:]+", line) for line in server.stderr))
            )[0]
        finally:
            server.terminate()


def results(inspector):
    expect(inspector.status).to_have_text("idle")
    return [each["content"] for each in inspector.values()["messages"] if each["type"] == "tool"]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_approve_edit_and_reject_a_tool_call(inspector, agents, mode):
    inspector.client.base_url = agents
    inspector.open_run(mode, {"messages": ["ann"]})
    expect(inspector.attention).to_contain_text('→ send_mail{to: "ann"}')
    inspector.press("Approve")
    assert results(inspector) == ["sent to ann"]

    inspector.open_run(mode, {"messages": ["bob"]})
    expect(inspector.attention).to_contain_text("bob")
    inspector.press("Edit")
    inspector.attention.get_by_label("Arguments").fill('{"to": "cy"}')
    inspector.press("Approve")
    assert "sent to cy" in str(results(inspector))

    inspector.open_run(mode, {"messages": ["di"]})
    expect(inspector.attention).to_contain_text('"di"')
    inspector.attention.get_by_label("Message").fill("Not today")
    inspector.press("Reject")
    assert "Not today" in results(inspector)[0]


def test_several_calls_are_decided_together(inspector, agents):
    inspector.client.base_url = agents
    inspector.open_run("batched", {"messages": ["ann bob"]})
    reviews = inspector.attention.locator(".review")
    reviews.first.get_by_role("radio", name="Reject").check()
    reviews.last.get_by_role("radio", name="Approve").check()
    inspector.press("Send decisions")
    rejected, sent = results(inspector)
    assert "rejected" in rejected and sent == "sent to bob"
