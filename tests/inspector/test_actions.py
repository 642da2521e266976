"""A button does what it says, once, and nothing that was typed is lost."""

import re

import pytest
from playwright.sync_api import expect

from tests.inspector.graphs import gates, ticks

pytestmark = pytest.mark.long

ORDER = {"customer": "Ada", "amount": 21}


def click_twice(inspector, name, between):
    """A double click, whose second half comes after the page has reacted to the first."""
    mouse = inspector.page.mouse
    inspector.page.get_by_role("button", name=name, exact=True).hover()
    mouse.down()
    mouse.up()
    between().hover()
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    # A request that the second click had made would have gone out before this one.
    inspector.page.evaluate("fetch('ok')")


def test_a_double_click_does_not_answer_the_next_question(inspector):
    inspector.open_run("twice", {"log": []})
    again = inspector.attention.locator(".banner").filter(has_text="Again?")
    click_twice(inspector, "Yes", lambda: again.get_by_role("button", name="Yes"))
    inspector.press("No")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"] == [True, False]


def test_a_double_click_on_continue_does_not_cancel(inspector):
    inspector.open_run("breakpoint", {"log": []})
    requests = []
    inspector.page.on("request", lambda request: requests.append(request.url))
    click_twice(inspector, "Continue", lambda: inspector.page.get_by_text("Cancel run"))
    gates["left"].set()
    expect(inspector.status).to_have_text("idle")
    assert not [url for url in requests if url.endswith("/cancel")]


def lose_one_response(page):
    def lose(route):
        route.fetch()
        route.abort()

    page.route("**/start", lose, times=1)


def test_a_resend_after_a_lost_response_does_not_double_the_turn(inspector):
    inspector.expected_errors = ["ERR_FAILED", "409"]
    inspector.open_run("keep", {"messages": ["first"]}, tab="conversation")
    reply = inspector.page.locator("#reply")
    lose_one_response(inspector.page)
    reply.get_by_label("Reply").fill("second")
    inspector.press("Send")
    expect(reply).to_contain_text("cannot be reached")
    inspector.look_again()
    expect(inspector.steps).to_have_count(6)
    expect(inspector.status).to_have_text("idle")
    inspector.press("Send")
    expect(reply).to_contain_text("Nothing was sent again")
    assert len(inspector.runs()) == 2


def test_a_resend_of_a_new_run_opens_the_thread_that_it_made(inspector, serve):
    inspector.expected_errors = ["ERR_FAILED", "409"]
    serve("keep")
    inspector.open()
    lose_one_response(inspector.page)
    inspector.press("New run")
    inspector.dialog.get_by_label("a message from the user").fill("hello")
    inspector.press("Run in a new thread")
    expect(inspector.alert).to_contain_text("cannot be reached")
    inspector.press("Run in a new thread")
    expect(inspector.status).to_have_text("idle")
    expect(inspector.threads).to_have_count(1)
    assert len(inspector.values()["messages"]) == 1


def test_new_run_checks_the_input_and_keeps_the_text(inspector):
    dialog = inspector.dialog
    inspector.open(graph="ticket")
    inspector.press("New run")
    dialog.get_by_label("priority").fill('"high"')
    inspector.press("Run in a new thread")
    expect(inspector.alert).to_contain_text(
        re.compile("subject is required.*priority.*integer", re.S)
    )
    expect(dialog.locator("[aria-invalid]")).to_have_count(2)
    dialog.get_by_label("subject").fill("A long text, typed with care")
    inspector.page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    inspector.press("New run")
    expect(dialog.get_by_label("subject")).to_have_value("A long text, typed with care")
    dialog.get_by_label("priority").fill("1")
    inspector.press("Run in a new thread")
    expect(inspector.attention).to_contain_text("Paused before close")


@pytest.mark.parametrize(
    ("graph", "given", "told"),
    [
        ("order", '{"customer": 5, "amount": 1}', "customer: it should be a valid string, not 5."),
        ("order", '{"customer": "Ada"}', "amount is required."),
        ("fan", '{"logs": []}', "'logs' is not a key of the input; did you mean 'log'?"),
        ("fan", '{"log": 5}', "The reducer of log refuses this"),
        ("ticket", '{"subject": "spam"}', "no spam"),
    ],
)
def test_what_is_wrong_with_an_input_is_said(inspector, graph, given, told):
    inspector.open(graph=graph)
    inspector.press("New run")
    inspector.dialog.get_by_label("Write the input as JSON").check()
    inspector.dialog.get_by_role("textbox", name="Input").fill(given)
    inspector.press("Run in a new thread")
    expect(inspector.alert).to_contain_text(told)


def test_a_misspelt_key_of_an_edit_is_not_dropped(inspector):
    inspector.open_run("order", ORDER)
    inspector.press("Edit and fork")
    inspector.dialog.get_by_role("textbox").fill('{"amuont": 5}')
    inspector.press("Fork")
    expect(inspector.alert).to_contain_text("did you mean 'amount'?")
    expect(inspector.steps).to_have_count(3)


