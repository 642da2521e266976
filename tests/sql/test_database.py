import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing

import aiosqlite
import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from foldgraph._sql import Opened, open_database, postgres, sqlite
from foldgraph.errors import FormatVersionError

SCHEMA = ["CREATE TABLE foldgraph_t (k {text} PRIMARY KEY, v {blob}, n {bigint}, r {real})"]


def set_up(db):
    db.migrate("test", [SCHEMA])
    return db


def add(db, *names):
    with db.transaction() as tx:
        tx.execute_many("INSERT INTO foldgraph_t (k, n) VALUES (?, 0)", [(k,) for k in names])


def keys(db):
    with db.snapshot() as tx:
        return [k for (k,) in tx.execute("SELECT k FROM foldgraph_t ORDER BY k")]


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "test.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def db(address):
    with closing(open_database(address)) as db:
        yield set_up(db)


def exercise(db):
    row = ("50%?", b"\0\xff", 2**62, 0.1)
    with set_up(db).transaction() as tx:
        assert tx.execute("INSERT INTO foldgraph_t VALUES (?, ?, ?, ?)", row) == []
        assert tx.execute("SELECT * FROM foldgraph_t WHERE k LIKE '50%'") == [row]
    add(db, "a", "B", "é")
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        add(db, "lost", "a")
    with pytest.raises(ValueError, match="cannot store as text"):
        add(db, "lost", "\ud800")
    assert keys(db) == ["50%?", "B", "a", "é"]
    assert db.has_table("foldgraph_t")
    assert not db.has_table("other")


def test_users_sqlite_connections(tmp_path):
    async def main():
        with closing(sqlite3.connect(tmp_path / "a.db")) as conn:
            conn.row_factory = sqlite3.Row
            exercise(sqlite.wrap(conn))
            assert conn.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        async with aiosqlite.connect(tmp_path / "b.db") as conn:
            conn.row_factory = sqlite3.Row
            db = sqlite.wrap(conn)
            await db.offload(exercise, db)
            assert len(keys(db)) == 4
        not_awaited = aiosqlite.connect(tmp_path / "c.db")
        try:
            exercise(sqlite.wrap(not_awaited))
        finally:
            await not_awaited.close()

    asyncio.run(main())


@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize("kind", ["conn", "pool", "async conn", "async pool"])
def test_users_postgres_connections(postgres_url, kind, autocommit):
    options = {"autocommit": autocommit, "row_factory": dict_row, "prepare_threshold": 0}
    pooling = {"kwargs": options, "min_size": 1, "open": False}

    async def main():
        async with AsyncExitStack() as stack:
            if kind == "conn":
                conn = stack.enter_context(psycopg.connect(postgres_url, **options))
            elif kind == "pool":
                conn = stack.enter_context(ConnectionPool(postgres_url, **pooling))
            elif kind == "async conn":
                conn = await psycopg.AsyncConnection.connect(postgres_url, **options)
                stack.push_async_callback(conn.close)
            else:
                conn = await stack.enter_async_context(AsyncConnectionPool(postgres_url, **pooling))
            db = postgres.wrap(conn)
            assert db.conn is conn
            await db.call_or_await(lambda: set_up(db))
            await db.offload(exercise, db)
            await asyncio.gather(*(db.offload(add, db, str(n)) for n in range(20)))
            if "async" in kind:
                with pytest.raises(RuntimeError, match="Await the async method"):
                    keys(db)
            with closing(postgres.connect(postgres_url)) as other:
                assert len(keys(other)) == 24

    asyncio.run(main())


def test_threads_lose_no_update(db):
    def bump(_):
        with db.transaction() as tx:
            return tx.execute("UPDATE foldgraph_t SET n = n + 1 RETURNING n")[0][0]

    add(db, "a")
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(bump, range(50))) == list(range(1, 51))


def test_a_snapshot_does_not_see_later_commits(db, address):
    with closing(open_database(address)) as other, db.snapshot() as tx:
        assert tx.execute("SELECT k FROM foldgraph_t") == []
        add(other, "a")
        assert tx.execute("SELECT k FROM foldgraph_t") == []
    assert keys(db) == ["a"]


