"""Workflows as plain functions: `@entrypoint` and `@task`, on the same engine as graphs."""

from foldgraph.func._entrypoint import entrypoint
from foldgraph.func._task import task

__all__ = ["entrypoint", "task"]
