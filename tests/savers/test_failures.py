"""Damage, full disks, lost connections, kills and races."""

import multiprocessing
import os
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

from foldgraph.checkpoint._sql_saver import open_saver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import CorruptDataError, FormatVersionError, ThreadConflictError
from foldgraph.graph import StateGraph
from tests.savers.graphs import THREAD, Log, counter, finish, tangle

KILLS = int(os.environ.get("FOLDGRAPH_TEST_KILLS", "2"))
STEPS = 30
processes = multiprocessing.get_context("spawn")


def test_a_damaged_or_missing_row_is_an_error_and_never_another_state():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as intact:
        graph = tangle(SqliteSaver(intact), [])
        graph.invoke({"log": ["x" * 200]}, THREAD)
        finish(graph)
        expected = list(SqliteSaver(intact).list(THREAD))
        dump = intact.serialize()
    rng, outcomes = random.Random(1), Counter()
    for _ in range(150):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as conn:
            conn.deserialize(dump)
            table = rng.choice(["foldgraph_checkpoints", "foldgraph_tasks"])
            rows = conn.execute(f"SELECT rowid, record FROM {table}").fetchall()
            (rowid, record), (_, other) = rng.sample(rows, 2)
            at = rng.randrange(len(record))
            flipped = record[:at] + bytes([record[at] ^ 1 << rng.randrange(8)]) + record[at + 1 :]
            damaged = rng.choice([flipped, record[:at], bytes(len(record)), other, "text", None])
            if damaged is None:
                bases = "SELECT base_id FROM foldgraph_checkpoints WHERE base_id IS NOT NULL"
                base = rng.choice(conn.execute(bases).fetchall())
                conn.execute("DELETE FROM foldgraph_checkpoints WHERE id = ?", base)
            else:
                conn.execute(f"UPDATE {table} SET record = ? WHERE rowid = ?", (damaged, rowid))
            with pytest.raises(CorruptDataError, match=r"Restore"):
                for found in SqliteSaver(conn).list(THREAD):
                    assert found.checkpoint in [each.checkpoint for each in expected]
                    outcomes["read before the damage"] += 1
    assert outcomes["read before the damage"]


def test_a_newer_format_is_refused(address):
    with open_saver(address, create=True) as saver:
        saver.setup()
        with saver._sql_tables.database.transaction() as session:
            session.execute("UPDATE foldgraph_formats SET version = version + 1")
    with open_saver(address, create=True) as saver, pytest.raises(FormatVersionError):
        counter(saver).invoke({"log": []}, THREAD)
    with pytest.raises(FormatVersionError, match="Upgrade"), open_saver(address, create=False):
        pass


def two_steps(saver, second):
    builder = StateGraph(Log).add_sequence([("a", lambda state: {"log": ["a"]}), ("b", second)])
    return builder.set_entry_point("a").compile(checkpointer=saver)


def test_a_full_disk_leaves_the_thread_resumable(tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "full.db") as saver:
        graph = two_steps(saver, lambda state: {"log": ["b" * 500_000]})
        saver.conn.execute("PRAGMA max_page_count = 40")
        with pytest.raises(sqlite3.OperationalError, match="full"):
            graph.invoke({"log": []}, THREAD)
        assert graph.get_state(THREAD)[:2] == ({"log": ["a"]}, ("b",))
        saver.conn.execute("PRAGMA max_page_count = 4000")
        assert graph.invoke(None, THREAD) == {"log": ["a", "b" * 500_000]}


def test_a_dropped_connection_leaves_the_thread_resumable(postgres_url):
    import psycopg

    from foldgraph.checkpoint.postgres import PostgresSaver

    def drop(state):
        with psycopg.connect(postgres_url) as admin:
            admin.execute("SELECT pg_terminate_backend(%s, 5000)", (conn.info.backend_pid,))
        return {"log": ["lost"]}

    with closing(psycopg.connect(postgres_url)) as conn, pytest.raises(psycopg.OperationalError):
        two_steps(PostgresSaver(conn), drop).invoke({"log": []}, THREAD)
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        graph = two_steps(saver, lambda state: {"log": ["b"]})
        assert graph.invoke(None, THREAD) == {"log": ["a", "b"]}


def stepper(saver, effects):
    """Thirty steps, every third inside a subgraph. Each leaves a line in a file as it starts."""

    def step(state):
        with open(effects, "a") as file:
            file.write(f"{len(state['log'])}\n")
        return {"log": [f"step {len(state['log'])} " * 30]}

    inner = StateGraph(Log).add_node(step).set_entry_point("step").compile()

    def node(state):
        return step(state) if len(state["log"]) % 3 else {"log": inner.invoke(state)["log"][-1:]}

    builder = StateGraph(Log).add_node(node).set_entry_point("node")
    builder.add_conditional_edges("node", lambda s: "node" if len(s["log"]) < STEPS else "__end__")
    return builder.compile(checkpointer=saver)


def run_until_killed(address, effects):
    with open_saver(address, create=True) as saver:
        stepper(saver, effects).invoke({"log": []}, {"configurable": {"thread_id": effects}})
    time.sleep(60)


@pytest.mark.long
def test_a_kill_repeats_only_the_step_in_flight(address, tmp_path):
    rng, cut_short = random.Random(2), 0
    for trial in range(KILLS):
        effects = tmp_path / f"effects-{trial}"
        effects.touch()
        child = processes.Process(target=run_until_killed, args=(address, str(effects)))
        child.start()
        lines = rng.randrange(1, STEPS - 10)
        while child.is_alive() and len(effects.read_text().split()) < lines:
            time.sleep(0.0002)
        time.sleep(rng.random() * 0.002)
        child.kill()
        child.join()
        started = len(effects.read_text().split())
        cut_short += started < STEPS
        with open_saver(address, create=False) as saver:
            config = {"configurable": {"thread_id": str(effects)}}
            log = stepper(saver, effects).invoke(None, config)["log"]
        assert log == [f"step {n} " * 30 for n in range(STEPS)]
        ran = Counter(map(int, effects.read_text().split()))
        assert ran - Counter(range(STEPS)) in (Counter(), Counter([started - 1]))
    print(f"{cut_short} of {KILLS} kills came before the last step")


def race(address, name, start, results):
    with open_saver(address, create=True) as saver:
        graph, acknowledged, conflicts = two_steps(saver, lambda state: time.sleep(0.002)), [], 0
        start.wait()
        for turn in range(50):
            try:
                graph.invoke({"log": [f"{name} {turn}"]}, THREAD)
                acknowledged.append(f"{name} {turn}")
            except ThreadConflictError:
                conflicts += 1
            time.sleep(random.Random(f"{name} {turn}").random() * 0.01)
    results.put((acknowledged, conflicts))


@pytest.mark.long
def test_two_processes_lose_no_acknowledged_turn(address):
    start, results = processes.Barrier(2), processes.Queue()
    racers = [processes.Process(target=race, args=(address, n, start, results)) for n in "pq"]
    for racer in racers:
        racer.start()
    (first, lost), (second, also_lost) = results.get(timeout=60), results.get(timeout=60)
    for racer in racers:
        racer.join()
    print(f"{len(first + second)} acknowledged, {lost + also_lost} conflicts")
    with open_saver(address, create=False) as saver:
        log = two_steps(saver, lambda state: None).get_state(THREAD).values["log"]
    assert first + second and len(first + second) + lost + also_lost == 100
    for turn in first + second:
        assert log.count(turn) == 1 and log[log.index(turn) + 1] == "a"
