"""Handing out a thread as the file that `foldgraph export` writes."""

from __future__ import annotations

import msgpack

from foldgraph._codec.wire import Tag
from foldgraph._runs.refusals import Forbidden
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._storage.thread_file import to_bytes
from foldgraph.analysis._stored import StoredThread

_SECRET_MARKS = [
    msgpack.packb(msgpack.ExtType(Tag.SECRET, b"")) + msgpack.packb(name)
    for name in ("SecretStr", "SecretBytes")
]
_INSTEAD = "Whoever has the database can use `foldgraph export`."


def exported(thread: StoredThread, principal: Principal, rules: Rules) -> bytes:
    """The file has the records as they are stored, so nothing in it can be hidden or masked."""
    if rules.hide_errors:
        raise Forbidden(f"This server hides errors, and the file would hold them. {_INSTEAD}")
    if principal.user and _holds_a_secret(thread):
        raise Forbidden(f"This thread holds a secret value, which the file would show. {_INSTEAD}")
    return to_bytes(thread.as_file())


def _holds_a_secret(thread: StoredThread) -> bool:
    return any(
        mark in blob
        for full in map(thread.full, thread.outlines.values())
        for blob in (*full.image.values(), bytes(full.written), *thread.outcomes(full).values())
        for mark in _SECRET_MARKS
    )
