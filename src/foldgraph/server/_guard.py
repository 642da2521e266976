"""Who may talk to the server."""

from __future__ import annotations

import hmac
import ipaddress
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException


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

    def __init__(
        self, token: str | None, hosts: Collection[str], cors: Mapping[str, Any], has_auth: bool
    ) -> None:
        if token is not None and not token.strip():
            raise ValueError("The token is empty. Give a secret, or none for loopback only.")
        self._token = token
        self._hosts = {host.lower() for host in hosts}
        self._origins = cors.get("allow_origins", ())
        self._origin_pattern = cors.get("allow_origin_regex")
        self._asks_who = has_auth or token is not None

    def check_place(self, headers: Headers) -> None:
        """Raise unless the request was meant for this server, by a page that may use it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own_name(_split(f"//{host}")[0]):
            raise HTTPException(421, f"This server does not answer to {host!r}. See --allow-host.")
        if origin is not None and _split(origin)[1] != host.lower() and not self._is_friend(origin):
            raise HTTPException(403, f"Pages from {origin!r} may not use this server. See --cors.")

    def check_peer(self, client: Sequence[Any] | None) -> None:
        """Raise for another machine, unless some were expected: it can claim any Host."""
        if client and not (self._asks_who or self._hosts):
            address = _address(client[0])
            if address and not address.is_loopback:
                raise HTTPException(403, "This server is for its own machine. Give it a token.")

    def check_token(self, headers: Headers) -> None:
        """Raise unless the request has the token, if there is one."""
        offered = (
            headers.get("x-api-key", ""),
            headers.get("authorization", "").removeprefix("Bearer "),
        )
        if self._token is not None and not any(
            hmac.compare_digest(each.encode("latin-1"), self._token.encode()) for each in offered
        ):
            raise HTTPException(401, "Send the server's token as x-api-key, or as a Bearer token.")

    def _is_friend(self, origin: str) -> bool:
        if self._origin_pattern and re.fullmatch(self._origin_pattern, origin):
            return True
        return origin in self._origins or "*" in self._origins

    def _is_own_name(self, name: str) -> bool:
        if is_loopback(name) or name in self._hosts or "*" in self._hosts:
            return True
        return self._asks_who and bool(_address(name))  # a page cannot rebind an address


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.netloc.lower()
    except ValueError:
        return "", ""
