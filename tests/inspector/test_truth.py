"""What the page says of a thread is so."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from foldgraph.server import Server
from tests.inspector import graphs
from tests.inspector.graphs import GRAPHS, LONG_NAME, gates
from tests.inspector.support import serving

pytestmark = pytest.mark.long


def test_finished_parallel_nodes_go_out_in_a_run_that_streams_no_tasks(inspector):
    inspector.thread = inspector.client.post("/threads", json={}).json()["thread_id"]
    request = {"assistant_id": "side_by_side", "input": {"log": []}, "stream_mode": "values"}
    with inspector.client.stream("POST", f"/threads/{inspector.thread}/runs/stream", json=request):
        inspector.open(thread=inspector.thread)
        inspector.expect_lit("running", "left", "right")
        gates["left"].set()
        inspector.expect_lit("running", "right")
        inspector.press("Cancel run")
        inspector.expect_lit("waiting", "right")


def test_a_thread_at_its_recursion_limit_is_not_called_paused(inspector, serve, tmp_path):
    serve("endless", "order")
    inspector.run("endless", {"log": []}, thread="served", config={"recursion_limit": 3})
    app = tmp_path / "app.py"
    app.write_text(
        "from tests.support import Log, chain, mark\n"
        "builder = chain(Log, again=mark('again')).add_edge('again', 'again')\n"
        "graph = builder.compile().with_config(recursion_limit=3)\n"
    )
    options = ["--db", tmp_path / "own.db", "--thread", "terminal", "--input", '{"log": []}']
    command = [sys.executable, "-m", "foldgraph", "run", f"{app}:graph", *options]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "GraphRecursionError" in ended.stderr

    inspector.open(graph="endless", thread="terminal")
    rows = inspector.threads.locator(".about")
    expect(rows).to_have_text(
        [re.compile("^failed.*terminal.*graph unknown"), re.compile("^failed")]
    )
    expect(inspector.attention).to_contain_text("GraphRecursionError")
    inspector.threads.last.click()
    expect(inspector.attention).to_contain_text("GraphRecursionError")
    inspector.page.get_by_role("radio", name="Paused").check()
    expect(inspector.page.locator("#threads")).to_have_text("No thread matches")


def test_each_graph_has_its_own_keys_and_the_largest_come_first(inspector):
    inspector.open_run("nested", {"messages": []}, tab="keys")
    rows = inspector.panel.locator(".key")
    names = ["delegate › messages", "large › notes", "small › notes", "messages"]
    expect(rows.locator("code")).to_have_text(names)
    expect(rows.nth(0).locator(".size")).to_contain_text("300.1 kB")
    expect(rows.nth(1).locator(".size")).to_have_text("10.0 kBpeak 30.0 kB")
    rows.nth(2).click()
    changes = inspector.panel.locator(".card > header > a")
    expect(changes).to_have_text(["small › step 2", "small › step 1"])


def test_values_keep_their_types(inspector):
    inspector.open_run("kinds", {})
    edits = inspector.panel.locator(".edit")
    several = [
        "−[0].at(1, 2)",
        "+[0].at[1, 2]",
        "~[0].n1 → 2",
        "+[1]set([3])",
        '+[2]date("2024-02-29")',
        '+[3]Decimal("1.50")',
        "+[4]Colour.RED",
        "+[5]b'x'",
    ]
    expect(edits).to_contain_text(["~1 → 1.0"])
    expect(inspector.panel.locator('.card[data-id="several"] .edit')).to_have_text(several)
    inspector.tab("State")
    expect(inspector.panel).to_contain_text('{10: "ten", 9: "nine", "9": "text"}')
    expect(inspector.panel).to_contain_text('(1, "a")')
    inspector.panel.get_by_role("link", name="Why number").click()
    expect(edits).to_have_text(["~1 → 1.0", "+1"])


def test_an_edit_keeps_a_type_that_json_lacks(inspector):
    inspector.open_run("kinds", {})
    inspector.press("Edit and fork")
    inspector.dialog.get_by_role("textbox").fill('{"pair": [2, "b"], "number": 3.0}')
    inspector.press("Fork")
    expect(inspector.panel.locator(".writes")).to_have_text('pair(2, "b")number3.0')


def test_a_restart_with_other_code_changes_the_picture_and_the_list(inspector, servers, tmp_path):
    inspector.expected_errors = ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "404"]
    page, db = inspector.page, tmp_path / "own.db"
    nodes, names = page.locator(".node.plain .name"), page.locator("#graphs option")
    with ExitStack() as first:
        before = Server({"app": GRAPHS["order"], "old": GRAPHS["keep"]}, db=db)
        inspector.client.base_url = first.enter_context(serving({"": before}))
        inspector.run("old", {"messages": ["hello"]}, thread="orphan")
        inspector.open(graph="app")
        expect(nodes).to_have_text(["price", "review"])
        page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")

    # The page has not seen the server go, as with a quick restart.
    after = Server({"app": GRAPHS["fragile"], "new": GRAPHS["keep"]}, db=db)
    servers.enter_context(serving({"": after}, inspector.client.base_url.port))
    inspector.look_again()
    expect(nodes).to_have_text(["first", "fragile"])
    expect(names).to_have_text(["app", "new"])
    inspector.threads.click()
    expect(page.locator("#picture")).to_contain_text("old is not served here")
    expect(inspector.steps).to_have_count(3)


def test_failures_in_calls_of_one_subgraph_are_told_apart(inspector):
    inspector.open_run("failing_calls", {"log": []}, wait=False)
    expect(inspector.attention).to_contain_text(re.compile(r"worker \(Send [01]\) › fragile"))


def test_a_task_shows_its_input_and_sends_are_told_apart(inspector):
    inspector.run("jobs", {"log": []}, thread="jobs", config={"max_concurrency": 1})
    inspector.open(thread="jobs")
    expect(inspector.attention).to_contain_text("worker (Send 37) failed")
    expect(inspector.panel).to_contain_text("36 wrote, 1 wrote nothing, 1 failed, 2 not finished")
    tasks = inspector.panel.locator(".task").filter(has_text="worker")
    expect(tasks.first).to_contain_text(re.compile("Send 3737failed.*ZeroDivisionError"))
    expect(tasks.nth(2).locator("header")).to_contain_text("workerSend 11wrote nothing")
    tasks.first.get_by_text("Input").click()
    expect(tasks.first.locator(".input .value")).to_have_text("37")

    inspector.open_run("order", {"customer": "Ada", "amount": 21})
    price = inspector.panel.locator(".task").filter(has_text="price").first
    price.get_by_text("Input").click()
    expect(price.locator(".input")).to_contain_text(re.compile('(?=.*amount: 21)(?=.*"Ada")'))


def test_one_call_of_a_subgraph_is_followed_among_fifty(inspector):
    inspector.open_run("calls", {"log": []})
    expect(inspector.selected).to_contain_text("worker ×50")
    inspector.panel.locator(".task").filter(has_text="topic 17").get_by_role("link").click()
    titles = [f"worker #17 › {name}" for name in ("called", "input", "one", "two")]
    expect(inspector.steps.locator(".title")).to_have_text(titles)
    expect(inspector.page.locator("#call")).to_contain_text("topic 17")
    inspector.press("Show all steps")
    expect(inspector.page.locator("#step-count")).to_have_text("203 checkpoints")


def test_long_names_are_whole_and_the_picture_follows_the_running_node(inspector):
    inspector.open_run("tall", {"log": []}, wait=False)
    inspector.expect_lit("running", LONG_NAME)
    name = inspector.page.locator('.node[data-state="running"] .name')
    expect(name).to_have_text(LONG_NAME)
    expect(name).to_be_in_viewport()
    gates["left"].set()
    expect(inspector.selected).to_contain_text(LONG_NAME)
    fits = "row => row.scrollHeight <= row.clientHeight && row.scrollWidth <= row.clientWidth"
    assert inspector.selected.evaluate(fits)
    assert inspector.selected.locator(".title").evaluate(fits)


def line_of(function, text):
    """The place, as "graphs.py:12", of the line of a function that holds a text."""
    lines = Path(graphs.__file__).read_text(encoding="utf-8").splitlines()
    start = function.__code__.co_firstlineno
    return (
        f"graphs.py:{next(at for at, line in enumerate(lines, 1) if at >= start and text in line)}"
    )


def test_an_error_has_its_file_and_line(inspector):
    inspector.open_run("fragile", {"log": []})
    place = line_of(graphs.fragile, "raise")
    expect(inspector.attention).to_contain_text(place)
    expect(inspector.panel.locator(".task").last).to_contain_text(place)

    inspector.open_run("refusing", {})
    expect(inspector.attention).to_contain_text(line_of(graphs.refuse, "raise"))


def test_hidden_errors_stay_hidden(inspector, serve):
    serve("fragile", "ticket", hide_errors=True)
    spam = {"assistant_id": "ticket", "input": {"subject": "spam"}}
    [problem] = inspector.client.post("/inspector/threads/t/start", json=spam).json()["problems"]
    assert problem["message"] == "subject is refused by a reducer or a validator."
    inspector.open_run("fragile", {"log": []})
    for place in (inspector.attention, inspector.panel, inspector.threads):
        expect(place).to_contain_text("The details are in the server's log.")
    overview = inspector.client.get(f"/inspector/threads/{inspector.thread}").text
    assert inspector.client.get(f"/inspector/threads/{inspector.thread}/export").status_code == 403
    assert "out of order" not in overview and "graphs.py" not in overview
    inspector.page.get_by_label("Search threads").fill("out of order")
    expect(inspector.page.locator("#threads")).to_have_text("No thread matches")


def test_a_runs_warnings_are_on_their_steps_and_in_findings(inspector):
    inspector.open_run("dropping", {"log": ["lgo"]}, tab="findings")
    panel = inspector.panel
    expect(panel.locator(".card code")).to_have_text(["unknown-key", "state-echo"])
    expect(panel).not_to_contain_text("No mistakes found")
    warned = inspector.steps.filter(has_text="1 warning").locator(".title")
    expect(warned).to_have_text(["dropping", "echo"])
    panel.get_by_role("link", name="step 1").click()
    expect(panel).to_contain_text(re.compile("1 warning.*'lgo'.*wrote nothing that was kept", re.S))


def test_a_cancelled_sync_node_is_said_to_run_and_gets_no_second_copy(inspector):
    graphs.sync_calls.clear()
    inspector.open_run("blocking", {"log": []}, wait=False)
    assert graphs.sync_began.wait(30)
    inspector.press("Cancel run")
    expect(inspector.attention).to_contain_text("blocking is still running")
    inspector.expect_lit("running", "blocking")
    expect(inspector.attention.get_by_role("button")).to_have_count(0)
    # Another client does not know better, and is made to wait.
    inspector.run("blocking", wait=False)
    inspector.look_again()
    inspector.press("Cancel run")
    expect(inspector.attention).to_contain_text("blocking is still running")
    gates["sync"].set()
    inspector.press("Continue")
    expect(inspector.status).to_have_text("idle")
    assert graphs.sync_calls == ["began", "ended", "began", "ended"]
