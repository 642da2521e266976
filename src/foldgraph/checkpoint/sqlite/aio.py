"""`AsyncSqliteSaver`."""

from foldgraph.checkpoint.sqlite import SqliteSaver

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(SqliteSaver):
    """The same as `SqliteSaver`, which serves async runs too."""
