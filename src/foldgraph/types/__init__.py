"""The values that programs hand to a graph and get back from it."""

from foldgraph.types._control import Command, Interrupt, Overwrite, Send, interrupt
from foldgraph.types._policies import (
    CachePolicy,
    Limits,
    RetryPolicy,
    TimeoutPolicy,
    TracePolicy,
    default_retry_on,
    omit_payload,
)
from foldgraph.types._results import (
    All,
    Checkpointer,
    Durability,
    GraphOutput,
    PregelTask,
    StateSnapshot,
    StateUpdate,
    StreamMode,
    StreamPart,
    StreamWriter,
)

__all__ = [
    "All",
    "CachePolicy",
    "Checkpointer",
    "Command",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "Limits",
    "Overwrite",
    "PregelTask",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamPart",
    "StreamWriter",
    "TimeoutPolicy",
    "TracePolicy",
    "default_retry_on",
    "interrupt",
    "omit_payload",
]
