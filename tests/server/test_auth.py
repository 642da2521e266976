"""Each tenant sees and changes only their own things."""

import re
from contextlib import suppress

import httpx
import pytest

from foldgraph.server._routes import ROUTES
from tests.server.serving import eventually, refused

PRIVATE = "private-to-ann"
RUN = {"assistant_id": "echo", "input": {}}
OPEN_TO_ALL = {"/", "/static/{name}", "/ok", "/ready", "/info"}
ITEM = {"namespace": ["notes"], "key": "k"}


def bodies(ids):
    """A request for each route that takes a body, which is about the first tenant's things."""
    hers = {"assistant_id": ids["assistant_id"], "input": {}}
    item = ITEM | {"namespace": [ids["name"], "notes"]}
    search = {"metadata": {"owner": ids["name"]}}
    step = {"assistant_id": "echo", "step": ids["checkpoint_id"]}
    start = {"id": 1, "method": "run.start", "params": RUN}
    return {
        "/assistants": {"graph_id": "echo", "assistant_id": ids["assistant_id"]}
        | {"if_exists": "do_nothing"},
        "/assistants/search": search,
        "/assistants/count": search,
        "/assistants/{}": {"name": "taken"},
        "/assistants/{}/versions": {},
        "/assistants/{}/latest": {"version": 1},
        "/inspector/threads/search": {"text": PRIVATE},
        "/inspector/threads/{}/start": RUN,
        "/inspector/threads/{}/fork": step | {"update": {"note": "taken"}},
        "/inspector/threads/{}/reword": step | {"key": "note", "position": 0, "text": "taken"},
        "/inspector/threads/{}/replay": {"assistant_id": "echo"},
        "/runs": hers,
        "/runs/wait": hers,
        "/runs/stream": hers,
        "/runs/batch": [RUN | {"thread_id": ids["thread_id"]}],
        "/runs/cancel": {"status": "all"},
        "/runs/crons": hers | {"schedule": "0 0 1 1 *"},
        "/runs/crons/search": search,
        "/runs/crons/count": search,
        "/runs/crons/{}": {"enabled": False},
        "/store/items": item,
        "PUT /store/items": item | {"value": {}},
        "/store/items/search": {"namespace_prefix": [ids["name"]]},
        "/store/namespaces": {"suffix": ["notes"], "max_depth": 1},
        "/threads": {"thread_id": ids["thread_id"], "if_exists": "do_nothing"},
        "/threads/search": {"ids": [ids["thread_id"]]},
        "/threads/count": {"ids": [ids["thread_id"]]},
        "/threads/prune": {"thread_ids": [ids["thread_id"]]},
        "/threads/{}": {"metadata": {"taken": True}},
        "/threads/{}/commands": start,
        "/threads/{}/copy": {},
        "/threads/{}/history": {},
        "/threads/{}/runs": RUN | {"if_not_exists": "create"},
        "/threads/{}/runs/wait": RUN,
        "/threads/{}/runs/stream": RUN,
        "/threads/{}/runs/crons": RUN | {"schedule": "0 0 1 1 *"},
        "/threads/{}/runs/{}/cancel": {},
        "/threads/{}/state": {"values": {"note": "taken"}},
        "PATCH /threads/{}/state": {"metadata": {"taken": True}},
        "/threads/{}/state/checkpoint": {},
        "/threads/{}/stream/events": {"channels": ["values"]},
    }


def requests(ids):
    """One for each route. A new route that takes a body fails here until `bodies` has it."""
    known = bodies(ids)
    for route in ROUTES:
        for method in route.methods - {"HEAD"} if route.path not in OPEN_TO_ALL else ():
            shape = re.sub(r"{\w+}", "{}", route.path)
            is_bare = method == "GET" or (method == "DELETE" and "{" in shape)
            body = None if is_bare else known.get(f"{method} {shape}") or known[shape]
            path = re.sub(r"{(\w+)}", lambda name: ids.get(name[1], "1"), route.path)
            if (method, shape) == ("GET", "/store/items"):
                path += f"?namespace={ids['name']}.notes&key=k"
            yield method, route.path, path, body


@pytest.fixture
def hers(ann):
    client, metadata = ann.client, {"topic": PRIVATE}
    assistant = client.assistants.create("asking", name=PRIVATE)["assistant_id"]
    thread = ann.thread(metadata=metadata)
    client.runs.wait(thread, assistant, input={"note": PRIVATE})
    run = client.runs.create(thread, "echo", input={}, after_seconds=3600, metadata=metadata)
    cron = client.crons.create("echo", schedule="0 0 1 1 *", input={"note": PRIVATE})
    client.store.put_item(*ITEM.values(), {"text": PRIVATE})
    ids = {"assistant_id": assistant, "thread_id": thread, "run_id": run["run_id"]}
    ids |= {"checkpoint_id": client.threads.get_state(thread)["checkpoint_id"]}
    return ids | {"cron_id": cron["cron_id"], "name": ann.name}


def all_she_has(client, thread):
    crons = [cron | {"now": None} for cron in client.crons.search()]
    things = client.threads.search(), client.assistants.search(limit=100), crons
    return *things, client.runs.list(thread), client.store.search_items([], refresh_ttl=False)


