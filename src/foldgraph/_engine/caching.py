"""Reusing what a node wrote for the same input."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from hashlib import blake2b
from typing import Any

from foldgraph._codec import encode
from foldgraph._engine.attempt import attempt
from foldgraph._engine.plan import Node
from foldgraph._engine.task import Task
from foldgraph.errors import UnstorableValueError


def cache_namespace(node: Node) -> tuple[str, ...]:
    """Where a node's results are cached: by its function and its name."""
    target = node.bound
    function = target if hasattr(target, "__qualname__") else type(target)
    return "__pregel_ns_writes", f"{function.__module__}.{function.__qualname__}", node.name


def cache_key(node: Node, *args: Any, **kwargs: Any) -> str:
    """The key of an input under the node's cache policy."""
    assert node.cache is not None
    if node.cache.key_func:
        key = node.cache.key_func(*args, **kwargs)
    else:
        try:
            key = encode(_in_order([list(args), kwargs]), "input")
        except UnstorableValueError as error:
            error.add_note(f"To cache {node.name!r}, give its CachePolicy a key_func.")
            raise
    data = key.encode(errors="surrogatepass") if isinstance(key, str) else key
    return blake2b(data, digest_size=16).hexdigest()


def _in_order(value: Any) -> Any:
    """Equal dicts must give one key, in whichever order they were filled."""
    if type(value) is dict:
        return {key: _in_order(value[key]) for key in sorted(value, key=repr)}
    return [_in_order(item) for item in value] if type(value) is list else value


async def through_cache(
    task: Task, on_loop: bool, compute: Callable[[Task, bool], Awaitable[None]]
) -> None:
    """Take the task's writes from the cache, or compute and cache them. Routers run either way."""
    node, cache = task.node, task.run.cache
    assert node.cache is not None
    key = (cache_namespace(node), cache_key(node, task.given()))
    found = await cache.aget([key]) if on_loop else cache.get([key])
    if key in found:
        task.writes, task.commanded = found[key]
        task.prepared = task.replayed = True
        if node.routers:
            await attempt(task, on_loop)
        return
    await compute(task, on_loop)
    entry = {key: ((task.writes, task.commanded), node.cache.ttl)}
    await cache.aset(entry) if on_loop else cache.set(entry)
