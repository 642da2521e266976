"""The list of threads: finding them, and saying in two lines what each is about.

SQL narrows the threads by graph, status and metadata. It cannot look into a state, which is stored
as patches and may be encrypted, so a search for text reads the newest state of one thread after
another. A request does that for a moment only, and gives a cursor to go on from.
"""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from foldgraph._codec import decode_plain
from foldgraph._runs.hub import Hub
from foldgraph._runs.labels import Filter, places
from foldgraph._runs.request import Body, Name, Text
from foldgraph._runs.thread_rows import ThreadQuery, ThreadRecord
from foldgraph._service.inspection.standing import Standing, standing
from foldgraph._service.inspection.values import texts_in
from foldgraph._service.listing import timestamp
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._sql import Session
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import RESERVED
from foldgraph.analysis._steps import progress
from foldgraph.errors import CorruptDataError, EncryptionKeyError

_PAGE = 50
_SECONDS_FOR_A_REQUEST = 0.5
_LINE_LENGTH = 160
_METADATA_TERM = re.compile(r'(?<!\S)([\w.-]+)=("[^"]*"|\S+)')
_STORED_STATUSES = {"paused": ("interrupted", "error"), "failed": ("error",)}


class _Cursor(Body):
    updated: float
    id: Name


class Search(Body):
    """`text` may hold `key=value` terms for the metadata. The rest is an id's start or a phrase."""

    graph: Name | None = None
    text: Annotated[Text, Field(max_length=500)] = ""
    status: Annotated[str, Field(pattern="^(paused|failed)$")] | None = None
    after: _Cursor | None = None


@dataclass(frozen=True)
class _Query(ThreadQuery):
    """A query with further conditions, each with its parameters."""

    conditions: tuple[tuple[str, Sequence[Any]], ...] = ()
    sort_by: str = "updated_at"

    def and_where(self, condition: str, *params: Any) -> _Query:
        return replace(self, conditions=(*self.conditions, (condition, params)))

    def where(self, session: Session) -> tuple[str, list[Any]]:
        where, params = super().where(session)
        for condition, more in self.conditions:
            where, params = f"{where} AND ({condition})", [*params, *more]
        return where, params


@dataclass(frozen=True)
class _Summary:
    status: Standing
    title: str | None = None
    preview: str | None = None


