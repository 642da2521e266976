"""Assistants: a graph with a config and a context, in numbered versions.

Each graph is also an assistant of its own. That one is not stored, cannot be changed, and is
everyone's, whatever filter an auth handler returns.
"""

from __future__ import annotations

import dataclasses
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, PydanticUserError

from foldgraph._runs.factories import Graph, Occasion
from foldgraph._runs.graphs import assistant_id
from foldgraph._runs.hub import Hub
from foldgraph._runs.labels import Filter, relabel
from foldgraph._runs.refusals import Conflict, NotFound
from foldgraph._runs.request import Body, ConfigRef, Name, Text
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.sealing import Settings, split, with_secrets_of
from foldgraph._runs.settings import layered, run_config
from foldgraph._service.listing import Page, Slice, SortOrder, contains, selected, timestamp
from foldgraph._service.principal import OPERATOR, Grant, Principal
from foldgraph._service.rules import Rules
from foldgraph._sql import Session
from foldgraph.pregel._schemas import as_json_schema

_LOADED = time.time()
_ORDERS = {
    "assistant_id": "id",
    "graph_id": "graph",
    "name": "name",
    "created_at": "created",
    "updated_at": "updated",
}
_SELECT = """SELECT a.id, v.version, v.fields, v.secrets, {} FROM foldgraph_assistants AS a
    JOIN foldgraph_assistant_versions AS v ON v.assistant = a.id"""
_CURRENT = f"{_SELECT.format('a.created, a.updated')} AND v.version = a.version"
_VERSIONS = _SELECT.format("v.created, v.created")


class AssistantChange(Body):
    """What is given replaces what the assistant has, but metadata is merged and secrets stay."""

    graph_id: Name | None = None
    name: Name | None = None
    description: str | None = None
    config: ConfigRef | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] = {}


class NewAssistant(AssistantChange):
    graph_id: Name
    assistant_id: Name | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class AssistantSearch(Page):
    metadata: dict[str, Any] = {}
    graph_id: Text | None = None
    name: Text = ""
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: SortOrder = "desc"


class VersionSearch(Slice):
    metadata: dict[str, Any] = {}


class VersionRef(Body):
    version: Annotated[int, Field(ge=1, le=10**9)]


@dataclass(frozen=True)
class Assistant:
    """One version of an assistant. `config` and `context` lack what `secrets` holds."""

    id: str
    graph: str
    name: str
    description: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    secrets: bytes | None = None
    created: float = _LOADED
    updated: float = _LOADED

    @property
    def is_stored(self) -> bool:
        return self.id != assistant_id(self.graph)


