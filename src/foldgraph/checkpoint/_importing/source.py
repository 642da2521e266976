"""A LangGraph database, opened read-only and read through LangGraph's own saver."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from foldgraph._sql import Database, is_postgres_url, sqlite
from foldgraph.checkpoint._contract.to_tuple import config_of
from foldgraph.checkpoint._importing.values import CheckedSerializer

_WRITES = {"sqlite": ("writes", "value"), "postgres": ("checkpoint_writes", "blob")}


@contextmanager
def read_only(path_or_url: str) -> Iterator[Database]:
    """The database, on a connection that cannot change it."""
    if is_postgres_url(path_or_url):
        from foldgraph._sql import postgres

        psycopg = import_module("psycopg")
        with psycopg.connect(path_or_url, autocommit=True, prepare_threshold=None) as conn:
            conn.execute("SET default_transaction_read_only = on")
            yield postgres.wrap(conn)
        return
    if not Path(path_or_url).is_file():
        raise FileNotFoundError(f"There is no database file {path_or_url!r}. Check the path.")
    with closing(sqlite.connect(path_or_url, read_only=True)) as database:
        yield database


class Source:
    """LangGraph's threads. Its saver decodes them; plain queries say what there is."""

    def __init__(self, database: Database, script_modules: list[ModuleType]) -> None:
        self._database = database
        self._writes, self._value = _WRITES[database.dialect]
        module = _their_module(database.dialect)
        serde = CheckedSerializer(script_modules)
        self.saver = getattr(module, f"{database.dialect.title()}Saver")(database.conn, serde=serde)
        if database.dialect == "sqlite":
            self.saver.is_setup = True  # its set-up would migrate the tables
            if ("task_path",) not in self._query("SELECT name FROM pragma_table_info('writes')"):
                self._query("CREATE TEMP VIEW writes AS SELECT *, '' AS task_path FROM main.writes")

    def threads(self) -> list[str]:
        query = "SELECT DISTINCT thread_id FROM checkpoints ORDER BY thread_id"
        return [thread for (thread,) in self._query(query)]

    def extent(self, thread: str) -> str:
        """Text that changes when LangGraph adds to the thread."""
        [checkpoints] = self._query(
            "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = ?", thread
        )
        [writes] = self._query(
            f"SELECT count(*), sum(length({self._value})) FROM {self._writes} WHERE thread_id = ?",
            thread,
        )
        return " ".join(map(str, (*checkpoints, *writes)))

    def places(self, thread: str) -> list[tuple[str, str]]:
        """The id and the namespace of each checkpoint, oldest first."""
        query = "SELECT checkpoint_id, checkpoint_ns FROM checkpoints WHERE thread_id = ?"
        return sorted(self._query(query, thread))

    def read(self, thread: str, ns: str, checkpoint_id: str) -> tuple[Any, dict[str, str]]:
        """A checkpoint's tuple, and the paths of its tasks by id, which the tuple lacks."""
        query = f"""SELECT DISTINCT task_id, task_path FROM {self._writes}
            WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"""
        paths = {task: path for task, path in self._query(query, thread, ns, checkpoint_id) if path}
        found = self.saver.get_tuple(config_of(thread, ns, checkpoint_id))
        if found is None:
            raise LookupError(f"checkpoint {checkpoint_id} was deleted meanwhile. Import again.")
        return found, paths

    def _query(self, query: str, *params: str) -> list[Any]:
        with self._database.snapshot() as session:
            return session.execute(query, params)


def _their_module(dialect: str) -> ModuleType:
    try:
        return import_module(f"langgraph.checkpoint.{dialect}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Importing reads the threads through LangGraph's own saver: "
            f"run pip install langgraph langgraph-checkpoint-{dialect}",
            name=error.name,
        ) from None
