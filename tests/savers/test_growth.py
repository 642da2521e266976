"""Storage grows with what changed, and reading the head does not grow with history."""

import operator
import random
import sqlite3
from contextlib import closing
from typing import Annotated, Any, TypedDict

import pytest

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import StateGraph
from foldgraph.types import Send
from tests.savers.graphs import THREAD

SIZE = 400
STEPS = 1000


def text(n):
    return random.Random(n).randbytes(SIZE // 2).hex()


def builder_of(reducer, kind=list, node=lambda state: None):
    class State(TypedDict):
        value: Annotated[kind, reducer]
        other: Any

    return StateGraph(State).add_node("a", node).set_entry_point("a")


def by_id(current, new):
    return list({item["id"]: item for item in [*current, *new]}.values())


def edit(n):
    """Adds an item on even turns, and on odd ones rewrites two that lie far apart."""
    ids = [n] if n % 2 == 0 else [n // 8 * 2, n // 3 * 2]
    return [{"id": i, "text": text(1000 * n + i)[: SIZE // len(ids)]} for i in ids]


def keep_unseen(current, new):
    return list(dict.fromkeys([*current, *new]))


def chat_in_subgraph():
    inner = builder_of(keep_unseen, node=lambda state: {"value": [f"re {len(state['value'])}"]})
    return builder_of(keep_unseen, node=inner.compile())


def sends_with_state():
    builder = builder_of(operator.add).add_node("b", lambda state: {"value": ["ok"]})
    return builder.add_conditional_edges("a", lambda s: [Send("b", {**s, "n": n}) for n in (1, 2)])


def append(n):
    return [text(n)]


# The builder, each turn's write, and the most bytes a turn may take for its 400 of text.
WORKLOADS = {
    "list": (builder_of(operator.add), append, 1200),
    "prepended": (builder_of(lambda old, new: new + old), append, 1200),
    "window": (builder_of(lambda old, new: (old + new)[-20:]), append, 1500),
    "dict": (builder_of(operator.or_, dict), lambda n: {f"key {n}": text(n)}, 1200),
    "string": (builder_of(operator.add, str), text, 1200),
    "edits by id": (builder_of(by_id), edit, 1800),
    "subgraph": (chat_in_subgraph(), append, 2500),
    "sends": (sends_with_state(), append, 2500),
}


def stored_bytes(saver):
    query = "SELECT coalesce(sum(length(record)), 0) FROM foldgraph_{}"
    return sum(saver.conn.execute(query.format(t)).fetchone()[0] for t in ("checkpoints", "tasks"))


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_turn_costs_the_same_however_long_the_thread(name):
    builder, write, most = WORKLOADS[name]
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = builder.compile(checkpointer=saver)
        for turn in range(200):
            result = graph.invoke({"value": write(turn)}, THREAD)
        assert stored_bytes(saver) < 200 * most
        assert builder.compile(SqliteSaver(saver.conn)).get_state(THREAD).values == result


def test_a_fork_costs_what_it_changes():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = builder_of(operator.add).compile(checkpointer=saver)
        graph.invoke({"value": [text(n) for n in range(200)]}, THREAD)
        origin, before = graph.get_state(THREAD).parent_config, stored_bytes(saver)
        for n in range(30):
            graph.invoke(None, graph.update_state(origin, {"value": [text(-n)]}))
            graph.invoke(None, origin)
        assert stored_bytes(saver) - before < 30 * 1500


def long_history(saver):
    builder = builder_of(lambda old, new: new, int, lambda state: {"value": state["value"] + 1})
    builder.add_conditional_edges("a", lambda state: "a" if state["value"] < STEPS else "__end__")
    builder.compile(checkpointer=saver).invoke({"value": 0, "other": text(0)}, THREAD)
    return builder


def read_the_newest(graph):
    assert graph.get_state(THREAD).values["value"] == STEPS
    assert len(list(graph.get_state_history(THREAD, limit=3))) == 3
    head_of = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    assert next(graph.checkpointer.list(head_of)).metadata["step"] == STEPS


def test_sqlite_reads_the_newest_without_visiting_the_history():
    with closing(sqlite3.connect(":memory:")) as conn:
        builder, instructions = long_history(SqliteSaver(conn)), []
        conn.set_progress_handler(lambda: instructions.append(1), 1)
        read_the_newest(builder.compile(SqliteSaver(conn)))
    assert len(instructions) < 3 * STEPS


def test_postgres_reads_the_newest_without_visiting_the_history(postgres_url):
    import psycopg

    from foldgraph.checkpoint.postgres import PostgresSaver

    rows_read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relid = 'foldgraph_checkpoints'::regclass"""
    with psycopg.connect(postgres_url, autocommit=True) as conn:
        conn.execute("SET synchronous_commit = off")
        builder = long_history(PostgresSaver(conn))
        with conn.transaction():  # The table is new, so the planner has no statistics.
            [before] = conn.execute(rows_read).fetchone()
            read_the_newest(builder.compile(PostgresSaver(conn)))
            [after] = conn.execute(rows_read).fetchone()
    assert 0 < after - before < 200