def test_nesting_raises_instead_of_hanging(db):
    with db.transaction(), pytest.raises(RuntimeError, match="already has a transaction"):
        keys(db)


def test_a_newer_format_is_refused(db, address):
    db.migrate("test", [SCHEMA, []])
    with closing(open_database(address)) as old, pytest.raises(FormatVersionError, match="Upgrade"):
        set_up(old)


def test_only_the_missing_steps_are_applied(db, address):
    def fill(session, dialect):
        session.execute("UPDATE foldgraph_t SET kind = kind || ?", (dialect,))

    steps = [
        SCHEMA,
        ["ALTER TABLE foldgraph_t ADD COLUMN kind {text} DEFAULT '{}'", fill],
        [{"sqlite": "UPDATE foldgraph_t SET n = n + 1"}, "UPDATE foldgraph_t SET n = n + 10"],
    ]
    add(db, "a")
    for _ in range(2):
        with closing(open_database(address)) as new:
            new.migrate("test", steps)
    with db.snapshot() as tx:
        rows = tx.execute("SELECT kind, n FROM foldgraph_t")
    assert rows == [{"sqlite": ("{}sqlite", 11), "postgres": ("{}postgres", 10)}[db.dialect]]
    assert (db.stored_format("test"), db.stored_format("other")) == (3, 0)


def test_a_step_that_fails_leaves_the_database_as_it_was(db):
    steps = [SCHEMA, ["CREATE TABLE foldgraph_u (k {text})"], ["DROP TABLE nothing"]]
    with pytest.raises((sqlite3.Error, psycopg.Error), match="'test' tables to format 3"):
        db.migrate("test", steps)
    assert db.stored_format("test") == 1
    assert not db.has_table("foldgraph_u")
    db.migrate("test", steps[:2])
    assert db.has_table("foldgraph_u")