def test_refused_input_is_offered_again_and_passes_no_breakpoint(inspector):
    inspector.open_run("ticket", {"subject": "first"})
    inspector.run("ticket", {"subject": "spam"})
    inspector.look_again()
    expect(inspector.attention).to_contain_text(re.compile("input was refused.*no spam", re.S))
    expect(inspector.attention.get_by_role("button")).to_have_text(["Edit the input", "Continue"])
    expect(inspector.status).to_have_text("paused")
    inspector.press("Edit the input")
    expect(inspector.dialog.get_by_role("textbox", name="Input")).to_have_value(re.compile("spam"))


def test_new_input_on_a_paused_thread_asks_first(inspector):
    inspector.open_run("order", ORDER)
    expect(inspector.attention).to_contain_text("Pay 42?")
    inspector.press("New run")
    inspector.dialog.get_by_label("amount").fill("5")
    inspector.press("Run in this thread")
    expect(inspector.alert).to_contain_text("review is waiting for an answer")
    assert len(inspector.runs()) == 1
    inspector.press("Send anyway")
    expect(inspector.attention).to_contain_text("Pay 10?")


def test_a_stale_tab_is_told_that_its_answer_was_not_taken(inspector):
    inspector.expected_errors = ["409"]
    inspector.open_run("inner", {"log": []})
    inspector.attention.get_by_label("Answer").fill("mine")
    # Someone else answers between this tab's last look and the arrival of its own answer.
    inspector.page.route(
        "**/start",
        lambda route: (inspector.run("inner", command={"resume": "theirs"}), route.continue_()),
    )
    inspector.press("Answer as text")
    told = inspector.page.locator("#told")
    expect(told).to_contain_text(re.compile("last did not get this answer.*You had typed: mine"))
    assert inspector.values()["log"][-1] == "theirs"
    assert len(inspector.runs()) == 2


def test_a_half_typed_answer_outlives_its_question(inspector):
    inspector.open_run("inner", {"log": []})
    inspector.attention.get_by_label("Answer").fill("half")
    inspector.run("inner", command={"resume": "theirs"})
    expect(inspector.page.locator("#told")).to_contain_text("You had typed: half")


def test_typed_json_is_sent_as_json_by_the_main_button(inspector):
    inspector.open_run("inner", {"log": []})
    inspector.attention.get_by_label("Answer").fill('{"ok": true}')
    inspector.page.keyboard.press("Control+Enter")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"][-1] == {"ok": True}


def test_an_edit_inside_a_subgraph(inspector):
    inspector.open_run("inner", {"log": []})
    inspector.steps.filter(has_text="team › one").click()
    expect(inspector.panel).to_contain_text("team › step 1")
    inspector.press("Edit and fork")
    inspector.dialog.get_by_role("textbox").fill('{"log": ["edited"]}')
    inspector.press("Fork and run")
    expect(inspector.page.locator(".step.abandoned .title")).to_have_text(["team › two", "team"])
    expect(inspector.attention).to_contain_text("Done?")
    assert inspector.values()["log"] == ["one", "edited", 2]


def test_a_run_leaves_text_focus_branches_and_scrolling_alone(inspector):
    page, panel = inspector.page, inspector.panel
    tree = {"outer": {"inner": {"leaf": "x" * 200, "other": 1}, "more": [1]}}
    messages = [f"old {number}" for number in range(60)]
    inspector.open_run("paced", {"messages": messages, "tree": tree}, wait=False, tab="state")
    checkpoints = 2

    def take_steps(number=1):
        nonlocal checkpoints
        checkpoints += number
        ticks.release(number)
        expect(page.locator("#step-count")).to_have_text(f"{checkpoints} checkpoints")

    panel.locator('[data-id="outer"] > summary').click()
    inner = panel.locator('[data-id="inner"] > summary')
    inner.click()
    take_steps(30)
    expect(panel).to_contain_text("step 30")
    expect(panel.locator('[data-id="leaf"]')).to_be_visible()
    expect(inner).to_be_focused()

    inspector.tab("Conversation")
    expect(panel.locator(".message").last).to_be_in_viewport()
    page.get_by_label("Reply").fill("half a thought")
    first = panel.get_by_text("old 50", exact=True)
    for scroller in (panel, page.get_by_role("listbox")):
        scroller.evaluate("each => each.scrollTop = 0")
    take_steps()
    expect(panel).to_contain_text("91 messages")
    expect(first).to_be_in_viewport()
    expect(inspector.steps.first).to_contain_text("run started")
    expect(page.get_by_label("Reply")).to_have_value("half a thought")
    expect(page.get_by_label("Reply")).to_be_focused()

    inspector.open(thread=inspector.thread, tab="keys", key="messages")
    item = panel.get_by_label("Follow one item")
    item.fill("tick 6")
    take_steps()
    expect(panel).to_contain_text("tick 91")
    page.keyboard.type("1")
    expect(item).to_have_value("tick 61")
    gates["sync"].set()
    expect(inspector.status).to_have_text("idle")  # or the run would take a later test's ticks
