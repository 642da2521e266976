"""Types that users teach the codec, and the cache of how each type is lowered."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from foldgraph._codec import classes
from foldgraph._codec.wire import MARKS, NATIVE_TYPES, Lowerer, Mismatch, Tag

T = TypeVar("T")

lowerers: dict[type, Lowerer] = {}
_encoders: dict[type, Callable[[Any], Any]] = {}
_decoders: dict[type, Callable[[Any], Any]] = {}


def register_type(
    cls: type[T],
    *,
    encode: Callable[[T], Any] | None = None,
    decode: Callable[[Any], T] | None = None,
    name: str | None = None,
    formerly: str | Iterable[str] = (),
) -> None:
    """Say how instances of exactly `cls` are stored, or under which names, in this process.

    Args:
        cls: The class. Registering it again replaces the functions or name that are given.
        encode: Turns an instance into any storable value, the same one for equal instances.
        decode: Turns that value into an instance. Dataclasses, Pydantic models, enums and named
            tuples need neither function.
        name: The name to store, in place of `"module:QualifiedName"`.
        formerly: The names under which the class was stored before it was moved or renamed.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register_type() takes a class, not {cls!r}")
    if cls in NATIVE_TYPES:
        raise ValueError(f"How {cls.__name__} is stored cannot be changed; register a subclass")
    if (encode, decode) != (None, None) and not (callable(encode) and callable(decode)):
        raise TypeError(
            f"register_type({cls.__name__}) needs both encode= and decode=, as functions"
        )
    current = classes.stored_name(cls) if name is None else name
    names = [current, *([formerly] if isinstance(formerly, str) else formerly)]
    for each in names:
        _check_name(each, cls)

    classes.registered.update(dict.fromkeys(names, cls))
    classes.chosen_names[cls] = current
    if encode is not None and decode is not None:
        _encoders[cls], _decoders[cls] = encode, decode
    lowerers.clear()


def _check_name(name: object, cls: type) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"A stored name is a string such as 'shop.models:Order', not {name!r}")
    owner = classes.registered.get(name, cls)
    # A reloaded module or a rerun notebook cell registers a new class from the same place.
    if (owner.__module__, owner.__qualname__) != (cls.__module__, cls.__qualname__):
        raise ValueError(f"The name {name!r} is registered for {owner!r}; give {cls!r} another")


def registered_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it has functions of its own."""
    if cls not in _encoders:
        return None
    mark, name, encode = MARKS[Tag.REGISTERED], classes.stored_name(cls), _encoders[cls]
    return lambda value: [mark, name, encode(value)]


def build_registered(cls: type, items: list[Any]) -> Any:
    """Pass what `encode=` returned to `decode=`."""
    _, name, data = items
    if cls not in _decoders:
        raise Mismatch(
            f"an object of class {name!r}, which was stored with its own encode function. Call "
            f"register_type({cls.__name__}, encode=..., decode=...) before loading the thread."
        )
    try:
        return _decoders[cls](data)
    except Exception as error:
        raise Mismatch(
            f"an object of class {name!r}, whose registered decode function raised {error!r}. "
            "Make it accept what earlier versions of the encode function returned."
        ) from error
