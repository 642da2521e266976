"""Reach the running node's config, stream and store from any function that it calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from foldgraph._current import current_attempt
from foldgraph._extras import ambient_langchain_config
from foldgraph.runtime import _supplied_runtime
from foldgraph.types import StreamWriter

if TYPE_CHECKING:
    from foldgraph.store.base import BaseStore

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> Any:
    """The config of the running node, or of the LangChain runnable that it called."""
    return ambient_langchain_config() or current_attempt("get_config").config


def get_stream_writer() -> StreamWriter:
    """A function that sends a value to the "custom" stream of the running graph."""
    if runtime := _supplied_runtime():
        return runtime.stream_writer
    writer: StreamWriter = current_attempt("get_stream_writer").write_custom
    return writer


def get_store() -> BaseStore:
    """The long-term memory of the running graph."""
    holder: Any = _supplied_runtime() or current_attempt("get_store")
    store: BaseStore = holder.store
    return store