@pytest.mark.parametrize("fresh", [True, False])
def test_processes_that_start_at_once_apply_each_step_once(address, fresh):
    steps = [SCHEMA, ["INSERT INTO foldgraph_t (k) VALUES ('once')"]]
    if not fresh:
        set_up(open_database(address)).close()
    script = f"""if True:
        import sys
        from foldgraph._sql import open_database
        db = open_database({address!r})
        print(flush=True)
        input()
        db.migrate("test", {steps!r})
        with db.transaction() as tx:
            tx.execute("INSERT INTO foldgraph_t (k) VALUES (?)", sys.argv[1:])
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    racers = [subprocess.Popen([sys.executable, "-c", script, k], **pipes) for k in "abc"]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
    for racer in racers:
        racer.communicate()
    with closing(open_database(address)) as db:
        assert keys(db) == ["a", "b", "c", "once"]


def test_a_read_only_file_can_be_read(tmp_path):
    with closing(sqlite.connect(tmp_path / "a.db")) as db:
        add(set_up(db), "a")
    with closing(sqlite3.connect(f"{(tmp_path / 'a.db').as_uri()}?mode=ro", uri=True)) as conn:
        assert keys(set_up(sqlite.wrap(conn))) == ["a"]


def test_a_full_disk_leaves_the_connection_usable(tmp_path):
    with closing(set_up(sqlite.connect(tmp_path / "a.db"))) as db:
        db.conn.execute("PRAGMA max_page_count = 20")
        with pytest.raises(sqlite3.OperationalError, match="full"):
            add(db, "lost", "x" * 500_000)
        add(db, "a")
        assert keys(db) == ["a"]


def test_a_writer_waits_for_a_busy_file(tmp_path):
    with (
        closing(sqlite3.connect(tmp_path / "a.db", timeout=0)) as conn,
        closing(sqlite3.connect(tmp_path / "a.db", check_same_thread=False)) as other,
    ):
        db = set_up(sqlite.wrap(conn))
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.05, other.commit).start()
        add(db, "a")
        assert keys(db) == ["a"]


def test_sqlite_keeps_the_users_pending_rows():
    with closing(sqlite3.connect(":memory:")) as conn:
        db = set_up(sqlite.wrap(conn))
        assert sqlite.wrap(conn) is db
        conn.execute("INSERT INTO foldgraph_t (k) VALUES ('theirs')")
        assert keys(db) == ["theirs"]
        assert conn.in_transaction
        add(db, "ours")
        conn.rollback()
        assert keys(db) == ["ours", "theirs"]
        with pytest.raises(sqlite3.ProgrammingError, match="check_same_thread=False"):
            asyncio.run(db.offload(keys, db))


def test_postgres_joins_the_users_transaction(postgres_url):
    with psycopg.connect(postgres_url) as conn:
        db = set_up(postgres.wrap(conn))
        conn.execute("INSERT INTO foldgraph_t (k) VALUES ('theirs')")
        with pytest.warns(RuntimeWarning, match="unless you commit"):
            add(db, "ours")
            with pytest.raises(ValueError, match="cannot store as text"):
                add(db, "lost", "\0")
        assert keys(db) == ["ours", "theirs"]
        conn.rollback()
        assert keys(db) == []


def test_postgres_recovers_from_dropped_connections(postgres_url):
    with (
        closing(set_up(postgres.connect(postgres_url))) as db,
        psycopg.connect(postgres_url, autocommit=True) as admin,
    ):

        def backend(tx):
            return tx.execute("SELECT pg_backend_pid()")[0]

        with pytest.raises(psycopg.OperationalError), db.transaction() as tx:
            tx.execute("INSERT INTO foldgraph_t (k) VALUES ('lost')")
            admin.execute("SELECT pg_terminate_backend(%s, 5000)", backend(tx))
        with db.snapshot() as tx:
            idle = backend(tx)
        admin.execute("SELECT pg_terminate_backend(%s, 5000)", idle)
        add(db, "a")
        add(db, "b")
        assert keys(db) == ["a", "b"]


def test_deferred_statements_keep_their_order_and_their_errors(db):
    exercise(db)
    with db.transaction() as tx:
        tx.defer("DELETE FROM foldgraph_t")
        rows = [(str(n), b"x" * 2000) for n in range(2500)]
        tx.execute_many("INSERT INTO foldgraph_t (k, v) VALUES (?, ?)", rows)
        assert tx.execute("SELECT count(*), sum(length(v)) FROM foldgraph_t") == [(2500, 5 * 10**6)]
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)), db.transaction() as tx:
        tx.execute("DELETE FROM foldgraph_t WHERE k <> '1'")
        tx.defer("INSERT INTO foldgraph_t (k) VALUES ('1')")
    with pytest.raises(ZeroDivisionError), db.transaction() as tx:
        tx.execute("DELETE FROM foldgraph_t")
        raise ZeroDivisionError
    assert len(keys(db)) == 2500


def test_ctrl_c_during_a_statement_leaves_our_pool_usable(postgres_url, request):
    # SIGINT itself is ignored where a shell has started the tests in the background.
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    with closing(set_up(postgres.connect(postgres_url, max_size=1))) as db:
        ctrl_c = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1))
        with pytest.raises(KeyboardInterrupt), db.transaction() as tx:
            tx.defer("INSERT INTO foldgraph_t (k) VALUES ('lost')")
            ctrl_c.start()
            tx.execute("SELECT 1 FROM pg_sleep(60)")
        add(db, "a")
        assert keys(db) == ["a"]


def test_a_wrong_url_fails_with_the_servers_reason(postgres_url):
    with pytest.raises(psycopg.OperationalError, match='"nowhere" does not exist'):
        postgres.connect(f"{postgres_url}&dbname=nowhere")


def test_a_cancelled_call_ends_before_the_cancellation_is_raised(db):
    async def main():
        task = asyncio.create_task(db.offload(lambda: (time.sleep(0.05), add(db, "a"))))
        for _ in range(2):
            await asyncio.sleep(0.005)
            task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert keys(db) == ["a"]

    asyncio.run(main())


def test_opened_serves_with_and_async_with(address):
    async def main():
        async with Opened(lambda: open_database(address), set_up) as db:
            await db.call_or_await(lambda: add(db, "b"))
            return keys(db)

    with Opened(lambda: open_database(address), set_up) as db:
        asyncio.run(db.call_or_await(lambda: add(db, "a")))
    with pytest.raises((sqlite3.ProgrammingError, psycopg.OperationalError), match="closed"):
        keys(db)
    assert asyncio.run(main()) == ["a", "b"]
