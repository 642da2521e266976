"""What a node can know about the run that it is part of."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from foldgraph._current import ATTEMPT_KEY, CURRENT_ATTEMPT, RUNTIME_KEY, current_attempt
from foldgraph._extras import ambient_langchain_config
from foldgraph.types import StreamWriter
from foldgraph.typing import ContextT

if TYPE_CHECKING:
    from foldgraph.store.base import BaseStore
else:
    BaseStore = Any  # tools resolve Runtime's annotations, and most runs never load a store

__all__ = ["ExecutionInfo", "RunControl", "Runtime", "ServerInfo", "get_runtime"]


class RunControl:
    """Lets another thread, or a signal handler, stop a run cleanly. Pass it as `control=`."""

    __slots__ = ("_reason",)

    def __init__(self) -> None:
        self._reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        """Let the current step finish and be stored, then raise `GraphDrained` from the run."""
        self._reason = reason

    @property
    def drain_requested(self) -> bool:
        """Whether `request_drain` was called."""
        return self._reason is not None

    @property
    def drain_reason(self) -> str | None:
        """The reason given to `request_drain`."""
        return self._reason


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Identifies one attempt of one task.

    `may_have_run` says that an earlier attempt at the task may have been cut off by a crash, so
    that some of its effects may have happened already.
    """

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None
    may_have_run: bool = False

    def patch(self, **overrides: Any) -> ExecutionInfo:
        """A copy with some fields replaced."""
        return dataclasses.replace(self, **overrides)


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """Which assistant of a server a run belongs to."""

    assistant_id: str
    graph_id: str
    user: Any = None


def _ignore(*_: Any) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[ContextT]):
    """Given to a node or router that has a `runtime` parameter.

    Args:
        context: The run's `context=`, as an instance of the graph's `context_schema`.
        store: The graph's long-term memory.
        stream_writer: Sends a value to the "custom" stream.
        heartbeat: Tells an `idle_timeout` that the node is alive.
        previous: What an `@entrypoint` saved in the thread's last run.
    """

    context: ContextT = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: StreamWriter = _ignore
    heartbeat: Callable[[], None] = _ignore
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None
    control: RunControl | None = None

    def override(self, **overrides: Any) -> Runtime[ContextT]:
        """A copy with some fields replaced."""
        return dataclasses.replace(self, **overrides)

    def merge(self, other: Runtime[ContextT]) -> Runtime[ContextT]:
        """A copy with the fields that `other` sets."""
        given = vars(other).items()
        return self.override(**{k: v for k, v in given if v is not None and v is not _ignore})

    @property
    def drain_requested(self) -> bool:
        """Whether the run will stop after this step."""
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        """Why the run will stop after this step, if it will."""
        return self.control.drain_reason if self.control else None


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """The `Runtime` of the running node. `context_schema` only informs type checkers."""
    runtime: Runtime[ContextT] = _supplied_runtime() or current_attempt("get_runtime").runtime
    return runtime


def _supplied_runtime() -> Runtime[Any] | None:
    """The `Runtime` in the config around the caller, unless that is just a node's own.

    Packages put one there to give a runnable a context and a store, even outside any graph.
    """
    configurable = (ambient_langchain_config() or {}).get("configurable") or {}
    runtime: Runtime[Any] | None = configurable.get(RUNTIME_KEY)
    attempt = configurable.get(ATTEMPT_KEY)
    return None if attempt and CURRENT_ATTEMPT.get() and runtime is attempt.runtime else runtime
