"""Each example, as a script and under `foldgraph run`."""

import json
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def strict_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FOLDGRAPH_STRICT", "1")
    monkeypatch.setenv("PYTHONUTF8", "1")


def python(*arguments, code=0):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == code, done.stderr
    return done.stdout or done.stderr


def script(name, *arguments, code=0):
    return python(EXAMPLES / f"{name}.py", *arguments, code=code)


def run(name, given, *options, code=0):
    options += () if given is None else ("--input", json.dumps(given))
    target = f"{EXAMPLES / name}.py:graph"
    return json.loads(python("-m", "foldgraph", "run", target, "--json", *options, code=code))


def test_research_script():
    answer = " ".join(script("research").split())
    assert "Default parameter values are evaluated from left to right" in answer
    assert "[1] pydoc topic '" in answer and "pre- computed" not in answer


def test_research_cites_the_line_that_it_quotes():
    result = run("research", {"question": "What is a lambda?"})
    assert result.keys() == {"answer", "sources"}
    assert "used to create anonymous functions" in result["answer"]
    line = int(result["sources"][0].removeprefix("[1] pydoc topic 'lambda', line "))
    assert result["answer"].startswith(" ".join(topics["lambda"].split("\n")[line - 1].split()))


def test_research_answers_a_threads_second_question_afresh():
    second, thread = {"question": "What does nonlocal do?"}, ["--db", "t.db", "--thread", "t"]
    run("research", {"question": "What is a lambda?"}, *thread)
    assert run("research", second, *thread) == run("research", second)


def test_research_refines_within_its_bound_and_owns_up():
    Path("notes").mkdir()
    animals = ["otter", "heron", "badger", "stoat", "newt", "vole"]
    for animal in animals:
        Path(f"notes/{animal}.txt").write_text(f"The {animal} lives here.")
    result = run("research", {"question": f"{' '.join(animals)} dragon", "folder": "notes"})
    assert len(result["sources"]) == 4  # two in the first round, and one in each of two more
    assert result["answer"].endswith("The documents never mention: dragon.")


def test_research_reads_files_as_people_save_them():
    Path("notes").mkdir()
    note = Path("notes/Tea.MD")
    note.write_bytes("# Tea\r\n\r\nЧай steeps for\r\n3 minutes.\r\n".encode("utf-8-sig"))
    assert run("research", {"question": "чай?", "folder": "notes"}) == {
        "answer": "Чай steeps for 3 minutes. [1]",
        "sources": ["[1] Tea.MD, line 3"],
    }
    note.write_bytes("Thé".encode("cp1252"))
    assert "Tea.MD is not UTF-8 text" in script("research", "tea", "notes", code=1)
    assert "absent is not a folder with text" in script("research", "tea", "absent", code=1)


def test_tool_loop():
    assert script("tool_loop").endswith("Answer: 7.5, in 3 rounds\n")
    result = run("tool_loop", {"task": "-(1 + 2) * (3 + 4)"})
    assert (result["answer"], result["rounds"], result["pending"]) == ("-21", 2, [])
    assert run("tool_loop", {"task": "1+1+1+1+1+1+1"})["answer"] == "Gave up after 5 rounds."
    assert run("tool_loop", {"task": "1 / 0"})["answer"] == "1 / 0 failed: division by zero."


def test_router():
    assert "A person will read your ticket. (confidence 50%)" in script("router")
    assert run("router", {"ticket": "Login crashes"})["reply"] == "Sent to the technical team."
    assert run("router", {"ticket": "Hello"})["team"] == "triage"


def test_chat():
    assert script("chat").splitlines()[1::2] == [
        "Hello, Adda. (2 messages kept)",
        "Hello, Ada. (3 messages kept)",
        "Hello, Ada. (5 messages kept)",
        "Hello, Ada. (6 messages kept)",
        "What shall I call you? (6 messages kept)",
    ]
    kept = ["--db", "chat.db", "--thread", "ada"]
    run("chat", {"messages": [["user", "Call me Ada"]]}, *kept)
    target, given = f"{EXAMPLES / 'chat.py'}:graph", '{"messages": "Hi"}'
    shown = python("-m", "foldgraph", "run", target, *kept, "--input", given)
    assert '- human: "Hi"\n    - ai: "Hello, Ada."' in shown


def test_approval_script():
    assert script("approval") == "Refund 250 to Ada? Run this again with yes or no.\n"
    assert script("approval", "yes") == "Refunded 250 to Ada.\n"


def test_approval_takes_only_true_or_false():
    kept = ["--db", "refunds.db", "--thread", "order-7"]
    paused = run("approval", {"customer": "Ada", "amount": 250}, *kept, code=3)
    assert paused["__interrupt__"][0]["value"] == "Refund 250 to Ada?"
    run("approval", None, *kept, "--resume", '"no"', code=3)
    assert run("approval", None, *kept, "--resume", "false")["outcome"].startswith("Declined")


def test_mistakes_are_found_before_during_and_after_the_run():
    before, strict, warned, after = script("mistakes").split("\n\n")
    assert "[in-place-edit]" in before and "did you mean 'tool_results'?" in before
    assert "[wrong-type, mistakes.py:" in strict
    assert "[unknown-key, " in warned and "[state-echo, " in warned
    assert "notes, step 3: added 'triaged' (node answer)" in after
    assert "tags, step 2: added 'billing' (in-place look_up)" in after


@pytest.mark.long
def test_refunds_stops_a_deploy_and_catches_a_prompt():
    told = " ".join(script("refunds").split())
    for words in (
        "0 threads resume, 2 break",
        "2 threads resume",
        "'amount': 2500",
        "no difference",
    ):
        assert words in told
    against = ["--against", f"{EXAMPLES / 'refunds.py'}:reworded", "--live", "draft"]
    assert "offer a voucher" in python(
        "-m", "foldgraph", "replay", "order-7.json", *against, code=1
    )
