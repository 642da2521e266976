"""Stores in a SQLite file."""

from foldgraph.store.sqlite.aio import AsyncSqliteStore
from foldgraph.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]
