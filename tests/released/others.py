"""The user's side of the released store, cache and server. Like the stories, it stays as it is."""

import threading
from contextlib import contextmanager
from decimal import Decimal

from starlette.testclient import TestClient

from foldgraph.server import Server, ServerLimits
from foldgraph.types import CachePolicy, Command, interrupt
from tests.released.threads import Line, Log, Size, chain

CENTURY = 100 * 365 * 24 * 3600

ITEMS = {
    (("users", "ann"), "food"): {"text": "apples", "line": Line(Size.SMALL, Decimal("1.10"))},
    (("users", "ann"), "pets"): {"text": "a big black bobcat", "count": 2},
    (("users", "björn"), "日本"): {"text": "cocoa", "nested": {"bytes": b"\0\xff", "pair": (1, 2)}},
}
INDEX = {
    "dims": 3,
    "embed": lambda texts: [[float(text.count(letter)) for letter in "abc"] for text in texts],
    "fields": ["text"],
}

CACHED = (("own", "namespace"), "key")


def cached_graph(cache, calls):
    def slow(state):
        calls.append(state["log"])
        return Command(update={"log": [Size.LARGE]}, goto="after")

    builder = chain(Log, first=lambda _: None).add_edge("first", "slow")
    builder.add_node(slow, cache_policy=CachePolicy(ttl=CENTURY))
    return builder.add_node("after", lambda _: {"log": ["after"]}).compile(cache=cache)


class Served:
    """A server's graphs. The second node of "slow" waits for `gate`."""

    def __init__(self):
        self.done = []
        self.reached, self.gate = threading.Event(), threading.Event()

    def first(self, state):
        self.done.append("first")
        return {"log": ["first"]}

    def wait(self, state, runtime):
        self.reached.set()
        self.gate.wait(30)
        return {"log": [runtime.context["user"]]}

    @contextmanager
    def client(self, db):
        graphs = {
            "plain": chain(Log, first=self.first),
            "asking": chain(Log, first=self.first, ask=lambda _: {"log": [interrupt("sure?")]}),
            "failing": chain(Log, divide=lambda _: 1 / 0),
            "slow": chain(Log, first=self.first, wait=self.wait),
        }
        server = Server(graphs, db=db, limits=ServerLimits(event_seconds=CENTURY))
        with TestClient(server, "http://127.0.0.1", client=("127.0.0.1", 1)) as client:
            client.event_hooks["response"] = [lambda response: response.raise_for_status()]
            yield client


def answers(client):
    """What the server says of its threads that are at rest, by the path that was asked for."""
    told = {}
    for thread in ("empty", "finished", "paused", "failed"):
        for part in ("", "/state", "/runs"):
            told[f"/threads/{thread}{part}"] = client.get(f"/threads/{thread}{part}").json()
    told["item"] = client.get("/store/items", params={"namespace": "a.b", "key": "k"}).json()
    [run] = told["/threads/finished/runs"]
    path = f"/threads/finished/runs/{run['run_id']}/stream"
    told["events"] = client.get(path, headers={"last-event-id": "0"}).text.splitlines()
    return told
