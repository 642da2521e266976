"""What each worker does for the whole deployment, so that no single process is needed for it."""

from __future__ import annotations

import asyncio
import logging

from foldgraph._runs.hub import Hub
from foldgraph._sql import Database
from foldgraph.temporal._queue import Queue
from foldgraph.temporal._workflow import HEARTBEAT_TIMEOUT

_SECONDS_AFTER_NEEDLESS_START = 0.1
_log = logging.getLogger("foldgraph.temporal")

# PostgreSQL's idle_in_transaction_session_timeout misses a client that stops inside a pipeline.
_END_FROZEN_SESSIONS = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = current_setting('application_name') AND usename = current_user
        AND wait_event_type = 'Client' AND state_change < now() - ?
        AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
            WHERE application_name = current_setting('application_name')
                AND datname = current_database() AND wait_event_type = 'Lock')"""


def free_locks(database: Database) -> None:
    """End the transactions of frozen or cut-off workers that other workers are waiting for."""
    with database.snapshot() as session:
        if ended := session.execute(_END_FROZEN_SESSIONS, (HEARTBEAT_TIMEOUT,)):
            _log.warning("Ended %d transactions of a worker that has gone silent", len(ended))


class Strays:
    """Finds stored runs that have no workflow: their server died, or Temporal was down."""

    def __init__(self, hub: Hub, queue: Queue) -> None:
        self._hub, self._queue = hub, queue
        self._seen: set[str] = set()

    async def revive(self, attended: set[str]) -> None:
        """Start workflows for threads that had work last time too, and are not `attended` here."""
        threads, _ = await self._hub.call(self._hub.runs.queue)
        seen_before, self._seen = self._seen, set(threads) - attended
        for thread_id in threads:
            suspect = thread_id in seen_before and thread_id not in attended
            if suspect and not await self._queue.revive(thread_id):
                await asyncio.sleep(_SECONDS_AFTER_NEEDLESS_START)
