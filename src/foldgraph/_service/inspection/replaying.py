"""Replaying a thread against the code that is served now."""

from __future__ import annotations

import asyncio
from typing import Any

from foldgraph import deploy
from foldgraph._runs.error_texts import HIDDEN
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import NotFound
from foldgraph._runs.request import Body, Name
from foldgraph._runs.settings import run_context
from foldgraph._service.assistants import Assistants
from foldgraph._service.inspection.values import from_plain
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph.analysis._stored import read_thread


class Against(Body):
    assistant_id: Name


class Replayer:
    """No node runs and nothing is written, so leave to read the thread is enough."""

    def __init__(self, hub: Hub, rules: Rules, assistants: Assistants, runs: Runs) -> None:
        self._hub, self._rules, self._assistants, self._runs = hub, rules, assistants, runs

    async def replay(self, principal: Principal, thread_id: str, wanted: Against) -> dict[str, Any]:
        hub = self._hub
        await principal.thread(hub, "read", thread_id)
        if not await hub.call(hub.threads.has_checkpoints, thread_id):
            raise NotFound(f"Thread {thread_id!r} has no steps.")
        # Routers may take long, and must not keep one of the database's threads meanwhile.
        copy = await hub.call(lambda: read_thread(hub.saver, thread_id).copy())
        last = await hub.call(hub.runs.latest_begun, thread_id)
        settings = self._runs.public_settings(last) if last else {}
        async with self._assistants.graph(principal, wanted.assistant_id) as graph:
            context = run_context(settings, graph.context_schema)
            found = await asyncio.to_thread(
                lambda: deploy.replay(graph, copy, thread_id, context=context)
            )
        difference = found.difference and self._shown(found.difference)
        return {"steps": found.steps, "skipped": found.skipped, "difference": difference}

    def _shown(self, difference: deploy.Difference) -> dict[str, Any]:
        is_hidden = self._rules.hide_errors and difference.kind == "error"
        edits = [
            {"kind": edit.kind, "path": edit.path}
            | from_plain({"before": edit.before, "after": edit.after})
            for edit in difference.edits
        ]
        return {
            "step": difference.step.id,
            "summary": difference.summary,
            "detail": HIDDEN if is_hidden else difference.detail,
            "edits": edits,
        }
