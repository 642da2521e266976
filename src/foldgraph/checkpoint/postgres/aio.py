"""`AsyncPostgresSaver`."""

from foldgraph.checkpoint.postgres import PostgresSaver

__all__ = ["AsyncPostgresSaver"]


class AsyncPostgresSaver(PostgresSaver):
    """The same as `PostgresSaver`, which serves async runs too."""
