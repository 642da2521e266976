"""`with` blocks that Ctrl-C cannot leave open.

KeyboardInterrupt can be raised inside `contextmanager`'s own code: just after the generator has
yielded, or just before it would be resumed. The generator then stays suspended, with its lock
and its transaction, for as long as the traceback refers to it. A notebook keeps that for hours.

Here the frames of a traceback refer to the generator only weakly. The one strong reference is on
the `__exit__` that the `with` statement holds, so however the statement ends, Python closes the
generator at that moment.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_weakly: Any = contextmanager(lambda proxy: proxy)


def block(function: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T]]:
    """Use in place of `contextmanager`, at each layer around a lock or a transaction."""

    @wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[T]:
        return cast("AbstractContextManager[T]", _Block(function(*args, **kwargs)))

    return start


class _Exit:
    """Hands the generator over to whoever looks up `__exit__`."""

    def __get__(self, block: _Block | None, kind: type) -> Any:
        if block is None:  # ExitStack looks on the class.
            return lambda block, *error: block.manager.__exit__(*error)
        leave: Any = partial(block.manager.__exit__)
        leave.generator, block.generator = block.generator, None
        return leave


class _Block:
    def __init__(self, generator: Iterator[Any]) -> None:
        self.generator: Iterator[Any] | None = generator
        self.manager = _weakly(weakref.proxy(generator))

    def __enter__(self) -> Any:
        return self.manager.__enter__()

    __exit__ = _Exit()
