"""Keys that the engine fills in for each step. Nodes read them; they are never stored."""

from foldgraph.managed.is_last_step import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
