"""What a node may look like, for type checkers.

A node takes its view, and any of four parameters by name. No type says "any of these", so each
combination has a protocol.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from foldgraph.runtime import Runtime

Given = TypeVar("Given", contravariant=True)
Context = TypeVar("Context")


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Model(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


View = TypeVar("View", bound=Mapping[str, Any] | _Dataclass | _Model)
"""A schema that a node may annotate its first parameter with, in any graph."""


class Invokable(Protocol):
    """A compiled graph or a Runnable."""

    @property
    def invoke(self) -> Callable[..., Any]: ...


class _Plain(Protocol[Given]):
    def __call__(self, state: Given, /) -> Any: ...


class _WithConfig(Protocol[Given]):
    def __call__(self, state: Given, /, *, config: Any) -> Any: ...


class _WithRuntime(Protocol[Given, Context]):
    def __call__(self, state: Given, /, *, runtime: Runtime[Context]) -> Any: ...


class _WithStore(Protocol[Given]):
    def __call__(self, state: Given, /, *, store: Any) -> Any: ...


class _WithWriter(Protocol[Given]):
    def __call__(self, state: Given, /, *, writer: Any) -> Any: ...


class _WithConfigRuntime(Protocol[Given, Context]):
    def __call__(self, state: Given, /, *, config: Any, runtime: Runtime[Context]) -> Any: ...


class _WithConfigStore(Protocol[Given]):
    def __call__(self, state: Given, /, *, config: Any, store: Any) -> Any: ...


class _WithConfigWriter(Protocol[Given]):
    def __call__(self, state: Given, /, *, config: Any, writer: Any) -> Any: ...


class _WithRuntimeStore(Protocol[Given, Context]):
    def __call__(self, state: Given, /, *, runtime: Runtime[Context], store: Any) -> Any: ...


class _WithRuntimeWriter(Protocol[Given, Context]):
    def __call__(self, state: Given, /, *, runtime: Runtime[Context], writer: Any) -> Any: ...


class _WithStoreWriter(Protocol[Given]):
    def __call__(self, state: Given, /, *, store: Any, writer: Any) -> Any: ...


class _WithConfigRuntimeStore(Protocol[Given, Context]):
    def __call__(
        self, state: Given, /, *, config: Any, runtime: Runtime[Context], store: Any
    ) -> Any: ...


class _WithConfigRuntimeWriter(Protocol[Given, Context]):
    def __call__(
        self, state: Given, /, *, config: Any, runtime: Runtime[Context], writer: Any
    ) -> Any: ...


class _WithConfigStoreWriter(Protocol[Given]):
    def __call__(self, state: Given, /, *, config: Any, store: Any, writer: Any) -> Any: ...


class _WithRuntimeStoreWriter(Protocol[Given, Context]):
    def __call__(
        self, state: Given, /, *, runtime: Runtime[Context], store: Any, writer: Any
    ) -> Any: ...


class _WithConfigRuntimeStoreWriter(Protocol[Given, Context]):
    def __call__(
        self, state: Given, /, *, config: Any, runtime: Runtime[Context], store: Any, writer: Any
    ) -> Any: ...


Function: TypeAlias = (
    _Plain[Given]
    | _WithConfig[Given]
    | _WithRuntime[Given, Context]
    | _WithStore[Given]
    | _WithWriter[Given]
    | _WithConfigRuntime[Given, Context]
    | _WithConfigStore[Given]
    | _WithConfigWriter[Given]
    | _WithRuntimeStore[Given, Context]
    | _WithRuntimeWriter[Given, Context]
    | _WithStoreWriter[Given]
    | _WithConfigRuntimeStore[Given, Context]
    | _WithConfigRuntimeWriter[Given, Context]
    | _WithConfigStoreWriter[Given]
    | _WithRuntimeStoreWriter[Given, Context]
    | _WithConfigRuntimeStoreWriter[Given, Context]
)
"""`Function[Given, Context]` takes such a view, in a graph with such a context."""
