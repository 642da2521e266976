"""The graphs that one server or worker has, joined to its database."""

from __future__ import annotations

import logging
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from foldgraph._runs.factories import Factory, Graph, Occasion, compiled, is_factory
from foldgraph._runs.refusals import NotFound
from foldgraph._runs.sealing import Settings, secret_fields, split
from foldgraph._runs.settings import run_config
from foldgraph._runs.users import User
from foldgraph._wording import did_you_mean, listed
from foldgraph.checkpoint.base import BaseCheckpointSaver
from foldgraph.store.base import BaseStore

_log = logging.getLogger("foldgraph.server")


def assistant_id(graph: str) -> str:
    """Each graph is an assistant, with a UUID that is the same on every server."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"foldgraph:{graph}"))


def graph_metadata(graph: str, assistant: str | None = None) -> dict[str, str]:
    """What clients search a graph's threads by."""
    return {"graph_id": graph, "assistant_id": assistant or assistant_id(graph)}


class Graphs:
    """Graphs and factories by id.

    Attributes:
        store: The one that clients see: the graphs' own if they all share one.
    """

    def __init__(
        self, sources: Mapping[str, Any], saver: BaseCheckpointSaver[Any], store: BaseStore
    ) -> None:
        self._saver, self._default_store = saver, store
        self._graphs = {
            name: Factory(name, source) if is_factory(source) else self._attached(name, source)
            for name, source in sources.items()
        }
        self._by_assistant = {assistant_id(name): name for name in sources}
        self._context_schemas: dict[str, Any] = {}
        self._secret_fields: dict[str, frozenset[str]] = {}
        used = [store if isinstance(g, Factory) else g.store for g in self._graphs.values()]
        shared = used[0] if used and all(each is used[0] for each in used) else None
        self.store: BaseStore = store if shared is None else shared

    def __iter__(self) -> Iterator[str]:
        return iter(self._graphs)

    def __len__(self) -> int:
        return len(self._graphs)

    def __contains__(self, name: object) -> bool:
        return name in self._graphs

    @property
    def only(self) -> str | None:
        """The graph's id, if there is just one."""
        return next(iter(self)) if len(self) == 1 else None

    def find(self, reference: str) -> str | None:
        """The graph that a client means by its id, or by that of its own assistant."""
        return reference if reference in self else self._by_assistant.get(reference)

    def named(self, reference: str) -> str:
        """`find`, or a refusal that lists the graphs."""
        if name := self.find(reference):
            return name
        raise NotFound(
            f"There is no graph {reference!r}{did_you_mean(reference, self._graphs)} "
            f"The graphs here are {listed(self._graphs)}."
        )

    def fixed(self, name: str) -> Graph | None:
        """The graph with this id, unless a factory makes it or it is not here."""
        found = self._graphs.get(name)
        return None if isinstance(found, Factory) else found

    @asynccontextmanager
    async def open(self, name: str, occasion: Occasion) -> AsyncIterator[Graph]:
        """The graph to use during the block. A factory is called each time, on this loop."""
        found = self._graphs[self.named(name)]
        if not isinstance(found, Factory):
            yield found
            return
        async with found.open(occasion, self.store) as made:
            graph = self._attached(name, made)
            self._context_schemas[name] = graph.context_schema
            declared = secret_fields(graph.context_schema)
            self._secret_fields[name] = self.secret_fields(name) | declared
            yield graph

    async def context_schema(self, name: str, user: User | None, settings: Settings) -> Any:
        """A graph's context schema, as far as it can be known before a run's graph is made."""
        if graph := self.fixed(name):
            return graph.context_schema
        if name not in self._context_schemas:
            await self.learn_schema(name, user, settings)
        return self._context_schemas.get(name)

    async def learn_schema(self, name: str, user: User | None, settings: Settings) -> None:
        """If a factory makes this graph, see what it makes of these settings."""
        if not isinstance(self._graphs.get(name), Factory):
            return
        ids = {"graph_id": name, **(user.configurable() if user else {})}
        config = run_config(settings, self._context_schemas.get(name), ids)
        try:
            async with self.open(name, Occasion("assistants.read", config, user)):
                pass
        except Exception as error:
            # Some factories work only in a run, which will tell. The text may quote a secret.
            _log.info("The schema of %r is not known before it runs: %s", name, type(error))

    def secret_fields(self, name: str) -> frozenset[str]:
        """What a graph's schema declares secret. For a factory, any schema seen so far counts."""
        if graph := self.fixed(name):
            return secret_fields(graph.context_schema)
        return self._secret_fields.get(name, frozenset())

    def public(self, name: str, settings: Settings) -> Settings:
        """Stored settings as clients may see them. More may be known to be secret by now."""
        return split(settings, self.secret_fields(name))[0]

    def _attached(self, name: str, source: Any) -> Graph:
        graph = compiled(name, source)
        store = self._default_store if graph.store is None else graph.store
        return graph.copy({"checkpointer": self._saver, "store": store})
