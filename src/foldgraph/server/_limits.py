"""How much a server takes."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    """A request past a limit gets a 4xx at once.

    Args:
        body_bytes: The size of a request's body.
        body_values: How many values its JSON has, counting each list and object as one more.
        nesting: The depth of its JSON.
        queued_runs: Runs that are waiting or running, over all threads.
        concurrent_runs: Runs that this process executes at once; the others wait.
        event_seconds: How long after its end a run's stream can still be joined.
    """

    body_bytes: int = 16 << 20
    body_values: int = 1_000_000
    nesting: int = 64
    queued_runs: int = 10_000
    concurrent_runs: int = 256
    event_seconds: float = 3600

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"The limit {name} must be above 0, not {value!r}.")
