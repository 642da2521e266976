"""Sending webhooks.

A run's last transaction adds a row to the outbox. Any server may claim a row that is due, which
puts its next try off; only an answer of 2xx removes it. So a webhook is sent at least once, and
its id, which is the run's, lets the receiver drop a repeat.
"""

from __future__ import annotations

import asyncio
import json
import logging
import time

import httpx

from foldgraph._runs import telemetry
from foldgraph._runs.refusals import Refused
from foldgraph._runs.wire import to_json
from foldgraph._service import OPERATOR, Service
from foldgraph._service.webhooks import Webhooks

_SECONDS_BEFORE_RETRY = (1, 5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)
_SECONDS_FOR_A_TRY = 10
_MOST_AT_ONCE = 20
_log = logging.getLogger("foldgraph.server")


class Outbox:
    """Sends the webhooks of one database."""

    def __init__(self, service: Service, webhooks: Webhooks, client: httpx.AsyncClient) -> None:
        self._service, self._webhooks, self._client = service, webhooks, client
        self._hub = service.hub
        self._sending: set[asyncio.Task[None]] = set()

    async def send_due(self) -> None:
        """Start on those that are due. A slow receiver holds up no other."""
        for run_id, tries in await self._hub.call(self._claim, _MOST_AT_ONCE - len(self._sending)):
            self._sending.add(task := asyncio.create_task(self._send(run_id, tries)))
            task.add_done_callback(self._sending.discard)

    async def close(self) -> None:
        """Stop. What was being sent is tried again once its claim has run out."""
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*self._sending, return_exceptions=True)

    def _claim(self, most: int) -> list[tuple[str, int]]:
        now = time.time()
        with self._hub.database.snapshot() as session:
            query = "SELECT run, tries FROM foldgraph_webhooks WHERE due <= ? ORDER BY due LIMIT ?"
            due = session.execute(query, (now, most))
        query = """UPDATE foldgraph_webhooks SET tries = tries + 1, due = ?
            WHERE run = ? AND tries = ? RETURNING run, tries"""
        claimed = []
        for row in due:
            with self._hub.database.transaction() as session:
                claimed += session.execute(query, (now + 3 * _SECONDS_FOR_A_TRY, *row))
        return claimed

    async def _send(self, run_id: str, tries: int) -> None:
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_TRY):
                status = await self._post(run_id)
            fault = None if 200 <= status < 300 else f"the status {status}"
        except Exception as error:
            # The text of another error may quote the URL, which may hold a token.
            fault = str(error) if isinstance(error, Refused) else type(error).__name__
        again = fault is not None and tries <= len(_SECONDS_BEFORE_RETRY)
        outcome = "retried" if again else "dropped" if fault else "sent"
        telemetry.WEBHOOKS.labels(outcome).inc()
        if fault:
            _log.warning("The webhook of run %s met %s, and is %s.", run_id, fault, outcome)
        pause = _SECONDS_BEFORE_RETRY[tries - 1] if again else None
        await self._hub.call(self._settle, run_id, pause)

    async def _post(self, run_id: str) -> int:
        service = self._service
        run = await service.runs.get(OPERATOR, None, run_id)
        self._webhooks.check(url := run.request.webhook or "")  # the list may have changed since
        values = None if run.error else json.loads(await service.streams.result(OPERATOR, run))
        ended = {"values": values, "error": service.rules.shown(run.error)}
        body = to_json(service.runs.described(run) | ended)
        headers = self._webhooks.headers(run_id, body)
        # Streamed, so that the receiver's body is never read.
        async with self._client.stream(
            "POST", url, content=body, headers=headers, follow_redirects=False, timeout=None
        ) as answer:
            return answer.status_code

    def _settle(self, run_id: str, pause: float | None) -> None:
        with self._hub.database.transaction() as session:
            if pause is None:
                session.execute("DELETE FROM foldgraph_webhooks WHERE run = ?", (run_id,))
            else:
                query = "UPDATE foldgraph_webhooks SET due = ? WHERE run = ?"
                session.execute(query, (time.time() + pause, run_id))
