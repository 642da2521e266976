"""What a builder has been told about each node and router."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from foldgraph._annotations import signature_of
from foldgraph._engine.callee import Callee, Function, parameters
from foldgraph._state.schema import ROOT, enclosing_names, is_model, read_fields
from foldgraph._wording import Place
from foldgraph.types import CachePolicy, Command, RetryPolicy, TimeoutPolicy, TracePolicy


@dataclass(slots=True)
class Policies:
    """The settings that `set_node_defaults` can supply."""

    retry: Sequence[RetryPolicy] | None = None
    cache: CachePolicy | None = None
    handler: Callee | None = None
    timeout: TimeoutPolicy | None = None

    def over(self, defaults: Policies) -> Policies:
        """These settings, with `defaults` for those that are missing."""
        return Policies(
            defaults.retry if self.retry is None else self.retry,
            self.cache or defaults.cache,
            self.handler or defaults.handler,
            self.timeout or defaults.timeout,
        )


@dataclass(slots=True)
class NodeSpec:
    """A node as it was added. `input_schema` is its view, and `ends` its declared targets."""

    callee: Callee
    input_schema: Any
    place: Place
    policies: Policies = field(default_factory=Policies)
    ends: Mapping[str, str | None] = field(default_factory=dict)
    defer: bool = False
    metadata: Mapping[str, Any] | None = None
    trace: TracePolicy | None = None
    passes_changes: bool = False

    @property
    def runnable(self) -> Any:
        """What was given as the node."""
        return self.callee.target

    @property
    def retry_policy(self) -> Sequence[RetryPolicy] | None:
        """Its own retry policies."""
        return self.policies.retry

    @property
    def cache_policy(self) -> CachePolicy | None:
        """Its own cache policy."""
        return self.policies.cache

    @property
    def timeout(self) -> TimeoutPolicy | None:
        """Its own timeout."""
        return self.policies.timeout


@dataclass(slots=True)
class RouterSpec:
    """A conditional edge as it was added. `input_schema` is `None` without an annotation."""

    callee: Callee
    ends: Mapping[Hashable, str] | None
    input_schema: Any
    place: Place

    @property
    def path(self) -> Any:
        """What was given as the router."""
        return self.callee.target


def retry_policies(given: RetryPolicy | Sequence[RetryPolicy] | None) -> list[RetryPolicy] | None:
    """One policy or several, as a list."""
    if given is None:
        return None
    several = isinstance(given, Sequence) and not isinstance(given, RetryPolicy)
    policies: Any = given if several else [given]
    if not all(isinstance(each, RetryPolicy) for each in policies):
        raise TypeError(f"retry_policy takes RetryPolicy(max_attempts=...), not {given!r:.80}")
    return list(policies)


def node_view(callee: Callee, state: Any) -> Any:
    """The schema that a node's annotation makes its view, in a graph of the schema `state`.

    LangGraph reads no annotation of a partial, or of a function that has one which cannot be
    evaluated, and programs rely on the whole state there. So such a one counts only if the state
    could not stand in for it.
    """
    if callee.is_runnable or not isinstance(callee, Function):
        return None
    view = _first_schema(callee.function)
    if view is None or _has_plain_annotations(callee.function):
        return view
    is_record = is_model(view) or dataclasses.is_dataclass(view)
    if is_record != (is_model(state) or dataclasses.is_dataclass(state)):
        return view
    return None if read_fields(view).keys() <= read_fields(state).keys() else view


def router_view(callee: Callee) -> Any:
    """The schema that annotates a router's first parameter, even inside a `RunnableLambda`."""
    inner = getattr(callee.target, "func", None) or getattr(callee.target, "afunc", None)
    function = callee.function if isinstance(callee, Function) else inner
    is_partial = isinstance(function, functools.partial)
    return _first_schema(function) if callable(function) and not is_partial else None


def _first_schema(function: Any) -> Any:
    first = next(iter(parameters(function)), None)
    hint = _resolved(first.annotation, function) if first else None
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    # `AgentState[Any]` is no class, and stands for whatever state the graph has.
    if not isinstance(hint, type) or hint is inspect.Parameter.empty:
        return None
    try:
        return None if ROOT in read_fields(hint) else hint
    except NameError:  # a type with annotations that only a type checker can resolve
        return None


def _has_plain_annotations(function: Any) -> bool:
    if isinstance(function, functools.partial):
        return False
    try:
        get_type_hints(function if inspect.isroutine(function) else type(function).__call__)
    except (NameError, TypeError):
        return False
    return True


def returned_literals(callee: Callee, *, within_command: bool) -> list[Any]:
    """The values in a return annotation such as `Literal[...]` or `Command[Literal[...]]`."""
    if not isinstance(callee, Function):
        return []
    try:
        hint = _resolved(signature_of(callee.function).return_annotation, callee.function)
    except ValueError:
        return []
    hints = _command_arguments(hint) if within_command else [hint]
    return [value for each in hints if get_origin(each) is Literal for value in get_args(each)]


def _command_arguments(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Command:
        yield from get_args(hint)
    elif get_origin(hint) is not Literal:
        for member in get_args(hint):
            yield from _command_arguments(member)


def _resolved(hint: Any, function: Any) -> Any:
    """A postponed annotation's value, or `None` if it names something absent at run time."""
    if not isinstance(hint, str):
        return hint
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    try:
        value = eval(hint, names, enclosing_names(function))
    except Exception:
        return None
    return _resolved(value, function) if hint[:1] in "'\"" else value