def test_no_route_lets_a_second_tenant_in(ann, bob, hers):
    before = all_she_has(ann.client, hers["thread_id"])
    for method, route, path, body in requests(hers):
        if route.endswith("/stream/events"):
            continue  # it says nothing at all, as the next test shows
        answer, where = bob.http.request(method, path, json=body), f"{method} {route}"
        assert PRIVATE not in answer.text, where
        if "{" in route:
            assert answer.status_code == 404, (where, answer.text)
        else:
            assert answer.status_code in (200, 204, 404, 409), (where, answer.text)
            assert not route.endswith("/count") or answer.json() == 0, where
            assert route != "/store/namespaces" or ann.name not in answer.text
    assert all_she_has(ann.client, hers["thread_id"]) == before


def test_a_subscription_to_anothers_thread_stays_silent(ann, bob, hers):
    path, body = f"/threads/{hers['thread_id']}/stream/events", {"channels": ["values"]}
    with bob.http.stream("POST", path, json=body, timeout=httpx.Timeout(30, read=1)) as silent:
        with ann.http.stream("POST", path, json=body) as told:
            assert any(PRIVATE in line for line in told.iter_lines())
        with suppress(httpx.ReadTimeout):
            assert next(silent.iter_lines()) == ": ping"


def test_every_route_needs_a_user(project, hers):
    for method, route, path, body in requests(hers):
        assert project.http.request(method, path, json=body).status_code == 401, route
    for path in ("/", "/ok", "/ready", "/info"):
        assert project.http.get(path).status_code == 200


def test_a_filter_shares_a_thread(ann, tenant):
    guest = tenant("guest")
    shared = ann.thread(metadata={"shared_with": ["someone", guest.name]})
    ann.thread(metadata={"shared_with": ["someone"]})
    assert [each["thread_id"] for each in guest.client.threads.search()] == [shared]
    assert guest.client.threads.get(shared)["metadata"]["owner"] == ann.name
    with refused(403, "may not delete"):
        guest.client.threads.delete(shared)
    with refused(403):
        guest.client.runs.create(shared, "echo", input={})
    ann.client.threads.update(shared, metadata={"shared_with": []})
    with refused(404):
        guest.client.threads.get(shared)


def test_a_thread_cannot_be_passed_off_as_anothers(ann, bob):
    thread = bob.thread(metadata={"owner": ann.name})
    bob.client.threads.update(thread, metadata={"owner": ann.name})
    assert ann.client.threads.count() == 0


def test_a_filter_that_is_not_understood_lets_nobody_in(ann, tenant):
    thread = ann.thread()
    with refused(500, "TypeError"):
        tenant("confused").client.threads.get(thread)
    with refused(403):
        tenant("banned").client.threads.search()


def test_a_handler_of_runs_that_gives_no_filter_opens_no_thread(ann, tenant):
    client, hers = tenant("trusted").client, ann.thread()
    with refused(404):
        client.runs.wait(hers, "echo", input={}, if_not_exists="create")
    assert client.runs.wait(f"beside {hers}", "echo", input={}, if_not_exists="create")["log"]


def test_a_run_without_a_thread_is_its_owners(ann, bob):
    run = ann.client.runs.create(None, "echo", input={})
    assert ann.client.runs.join(run["thread_id"], run["run_id"])["log"]
    assert bob.http.get(f"/runs/{run['run_id']}/stream").status_code == 404


def test_nodes_get_the_user_in_runs_and_in_crons(ann):
    assert ann.client.runs.wait(None, "echo", input={})["log"][0]["user"] == [ann.name, "gold"]
    thread = ann.thread()
    cron = ann.client.crons.create_for_thread(thread, "echo", schedule="* * * * * *", input={})
    log = eventually(lambda: ann.client.threads.get_state(thread)["values"].get("log"))
    ann.client.crons.delete(cron["cron_id"])
    assert log[0]["user"] == [ann.name, "gold"]


def test_a_client_in_a_node_or_a_route_is_the_user(project, ann, bob):
    bob.thread()
    thread = ann.thread()
    assert ann.client.runs.wait(thread, "calling", input={})["log"] == [thread]
    assert ann.http.get("/hello").json() == ["Hello", ann.name, 1]
    assert project.http.get("/hello").status_code == 401


def test_a_prune_of_anothers_threads_takes_none_of_ones_own(ann, bob):
    """The handler writes the caller's name over the "owner" that was asked for."""
    ann.thread(), bob.thread()
    hers = {"metadata": {"owner": ann.name}}
    assert bob.http.post("/threads/prune", json=hers).json() == {"pruned_count": 0}
    assert (ann.client.threads.count(), bob.client.threads.count()) == (1, 1)
    assert ann.http.post("/threads/prune", json=hers).json() == {"pruned_count": 1}


def test_a_run_without_a_thread_is_its_owners_though_they_named_themselves(tenant):
    user = tenant("trusted")
    run = user.client.runs.create(None, "echo", input={}, metadata={"owner": user.name})
    assert user.client.runs.join(run["thread_id"], run["run_id"])["log"]
