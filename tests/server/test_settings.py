"""Owners, context and secrets, as they pass through updates, factories and resumes."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypedDict

import pytest
from langgraph_sdk import Auth
from pydantic import AliasChoices, AliasPath, BaseModel, Field, SecretStr
from starlette.testclient import TestClient

from foldgraph.graph import START, StateGraph
from foldgraph.server import Server
from foldgraph.types import interrupt
from tests.server.serving import MODES, eventually

SECRET = "opens-0123456789-abcdefghijklmnopqrstuvwxyz"
YEARLY = {"schedule": "0 0 1 1 *"}
ANN, BOB = {"authorization": "ann"}, {"authorization": "bob"}


class State(TypedDict, total=False):
    said: Any


@dataclass
class Tenant:
    tenant: str = "default"


class Crm(BaseModel):
    tenant: str
    login: SecretStr


def graph_of(node, schema=None):
    return StateGraph(State, context_schema=schema).add_node("n", node).add_edge(START, "n")


def quiet(state):
    return {"said": "ok"}


def telling(state, runtime):
    return {"said": runtime.context}


def asking(state, runtime, config):
    interrupt("?")
    return {"said": [runtime.context.tenant, config["configurable"].get("tenant")]}


@pytest.fixture
def serve(mode, tmp_path):
    if mode == "temporal":
        pytest.skip("a worker cannot import these graphs")
    with MODES[mode](tmp_path, []) as (_, db), ExitStack() as stack:

        def start(graph, **options):
            server = Server({"g": graph}, db=db, **options)
            return stack.enter_context(TestClient(server, base_url="http://localhost"))

        yield start


def run(http, thread="t", **body):
    body = {"assistant_id": "g", "if_not_exists": "create"} | body
    body |= {} if "command" in body else {"input": {}}
    return http.post(f"/threads/{thread}/runs/wait", json=body).json()


def resume(http, thread="t", **body):
    return run(http, thread, command={"resume": 1}, **body)


def assistant(http, **body):
    return http.post("/assistants", json={"graph_id": "g"} | body).json()["assistant_id"]


def placed(place, **values):
    return {place: values if place == "context" else {"configurable": values}}


def filtering_auth():
    """Its handlers either stamp or filter, and never do both."""
    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization):
        return authorization

    @auth.on
    async def own(ctx, value):
        if not ctx.action.startswith("create"):
            return {"owner": ctx.user.identity}
        value["metadata"]["owner"] = ctx.user.identity
        return None

    return auth


def test_a_cron_needs_the_leave_of_a_run(serve):
    http = serve(graph_of(quiet), auth=filtering_auth())
    http.post("/threads", json={"thread_id": "t"}, headers=ANN)
    body = {"assistant_id": "g", **YEARLY}
    assert http.post("/threads/t/runs/crons", json=body, headers=BOB).status_code == 404
    assert http.post("/threads/t/runs/crons", json=body, headers=ANN).status_code == 200


@pytest.mark.parametrize(
    ("path", "key", "body"),
    [
        ("/threads", "thread_id", {}),
        ("/assistants", "assistant_id", {"graph_id": "g"}),
        ("/runs/crons", "cron_id", {"assistant_id": "g", **YEARLY}),
    ],
)
def test_an_update_cannot_give_a_thing_away(serve, path, key, body):
    http = serve(graph_of(quiet), auth=filtering_auth())
    own = f"{path}/{http.post(path, json=body, headers=BOB).json()[key]}"
    assert http.patch(own, json={"metadata": {"owner": "ann"}}, headers=BOB).status_code == 403
    assert http.post(f"{path}/search", json={}, headers=ANN).text.count('"owner"') == 0
    changed = http.patch(own, json={"metadata": {"topic": "owls"}}, headers=BOB)
    assert changed.json()["metadata"] == {"owner": "bob", "topic": "owls"}


def needing_a_tenant(config):
    assert config["configurable"]["tenant"]
    return graph_of(quiet, Crm)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/assistants", {"graph_id": "g"}),
        ("/runs/crons", {"assistant_id": "g", **YEARLY}),
        ("/runs", {"assistant_id": "g", "input": {}, "after_seconds": 3600}),
    ],
)
def test_a_factory_is_asked_for_its_secrets_with_the_requests_settings(serve, path, body):
    context = {"tenant": "acme", "login": SECRET}
    told = serve(needing_a_tenant).post(path, json=body | {"context": context}).text
    assert ("acme" in told, SECRET in told) == (True, False)


def test_what_was_stored_before_its_schema_was_known_is_hidden_afterwards(serve):
    http = serve(needing_a_tenant)
    made = assistant(http, context={"login": SECRET})
    http.post("/runs/crons", json={"assistant_id": "g", "context": {"login": SECRET}, **YEARLY})
    assert run(http, assistant_id=made, context={"tenant": "acme"}) == {"said": "ok"}
    for path in ("/assistants/search", f"/assistants/{made}/versions", "/runs/crons/search"):
        assert SECRET not in http.post(path, json={}).raise_for_status().text
    http.patch(f"/assistants/{made}", json={"context": {"tenant": "acme"}})
    assert run(http, assistant_id=made) == {"said": "ok"}


def test_one_configs_schema_does_not_fail_anothers_run(serve):
    http = serve(
        lambda config: graph_of(quiet, Crm if "login" in config["configurable"] else Tenant)
    )
    assistant(http, context={"tenant": "acme", "login": SECRET})
    assert run(http, context={"tenant": "other"}) == {"said": "ok"}


@pytest.mark.parametrize("place", ["context", "config"])
@pytest.mark.parametrize(
    ("alias", "values"),
    [
        ("crmLogin", {"crmLogin": SECRET}),
        (AliasChoices("a", AliasPath("b", 0)), {"a": SECRET}),
        (AliasChoices("a", AliasPath("b", 0)), {"b": [SECRET]}),
        (AliasPath("crm", "pin"), {"crm": {"pin": SECRET}}),
    ],
)
def test_a_secret_is_known_by_its_aliases(serve, place, alias, values):
    class Context(BaseModel):
        login: SecretStr = Field(validation_alias=alias)

    http = serve(graph_of(lambda state, runtime: {"said": len(runtime.context.login)}, Context))
    assert run(http, **placed(place, **values)) == {"said": len(SECRET)}
    told = http.get("/threads/t/runs").text + http.post("/threads/t/history", json={}).text
    assert SECRET not in told


@pytest.mark.parametrize("by_node", [False, True])
def test_a_validation_error_quotes_no_part_of_a_secret(serve, caplog, by_node):
    class Context(BaseModel):
        tenant: str
        password: str

    def validating(state, runtime):
        Context(**runtime.context)

    http = serve(graph_of(validating) if by_node else graph_of(quiet, Context))
    told = str(run(http, context={"password": SECRET}))
    eventually(lambda: "failed" in caplog.text)
    assert "ValidationError" in told
    assert "tenant" in told
    assert [part for part in (SECRET[:6], SECRET[-6:]) if part in told + caplog.text] == []


def with_own_key(config):
    if config["configurable"].get("model") == "own":
        assert config["configurable"]["api_key"]
    return graph_of(quiet)


def only_with_a_key(config):
    assert config["configurable"]["api_key"]
    return graph_of(quiet)


def test_a_thread_is_read_though_its_runs_secret_is_gone(serve):
    http = serve(with_own_key)
    run(http, context={"model": "own", "api_key": SECRET})
    assert http.get("/threads/t").json()["values"] == {"said": "ok"}
    assert http.get("/threads/t/state").json()["values"] == {"said": "ok"}
    assert http.post("/threads/t/history", json={}).json()[0]["values"] == {"said": "ok"}
    assert http.post("/threads/t/state", json={"values": {"said": 1}}).status_code == 409


def test_a_thread_whose_graph_cannot_be_made_hides_no_other(serve):
    http = serve(only_with_a_key)
    run(http, "lost", context={"api_key": SECRET})
    run(http, "kept", assistant_id=assistant(http, context={"api_key": SECRET}))
    run(http, "failed")
    found = {t["thread_id"]: t["values"] for t in http.post("/threads/search", json={}).json()}
    assert found == {"lost": None, "kept": {"said": "ok"}, "failed": None}
    assert http.get("/threads/failed/state").json()["values"] == {}
    refusal = http.get("/threads/lost")
    assert (refusal.status_code, "raised KeyError" in refusal.text) == (409, True)
    assert http.patch("/threads/lost", json={"metadata": {"a": 1}}).status_code == 200


@pytest.mark.parametrize("of_run", ["context", "config"])
@pytest.mark.parametrize("of_assistant", ["context", "config"])
def test_a_resume_keeps_what_the_run_overrode(serve, of_assistant, of_run):
    http = serve(graph_of(asking, Tenant))
    made = assistant(http, **placed(of_assistant, tenant="assistant's"))
    run(http, assistant_id=made, **placed(of_run, tenant="run's"))
    assert resume(http, assistant_id=made) == {"said": ["run's", "run's"]}


def test_a_resume_gets_the_assistants_nested_secrets(serve):
    http = serve(graph_of(lambda state, runtime: interrupt("?") and telling(state, runtime)))
    context = {"servers": [{"url": "a", "api_key": SECRET}], "style": {"tone": "dry", "size": 1}}
    run(http, assistant_id=(made := assistant(http, context=context)), context={"style": {}})
    assert resume(http, assistant_id=made) == {"said": context | {"style": {}}}


def test_a_resume_that_never_started_leaves_no_context_behind(serve):
    http = serve(graph_of(asking, Tenant))
    run(http, context={"tenant": "acme"})
    assert "tennant" in resume(http, context={"tennant": "other"})["__error__"]["message"]
    assert resume(http)["said"][0] == "acme"


def test_a_resume_at_an_older_checkpoint_or_in_a_copy(serve):
    http = serve(graph_of(asking, Tenant))
    run(http, context={"tenant": "first"})
    older = http.get("/threads/t/state").json()["checkpoint_id"]
    resume(http)
    run(http, context={"tenant": "second"})
    copy = http.post("/threads/t/copy").json()["thread_id"]
    assert resume(http, copy)["said"][0] == "second"
    for thread in ("t", copy):
        assert resume(http, thread, checkpoint_id=older)["said"][0] == "first"


A, B = {"url": "a"}, {"url": "b"}
STORED = {"tone": 1, "api_key": "k", "servers": [A | {"token": "ka"}, B | {"token": "kb"}]}
UPDATES = [
    ({"tone": 2, "servers": [A, B]}, STORED | {"tone": 2}),
    ({"api_key": "new"}, {"api_key": "new"}),
    ({"api_key": None, "servers": [B]}, {"servers": [B | {"token": "kb"}]}),
    (
        {"servers": [A, {"url": "c"}]},
        {"api_key": "k", "servers": [A | {"token": "ka"}, {"url": "c", "token": "kb"}]},
    ),
    ({"servers": [{"url": "c"}]}, {"api_key": "k", "servers": [{"url": "c"}]}),
]


@pytest.mark.parametrize("place", ["context", "config"])
@pytest.mark.parametrize(("given", "expected"), UPDATES)
def test_an_assistant_keeps_the_secrets_that_an_update_omits(serve, place, given, expected):
    http = serve(graph_of(telling))
    made = assistant(http, **placed(place, **STORED))
    http.patch(f"/assistants/{made}", json=placed(place, **given))
    http.patch(f"/assistants/{made}", json={"name": "renamed"})
    assert run(http, assistant_id=made) == {"said": expected}


@pytest.mark.parametrize(("given", "expected"), [UPDATES[0], UPDATES[2]])
def test_a_cron_keeps_the_secrets_that_an_update_omits(serve, given, expected):
    seen = []
    http = serve(graph_of(lambda state, runtime: seen.append(runtime.context)))
    body = {"assistant_id": "g", "input": {}, "context": STORED, **YEARLY}
    path = f"/runs/crons/{http.post('/runs/crons', json=body).json()['cron_id']}"
    http.patch(path, json={"context": given})
    http.patch(path, json={"schedule": "* * * * * *"})
    assert eventually(lambda: seen)[0] == expected
