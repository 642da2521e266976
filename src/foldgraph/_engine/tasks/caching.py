"""The keys under which a node's writes are cached."""

from __future__ import annotations

from typing import Any

from foldgraph._codec import encode
from foldgraph._engine.plan import Node
from foldgraph._storage.ids import digest
from foldgraph.errors import UnstorableValueError


def cache_namespace(node: Node) -> tuple[str, ...]:
    """Where a node's results are cached: by its function and its name."""
    target = node.bound
    function = target if hasattr(target, "__qualname__") else type(target)
    return "__pregel_ns_writes", f"{function.__module__}.{function.__qualname__}", node.name


def cache_key(node: Node, given: Any) -> tuple[tuple[str, ...], str]:
    """The namespace and key of an input under the node's cache policy."""
    assert node.cache is not None
    if node.cache.key_func:
        key = node.cache.key_func(given)
    else:
        try:
            key = encode(_in_order([[given], {}]), "input")  # as arguments and keywords
        except UnstorableValueError as error:
            error.add_note(f"To cache {node.name!r}, give its CachePolicy a key_func.")
            raise
    return cache_namespace(node), digest(key)


def _in_order(value: Any) -> Any:
    """Equal dicts must give one key, in whichever order they were filled."""
    if type(value) is dict:
        return {key: _in_order(value[key]) for key in sorted(value, key=repr)}
    return [_in_order(item) for item in value] if type(value) is list else value
