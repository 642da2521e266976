"""The main paths through the inspector."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from tests.inspector.graphs import MARKUP, ODD_NAME, gates

ORDER = {"customer": "Ada", "amount": 21}


def test_run_pause_and_answer_with_the_runs_context(inspector):
    page = inspector.page
    inspector.open(graph="order")
    expect(inspector.panel).to_contain_text("No thread selected")
    inspector.press("New run")
    inspector.dialog.get_by_label("customer").fill("Grace")
    inspector.dialog.get_by_label("amount").fill("2,5")
    inspector.dialog.get_by_label("Context").fill('{"currency": "EUR"}')
    inspector.press("Run in a new thread")
    expect(inspector.dialog.get_by_role("alert")).to_contain_text("amount is not valid JSON")
    inspector.dialog.get_by_label("amount").fill("2.0")
    page.keyboard.press("Control+Enter")

    expect(inspector.attention).to_contain_text("Pay 4.0?")
    inspector.expect_lit("waiting", "review")
    expect(page.locator(".thread[aria-current]")).to_contain_text("GracePay 4.0?paused")
    inspector.press("Yes")
    expect(inspector.status).to_have_text("idle")
    expect(inspector.steps.locator(".title")).to_have_text(
        ["run started", "input", "price", "review"]
    )
    assert inspector.values()["log"] == ["priced", "paid 4.0 EUR"]


@pytest.mark.long
def test_literals_and_flags_are_chosen_from_a_list(inspector):
    inspector.open(graph="settings")
    inspector.press("New run")
    inspector.dialog.get_by_label("tone").select_option(label="warm")
    inspector.dialog.get_by_label("brief").select_option(label="false")
    inspector.press("Run in a new thread")
    expect(inspector.steps).to_have_count(3)
    assert inspector.values() == {"tone": "warm", "brief": False}


@pytest.mark.long
def test_nodes_are_lit_while_they_run(inspector):
    inspector.open(graph="gated")
    inspector.press("New run")
    inspector.press("Run in a new thread")
    inspector.expect_lit("running", "team", "team:left", "team:right")
    gates["left"].set()
    inspector.expect_lit("running", "team", "team:right")
    inspector.page.reload()
    inspector.expect_lit("running", "team", "team:right")
    gates["right"].set()
    expect(inspector.status).to_have_text("idle")
    inspector.expect_lit("running")
    expect(inspector.steps.locator(".title")).to_contain_text(["team › left, right", "team"])
    runs = f"/threads/{inspector.page.locator('#status code').inner_text()}/runs"
    stream = inspector.client.get(f"{runs}/{inspector.client.get(runs).json()[0]['run_id']}/stream")
    # An event that held the state would make a long run's storage quadratic.
    assert '"name":"left"' in stream.text and '"log"' not in stream.text


@pytest.mark.long
def test_cancel_another_clients_run_and_continue_it(inspector):
    inspector.open_run("gated", {"log": []}, wait=False)
    inspector.expect_lit("running", "team", "team:left", "team:right")
    inspector.press("Cancel run")
    expect(inspector.attention).to_contain_text(
        "Cancelled. team › left, team › right did not finish"
    )
    inspector.expect_lit("running")
    gates["left"].set()
    gates["right"].set()
    inspector.press("Continue")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"] == ["left", "right"]


@pytest.mark.long
def test_parallel_questions_are_answered_one_at_a_time(inspector):
    inspector.open_run("questions", {"log": []})
    banners = inspector.attention.locator(".banner")
    expect(banners).to_have_count(2)
    name, age = (banners.filter(has_text=each) for each in ("Name?", "inner › age"))
    name.get_by_label("Answer").fill("36")
    age.get_by_label("Answer").fill("36")
    name.get_by_role("button", name="Answer as text").click()
    expect(name).to_have_count(0)
    expect(age.get_by_label("Answer")).to_have_value("36")
    inspector.press("Answer as JSON")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"] == [36, "36"]


@pytest.mark.long
def test_a_failure_is_shown_and_can_be_retried(inspector):
    inspector.open_run("fragile", {"log": []})
    expect(inspector.attention).to_contain_text(f"fragile failedValueError: out of order {MARKUP}")
    inspector.expect_lit("failed", "fragile")
    gates["repaired"].set()
    inspector.press("Retry")
    expect(inspector.status).to_have_text("idle")
    assert inspector.values()["log"] == ["first", "repaired"]


def test_writes_diff_and_comparing_two_steps(inspector):
    inspector.open_run("order", ORDER)
    panel = inspector.panel
    expect(panel.locator(".edit")).to_have_text(['+[0]"priced"', "~21 → 42"])
    expect(panel.locator(".writes").first).to_have_text('amount42log["priced"]')
    inspector.steps.first.click(modifiers=["Shift"])
    expect(panel).to_contain_text("Changes since step -1")
    expect(panel.locator(".edit")).to_have_text(['+[0]"priced"', '+"Ada"', "+42"])


@pytest.mark.long
def test_a_keys_reducer_size_and_why(inspector):
    inspector.open_run("fan", {"log": ["given"]})
    panel = inspector.panel
    expect(panel).to_contain_text("workerSend 1")
    inspector.tab("Keys")
    expect(panel.locator(".key")).to_have_text(re.compile(r"log.*operator\.add11 Bpeak 11 B"))
    panel.locator(".key").click()
    expect(panel.get_by_role("img", name="Size over time, at most 11 B")).to_be_visible()
    expect(panel.locator(".author")).to_have_text(["worker (Send 0)", "worker (Send 1)"])
    panel.get_by_label("Follow one item").fill("given")
    inspector.page.keyboard.press("Enter")
    expect(panel.locator(".edit")).to_have_text(['+[0]"given"'])
    expect(panel).to_contain_text("by the run's input")
    panel.get_by_role("link", name="step 0").click()
    expect(inspector.selected.locator(".title")).to_have_text("input")


@pytest.mark.long
def test_edit_and_fork(inspector):
    inspector.open_run("order", ORDER)
    inspector.choose("input")
    inspector.press("Edit and fork")
    inspector.press("+ amount")
    update = inspector.dialog.get_by_role("textbox")
    expect(update).to_have_value('{\n  "amount": 21\n}')
    update.fill('{"log": 5}')
    inspector.press("Fork")
    expect(inspector.dialog.get_by_role("alert")).to_contain_text("log")
    update.fill('{"amount": 50}')
    inspector.press("Fork and run")
    expect(inspector.attention).to_contain_text("Pay 100?")
    expect(inspector.page.locator(".step.abandoned .title")).to_have_text(["price"])
    expect(inspector.steps.filter(has_text="fork")).to_contain_text("edit")

    inspector.choose("price")
    expect(inspector.panel).to_contain_text("abandoned branch")
    inspector.press("Edit and fork")
    inspector.press("Fork and run")
    expect(inspector.attention).to_contain_text("Pay 42?")


def test_a_conversation_and_editing_a_message(inspector):
    inspector.open(graph="chat", tab="conversation")
    inspector.press("New run")
    inspector.dialog.get_by_label("a message from the user").fill("Oslo")
    inspector.press("Run in a new thread")
    messages = inspector.panel.locator(".message")
    expect(inspector.status).to_have_text("idle")
    expect(messages.locator(".role")).to_have_text(["user", "assistant", "tool", "assistant"])
    expect(messages.nth(1)).to_contain_text('→ weather{city: "Oslo"}')
    messages.last.get_by_role("button", name="Edit").click()
    expect(inspector.dialog.get_by_role("textbox")).to_have_value("It is sunny.")
    inspector.dialog.get_by_role("textbox").fill("It is raining.")
    inspector.press("Fork")
    expect(messages.locator("p")).to_have_text(["Oslo", "21 degrees", "It is raining."])


@pytest.mark.long
def test_findings(inspector):
    inspector.open(graph="mistaken", tab="findings")
    expect(inspector.panel).to_contain_text(re.compile(r"unknown-key.*'lgo'.*graphs\.py:\d+", re.S))
    inspector.page.get_by_label("Graph", exact=True).select_option("order")
    expect(inspector.panel).to_contain_text("No mistakes found")


@pytest.mark.long
def test_markup_stays_text_everywhere(inspector):
    page = inspector.page

    def expect_text(place):
        expect(place).to_contain_text(MARKUP)
        expect(page.locator("b, i, main img, dialog img")).to_have_count(0)

    inspector.open_run(ODD_NAME, {"messages": []})
    inspector.client.patch(f"/threads/{inspector.thread}", json={"metadata": {"title": MARKUP}})
    for place in (inspector.attention, inspector.selected, page.locator("#picture")):
        expect_text(place)
    expect(inspector.panel).to_contain_text(str(2**60 + 1))
    for tab, sign in [("State", "3 keys"), ("Conversation", "1 message"), ("Keys", "stored in")]:
        inspector.tab(tab)
        expect(inspector.panel).to_contain_text(sign)
        expect_text(inspector.panel)
    inspector.panel.locator(".key").filter(has_text=MARKUP).click()
    expect_text(inspector.panel.locator(".edit"))
    inspector.tab("State")
    inspector.press("Edit and fork")
    inspector.press("+ __proto__")
    expect(inspector.dialog.get_by_role("textbox")).to_have_value(re.compile(str(2**60 + 1)))
    expect_text(inspector.dialog)
    page.reload()
    expect_text(page.locator("#threads"))
    assert ODD_NAME in page.title()


@pytest.mark.long
def test_token_under_a_prefix(inspector):
    inspector.expected_errors = ["401"]
    page = inspector.page
    page.goto(f"{inspector.site}/locked/")
    token = inspector.dialog.get_by_role("textbox")
    token.fill("guess")
    token.press("Enter")
    expect(inspector.dialog.get_by_role("alert")).to_have_text("That is not the token.")
    token.fill("sésame")
    token.press("Enter")
    expect(page.locator("#threads")).to_contain_text("No threads yet")
    page.reload()
    inspector.press("New run")
    inspector.dialog.get_by_label("amount").fill("1")
    inspector.press("Run in a new thread")
    expect(inspector.attention).to_contain_text("Pay 2?")


@pytest.mark.long
def test_a_long_thread_by_keyboard(inspector):
    page = inspector.page
    inspector.open_run("long", {"seen": []})
    expect(page.locator("#step-count")).to_have_text("2,002 checkpoints")
    expect(inspector.panel).to_contain_text('"item 1999"')
    page.get_by_role("listbox").focus()
    for key in ("Home", "ArrowDown", "j", "j", "j", "k"):
        page.keyboard.press(key)
    expect(inspector.panel.locator(".edit")).to_have_text('+[1]"item 1"')
    page.reload()
    expect(inspector.selected.locator(".number")).to_have_text("2")
    expect(inspector.selected).to_be_in_viewport()
    inspector.press("Follow newest")
    page.get_by_role("tab", name="Changes").press("ArrowRight")
    expect(inspector.panel).to_contain_text("Show more (1,950 left)")
    inspector.panel.get_by_role("link", name="Why seen").press("Enter")
    inspector.press("Show earlier (1,975 left)")
    expect(inspector.panel.locator(".edit").last).to_have_text('+[1950]"item 1950"')
    assert page.locator("*").count() < 1500


@pytest.mark.long
def test_no_two_nodes_or_labels_overlap(inspector):
    inspector.open(graph="tangled")
    parts = inspector.page.locator(".node:not(.subgraph) .body, .edge rect")
    expect(inspector.page.locator(".subgraph .name")).to_have_text(["team", "pair"])
    expect(inspector.page.locator(".edge text")).to_have_count(6)
    boxes = parts.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    for a, b in itertools.combinations(boxes, 2):
        beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"], (a, b)


@pytest.mark.long
def test_error_states_and_recovery(inspector):
    inspector.expected_errors = ["404", "ERR_INTERNET_DISCONNECTED"]
    page = inspector.page
    inspector.open(thread="nobody")
    expect(inspector.panel).to_contain_text(re.compile("cannot be shown.*nobody"))
    inspector.open_run("order", ORDER, step="gone")
    expect(inspector.panel).to_contain_text("No such step")
    page.context.set_offline(True)
    inspector.steps.last.click()
    expect(inspector.panel.get_by_role("alert")).to_contain_text("cannot be reached")
    inspector.look_again()
    expect(page.locator("#trouble")).to_be_visible()
    page.context.set_offline(False)
    inspector.look_again()
    expect(page.locator("#trouble")).to_be_hidden()
    expect(inspector.panel).to_contain_text("21 → 42")


@pytest.mark.long
def test_themes_and_a_narrow_window(inspector):
    page = inspector.page
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    inspector.open_run("chat", {"messages": ["x" * 300]}, tab="conversation")
    expect(inspector.panel).to_contain_text("It is sunny.")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 380
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 21, 26)")
    inspector.press("Switch between light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
