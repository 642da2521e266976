"""What the searches and lists have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from foldgraph._runs.records import Refused
from foldgraph._runs.request import Body

Limit = Annotated[int, Field(ge=1, le=1000)]


class Slice(Body):
    """Which part of a listing to give."""

    limit: Limit = 10
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0


class Page(Slice):
    """A slice, and which fields to give."""

    select: list[str] = []


def selected(record: Mapping[str, Any], names: list[str]) -> Mapping[str, Any]:
    """The fields of `record` that a `select` option asks for."""
    for name in set(names) - record.keys():
        raise Refused(422, f"select: {name!r} is not supported. The fields are {list(record)}.")
    return {name: record[name] for name in names} or record


def contains(whole: Any, part: Any) -> bool:
    """Whether JSON data has everything that a search's filter names."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    return bool(whole == part)
