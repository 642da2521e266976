"""Time the inspector on a thread of 2,000 steps that each add a message, among 5,000 short ones.

It needs Chromium on PATH.

python benchmarks/inspector.py
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import httpx
from playwright.sync_api import sync_playwright

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import END, START, MessagesState, StateGraph

STEPS, THREADS, TRIES = 2000, 5000, 5
URL = re.compile(r"http://[\d.:]+")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SHOWN = "sign => document.querySelector(sign) && !document.querySelector('#content[aria-busy]')"
OLDEST = '.thread[data-id="short-0000"]'
SCROLL = """() => {
    const [list, began] = [document.getElementById("steps"), performance.now()];
    for (let screen = 0; screen < 100; screen++) {
        list.scrollTop = screen * 900;
        list.dispatchEvent(new Event("scroll"));
    }
    return (performance.now() - began) / 100;
}"""


def talk(state):
    return {"messages": [("ai", "word " * 40)]}


def again(state):
    return "talk" if len(state["messages"]) < STEPS else END


builder = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk")
graph = builder.add_conditional_edges("talk", again, ["talk", END]).compile()


def add_short_threads(db):
    quiet = StateGraph(MessagesState).add_node("talk", talk).add_edge(START, "talk")
    with SqliteSaver.from_conn_string(db) as saver:
        chat = quiet.compile(checkpointer=saver)
        for number in range(THREADS):
            config = {"configurable": {"thread_id": f"short-{number:04}"}}
            chat.invoke({"messages": [f"Where is parcel {number:04}?"]}, config)


def timings(page, url):
    def search(text):
        page.evaluate("document.getElementById('threads').replaceChildren()")
        page.get_by_label("Search threads").fill(text)
        page.keyboard.press("Enter")

    actions = [
        ("Open the page", lambda: page.goto(url), ".edit"),
        ("Select another step", lambda: page.keyboard.press("k"), ".edit"),
        ("Open the conversation", lambda: page.goto(f"{url}&tab=conversation"), ".conversation"),
        ("Open a key's size and why", lambda: page.goto(f"{url}&tab=keys&key=messages"), ".axis"),
        ("Find the oldest thread by its id", lambda: search("short-0000"), OLDEST),
        ("Find it by its text, reading all the others", lambda: search("parcel 0000"), OLDEST),
    ]
    for name, act, sign in actions:
        began = time.perf_counter()
        act()
        page.wait_for_function(SHOWN, arg=sign)
        yield name, 1000 * (time.perf_counter() - began)
    yield "Scroll the steps by a screen", page.evaluate(SCROLL)


def measure(site):
    run = {"assistant_id": "graph", "input": {"messages": []}, "if_not_exists": "create"}
    httpx.post(f"{site}/threads/long/runs/wait", json=run, timeout=300).raise_for_status()
    httpx.post(f"{site}/threads/count", json={}, timeout=300)  # the server takes in the others
    taken = defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for _ in range(TRIES):
            page = browser.new_page(viewport={"width": 1440, "height": 900}, bypass_csp=True)
            for name, ms in timings(page, f"{site}/#thread=long"):
                taken[name].append(ms)
            page.close()
    for name, each in taken.items():
        print(f"| {name} | {statistics.median(each):,.0f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        add_short_threads(f"{folder}/long.db")
        serve = ["-m", "foldgraph", "serve", f"{__file__}:graph", "--port", "0"]
        command = [sys.executable, *serve, "--db", f"{folder}/long.db"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                measure(next(filter(None, map(URL.search, server.stderr)))[0])
            finally:
                server.terminate()