class Assistants:
    """What clients can do with assistants."""

    def __init__(self, hub: Hub, rules: Rules) -> None:
        self._hub, self._rules = hub, rules

    async def create(self, principal: Principal, wanted: NewAssistant) -> dict[str, Any]:
        new_id = wanted.assistant_id or str(uuid.uuid4())
        value = _as_value(wanted) | {"assistant_id": new_id, "if_exists": wanted.if_exists}
        grant = await principal.may("assistants", "create", value)
        blank = Assistant(new_id, "", "Untitled", created=time.time())
        assistant = await self._changed(principal, blank, value)
        grant.check_new("assistant", assistant.metadata)
        if not self._hub.graphs.find(new_id) and await self._hub.call(self._add, assistant):
            return self._described(assistant)
        if wanted.if_exists == "do_nothing":
            existing = await self.readable(principal, new_id)
            if not existing.is_stored or grant.filter.admits(existing.metadata):
                return self._described(existing)
        raise Conflict(f"Assistant {new_id!r} exists. Use if_exists='do_nothing'.")

    async def get(self, principal: Principal, reference: str) -> dict[str, Any]:
        return self._described(await self.readable(principal, reference))

    async def search(
        self, principal: Principal, wanted: AssistantSearch
    ) -> tuple[list[dict[str, Any]], bool]:
        """A page, and whether there is another."""
        own, where, params = await self._matching(principal, wanted)
        end, order = wanted.offset + wanted.limit, _ORDERS[wanted.sort_by]
        query = f"{_CURRENT} WHERE {where} ORDER BY a.{order} {wanted.sort_order}, a.id LIMIT ?"
        found = own + await self._hub.call(self._select, query, *params, end + 1)
        found.sort(key=lambda each: getattr(each, order), reverse=wanted.sort_order == "desc")
        page = [
            selected(self._described(each), wanted.select) for each in found[wanted.offset : end]
        ]
        return page, len(found) > end

    async def count(self, principal: Principal, wanted: AssistantSearch) -> int:
        own, where, params = await self._matching(principal, wanted)

        def stored() -> int:
            with self._hub.database.snapshot() as session:
                query = f"SELECT count(*) FROM foldgraph_assistants AS a WHERE {where}"
                return int(session.execute(query, params)[0][0])

        return len(own) + await self._hub.call(stored)

    async def update(
        self, principal: Principal, reference: str, wanted: AssistantChange
    ) -> dict[str, Any]:
        """Make a new version from the current one."""
        value = _as_value(wanted)
        current, grant = await self._changeable(principal, "update", reference, value)
        changed = await self._changed(principal, current, value)
        grant.check_changed("assistant", changed.metadata)
        return self._described(await self._hub.call(self._add_version, current, changed))

    async def versions(
        self, principal: Principal, reference: str, wanted: VersionSearch
    ) -> list[dict[str, Any]]:
        """Newest first."""
        found = [current := await self.readable(principal, reference)]
        if current.is_stored:
            query = f"{_VERSIONS} WHERE a.id = ? ORDER BY v.version DESC"
            found = await self._hub.call(self._select, query, current.id)
        matching = [
            self._described(each) for each in found if contains(each.metadata, wanted.metadata)
        ]
        return matching[wanted.offset :][: wanted.limit]

    async def set_latest(
        self, principal: Principal, reference: str, version: int
    ) -> dict[str, Any]:
        value = {"version": version, "metadata": {}}
        current, grant = await self._changeable(principal, "update", reference, value)

        def switch() -> Assistant:
            query = f"{_VERSIONS} WHERE a.id = ? AND v.version = ?"
            for old in self._select(query, current.id, version):
                grant.check_changed("assistant", old.metadata)
                chosen = dataclasses.replace(old, created=current.created, updated=time.time())
                with self._hub.database.transaction() as session:
                    _make_current(session, chosen)
                return chosen
            raise NotFound(f"Assistant {current.id!r} has no version {version}.")

        return self._described(await self._hub.call(switch))

    async def delete(self, principal: Principal, reference: str) -> None:
        """Delete all its versions, and its crons."""
        assistant, _ = await self._changeable(principal, "delete", reference, {})

        def erase() -> None:
            with self._hub.database.transaction() as session:
                for rows in (
                    "foldgraph_assistants WHERE id = ?",
                    "foldgraph_assistant_versions WHERE assistant = ?",
                    "foldgraph_crons WHERE assistant = ?",
                    "foldgraph_labels WHERE kind = 'assistant' AND id = ?",
                ):
                    session.execute(f"DELETE FROM {rows}", (assistant.id,))

        await self._hub.call(erase)

    @asynccontextmanager
    async def graph(self, principal: Principal, reference: str) -> AsyncIterator[Graph]:
        """An assistant's graph, to look at."""
        assistant, user = await self.readable(principal, reference), principal.user
        ids = {"graph_id": assistant.graph, "assistant_id": assistant.id}
        ids |= user.configurable() if user else {}
        occasion = Occasion(
            "assistants.read", run_config(self.settings(assistant), None, ids), user
        )
        async with self._hub.graphs.open(assistant.graph, occasion) as graph:
            yield graph

    async def schemas(self, principal: Principal, reference: str) -> dict[str, Any]:
        graph_id = (await self.readable(principal, reference)).graph
        async with self.graph(principal, reference) as graph:
            return _schemas(graph_id, graph)

    async def subgraphs(
        self, principal: Principal, reference: str, namespace: str | None, recurse: bool
    ) -> dict[str, Any]:
        async with self.graph(principal, reference) as graph:
            found = graph.get_subgraphs(namespace=namespace, recurse=recurse)
            return {path: _schemas(subgraph.name, subgraph) for path, subgraph in found}

    async def readable(self, principal: Principal, reference: str) -> Assistant:
        """The assistant that a client means by its id, or by a graph's."""
        return (await self._find(principal, "read", reference, {"metadata": {}}))[0]

    async def runnable(self, principal: Principal, reference: str) -> Assistant:
        """`readable`, but a graph's own assistant needs no leave."""
        if graph := self._hub.graphs.find(reference):
            return self._own(graph)
        try:
            return await self.readable(principal, reference)
        except NotFound:
            if self._hub.graphs:
                raise
            return self._own(reference)  # only the workers know which graphs there are

    async def named_by(self, stored_id: str) -> Assistant | None:
        """The assistant of a stored run or cron, if it still exists. This asks for no leave."""
        with suppress(NotFound):
            return await self.runnable(OPERATOR, stored_id)
        return None

    def settings(self, assistant: Assistant) -> Settings:
        """Its config and context, with their secrets."""
        public = {"config": assistant.config, "context": assistant.context}
        return self._hub.vault.open(assistant.secrets).restored(public)

    def beneath(self, run: RunRecord, assistant: Assistant) -> Settings:
        """A stored run's settings over an assistant's, which may have the secrets they lack."""
        hub, defaults = self._hub, self.settings(assistant)
        hidden = hub.graphs.secret_fields(run.graph) | hub.vault.open(assistant.secrets).names()
        config = {"configurable": run.request.config.configurable}
        own = {"config": config, "context": run.request.context}
        return layered(with_secrets_of(defaults, own, hidden, null_removes=False), defaults)

    def _described(self, assistant: Assistant) -> dict[str, Any]:
        names = ("name", "description", "config", "context", "metadata", "version")
        fields = {name: getattr(assistant, name) for name in names}
        return {
            "assistant_id": assistant.id,
            "graph_id": assistant.graph,
            **self._hub.graphs.public(assistant.graph, fields),
            "created_at": timestamp(assistant.created),
            "updated_at": timestamp(assistant.updated),
        }

    def _own(self, graph: str) -> Assistant:
        description = self._rules.descriptions.get(graph)
        metadata = {"created_by": "system"}
        return Assistant(assistant_id(graph), graph, graph, description, metadata=metadata)

    async def _find(
        self, principal: Principal, action: str, reference: str, value: dict[str, Any]
    ) -> tuple[Assistant, Grant]:
        graph = self._hub.graphs.find(reference)
        value["assistant_id"] = assistant_id(graph) if graph else reference
        grant = await principal.may("assistants", action, value)
        if graph is None:
            condition, params = grant.filter.check("assistant", "a.id")
            query = f"{_CURRENT} WHERE a.id = ? AND {condition}"
            for found in await self._hub.call(self._select, query, reference, *params):
                return found, grant
        return self._own(self._hub.graphs.named(reference)), grant

    async def _changeable(
        self, principal: Principal, action: str, reference: str, value: dict[str, Any]
    ) -> tuple[Assistant, Grant]:
        assistant, grant = await self._find(principal, action, reference, value)
        if not assistant.is_stored:
            raise Conflict(
                f"{reference!r} is the assistant that comes with a graph, and cannot be changed. "
                f"Create one of your own with graph_id={assistant.graph!r}."
            )
        return assistant, grant

    async def _changed(
        self, principal: Principal, old: Assistant, value: dict[str, Any]
    ) -> Assistant:
        """`old` with what a request gives, as its auth handler left that."""
        given = {name: item for name, item in value.items() if item is not None}
        graphs, before = self._hub.graphs, self.settings(old)
        graph = graphs.named(given.get("graph_id", old.graph))
        hidden = graphs.secret_fields(old.graph) | self._hub.vault.open(old.secrets).names()
        shown = split(before, hidden)[0]
        asked = {name: given.get(name, kept) for name, kept in shown.items()}
        whole = with_secrets_of(before, asked, hidden)
        await graphs.learn_schema(graph, principal.user, whole)
        public, secrets = split(whole, hidden | graphs.secret_fields(graph))
        return dataclasses.replace(
            old,
            graph=graph,
            name=given.get("name", old.name),
            description=given.get("description", old.description),
            metadata=old.metadata | given.get("metadata", {}),
            secrets=self._hub.vault.seal(secrets),
            updated=max(old.created, time.time()),
            **public,
        )

    async def _matching(
        self, principal: Principal, wanted: AssistantSearch
    ) -> tuple[list[Assistant], str, list[Any]]:
        """The graphs' own assistants that match, and the condition for stored ones."""
        value = wanted.model_dump(include={"graph_id", "metadata", "limit", "offset"})
        grant = await principal.may("assistants", "search", value)
        own = [
            each
            for each in map(self._own, self._hub.graphs)
            if wanted.graph_id in (None, each.graph)
            and wanted.name.lower() in each.name.lower()
            and contains(each.metadata, wanted.metadata)
        ]
        asked = grant.filter & Filter.containing(value.get("metadata") or {})
        where, params = asked.search("assistant", "a.id")
        if wanted.graph_id is not None:
            where, params = f"{where} AND a.graph = ?", [*params, wanted.graph_id]
        if wanted.name:  # the databases fold the case of different letters, so the column has none
            where += " AND replace(a.folded_name, ?, '') <> a.folded_name"
            params.append(wanted.name.lower())
        return own, where, params

    def _select(self, query: str, *params: Any) -> list[Assistant]:
        with self._hub.database.snapshot() as session:
            rows = session.execute(query, params)
        return [
            Assistant(
                id, **json.loads(fields), version=version, secrets=secrets, created=at, updated=last
            )
            for id, version, fields, secrets, at, last in rows
        ]

    def _add(self, assistant: Assistant) -> bool:
        with self._hub.database.transaction() as session:
            query = """INSERT INTO foldgraph_assistants VALUES (?, 1, '', '', '', ?, ?)
                ON CONFLICT DO NOTHING RETURNING 1"""
            if added := session.execute(query, (assistant.id, *[assistant.created] * 2)):
                _store_version(session, assistant)
        return bool(added)

    def _add_version(self, current: Assistant, changed: Assistant) -> Assistant:
        with self._hub.database.transaction() as session:
            query = """UPDATE foldgraph_assistants SET updated = updated
                WHERE id = ? AND version = ? RETURNING 1"""
            if not session.execute(query, (current.id, current.version)):
                raise Conflict(f"Assistant {current.id!r} was changed meanwhile. Try again.")
            query = "SELECT max(version) FROM foldgraph_assistant_versions WHERE assistant = ?"
            [(newest,)] = session.execute(query, (current.id,))
            changed = dataclasses.replace(changed, version=newest + 1)
            _store_version(session, changed)
        return changed


