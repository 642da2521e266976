"""A database written in format 1 must open for ever. Never write `format_1.sql` anew."""

import sqlite3
from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path, PurePosixPath
from uuid import UUID

from langchain_core.messages import AIMessage

from foldgraph.checkpoint.sqlite import SqliteSaver
from tests.savers.graphs import ROUNDS, TANGLED, THREAD, finish, tangle

VALUES = [
    *((1, 2.5, None), {3}, deque([4], 9), 2**80, "nul \0 lone \ud800 日本", b"\xff"),
    *(Decimal("1.10"), UUID(int=7), PurePosixPath("a/b"), datetime(2020, 1, 2, tzinfo=UTC)),
    AIMessage("hello", id="m1", tool_calls=[{"name": "f", "args": {"x": 1}, "id": "c1"}]),
]


def test_a_thread_paused_in_subgraphs_resumes():
    """The dump is of `tangle` after the input `VALUES` and one round of answers."""
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as conn:
        conn.executescript(Path(__file__).with_name("format_1.sql").read_text())
        calls = []
        graph = tangle(SqliteSaver(conn), calls)
        assert [each.metadata["step"] for each in graph.get_state_history(THREAD)] == [1, 0, -1]
        log, rounds = finish(graph)
    assert (log, rounds) == ([*VALUES, *TANGLED], ROUNDS[1:])
    assert list(map(type, log[: len(VALUES)])) == list(map(type, VALUES))
    assert sorted(calls) == ["chosen", "joined", "last"]
