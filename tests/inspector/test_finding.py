"""Finding a thread or a step, by search and by keyboard, and only among one's own."""

import re

import pytest
from langgraph_sdk import Auth
from playwright.sync_api import expect

from foldgraph.checkpoint.sqlite import SqliteSaver
from tests.inspector.graphs import GRAPHS

pytestmark = pytest.mark.long


def test_search_filters_and_previews(inspector, serve):
    serve("keep", "order", "fragile")
    inspector.run("keep", {"messages": ["My kettle leaks", ("ai", "Ölçü alın")]}, thread="ab-1")
    inspector.run("keep", {"messages": ["The grinder is loud"]}, thread="cd-2")
    inspector.client.patch("/threads/cd-2", json={"metadata": {"user": 42, "plan": "Gold tier"}})
    inspector.run("order", {"customer": "Ada", "amount": 1}, thread="waits")
    inspector.run("order", {"customer": "Bo", "amount": "x"}, thread="paid")
    inspector.run("order", command={"resume": True})
    inspector.run("order", {"customer": "Cy", "amount": {}}, thread="broke")

    page, titles = inspector.page, inspector.threads.locator(".title")
    kettle, grinder = ["My kettle leaks"], ["The grinder is loud"]
    inspector.open(graph="keep")
    expect(titles).to_have_text(grinder + kettle)
    expect(inspector.threads.locator(".preview")).to_have_text(["Ölçü alın"])
    searches = [("ölçü", kettle), ("cd-", grinder), ("KETTLE", kettle), ("user=42", grinder)]
    searches += [("HumanMessage", []), ("gold", grinder), ("user=42 kettle", [])]
    for text, found in searches:
        page.get_by_label("Search threads").fill(text)
        page.keyboard.press("Enter")
        expect(titles).to_have_text(found)

    page.get_by_label("Search threads").fill("")
    page.get_by_label("Graph", exact=True).select_option("order")
    expect(titles).to_have_text(["Cy", "Bo", "Ada"])
    page.get_by_role("radio", name="Paused").check()
    expect(inspector.threads).to_have_text([re.compile(r"AdaPay 2\?paused")])
    page.get_by_role("radio", name="Failed").check()
    expect(inspector.threads).to_have_text([re.compile("CyTypeError.*failed")])


def test_paging_and_arrow_keys_in_threads_that_no_server_made(inspector, serve, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver:
        graph = GRAPHS["keep"].compile(checkpointer=saver)
        for number in range(60):
            graph.invoke(
                {"messages": [f"chat {number}"]}, {"configurable": {"thread_id": f"t{number}"}}
            )
    serve("keep", "order")
    page = inspector.page
    inspector.open(graph="keep")
    expect(inspector.threads).to_have_count(50)
    inspector.press("Show older")
    expect(inspector.threads).to_have_count(60)
    expect(inspector.threads.last).to_contain_text("chat 0")

    page.get_by_label("Search threads").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#status code")).to_have_text("t57")
    expect(inspector.threads.nth(2)).to_be_focused()
    inspector.run("keep", {"messages": ["newer"]}, thread="t0")
    inspector.look_again()
    expect(inspector.threads.first).to_contain_text("newer")
    expect(inspector.threads.nth(3)).to_be_focused()

    stops = []
    while "tab" not in stops and len(stops) < 12:
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.role"))
    assert "tab" in stops

    inspector.tab("Conversation")
    page.get_by_label("Reply").fill("hello")
    inspector.press("Send")
    expect(page.locator("#reply")).to_contain_text("does not say which graph made it")
    inspector.press("Send anyway")
    expect(inspector.panel.locator(".message p")).to_have_text(["chat 57", "hello"])


def test_a_search_covers_all_graphs(inspector, serve):
    serve("keep", "order")
    inspector.run("keep", {"messages": ["My kettle leaks"]}, thread="ab-1")
    inspector.open(graph="order")
    expect(inspector.page.locator("#threads")).to_contain_text("No threads yet")
    inspector.page.get_by_label("Search threads").fill("ab-")
    expect(inspector.threads.locator(".about")).to_have_text([re.compile("keep$")])
    inspector.threads.click()
    expect(inspector.page.locator("#graphs")).to_have_value("keep")


def test_another_programs_thread_is_drawn_on_a_graph_that_fits(inspector, serve, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver:
        config = {"configurable": {"thread_id": "t"}}
        GRAPHS["keep"].compile(saver).invoke({"messages": ["hi"]}, config)
    serve("fragile", "keep")
    inspector.open(graph="fragile", thread="t")
    expect(inspector.page.locator("#graphs")).to_have_value("keep")
    inspector.press("Edit and fork")
    inspector.press("Fork and run")
    expect(inspector.alert).to_contain_text("does not say which graph made it")


def test_going_to_a_step_by_its_number(inspector):
    page = inspector.page
    inspector.open_run("tall", {"log": []}, wait=False)
    expect(page.locator("#step-count")).to_have_text("32 checkpoints")
    page.keyboard.press("g")
    page.keyboard.type("3")
    page.keyboard.press("Enter")
    expect(inspector.selected.locator(".title")).to_have_text("n2")
    expect(inspector.selected).to_be_in_viewport()
    expect(page.locator('[data-node="n2"]')).to_be_in_viewport()


def test_signing_in_with_the_servers_auth(inspector, serve):
    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization):
        if authorization not in ("Bearer ann", "Bearer bob"):
            raise Auth.exceptions.HTTPException(401, "Unknown key")
        return authorization.removeprefix("Bearer ")

    @auth.on
    async def own_only(ctx, value):
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
        return {"owner": ctx.user.identity}

    inspector.expected_errors = ["401", "404"]
    serve("keep", auth=auth)
    inspector.client.headers["authorization"] = "Bearer bob"
    inspector.run("keep", {"messages": ["Bob's secret"]}, thread="bobs")
    page = inspector.page
    inspector.open(tab="conversation")
    inspector.dialog.get_by_label("Credential").fill("eve")
    inspector.press("Sign in")
    expect(inspector.alert).to_contain_text("Unknown key")
    inspector.dialog.get_by_label("Credential").fill("ann")
    inspector.press("Sign in")
    expect(page.locator("#user")).to_contain_text("ann")
    page.get_by_label("Reply").fill("Ann's own")
    inspector.press("Send")
    expect(inspector.threads.locator(".title")).to_have_text(["Ann's own"])
    page.get_by_label("Search threads").fill("bob")
    expect(page.locator("#threads")).to_have_text("No thread matches")
    inspector.open(thread="bobs")
    expect(inspector.panel).to_contain_text("This thread cannot be shown")
    inspector.press("Sign out")
    expect(inspector.dialog).to_contain_text("Sign in")