def _as_value(wanted: AssistantChange) -> dict[str, Any]:
    """What an auth handler is shown of a request."""
    value = wanted.model_dump(include=set(AssistantChange.model_fields))
    return value | {"config": wanted.config and wanted.config.model_dump(exclude_defaults=True)}


def _store_version(session: Session, assistant: Assistant) -> None:
    names = ("graph", "name", "description", "config", "context", "metadata")
    fields = json.dumps({name: getattr(assistant, name) for name in names})
    row = (assistant.id, assistant.version, assistant.updated, fields, assistant.secrets)
    session.execute("INSERT INTO foldgraph_assistant_versions VALUES (?, ?, ?, ?, ?)", row)
    _make_current(session, assistant)


def _make_current(session: Session, assistant: Assistant) -> None:
    query = """UPDATE foldgraph_assistants SET version = ?, graph = ?, name = ?, folded_name = ?,
        updated = ? WHERE id = ?"""
    row = (assistant.version, assistant.graph, assistant.name, assistant.name.lower())
    session.execute(query, (*row, assistant.updated, assistant.id))
    query = "DELETE FROM foldgraph_labels WHERE kind = 'assistant' AND id = ?"
    session.execute(query, (assistant.id,))
    relabel(session, "assistant", assistant.id, {}, assistant.metadata)


def _schemas(graph_id: str, graph: Graph) -> dict[str, Any]:
    context = _or_none(graph.get_context_jsonschema)
    state = getattr(getattr(graph, "builder", None), "state_schema", None)
    given = _or_none(graph.get_input_jsonschema)
    return {
        "graph_id": graph_id,
        "input_schema": given,
        "output_schema": _or_none(graph.get_output_jsonschema),
        "state_schema": _or_none(lambda: as_json_schema(state)) if state else given,
        "config_schema": context,
        "context_schema": context,
    }


def _or_none(make: Callable[[], Any]) -> Any:
    """Not every Python type has a JSON schema; the protocol's word for that is null."""
    try:
        return make()
    except PydanticUserError:
        return None