class Finder:
    """Lists the threads that a principal may search, the most recently changed first."""

    def __init__(self, hub: Hub, rules: Rules) -> None:
        self._hub, self._rules = hub, rules
        # The page asks every few seconds, and most threads have not changed.
        self._known_summary = lru_cache(2000)(lambda thread_id, *version: self._summary(thread_id))

    async def page(self, principal: Principal, wanted: Search) -> dict[str, Any]:
        """Some threads, and the cursor to send as `after` for more; `None` if there are no more."""
        value: dict[str, Any] = {"metadata": {}, "values": {}, "limit": _PAGE, "offset": 0}
        grant = await principal.may("threads", "search", value)
        allowed = grant.filter & Filter.containing(value["metadata"] or {})
        await self._hub.call(self._hub.adopt_all)
        return await self._hub.call(self._page, _Query(allowed), wanted)

    def _page(self, query: _Query, wanted: Search) -> dict[str, Any]:
        deadline = time.monotonic() + _SECONDS_FOR_A_REQUEST
        query, phrase = self._narrowed(query, wanted), _METADATA_TERM.sub("", wanted.text).strip()
        rows: list[dict[str, Any]] = []
        if phrase and not wanted.after:
            # SQL finds these at once, and the scan might take long to reach them.
            by_id = query.and_where("substr(t.id, 1, ?) = ?", len(phrase), phrase)
            named = map(self._row, self._hub.threads.page(by_id, _PAGE, 0))
            rows += [row for row in named if wanted.status in (None, row["status"])]
        if after := wanted.after:
            condition = "updated < ? OR updated = ? AND t.id > ?"
            query = query.and_where(condition, after.updated, after.updated, after.id)
        seen, cursor = {row["id"] for row in rows}, None
        for thread in (each for page in self._hub.threads.pages(query) for each in page):
            if cursor and (len(rows) >= _PAGE or time.monotonic() > deadline):
                break
            cursor = {"updated": thread.updated, "id": thread.id}
            if thread.id not in seen and (row := self._match(thread, phrase)):
                rows += [row] if wanted.status in (None, row["status"]) else []
        else:
            cursor = None
        return {"threads": rows, "after": cursor}

    def _narrowed(self, query: _Query, wanted: Search) -> _Query:
        # A search covers all graphs. A thread that no served graph claims, such as one of
        # `foldgraph run`, is listed with each.
        others = [graph for graph in self._hub.graphs if graph != wanted.graph]
        if others and not wanted.text.strip():
            query = query.and_where(f"coalesce(graph, '') NOT IN ({places(len(others))})", *others)
        if statuses := _STORED_STATUSES.get(wanted.status or ""):
            query = query.and_where(f"t.status IN ({places(len(statuses))})", *statuses)
        for key, text in _METADATA_TERM.findall(wanted.text):
            either = [Filter.equal(key, each).search("thread", "t.id") for each in _readings(text)]
            condition = " OR ".join(condition for condition, _ in either)
            query = query.and_where(condition, *(each for _, params in either for each in params))
        return query

    def _match(self, thread: ThreadRecord, phrase: str) -> dict[str, Any] | None:
        if thread.id.startswith(phrase):
            return self._row(thread)
        pattern = re.compile(re.escape(phrase), re.IGNORECASE)
        for text in self._searched_texts(thread, pattern):
            if found := pattern.search(text):
                start = max(0, found.start() - 20)
                return self._row(thread) | {"preview": _line("…" * bool(start) + text[start:])}
        return None

    def _searched_texts(self, thread: ThreadRecord, pattern: re.Pattern[str]) -> Iterator[str]:
        own = {k: v for k, v in thread.metadata.items() if k not in ("graph_id", "assistant_id")}
        yield from texts_in(list(own.values()))
        with contextlib.suppress(CorruptDataError, EncryptionKeyError):
            if head := self._hub.archive.load(thread.id, "").entry:
                yield from self._news(head)
                for blob in head.checkpoint.image.values():
                    # Text is stored as it is, so most values need no decoding. A number is not.
                    if pattern.search(blob.decode(errors="replace")) or pattern.pattern.isdigit():
                        yield from texts_in(decode_plain(blob))

    def _row(self, thread: ThreadRecord) -> dict[str, Any]:
        if thread.status == "busy":
            summary = self._summary(thread.id)
        else:
            summary = self._known_summary(thread.id, thread.status, thread.updated)
        title = thread.metadata.get("title")
        return {
            "id": thread.id,
            "status": summary.status,
            "updated_at": timestamp(thread.updated),
            "title": _line(title) if isinstance(title, str) and title else summary.title,
            "preview": summary.preview,
            "graph": thread.graph if thread.graph in self._hub.graphs else None,
        }

    def _summary(self, thread_id: str) -> _Summary:
        hub = self._hub
        thread = hub.threads.get(thread_id) or ThreadRecord(thread_id)
        run = next(iter(hub.runs.of_thread(thread_id, 1)), None)
        try:
            _, busy, _, head = hub.archive.load(thread_id, "")
        except (CorruptDataError, EncryptionKeyError) as error:
            return _Summary(standing(hub, thread, None, run), None, _line(str(error)))
        stored = progress(head.checkpoint, head.outcomes, busy).status(busy) if head else None
        status, lines = standing(hub, thread, stored, run), list(_lines(head)) if head else []
        news = lines[1:][-1:]
        if status == "failed" and run and (shown := self._rules.shown(run.error)):
            news = [f"{shown['error']}: {shown['message']}"]
        elif head and status in ("paused", "failed"):
            news = self._news(head)[:1] or news
        return _Summary(status, *(_line(each[0]) if each else None for each in (lines, news)))

    def _news(self, head: Entry) -> list[str]:
        """What an unfinished step has asked, and what it has failed with."""
        after = progress(head.checkpoint, head.outcomes, False)
        # The longest text of a request is most likely the one that is meant for a person.
        asked = [sorted(texts_in(each.value), key=len, reverse=True) for each in after.waiting]
        errors = [] if self._rules.hide_errors else [each.error for each in after.failures]
        return [*map(" ".join, asked), *errors]


def _readings(text: str) -> list[Any]:
    """`user=42` finds both the number and the text."""
    try:
        return [text, json.loads(text)]
    except ValueError:
        return [text]


def _lines(head: Entry) -> Iterator[str]:
    """The texts that best tell a state apart: its conversation, or else its own strings."""
    values = [decode_plain(blob) for k, blob in head.checkpoint.image.items() if k not in RESERVED]
    lists = [value for value in values if isinstance(value, list)]
    spoken = [
        " ".join(texts_in(item["content"]))
        for items in lists
        for item in items
        if isinstance(item, dict)
        and "content" in item
        and "system" not in (item.get("type"), item.get("role"))
    ]
    own = [value for value in values if isinstance(value, str)]
    return filter(str.strip, spoken or own or texts_in(values))


def _line(text: str) -> str:
    return " ".join(text[: 2 * _LINE_LENGTH].split())[:_LINE_LENGTH]
