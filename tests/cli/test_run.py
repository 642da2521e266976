"""`foldgraph run`, in real processes."""

import json
import os
import select
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from rich.cells import cell_len

pytestmark = pytest.mark.long

APP = """
import asyncio, dataclasses, datetime, operator, os, threading, time
from typing import Annotated, Any, TypedDict
from foldgraph.func import entrypoint, task
from foldgraph.graph import START, StateGraph
from foldgraph.types import interrupt

class State(TypedDict, total=False):
    n: int
    log: Annotated[list, operator.add]
    value: Any

def chain(*nodes, **options):
    builder = StateGraph(State).add_sequence(nodes)
    first = nodes[0][0] if isinstance(nodes[0], tuple) else nodes[0].__name__
    return builder.add_edge(START, first).compile(**options)

def double(state): return {"n": state["n"] * 2, "log": ["double"]}
async def later(state):
    await asyncio.sleep(0)
    return {"n": state["n"] + 1}
def divide(state): return {"n": 1 // state["n"]}
def typo(state): return {"logs": []}
def echo(state): return {"value": state["value"]}
def on_main(state): return {"value": threading.current_thread() is threading.main_thread()}
def ask(state): return {"log": [interrupt("Name?")]}
def confirm(state): return {"value": interrupt("Sure?", response_schema={"type": "boolean"})}
def settings(state, config, runtime):
    return {"value": [config["configurable"]["model"], runtime.context]}
def typed(state): return {"value": interrupt("Where?", response_schema=Point)}
def remember(state, store):
    seen = store.get(("runs",), "last")
    store.put(("runs",), "last", {"n": state["n"]})
    return {"value": seen and seen.value}
def made_for(config):
    return chain(("model", lambda state: {"value": config["configurable"]["model"].encode()}))
def talk(state, writer):
    print("chatter")
    writer("half way")
def fragile(state):
    if os.environ.get("BREAK") == "crash":
        os._exit(9)
    if os.environ.get("BREAK"):
        raise ConnectionError("down")
    return {"log": ["fragile"]}
def wait(state, writer):
    writer("waiting")
    while not os.path.exists("go"):
        time.sleep(0.01)

@dataclasses.dataclass
class Point:
    x: float

def odd(state):
    loop = []
    loop.append(loop)
    return {"value": [Point(float("nan")), {3}, datetime.date(2024, 1, 2), {(1, 2): 0}, loop]}

@task
def square(n): return n * n
@entrypoint()
def squares(numbers): return [square(n).result() for n in numbers]

graph = chain(double, later)
nested = chain(("inner", chain(later)))
dividing = chain(("inner", chain(divide)))
typos, echoes, main, odds, talks = map(chain, (typo, echo, on_main, odd, talk))
typed, remembers = chain(typed), chain(remember)
asks, configured = chain(double, ask, confirm), chain(settings)
flaky, waits = chain(double, fragile), chain(double, wait)
stops = chain(double, later, interrupt_before=["later"])
both = StateGraph(State).add_node(ask).add_node(confirm)
both.add_edge(START, "ask").add_edge(START, "confirm")
"""
COMMAND = [sys.executable, "-m", "foldgraph", "run"]
KEPT = ["--db", "threads.db", "--thread", "t"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONUTF8", "1")
    monkeypatch.setenv("NO_COLOR", "1")


def run(name, *arguments, stdin="", **env):
    return subprocess.run(
        [*COMMAND, f"app.py:{name}", *arguments],
        input=stdin,
        env=os.environ | env,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def result(name, *arguments, **options):
    done = run(name, "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def follow(advice):
    """Run the command that a paused or failed run printed, through a real shell."""
    define = 'foldgraph() { "$0" -m foldgraph "$@"; }\n'
    command = define + advice[advice.index("  foldgraph run") :]
    return subprocess.run(["bash", "-c", command, sys.executable], capture_output=True, text=True)


def test_shows_each_step_and_then_the_result():
    done = run("graph", "--input", '{"n": 2}')
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == textwrap.dedent("""\
          1  double
               n = 4
               log <- ["double"]
          2  later
               n = 5

        Result
          n: 5
          log: ["double"]
        """)


def test_subgraph_steps_are_shown_and_may_be_async():
    assert "  1  inner > later\n       n = 2\n" in run("nested", "--input", '{"n": 1}').stdout


def test_a_sync_graph_runs_on_the_main_thread_as_under_invoke():
    assert result("main")["value"] is True


def test_entrypoints_take_any_json():
    assert result("squares", "--input", "-", stdin="[2, 3]") == [4, 9]


def test_context_and_config_reach_nodes():
    options = ["--context", '{"user": 1}', "--config", '{"configurable": {"model": "m"}}']
    assert result("configured", *options)["value"] == ["m", {"user": 1}]


def test_a_factory_gets_the_config():
    assert result("made_for", "--config", '{"configurable": {"model": "big"}}') == {
        "log": [],
        "value": "Ymln",
    }


def test_the_database_is_the_store_too():
    assert result("remembers", "--db", "threads.db", "--input", '{"n": 1}')["value"] is None
    assert result("remembers", "--db", "threads.db", "--input", '{"n": 2}')["value"] == {"n": 1}


def test_after_a_refused_answer_the_printed_command_has_one_that_fits():
    run("typed", *KEPT, "--input", "{}")
    refused = run("typed", *KEPT, "--resume", '"here"')
    assert refused.returncode == 1
    assert "the answer was refused" in refused.stderr
    assert 'value: {"x": 0.0}' in follow(refused.stderr).stdout


def test_json_has_the_result_alone():
    assert "| half way" in run("talks").stdout
    done = run("talks", "--json", "--input", '{"n": 1}')
    assert (json.loads(done.stdout), done.stderr) == ({"n": 1, "log": []}, "chatter\n")


def test_any_value_has_json():
    assert result("odds")["value"] == [{"x": "NaN"}, [3], "2024-01-02", {"[1, 2]": 0}, ["..."]]


def test_text_stays_text_within_80_columns():
    text = "[red]:smile:[/] \x1b[2J\x9b\r\u202e\ud800 " + "漢字" * 90 + " word" * 90 + " last"
    given = json.dumps({"value": text})
    shown = run("echoes", "--input", given).stdout
    assert r"[red]:smile:[/] \x1b[2J\x9b\r\u202e\ud800" in shown
    assert all(line.isprintable() and cell_len(line) <= 80 for line in shown.split("\n"))
    assert shown.count("last") == 1
    assert run("echoes", "--full", "--input", given).stdout.count("last") == 2
    assert result("echoes", "--input", given)["value"] == text


def test_a_warning_is_a_paragraph():
    done = run("typos")
    assert done.returncode == 0
    assert done.stderr.startswith("warning: ")
    assert "did you mean 'log'?" in " ".join(done.stderr.split())


@pytest.mark.parametrize("name", ["main", "graph"])
def test_a_warning_about_the_input_blames_no_line(name):
    assert "[unknown-key]" in run(name, "--input", '{"n": 1, "m": 1}').stderr


def test_a_reader_may_stop_early():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as closed:
        done = subprocess.run([*COMMAND, "app.py:main"], stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


def test_an_error_names_the_node_and_the_users_line():
    done = run("dividing", "--input", '{"n": 0}')
    assert done.returncode == 1
    told, place, source = done.stderr.splitlines()[-3:]
    assert done.stderr.startswith("error: node 'inner' > 'divide' raised ZeroDivisionError"), told
    assert place.startswith("  at app.py:") and place.endswith(" in divide")
    assert '1 // state["n"]' in source


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_printed_command_answers_in_a_new_process(database, request):
    db = "my threads.db" if database == "sqlite" else request.getfixturevalue("postgres_url")
    paused = run("asks", "--db", db, "--thread", "it's $HOME\t", "--input", '{"n": 1}')
    assert paused.returncode == 3 and "Name?" in paused.stdout
    paused = follow(paused.stdout.replace("ANSWER", "Ada"))
    assert paused.returncode == 3 and "Sure?" in paused.stdout
    done = follow(paused.stdout)
    assert done.stdout.endswith('  n: 2\n  log: ["double", "Ada"]\n  value: true\n')
    again = follow(paused.stdout)
    assert again.returncode == 2 and "has finished" in again.stderr


def test_the_printed_command_leaves_a_password_out(postgres_url):
    paused = run("both", "--db", f"{postgres_url}&password=hunter2")
    assert "PGPASSWORD" in paused.stdout and "hunter2" not in paused.stdout + paused.stderr


def test_parallel_questions_are_answered_by_id():
    paused = run("both", "--json", "--db", "threads.db")
    assert [each["value"] for each in json.loads(paused.stdout)["__interrupt__"]] == [
        "Name?",
        "Sure?",
    ]
    assert json.loads(follow(paused.stderr).stdout) == {"log": ["ANSWER"], "value": True}


def test_a_pause_without_a_database_says_what_is_missing():
    paused = run("both")
    assert paused.returncode == 3 and "add --db" in paused.stdout


def test_a_breakpoint_is_a_pause():
    paused = run("stops", *KEPT, "--input", '{"n": 1}')
    assert paused.returncode == 3
    assert "n: 3" in follow(paused.stdout).stdout


@pytest.mark.parametrize("how", ["raise", "crash"])
def test_a_broken_run_continues_without_repeating_steps(how):
    broken = run("flaky", *KEPT, "--input", '{"n": 1}', BREAK=how)
    assert broken.returncode == {"raise": 1, "crash": 9}[how]
    assert ("--thread t" in broken.stderr) == (how == "raise")
    assert result("flaky", *KEPT) == {"n": 2, "log": ["double", "fragile"]}


def test_a_mistyped_thread_is_not_started():
    run("graph", "--db", "threads.db", "--thread", "order-1", "--input", '{"n": 1}')
    done = run("graph", "--db", "threads.db", "--thread", "order1")
    assert done.returncode == 2 and "did you mean 'order-1'?" in done.stderr


class Terminal:
    """The command on a pseudo-terminal."""

    def __init__(self, name, *arguments):
        self.screen, inner = os.openpty()
        self.process = subprocess.Popen(
            [*COMMAND, f"app.py:{name}", *arguments],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(inner)
        self.unread = b""

    def expect(self, text, then_type=""):
        while text.encode() not in self.unread:
            assert select.select([self.screen], [], [], 60)[0], self.unread
            self.unread += os.read(self.screen, 4096)
        self.unread = self.unread.partition(text.encode())[2]
        if then_type:
            os.write(self.screen, then_type.encode())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


def test_asks_at_a_terminal_without_a_database():
    with Terminal("asks", "--input", '{"n": 1}') as terminal:
        terminal.expect("Answer (JSON or text): ", '{"oops\n')
        terminal.expect("That is not JSON", "Ada L\n")
        terminal.expect("Answer (y/n): ", "maybe\n")
        terminal.expect("Answer (y/n): ", "No\n")
        terminal.expect('log: ["double", "Ada L"]\r\n  value: false')
        assert terminal.process.wait(60) == 0


def test_a_refused_answer_is_asked_for_again():
    with Terminal("typed") as terminal:
        terminal.expect("Answer (JSON or text): ", "here\n")
        terminal.expect("was refused")
        terminal.expect("Answer (JSON or text): ", '{"x": 2}\n')
        terminal.expect('value: {"x": 2.0}')
        assert terminal.process.wait(60) == 0


def test_ctrl_d_leaves_the_question_open():
    with Terminal("asks", *KEPT, "--input", '{"n": 1}') as terminal:
        terminal.expect("Answer", "\x04")
        terminal.expect("--resume")
        assert terminal.process.wait(60) == 3
    assert "Sure?" in run("asks", *KEPT, "--resume", "null").stdout


def test_steps_show_as_they_end_and_ctrl_c_keeps_them():
    with Terminal("waits", *KEPT, "--input", '{"n": 1}') as terminal:
        terminal.expect("n = 2")
        terminal.expect("| waiting")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("To continue:")
        assert terminal.process.wait(60) == 130
    Path("go").touch()
    assert result("waits", *KEPT) == {"n": 2, "log": ["double"]}
