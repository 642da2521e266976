"""Whatever is sent, the answer is a success or a 4xx, and the server stays sound."""

import json
import secrets

import pytest

pytestmark = pytest.mark.long

ODD = ["\0", "\ud800", "", "x" * 5000, -1, 10**30, float("nan"), [], {"\ud800\0": "\udfff"}, [[0]]]
PLACE = {"checkpoint_ns": "", "checkpoint_id": "c"}
BODIES = {
    "POST /threads": {
        "thread_id": None,
        "metadata": {"graph_id": "steps", "a": 1},
        "supersteps": [{"updates": [{"values": {"log": [1]}, "as_node": "first"}]}],
    },
    "PATCH /threads/{}": {"metadata": {"a": 1}},
    "POST /threads/search": {"metadata": {"a": 1}, "ids": ["a"], "offset": 0, "select": ["status"]},
    "POST /threads/{}/state": {"values": {"log": [1]}, "as_node": "last", "checkpoint_id": None},
    "POST /threads/{}/state/checkpoint": {"checkpoint": PLACE},
    "POST /threads/{}/history": {"before": None, "metadata": {"a": 1}, "checkpoint": PLACE},
    "POST /runs/wait": {
        "assistant_id": "steps",
        "input": {"log": [1]},
        "metadata": {"a": 1},
        "config": {"configurable": {"checkpoint_id": None}, "recursion_limit": 9},
        "checkpoint": {"checkpoint_ns": ""},
    },
    "POST /assistants/search": {"name": "", "select": ["name"]},
    "PUT /store/items": {"namespace": ["a"], "key": "k", "value": {"a": 1}, "ttl": 5},
    "DELETE /store/items": {"namespace": ["a"], "key": "k"},
    "POST /store/items/search": {"namespace_prefix": ["a"], "filter": {"a": {"$gt": 1}}},
    "POST /store/namespaces": {"prefix": ["a"], "max_depth": 1},
}


def spoiled(value):
    """`value`, with one part at a time replaced by each oddity."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: each} for each in spoiled(item))
    elif isinstance(value, list):
        yield from ([each] for each in spoiled(value[0]))
    yield from ODD


@pytest.mark.parametrize("route", BODIES)
def test_odd_values(server, client, thread, route):
    client.runs.wait(thread, "steps", input={})
    method, path = route.format(thread).split()
    failures = []
    for body in map(json.dumps, spoiled(BODIES[route])):
        answer = server.http.request(method, path, content=body)
        if answer.status_code >= 500:
            failures.append((body[:200], answer.text))
    assert failures == []
    assert client.threads.search(limit=100)


@pytest.mark.parametrize("odd", ["%00", "%ED%A0%80", "%FF", "%0D%0A", "x" * 5000, "9" * 30])
def test_odd_paths(server, client, thread, odd):
    client.runs.wait(thread, "steps", input={})
    for path in (
        f"/threads/{odd}",
        f"/threads/{thread}/state/{odd}",
        f"/threads/{thread}/runs/{odd}/stream",
        f"/threads/{thread}/runs?offset={odd}",
        f"/assistants/{odd}/graph",
        f"/store/items?namespace={odd}&key={odd}",
    ):
        assert server.http.get(path).status_code in (404, 422), path


def test_a_key_that_is_too_long_for_an_index_is_not_a_lost_database(server, mode):
    item = {"namespace": ["long"], "key": secrets.token_hex(5000), "value": {}}
    answer = server.http.put("/store/items", json=item)
    assert answer.status_code == (204 if mode == "sqlite" else 422), answer.text


def test_odd_text_in_the_state_comes_back(server):
    given = {"log": ["\0", "a\r\n\r\nevent: x", "\u2028😀", "\\ud800", "\ud800"]}
    body = json.dumps({"assistant_id": "steps", "input": given})
    assert server.http.post("/runs/wait", content=body).json()["log"][:5] == [
        *given["log"][:4],
        "\ufffd",
    ]


@pytest.mark.parametrize(
    ("body", "status", "word"),
    [
        (b"{", 400, "not JSON"),
        (b'{"\xff": 1}', 400, "not JSON"),
        (b"[" * 100_000, 422, "64 levels"),
        (b'{"metadata":' + b'{"a":' * 64 + b"1" + b"}" * 65, 422, "64 levels"),
        (b'{"metadata":' + b'{"a":' * 63 + b"1" + b"}" * 64, 200, "thread_id"),
        (b'\xef\xbb\xbf{"metadata": {}}\r\n', 200, "thread_id"),
    ],
    ids=["cut", "bytes", "very deep", "deep", "at the limit", "BOM"],
)
def test_odd_bodies(server, body, status, word):
    answer = server.http.post("/threads", content=body)
    assert (answer.status_code, word in answer.text) == (status, True)
