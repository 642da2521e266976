"""`Annotation`: a key's reducer and default, as an object."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typing_extensions import TypedDict


class Annotation:
    """Declares a key: its type, how writes merge into it, and what it starts as.

    Use it in `Annotation.Root({...})`, or as `Annotated[int, Annotation(default=lambda: 10)]`.

    Args:
        typ: The type of the value. Inside `Annotated` it is left out.
        reducer: `(current, write) -> next`. Without one, a write replaces the value.
        default: A function that makes the starting value, called once per run or thread.
    """

    def __init__(
        self,
        typ: Any = Any,
        *,
        reducer: Callable[..., Any] | None = None,
        default: Callable[[], Any] | None = None,
    ) -> None:
        if default is not None and not callable(default):
            raise TypeError(
                f"Annotation's default must be a factory, so that runs share no value: "
                f"write default=lambda: {default!r} instead of default={default!r}"
            )
        if reducer is not None and not callable(reducer):
            raise TypeError(f"A reducer is a function (current, write) -> next, not {reducer!r}")
        self.typ = typ
        self.reducer = reducer
        self.default = default

    @staticmethod
    def Root(fields: Mapping[str, Any], *, name: str = "State") -> type[Any]:
        """A schema from a dict of keys. Each is an `Annotation`, or a type as in a class body."""
        hints: dict[str, Any] = {}
        for key, field in fields.items():
            if isinstance(field, Annotation):
                hints[key] = Annotated[field.typ, field]
            else:
                hints[key] = Any if field is Annotation else field
        make: Any = TypedDict
        schema: type[Any] = make(name, hints, total=False)
        return schema
