"""What an operator has decided for a service."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from langgraph_sdk import Auth

from foldgraph._runs.error_texts import hidden
from foldgraph._runs.thread_rows import Ttl
from foldgraph._service.webhooks import Webhooks


@dataclass(frozen=True, kw_only=True)
class Rules:
    """`Server` documents these."""

    queued_runs: int = 10_000
    auth: Auth | None = None
    hide_errors: bool = False
    webhooks: Webhooks | None = None
    thread_ttl: Ttl | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def shown(self, error: dict[str, str] | None) -> dict[str, str] | None:
        """A run's error, as far as clients may know it."""
        told = error and {"error": error["error"], "message": error["message"]}
        return hidden("error", told) if told and self.hide_errors else told
