"""How near a run is to its `recursion_limit`."""

from typing import Annotated, TypeAlias

from foldgraph.managed.base import ManagedValue, Scratchpad

__all__ = ["IsLastStep", "IsLastStepManager", "RemainingSteps", "RemainingStepsManager"]


class IsLastStepManager(ManagedValue[bool]):
    """What fills in `IsLastStep`."""

    @staticmethod
    def get(scratchpad: Scratchpad) -> bool:
        """Whether exactly one more step is allowed."""
        return scratchpad.stop - scratchpad.step == 1


class RemainingStepsManager(ManagedValue[int]):
    """What fills in `RemainingSteps`."""

    @staticmethod
    def get(scratchpad: Scratchpad) -> int:
        """How many more steps are allowed."""
        return scratchpad.stop - scratchpad.step


IsLastStep: TypeAlias = Annotated[bool, IsLastStepManager]
"""True in the last step after which the run can still end without an error."""

RemainingSteps: TypeAlias = Annotated[int, RemainingStepsManager]
"""The number of steps that the limit allows after this one."""
