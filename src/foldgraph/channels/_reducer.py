"""From a reducer, however it is spelt, to one function that folds all of a step's writes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from foldgraph.channels.base import MISSING

Reducer: TypeAlias = Callable[[Any, Any], Any]
FoldAll: TypeAlias = Callable[[Any, Sequence[Any]], Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_PURE_BUILTINS = (operator.add, operator.concat, operator.or_, operator.mul, min, max)


def folds_with(
    fold_all: FoldAll,
    prepare: Callable[[Any], Any] | None = None,
    indexed: Callable[[], FoldAll] | None = None,
) -> Callable[[Function], Function]:
    """Declare that a reducer edits neither argument, and can take many writes in linear time.

    `prepare` fills in what the reducer would make up, for a write that is folded more than once.
    `indexed` makes a `fold_all` for one run, which may keep an index from step to step.
    """

    def mark(reducer: Function) -> Function:
        # The pair guards against functools.wraps, which copies attributes to other functions.
        vars(reducer)["_folds"] = (reducer, fold_all)
        vars(reducer)["_prepare"] = prepare
        vars(reducer)["_indexed"] = indexed
        return reducer

    return mark


def is_pure(reducer: Reducer) -> bool:
    """Whether `reducer` is known to leave its arguments alone."""
    return reducer in _PURE_BUILTINS or picks_one(reducer) or _declared(reducer) is not None


def picks_one(reducer: Reducer) -> bool:
    """Whether `reducer` chooses among values, so that an invented start could be chosen."""
    if isinstance(reducer, functools.partial):
        reducer = reducer.func
    return reducer is min or reducer is max or isinstance(reducer, operator.itemgetter)


def folding(reducer: Reducer) -> FoldAll:
    """The function `(current, writes) -> next`. `current` may be `MISSING`."""
    if isinstance(reducer, operator.itemgetter):
        return functools.partial(_pick, reducer)
    if declared := _declared(reducer):
        return lambda current, writes: declared(None if current is MISSING else current, writes)
    if reducer is operator.add:
        return _add
    return functools.partial(_one_by_one, reducer)


def indexed_folding(reducer: Reducer) -> Callable[[], FoldAll] | None:
    """What makes a faster `folding` for one run, if the reducer declares one."""
    return vars(reducer)["_indexed"] if _declared(reducer) else None


def _declared(reducer: Reducer) -> FoldAll | None:
    owner, fold_all = getattr(reducer, "_folds", (None, None))
    return fold_all if owner is reducer else None


def _one_by_one(reducer: Reducer, current: Any, writes: Sequence[Any]) -> Any:
    for write in writes:
        current = write if current is MISSING else reducer(current, write)
    return current


def _add(current: Any, writes: Sequence[Any]) -> Any:
    # Adding lists pair by pair would make a wide fan-out quadratic.
    if len(writes) > 1 and {type(current), *map(type, writes)} == {list}:
        return functools.reduce(operator.iadd, writes, current.copy())
    return _one_by_one(operator.add, MISSING if current is None else current, writes)


def _pick(getter: Callable[[Any], Any], current: Any, writes: Sequence[Any]) -> Any:
    return getter([writes[0] if current is MISSING else current, *writes])
