"""What stands for a name that foldgraph does not offer, so that importing it still works."""

from __future__ import annotations

import functools
from types import GenericAlias
from typing import Any, NoReturn


class Refusal:
    """Raises when it is used: called, subclassed, subscripted, or put inside an annotation.

    It is not a class, since a class could be taken for a type, a reducer or a channel in silence.
    """

    def __init__(self, name: str, advice: str) -> None:
        self._told = f"foldgraph does not offer {name}. {advice}"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self._told)

    __call__ = __mro_entries__ = __getitem__ = __or__ = __ror__ = __bool__ = _refuse
    # Annotated, Optional and the like hash their arguments.
    __hash__ = _refuse

    def __eq__(self, other: object) -> bool:
        if other is Any:  # a TypedDict asks this of the annotation of each of its keys
            self._refuse()
        return self is other

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # tools such as pytest ask this of everything in a module
            raise AttributeError(name)
        self._refuse()

    def __instancecheck__(self, value: object) -> bool:
        return False

    def __subclasscheck__(self, cls: type) -> bool:
        return False

    def __repr__(self) -> str:
        return f"<{self._told}>"


@functools.cache
def v3_class(name: str) -> type:
    """A part of v3 streams, which packages subclass and annotate with. Only calling it raises."""
    refusal = Refusal(
        name,
        "It belongs to v3 event streams; use stream(stream_mode=...) or "
        "astream_events(version='v2').",
    )
    body = {"__new__": refusal.__call__, "__class_getitem__": classmethod(GenericAlias)}
    return type(name, (), body)
