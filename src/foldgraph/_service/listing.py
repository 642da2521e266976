"""What the searches and lists have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from foldgraph._runs.refusals import Invalid
from foldgraph._runs.request import Body

Limit = Annotated[int, Field(ge=1, le=1000)]
SortOrder = Literal["asc", "desc"]


class Slice(Body):
    """Which part of a listing to give."""

    limit: Limit = 10
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0


class Page(Slice):
    """A slice, and which fields to give."""

    select: list[str] = []


def selected(record: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The fields of `record` that a `select` option asks for."""
    for name in set(names) - record.keys():
        raise Invalid(f"select: {name!r} is not supported. The fields are {list(record)}.")
    return {name: record[name] for name in names} or record


def contains(whole: Any, part: Any) -> bool:
    """Whether JSON data has everything that a search's filter names."""
    if isinstance(whole, Mapping) and isinstance(part, Mapping):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    return bool(whole == part)


def timestamp(seconds: float | None) -> str | None:
    """A time as the clients expect it."""
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
