"""Where webhooks may go, and how they are signed."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from foldgraph._runs.refusals import Invalid

_SHORTEST_SECRET_BYTES = 24


@dataclass(frozen=True, kw_only=True)
class Webhooks:
    """Lets runs name a URL that is told when they end.

    Args:
        hosts: Where they may be sent: "hooks.example.com", "*.example.com" or "localhost:8000".
            Without a port, only that of the URL's scheme is allowed.
        secret: What signs them, as Standard Webhooks has it: 24 or more random bytes in Base64,
            with or without the prefix "whsec_".
        require_https: Whether to refuse `http://`.
    """

    hosts: Collection[str]
    secret: str = field(repr=False)
    require_https: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.hosts, str):
            raise TypeError("hosts is a list of strings")
        try:
            key = base64.b64decode(self.secret.removeprefix("whsec_"), validate=True)
        except binascii.Error:
            key = b""
        if len(key) < _SHORTEST_SECRET_BYTES:
            raise ValueError(
                "The secret that signs webhooks must be 24 or more random bytes in Base64. "
                "Set FOLDGRAPH_WEBHOOK_SECRET to the output of: openssl rand -base64 32"
            )

    def check(self, url: str) -> None:
        """Refuse a URL that webhooks may not go to. It is parsed as it will be for sending."""
        schemes = ("https",) if self.require_https else ("https", "http")
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in schemes or not parsed.raw_host:
            raise Invalid(f"webhook: it must be a whole URL, in {' or '.join(schemes)}.")
        place = parsed.netloc.decode().lower()
        for allowed in map(str.lower, self.hosts):
            if place == allowed or (allowed.startswith("*.") and place.endswith(allowed[1:])):
                return
        raise Invalid(f"webhook: this server may not send to {place!r}. See --webhook-host.")

    def headers(self, message_id: str, body: str) -> dict[str, str]:
        """The headers of one try at sending `body`."""
        now = datetime.now(UTC)
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.secret).sign(message_id, now, body),
        }
