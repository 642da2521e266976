"""Every route that the page reads answers for every step, whatever kind of graph made it."""

import datetime
import json
from collections import Counter, OrderedDict, defaultdict, deque
from fractions import Fraction
from zoneinfo import ZoneInfo

import httpx
import numpy
import pytest

from foldgraph.func import entrypoint, task
from foldgraph.graph import START, StateGraph
from foldgraph.server import Server
from foldgraph.types import Command, Send, interrupt
from tests.inspector.graphs import Kinds
from tests.inspector.support import serving
from tests.support import Log, ask, chain, mark, write

ODDITIES = [
    *(float("nan"), 2**70, 2**60, 1j, range(3), Fraction(1, 3), frozenset({(1, 2.0)}), deque([1])),
    *(Counter("aa"), OrderedDict(b=1), defaultdict(list, {1: []}), {"__type__": 1, "__class__": 2}),
    datetime.datetime(2024, 1, 1, tzinfo=ZoneInfo("Europe/Oslo")),
    datetime.time(1, tzinfo=datetime.UTC),
    *(
        datetime.timedelta(1),
        numpy.array([1.0, numpy.inf]),
        ValueError(1.0),
        "\ud800",
        {(1,): None},
    ),
]


@task
def double(number):
    return 2 * number


@entrypoint()
def flow(number):
    return [double(number).result(), interrupt("Go on?")]


def leave(state):
    return Command(graph=Command.PARENT, goto=Send("last", {"log": []}))


REMEMBERING = chain(Log, one=mark("one"), two=ask("Two?")).compile(checkpointer=True)
LEAVING = StateGraph(Log).add_node("inner", chain(Log, leave=leave).compile())
GRAPHS = {
    "flow": (flow, 21),
    "root": (chain(str, shout=lambda text: text.upper()), "hello"),
    "odd": (chain(Kinds, one=write(several=ODDITIES), two=write(several=ODDITIES[::-1])), {}),
    "remembering": (chain(Log, team=REMEMBERING), {"log": []}),
    "leaving": (LEAVING.add_node("last", ask("Last?")).add_edge(START, "inner"), {"log": []}),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    graphs = {name: graph for name, (graph, _) in GRAPHS.items()}
    server = Server(graphs, db=tmp_path_factory.mktemp("routes") / "routes.db")
    with serving({"": server}) as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


def read(client, path, **query):
    """The answer, parsed as strictly as a browser does."""
    text = client.get(f"/inspector/{path}", params=query).raise_for_status().text
    return json.loads(text, parse_constant=pytest.fail)


def read_everything(client, thread):
    overview = read(client, f"threads/{thread}")
    for step in overview["steps"]:
        at = f"threads/{thread}/steps/{step['id']}"
        read(client, at)
        changes = read(client, f"{at}/changes", base=overview["steps"][0]["id"])
        for each in changes["tasks"] + changes["following"]:
            if each["id"]:
                read(client, f"threads/{thread}/steps/{each['after']}/input", task=each["id"])
    for size in read(client, f"threads/{thread}/sizes")["keys"]:
        read(client, f"threads/{thread}/why", key=size["key"], subgraph="/".join(size["subgraph"]))
    read(client, f"threads/{thread}/usage")
    return overview


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(
    ("graph", "waiting"),
    [
        ("flow", ["flow"]),
        ("root", []),
        ("odd", []),
        ("remembering", ["team", "two"]),
        ("leaving", ["last"]),
    ],
)
def test_a_thread_can_be_read_and_answered(client, graph, waiting, durability):
    thread, given = f"{graph}-{durability}", GRAPHS[graph][1]
    run = {"assistant_id": graph, "input": given, "if_not_exists": "create"}
    client.post(f"/threads/{thread}/runs/wait", json=run | {"durability": durability})
    assert "shape" in read(client, f"graphs/{graph}")
    overview = read_everything(client, thread)
    assert [each["node"] for each in overview["tasks"]] == waiting
    listed = client.post("/inspector/threads/search", json={"graph": graph, "text": thread}).json()
    assert [each["status"] for each in listed["threads"]] == ["paused" if waiting else "idle"]

    answers = {one["id"]: "yes" for each in overview["tasks"] for one in each["interrupts"]}
    request = {"assistant_id": graph, "mark": overview["mark"]}
    request |= {"answers": answers} if answers else {"input": given}
    start = f"/inspector/threads/{thread}/start"
    assert client.post(start, json=request).json() == {"problems": []}
    assert client.post(start, json=request).status_code == 409
    client.get(f"/threads/{thread}/runs/{read(client, f'threads/{thread}')['run']['id']}/join")
    assert read_everything(client, thread)["status"] == "idle"
