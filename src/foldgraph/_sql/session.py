"""An open transaction, and the text that it can be given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

Row = tuple[Any, ...]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def check_text(text: str, what: str) -> str:
    """Return `text`, or raise `ValueError` if some database's text column would refuse it."""
    if found := _NOT_TEXT.search(text):
        raise ValueError(
            f"{what} {text[:80]!r} contains {found[0]!r}, which a database cannot store as text. "
            "Remove that character."
        )
    return text


def explain_bad_text(rows: Iterable[Sequence[Any]]) -> None:
    """After a driver has refused parameters, raise a clearer error if their text was why."""
    for row in rows:
        for param in row:
            if isinstance(param, str):
                check_text(param, "The name or id")


class Session(Protocol):
    """An open transaction. Every `?` in a statement is a placeholder."""

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        """Run one statement and return its rows. Use RETURNING to learn what it changed."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """`defer` one statement for each row of parameters."""

    def defer(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Run one statement in its turn, without waiting for it.

        Its error may be raised by a later call, or as the transaction ends.
        """
