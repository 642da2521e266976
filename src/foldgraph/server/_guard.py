"""Who may talk to the server."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from foldgraph._runs.records import Refused


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


class Guard:
    """Checks Host against DNS rebinding, Origin against other sites' pages, and the token."""

    def __init__(self, token: str | None, hosts: Collection[str], origins: Collection[str]) -> None:
        if token is not None and not token.strip():
            raise ValueError("The token is empty. Give a secret, or none for loopback only.")
        self._token = token
        self._hosts = {host.lower() for host in hosts}
        self._origins = origins

    def check_place(self, headers: Headers) -> None:
        """Raise unless the request was meant for this server, by a page that may use it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own_name(_split(f"//{host}")[0]):
            raise Refused(421, f"This server does not answer to {host!r}. See --allow-host.")
        allowed = origin is None or origin in self._origins or "*" in self._origins
        if not allowed and _split(origin or "")[1] != host.lower():
            raise Refused(403, f"Pages from {origin!r} may not use this server. See --cors.")

    def check_peer(self, client: Sequence[Any] | None) -> None:
        """Raise for another machine, unless some were expected: it can claim any Host."""
        if client and self._token is None and not self._hosts:
            address = _address(client[0])
            if address and not address.is_loopback:
                raise Refused(403, "This server is for its own machine. Give it a token.")

    def check_token(self, headers: Headers) -> None:
        """Raise unless the request has the token, if there is one."""
        offered = (
            headers.get("x-api-key", ""),
            headers.get("authorization", "").removeprefix("Bearer "),
        )
        if self._token is not None and not any(
            hmac.compare_digest(each.encode("latin-1"), self._token.encode()) for each in offered
        ):
            raise Refused(401, "Send the server's token as x-api-key, or as a Bearer token.")

    def _is_own_name(self, name: str) -> bool:
        if is_loopback(name) or name in self._hosts or "*" in self._hosts:
            return True
        return self._token is not None and bool(_address(name))  # a page cannot rebind an address


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.netloc.lower()
    except ValueError:
        return "", ""
