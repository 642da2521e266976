"""Searching metadata in SQL, in the same way on every database.

Each fact that a filter can ask about ("owner is ann", "members has bob") is hashed into a label,
and a thing's labels are rows of one indexed table. A filter is a set of labels that a thing must
all have. No database has to parse JSON, and any text can be a key or a value.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from foldgraph._runs.refusals import Invalid
from foldgraph._sql import Session

Kind: TypeAlias = Literal["thread", "assistant", "cron"]

_MOST_LABELS_IN_A_FILTER = 200
_COMMON = 1000


@dataclass(frozen=True)
class Filter:
    """What a thing's metadata must hold. The first label should be the rarest."""

    labels: tuple[bytes, ...] = ()

    def __post_init__(self) -> None:
        if len(self.labels) > _MOST_LABELS_IN_A_FILTER:
            raise Invalid(f"A filter may name {_MOST_LABELS_IN_A_FILTER} values at most.")

    @classmethod
    def containing(cls, part: Mapping[str, Any]) -> Filter:
        """Metadata that has all of `part`. An object in it may have more keys than `part` names."""
        # Most threads of a database share their graph, so that narrows a search least.
        keys = sorted(part, key=lambda key: key in ("graph_id", "assistant_id"))
        return cls(tuple(label for key in keys for label in _asked_for([key], part[key])))

    @classmethod
    def equal(cls, key: str, value: Any) -> Filter:
        """Metadata whose `key` is exactly `value`."""
        return cls((_label([key], "is", value),))

    @classmethod
    def listing(cls, key: str, items: Sequence[Any]) -> Filter:
        """Metadata whose `key` is a list with all of `items`."""
        return cls(
            tuple(_label([key], "has", item) for item in items) or (_label([key], "is a list"),)
        )

    def __and__(self, other: Filter) -> Filter:
        return Filter(tuple(dict.fromkeys(self.labels + other.labels)))

    def admits(self, metadata: Mapping[str, Any]) -> bool:
        """The same test, for metadata that is at hand."""
        return not self.labels or labels_of(metadata).issuperset(self.labels)

    def check(self, kind: Kind, id_column: str) -> tuple[str, list[Any]]:
        """A condition, with its parameters, for a query that finds its rows by other means."""
        labels = set(self.labels)
        if not labels:
            return "1 = 1", []
        count = f"""SELECT count(*) FROM foldgraph_labels AS l WHERE l.kind = '{kind}'
            AND l.id = {id_column} AND l.label IN ({places(len(labels))})"""
        return f"({count}) = {len(labels)}", list(labels)

    def search(self, kind: Kind, id_column: str) -> tuple[str, list[Any]]:
        """A condition, with its parameters, that finds the rows through the index."""
        rest, params = Filter(self.labels[1:]).check(kind, id_column)
        if not self.labels:
            return rest, params
        first = f"SELECT id FROM foldgraph_labels WHERE label = ? AND kind = '{kind}'"
        return f"{id_column} IN ({first}) AND {rest}", [self.labels[0], *params]

    def search_for_page(
        self, session: Session, kind: Kind, id_column: str
    ) -> tuple[str, list[Any]]:
        """`search` by a rare label. If all are common, the first rows in order fill a page."""
        query = f"""SELECT count(*) FROM (SELECT 1 FROM foldgraph_labels
            WHERE label = ? AND kind = '{kind}' LIMIT {_COMMON}) AS found"""
        for label in self.labels:
            if session.execute(query, (label,))[0][0] < _COMMON:
                return (Filter((label,)) & self).search(kind, id_column)
        return self.check(kind, id_column)


EVERYTHING = Filter()


def relabel(
    session: Session, kind: Kind, thing: str, before: Mapping[str, Any], after: Mapping[str, Any]
) -> None:
    """Follow a change of a thing's metadata."""
    old, new = labels_of(before), labels_of(after)
    for statement, labels in (
        ("DELETE FROM foldgraph_labels WHERE kind = ? AND id = ? AND label = ?", old - new),
        ("INSERT INTO foldgraph_labels VALUES (?, ?, ?) ON CONFLICT DO NOTHING", new - old),
    ):
        session.execute_many(statement, [(kind, thing, label) for label in labels])


def labels_of(metadata: Mapping[str, Any]) -> set[bytes]:
    """Every label that a filter could find this metadata by."""
    labels = set()
    for key, value in metadata.items():
        labels.add(_label([key], "is", value))
        if isinstance(value, list):
            labels.add(_label([key], "is a list"))
            labels.update(_label([key], "has", item) for item in value)
        elif isinstance(value, dict):
            labels.update(_held([key], value))
    return labels


def places(count: int) -> str:
    """Placeholders for a list in SQL."""
    return ", ".join("?" * count)


def _held(path: list[str], value: Any) -> Iterator[bytes]:
    if not isinstance(value, dict):
        yield _label(path, "is", value)
        return
    yield _label(path, "is an object")
    for key, item in value.items():
        yield from _held([*path, key], item)


def _asked_for(path: list[str], value: Any) -> Iterator[bytes]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _asked_for([*path, key], item)
    else:
        yield from _held(path, value)


def _label(path: list[str], relation: str, value: Any = None) -> bytes:
    text = json.dumps([path, relation, _canonical(value)], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _canonical(value: Any) -> Any:
    """JSON has one kind of number: 1.0 is 1."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
