"""Stores in PostgreSQL."""

from foldgraph.store.postgres.aio import AsyncPostgresStore
from foldgraph.store.postgres.base import PoolConfig, PostgresStore

__all__ = ["AsyncPostgresStore", "PoolConfig", "PostgresStore"]
