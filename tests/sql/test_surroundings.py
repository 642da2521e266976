"""Savers and stores among what users really have: signals, forks, schemas and odd set-ups."""

import asyncio
import multiprocessing
import os
import shutil
import sqlite3
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import aiosqlite
import psycopg
import pytest
from psycopg_pool import ConnectionPool

from foldgraph._sql import open_database, postgres, sqlite
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.store.memory import InMemoryStore
from foldgraph.store.postgres import PostgresStore
from foldgraph.store.sqlite import SqliteStore
from tests.savers.graphs import THREAD, counter, thread
from tests.support import raises

PATIENCE = 30


def turn(saver, name="t"):
    """Run once more on a thread, and give how many runs it has had."""
    return len(counter(saver).invoke({"log": []}, thread(name))["log"])


def async_turn(saver):
    return len(asyncio.run(counter(saver).ainvoke({"log": []}, THREAD))["log"])


def turns(saver):
    return len(counter(saver).get_state(THREAD).values["log"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "threads.db"


@pytest.fixture(params=["sqlite", "postgres"])
def opener(request, path):
    if request.param == "sqlite":
        return lambda: SqliteSaver.from_conn_string(path)
    url = request.getfixturevalue("postgres_url")
    return lambda: PostgresSaver.from_conn_string(url)


@pytest.fixture
def conn(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as conn:
        yield conn


# Ctrl-C


def test_ctrl_c_after_any_statement_leaves_the_file_unlocked_and_the_saver_usable(path):
    countdown = [0]

    class Cursor(sqlite3.Cursor):
        def execute(self, *args):
            super().execute(*args)
            countdown[0] -= 1
            if countdown[0] == 0:
                raise KeyboardInterrupt
            return self

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    tracebacks = []  # As in a notebook, they keep every frame alive.
    with (
        closing(sqlite3.connect(path, check_same_thread=False, factory=Connection)) as ours,
        closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other,
    ):
        saver = SqliteSaver(ours)
        turn(saver)
        while countdown[0] <= 0:
            countdown[0] = len(tracebacks) + 1
            try:
                counter(saver).invoke({"log": []}, THREAD, durability="sync")
            except KeyboardInterrupt as error:
                tracebacks.append(error)
            other.execute("BEGIN IMMEDIATE").execute("COMMIT")
        countdown[0] = 0
        assert len(tracebacks) > 5
        assert turns(saver) + 1 == turn(saver)


def test_ctrl_c_anywhere_in_a_transaction_leaves_nothing_locked(path):
    def interrupt(frame, event, arg):
        nonlocal countdown
        # Python looks for signals as a function starts, and after one of its own has returned.
        if event in ("call", "c_return"):
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    tracebacks, countdown = [], 0
    with closing(open_database(path)) as db:
        while countdown <= 0:
            countdown = len(tracebacks) + 1
            try:
                sys.setprofile(interrupt)
                with db.transaction() as session:
                    session.execute("SELECT 1")
            except KeyboardInterrupt as error:
                tracebacks.append(error)
            finally:
                sys.setprofile(None)
            assert not db.conn.in_transaction
            assert not db.has_table("any")
    assert len(tracebacks) > 20


def test_ctrl_c_before_postgres_has_answered_leaves_the_connection_usable(conn):
    saver = PostgresSaver(conn)
    turn(saver)
    with pytest.raises(KeyboardInterrupt), postgres.wrap(conn).transaction():
        conn.pgconn.send_query(b"DELETE FROM foldgraph_threads")
        raise KeyboardInterrupt
    assert turn(saver) == 2


def test_a_turn_on_postgres_opens_no_pipeline_for_ctrl_c_to_break(conn, monkeypatch):
    saver = PostgresSaver(conn)
    monkeypatch.delattr(psycopg.Cursor, "executemany")
    assert [turn(saver), turn(saver)] == [1, 2]


def test_ctrl_c_in_a_batch_closes_the_connection_whose_pipeline_it_broke(conn):
    with pytest.raises(KeyboardInterrupt), postgres.wrap(conn).transaction():
        conn.pgconn.enter_pipeline_mode()
        raise KeyboardInterrupt
    assert conn.closed


# Forks

forking = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@contextmanager
def forked(work):
    """Fork now. What this yields lets the child do `work`, and gives its result or error."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        theirs.recv()
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(error)

    def finish():
        ours.send("go")
        assert ours.poll(PATIENCE), "the child hangs"
        return ours.recv()

    process = context.Process(target=child)
    process.start()
    try:
        yield finish
    finally:
        process.kill()
        process.join()


@forking
@pytest.mark.parametrize("own_saver", [False, True])
def test_a_child_stores_its_runs_after_the_parent_has_closed(opener, own_saver):
    def work():
        with ExitStack() as stack:
            used = stack.enter_context(opener()) if own_saver else saver
            return [turn(used), async_turn(used)]

    with ExitStack() as children:
        with opener() as saver:
            assert async_turn(saver) == 1
            first, second = (children.enter_context(forked(work)) for _ in range(2))
            assert turn(saver) == 2
        assert (first(), second()) == ([3, 4], [5, 6])
    with opener() as saver:
        assert turns(saver) == 6


@forking
def test_a_child_that_closes_the_saver_leaves_the_parents_open(opener):
    with ExitStack() as stack:
        saver = stack.enter_context(opener())
        turn(saver)
        held = saver.conn
        with forked(stack.close) as finish:
            assert finish() is None
        assert (turn(saver), saver.conn) == (2, held)


@forking
@pytest.mark.parametrize("kind", ["sqlite3", "aiosqlite", "connection", "pool"])
def test_a_child_is_refused_the_users_connection(request, path, kind):
    with ExitStack() as stack:
        if kind == "sqlite3":
            users = sqlite3.connect(path, check_same_thread=False)
            saver = SqliteSaver(stack.enter_context(closing(users)))
        elif kind == "aiosqlite":
            saver = SqliteSaver(aiosqlite.connect(path))

            async def close():
                await saver.conn.close()

            stack.callback(lambda: asyncio.run(close()))
        else:
            url = request.getfixturevalue("postgres_url")
            made = ConnectionPool(url, open=False) if kind == "pool" else psycopg.connect(url)
            saver = PostgresSaver(stack.enter_context(made))
        async_turn(saver)
        with forked(lambda: async_turn(saver)) as finish:
            assert "Open it after the fork" in str(finish())
        assert turn(saver) == 2


@forking
def test_a_pool_that_each_child_opens_for_itself_works(postgres_url):
    pool = ConnectionPool(postgres_url, open=False)
    saver = PostgresSaver(pool)
    with forked(lambda: pool.open() or turn(saver)) as finish:
        assert finish() == 1


@forking
def test_a_new_saver_in_a_child_never_writes_to_a_log_that_the_parent_deleted(path):
    def work():
        with SqliteSaver.from_conn_string(path) as own:
            return turn(own)

    with closing(sqlite3.connect(path, check_same_thread=False)) as users:
        saver = SqliteSaver(users)
        turn(saver)
        turn(saver)
        with forked(work) as early, forked(work) as late:
            assert early() == 3
            users.close()
            assert "has closed it since" in str(late())
    with SqliteSaver.from_conn_string(path) as saver:
        assert turns(saver) == 3


@forking
def test_a_store_in_memory_is_copied_to_a_child():
    store = InMemoryStore()
    asyncio.run(store.aput(("a",), "k", {"n": 1}))
    store.start_ttl_sweeper()

    def work():
        return asyncio.run(store.aget(("a",), "k")).value, store.stop_ttl_sweeper()

    with forked(work) as finish:
        assert finish() == ({"n": 1}, True)
    assert store.stop_ttl_sweeper()


# PostgreSQL


@pytest.fixture
def schemas(conn):
    """The name of the connection's schema, and that of another, empty one."""
    [own] = conn.execute("SELECT current_schema()").fetchone()
    other = f'"Other {uuid.uuid4().hex}"'
    conn.execute(f"CREATE SCHEMA {other}")
    yield own, other
    conn.execute(f"DROP SCHEMA {other} CASCADE")


def test_tables_later_in_the_search_path_are_found(conn, schemas):
    own, other = schemas
    turn(PostgresSaver(conn))
    conn.execute(f"SET search_path = {other}, {own}")
    PostgresStore(conn).put(("a",), "k", {"n": 1})  # Its tables are new, so they go first.
    assert turn(PostgresSaver(conn)) == 2
    assert PostgresStore(conn).get(("a",), "k").value == {"n": 1}
    conn.execute(f"SET search_path = {own}")
    assert turn(PostgresSaver(conn)) == 3


def test_a_migration_adds_its_tables_beside_the_old_ones(conn, schemas):
    own, other = schemas
    steps = [["CREATE TABLE one (k {text})"], ["CREATE TABLE two (k {text})"]]
    postgres.wrap(conn).migrate("test", steps[:1])
    conn.execute(f"SET search_path = {other}, {own}")
    with conn.transaction():
        postgres.wrap(conn).migrate("test", steps)
        assert conn.execute("SHOW search_path").fetchone() == (f"{other}, {own}",)
    assert conn.execute(f"SELECT * FROM {own}.two").fetchall() == []
    assert conn.execute(f"SELECT version FROM {own}.foldgraph_formats").fetchall() == [(2,)]


def test_setup_follows_a_connection_to_another_schema(conn, schemas):
    saver = PostgresSaver(conn)
    turn(saver)
    conn.execute(f"SET search_path = {schemas[1]}")
    saver.setup()
    assert turn(saver) == 1


def test_first_use_in_a_transaction_that_is_rolled_back(conn):
    saver, store = PostgresSaver(conn), PostgresStore(conn)
    with conn.transaction(force_rollback=True):
        assert [turn(saver), turn(saver)] == [1, 2]
        store.put(("a",), "k", {})
        assert store.get(("a",), "k")
    assert (turn(saver), store.get(("a",), "k")) == (1, None)


def test_first_use_in_a_transaction_does_not_block_other_schemas(conn, schemas, postgres_url):
    with conn.transaction(), psycopg.connect(postgres_url, autocommit=True) as second:
        turn(PostgresSaver(conn))
        second.execute(f"SET search_path = {schemas[1]}; SET lock_timeout = '5s'")
        assert turn(PostgresSaver(second)) == 1


@pytest.mark.parametrize("autocommit", [True, False])
def test_inside_the_users_pipeline(postgres_url, autocommit):
    async def main():
        conn = await psycopg.AsyncConnection.connect(postgres_url, autocommit=autocommit)
        async with conn, conn.pipeline():
            return await counter(PostgresSaver(conn)).ainvoke({"log": []}, THREAD)

    with psycopg.connect(postgres_url, autocommit=autocommit) as conn, conn.pipeline():
        saver, store = PostgresSaver(conn), PostgresStore(conn)
        assert turn(saver) == 1
        with raises(ValueError, "cannot store as text"):
            turn(saver, "\0")
        with conn.transaction(), pytest.warns() if not autocommit else ExitStack():
            theirs = conn.execute("SELECT 7")
            assert turn(saver) == 2
        store.put(("a",), "k", {"n": 1})
        assert (theirs.fetchone(), store.get(("a",), "k").value) == ((7,), {"n": 1})
    assert asyncio.run(main()) == {"log": [0, 1, 2]}


@contextmanager
def database_in(encoding, conn, url):
    name = f"test_{uuid.uuid4().hex}"
    conn.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    try:
        yield psycopg.conninfo.make_conninfo(url, dbname=name, options="")
    finally:
        conn.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_sql_ascii_database(conn, postgres_url):
    with database_in("SQL_ASCII", conn, postgres_url) as url, psycopg.connect(url) as users:
        with PostgresSaver.from_conn_string(url) as saver:
            assert [turn(saver, "Åse 日本"), turn(PostgresSaver(users), "Åse 日本")] == [1, 2]
            assert next(saver.list(None)).config["configurable"]["thread_id"] == "Åse 日本"
        PostgresStore(users).put(("é",), "日本", {"n": 1})
        assert [(each.namespace, each.key) for each in PostgresStore(users).search(())] == [
            (("é",), "日本")
        ]


def test_an_id_that_the_databases_encoding_lacks(conn, postgres_url):
    with database_in("LATIN1", conn, postgres_url) as url, psycopg.connect(url) as users:
        with raises(ValueError, "日本", "UTF8"):
            turn(PostgresSaver(users), "日本")
        assert turn(PostgresSaver(users), "Åse") == 1


# SQLite


def test_an_old_sqlite_is_named(path, monkeypatch):
    class Cursor(sqlite3.Cursor):
        def execute(self, sql, *args):
            return super().execute(sql.replace("RETURNING", "UNKNOWN WORD"), *args)

    class Old(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with (
        closing(sqlite3.connect(path, check_same_thread=False, factory=Old)) as conn,
        raises(sqlite3.NotSupportedError, "SQLite 3.31.1", "3.35 or newer"),
    ):
        turn(SqliteSaver(conn))


@pytest.fixture
def folder():
    """One that any user can reach, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@contextmanager
def read_only(folder):
    is_root = os.geteuid() == 0  # whom permissions do not bind
    for each in (folder, *folder.iterdir()):
        each.chmod(0o555)
    try:
        if is_root:
            os.seteuid(65534)
        yield
    finally:
        if is_root:
            os.seteuid(0)
        for each in (folder, *folder.iterdir()):
            each.chmod(0o755)


@pytest.mark.parametrize("copied", [[""], ["", "-wal"], ["", "-wal", "-shm"]])
def test_a_file_in_a_read_only_folder_can_be_read(path, folder, copied):
    copy = folder / "a?b #.db"
    with SqliteSaver.from_conn_string(path) as saver:
        turn(saver)
        SqliteStore(saver.conn).put(("a",), "k", {"n": 1})
        turns(saver)
        if copied == [""]:
            saver.conn.execute("PRAGMA wal_checkpoint")
        for suffix in copied:
            shutil.copy(f"{path}{suffix}", f"{copy}{suffix}")
    with read_only(folder), SqliteSaver.from_conn_string(copy) as saver:
        assert turns(saver) == 1
        assert SqliteStore(saver.conn).get(("a",), "k").value == {"n": 1}
        with raises(sqlite3.OperationalError, "writable"):
            saver.delete_thread("t")
    assert len(list(folder.iterdir())) == len(copied)


def test_a_reader_of_a_read_only_folder_follows_its_owners_writes(folder):
    def write():
        with SqliteSaver.from_conn_string(folder / "a.db") as owners:
            turn(owners)
            turns(owners)

    write()
    with ExitStack() as stack:
        with read_only(folder):
            reader = stack.enter_context(SqliteSaver.from_conn_string(folder / "a.db"))
            assert turns(reader) == 1
        write()
        with read_only(folder):
            assert turns(reader) == 2
            with (
                closing(sqlite3.connect(folder / "a.db")) as users,
                raises(sqlite3.OperationalError, "from_conn_string"),
            ):
                turns(SqliteSaver(users))
        with raises(sqlite3.OperationalError, "written to while it was read"), ExitStack() as read:
            with read_only(folder):
                read.enter_context(sqlite.wrap(reader.conn).snapshot())
            os.utime(folder / "a.db", (0, 0))


# Outages


def error_of(database, *statements):
    with pytest.raises(Exception) as caught, database.transaction() as session:
        for statement in statements:
            session.execute(statement)
    return caught.value


def test_only_what_may_pass_is_an_outage_of_sqlite(path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0)
    with closing(open_database(path)) as db, closing(sqlite3.connect(path, timeout=0)) as other:
        lasting = [error_of(db, "SELECT * FROM missing"), error_of(db, "NO SQL"), KeyError()]
        db.conn.execute("PRAGMA max_page_count = 4")
        passing = [error_of(db, "CREATE TABLE t AS SELECT zeroblob(100000)")]
        with db.transaction():
            passing.append(error_of(sqlite.wrap(other)))
        db.conn.execute("PRAGMA query_only = ON")
        lasting.append(error_of(db, "CREATE TABLE t (k)"))
        assert [db.is_outage(error) for error in passing] == [True] * 2
        assert [db.is_outage(error) for error in lasting] == [False] * 4


def test_only_what_may_pass_is_an_outage_of_postgres(postgres_url):
    with closing(open_database(postgres_url)) as db:
        too_long = (
            "INSERT INTO t SELECT string_agg(md5(n || ''), '') FROM generate_series(1, 500) n"
        )
        assert not db.is_outage(error_of(db, "CREATE TABLE t (k TEXT PRIMARY KEY)", too_long))
        assert not db.is_outage(error_of(db, "SELECT * FROM missing"))
        assert db.is_outage(error_of(db, "SELECT pg_terminate_backend(pg_backend_pid())"))
    assert not db.is_outage(error_of(db))
