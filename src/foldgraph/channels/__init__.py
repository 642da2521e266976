"""How one key of the state takes a step's writes. Declare one as `Annotated[T, Channel]`."""

from foldgraph.channels.any_value import AnyValue
from foldgraph.channels.base import BaseChannel
from foldgraph.channels.binop import BinaryOperatorAggregate
from foldgraph.channels.delta import DeltaChannel
from foldgraph.channels.ephemeral_value import EphemeralValue
from foldgraph.channels.last_value import LastValue, LastValueAfterFinish
from foldgraph.channels.named_barrier_value import NamedBarrierValue, NamedBarrierValueAfterFinish
from foldgraph.channels.topic import Topic
from foldgraph.channels.untracked_value import UntrackedValue

__all__ = [
    "AnyValue",
    "BaseChannel",
    "BinaryOperatorAggregate",
    "DeltaChannel",
    "EphemeralValue",
    "LastValue",
    "LastValueAfterFinish",
    "NamedBarrierValue",
    "NamedBarrierValueAfterFinish",
    "Topic",
    "UntrackedValue",
]
