"""How near a run is to its `recursion_limit`."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

__all__ = ["IsLastStep", "RemainingSteps"]


class _Managed:
    """Marks a key whose value follows from the number of steps left."""

    def __init__(self, compute: Callable[[int], Any]) -> None:
        self.compute = compute


IsLastStep: TypeAlias = Annotated[bool, _Managed(lambda remaining: remaining == 1)]
"""True in the last step after which the run can still end without an error."""

RemainingSteps: TypeAlias = Annotated[int, _Managed(lambda remaining: remaining)]
"""The number of steps that the limit allows after this one."""
