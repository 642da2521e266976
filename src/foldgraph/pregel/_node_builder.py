"""`NodeBuilder`: a node described by the channels that it hears, reads and writes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, Self

from foldgraph.channels.base import MISSING
from foldgraph.types import CachePolicy, RetryPolicy, TimeoutPolicy


class ChannelWriteEntry(NamedTuple):
    """One write of a node.

    Attributes:
        value: What to write, in place of the node's result.
        skip_none: Whether to write nothing rather than `None`.
        mapper: Turns the value into what is written.
    """

    channel: str
    value: Any = MISSING
    skip_none: bool = False
    mapper: Callable[[Any], Any] | None = None


class NodeBuilder:
    """A node for `Pregel(nodes=...)`. It runs after each write to a channel that it subscribes to.

    Attributes:
        triggers: The channels that it subscribes to.
        channels: Those that it reads: one name for a bare value, or a list for a dict.
    """

    def __init__(self) -> None:
        self.triggers: list[str] = []
        self.channels: str | list[str] = []
        self._steps: list[Any] = []
        self._writes: list[ChannelWriteEntry] = []
        self._tags: list[str] = []
        self._metadata: dict[str, Any] = {}
        self._retry: list[RetryPolicy] = []
        self._cache: CachePolicy | None = None
        self._timeout: TimeoutPolicy | None = None

    def subscribe_only(self, channel: str) -> Self:
        """Run after each write to `channel`, with its bare value as the input."""
        if self.channels:
            raise ValueError(
                f"subscribe_only({channel!r}) makes that the node's whole input, but it reads "
                f"{self.channels!r} already. Use subscribe_to, which gives a dict."
            )
        self.channels = channel
        self.triggers.append(channel)
        return self

    def subscribe_to(self, *channels: str, read: bool = True) -> Self:
        """Run after a write to any of `channels`. With `read`, they are keys of the input too."""
        self.read_from(*channels if read else ())
        self.triggers += channels
        return self

    def read_from(self, *channels: str) -> Self:
        """Have `channels` as keys of the input, without running when they are written."""
        if isinstance(self.channels, str):
            raise ValueError(
                f"subscribe_only({self.channels!r}) has made that the node's whole input, so it "
                "can take no other channel. Use subscribe_to, which gives a dict."
            )
        self.channels += channels
        return self

    def do(self, node: Any) -> Self:
        """Pass the input through a function, graph or Runnable. Several form a pipeline."""
        self._steps.append(node)
        return self

    def write_to(self, *channels: str | ChannelWriteEntry, **values: Any) -> Self:
        """Write the result to `channels`; and by keyword, a value or a function of the result."""
        self._writes += [ChannelWriteEntry(c) if isinstance(c, str) else c for c in channels]
        self._writes += [
            ChannelWriteEntry(key, mapper=each) if callable(each) else ChannelWriteEntry(key, each)
            for key, each in values.items()
        ]
        return self

    def meta(self, *tags: str, **metadata: Any) -> Self:
        """Add tags and metadata to its config."""
        self._tags += tags
        self._metadata |= metadata
        return self

    def add_retry_policies(self, *policies: RetryPolicy) -> Self:
        """Say when to run it again after an error. The first policy that fits applies."""
        self._retry += policies
        return self

    def add_cache_policy(self, policy: CachePolicy) -> Self:
        """Reuse its result for the same input, if the graph has a cache."""
        self._cache = policy
        return self

    def set_timeout(self, timeout: float | timedelta | TimeoutPolicy | None) -> Self:
        """Limit the time of each attempt. Async nodes only."""
        self._timeout = TimeoutPolicy.coerce(timeout)
        return self

    def build(self) -> Self:
        """The node as it is now, which later calls on this builder do not change."""
        built = copy.copy(self)
        vars(built).update({k: v.copy() for k, v in vars(self).items() if type(v) in (list, dict)})
        return built
