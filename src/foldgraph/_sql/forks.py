"""Telling connections and threads that the process forks.

A child gets copies of its parent's sockets, files and locks, but neither its threads nor its
locks on files. Used as they are, the copies hang, or lose what they report as stored. So what
foldgraph opened is opened again in the child, and what the user opened is refused there.
"""

from __future__ import annotations

import os
import threading
from contextlib import ExitStack
from weakref import WeakSet

held_off = threading.RLock()
"""No fork happens while another thread holds this."""


class Forking:
    """Something that has to know of forks, from when it calls `watch_forks`."""

    def watch_forks(self) -> None:
        """Have the other methods called for as long as this object lives."""
        with held_off:
            _watchers.add(self)

    def before_fork(self, afterwards: ExitStack) -> None:
        """Get ready to be copied. Both processes run what is put on `afterwards`."""

    def in_child(self) -> None:
        """Let go of what belongs to the parent. This runs before `afterwards`."""


def inherited(what: str) -> RuntimeError:
    """The error for using, in a child, a connection that the user opened in the parent."""
    return RuntimeError(
        f"This {what} was opened before the process forked, and using it here could hang or lose "
        "data. Open it after the fork, or use from_conn_string(...), which reconnects by itself."
    )


_watchers: WeakSet[Forking] = WeakSet()
_afterwards = ExitStack()


def _before() -> None:
    held_off.acquire()
    for each in list(_watchers):
        each.before_fork(_afterwards)


def _after() -> None:
    try:
        _afterwards.close()
    finally:
        held_off.release()


def _in_child() -> None:
    try:
        for each in list(_watchers):
            each.in_child()
    finally:
        _after()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
