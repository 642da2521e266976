"""Turning a stored thread into a regression test."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from foldgraph.deploy import Replay, replay

if TYPE_CHECKING:
    from foldgraph.pregel import Pregel

__all__ = ["assert_replays"]


def assert_replays(
    graph: Pregel[Any, Any, Any, Any],
    file: str | os.PathLike[str],
    *,
    live: Collection[str] = (),
    send: bool = False,
    ignore: Collection[str] = (),
    config: Mapping[str, Any] | None = None,
    context: Any = None,
) -> Replay:
    """Fail, with the first difference, unless `graph` does what the exported thread did.

    It fails too if no step of the thread can be replayed. The arguments are those of
    `foldgraph.deploy.replay`.
    """
    __tracebackhide__ = True
    options = {"live": live, "send": send, "ignore": ignore, "config": config, "context": context}
    result = replay(graph, file, **options)
    if not result.ok:
        raise AssertionError(f"{os.fspath(file)} does not replay.\n{result}")
    return result
