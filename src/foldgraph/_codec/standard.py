"""Containers, numbers and dates of the standard library, and types that are stored as text."""

import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime, time, timedelta, timezone
from types import SimpleNamespace
from typing import Any

from foldgraph._codec.classes import import_for
from foldgraph._codec.wire import MARKS, Builder, Lowerer, Mismatch, Refusal, Tag

_SCALARS = (bool, int, float, str, bytes)
_CONTAINERS = (list, tuple, dict, set, frozenset, deque, Counter, OrderedDict)
_FACTORIES: dict[str | None, Any] = {None: None} | {
    cls.__name__: cls for cls in (*_SCALARS, *_CONTAINERS)
}

_URLS = "AnyUrl AnyHttpUrl HttpUrl AnyWebsocketUrl WebsocketUrl FileUrl FtpUrl"

# Stored name: module. Each class is built by calling it with its own str().
_TEXT_TYPES = {
    name: module
    for module, names in {
        "decimal": "Decimal",
        "fractions": "Fraction",
        "uuid": "UUID",
        "pathlib": "PosixPath WindowsPath PurePosixPath PureWindowsPath",
        "ipaddress": "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface",
        "pydantic.networks": _URLS,
    }.items()
    for name in names.split()
}
_FOREIGN_PATH = "PosixPath" if sys.platform == "win32" else "WindowsPath"
_FRACTION = re.compile(r"-?\d+(/\d+)?")
_TUPLE = MARKS[Tag.TUPLE]


def _lower_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    for name, factory in _FACTORIES.items():
        if value.default_factory is factory:
            return [MARKS[Tag.DEFAULTDICT], name, dict(value)]
    raise Refusal(
        f"Its default_factory, {value.default_factory!r}, is code, which is never stored. "
        "Use a built-in type such as list or int as the factory, or store dict(value)."
    )


def _lower_clock(tag: Tag) -> Lowerer:
    mark = MARKS[tag]
    return lambda value: [mark, value.replace(tzinfo=None).isoformat(), value.fold, value.tzinfo]


def _lower_timezone(value: Any) -> list[Any]:
    offset, *name = value.__getinitargs__()  # tzname() would invent a name where none was given
    return [MARKS[Tag.TIMEZONE], offset // timedelta.resolution, *name]


def _lower_zone(value: Any) -> list[Any]:
    if value.key is None:
        raise Refusal("It was read from a file and has no key. Use ZoneInfo('Area/City').")
    return [MARKS[Tag.ZONE], value.key]


_LOWERERS: dict[type, Lowerer] = {
    tuple: lambda v: [_TUPLE, *v],
    deque: lambda v: [MARKS[Tag.DEQUE], v.maxlen, list(v)],
    OrderedDict: lambda v: [MARKS[Tag.ORDERED_DICT], dict(v)],
    Counter: lambda v: [MARKS[Tag.COUNTER], dict(v)],
    defaultdict: _lower_defaultdict,
    SimpleNamespace: lambda v: [MARKS[Tag.NAMESPACE], vars(v)],
    # The library hands over only the ints that do not fit in 64 bits.
    int: lambda v: [MARKS[Tag.BIG_INT], v.to_bytes(v.bit_length() // 8 + 1, signed=True)],
    complex: lambda v: [MARKS[Tag.COMPLEX], v.real, v.imag],
    range: lambda v: [MARKS[Tag.RANGE], v.start, v.stop, v.step],
    re.Pattern: lambda v: [MARKS[Tag.PATTERN], v.pattern, v.flags],
    date: lambda v: [MARKS[Tag.DATE], v.isoformat()],
    time: _lower_clock(Tag.TIME),
    datetime: _lower_clock(Tag.DATETIME),
    timedelta: lambda v: [MARKS[Tag.TIMEDELTA], v.days, v.seconds, v.microseconds],
    timezone: _lower_timezone,
}


def standard_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it is one of the fixed types."""
    name = cls.__name__

    def is_from(module: str) -> bool:
        return getattr(sys.modules.get(module), name, None) is cls

    if name in _TEXT_TYPES and is_from(_TEXT_TYPES[name]):
        return lambda v: [MARKS[Tag.TEXT], name, str(v)]
    if name in ("SecretStr", "SecretBytes") and is_from("pydantic.types"):
        return lambda v: [MARKS[Tag.SECRET], name, v.get_secret_value()]
    if name == "ZoneInfo" and is_from("zoneinfo"):
        return _lower_zone
    if name == "TzInfo" and is_from("pydantic_core"):  # the fixed offset of a parsed datetime
        return lambda v: _lower_timezone(timezone(v.utcoffset(None)))
    return _LOWERERS.get(cls)


def _build_text(name: str, text: str) -> Any:
    module = import_for(_TEXT_TYPES[name], name)
    if name == "Fraction" and not _FRACTION.fullmatch(text):  # "1e999999999" would take minutes
        raise ValueError("not a fraction")
    return getattr(module, f"Pure{name}" if name == _FOREIGN_PATH else name)(text)


def _build_secret(name: str, secret: str | bytes) -> Any:
    types = import_for("pydantic.types", name)
    return {"SecretStr": types.SecretStr, "SecretBytes": types.SecretBytes}[name](secret)


def _build_zone(key: str) -> Any:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError as error:
        raise Mismatch(
            f"the time zone {key!r}, which this machine does not know: pip install -U tzdata"
        ) from error


def _build_clock(cls: type[time] | type[datetime]) -> Builder:
    return spread(lambda text, fold, zone: cls.fromisoformat(text).replace(fold=fold, tzinfo=zone))


def spread(build: Any) -> Builder:
    """Make a builder of a function that takes the parts as its arguments."""
    return lambda items: build(*items[1:])


BUILDERS: dict[Tag, Builder] = {
    Tag.TUPLE: lambda items: tuple(items[1:]),
    Tag.SET: spread(set),
    Tag.FROZENSET: spread(frozenset),
    Tag.DEQUE: spread(lambda maxlen, items: deque(items, maxlen)),
    Tag.ORDERED_DICT: spread(OrderedDict),
    Tag.COUNTER: spread(Counter),
    Tag.DEFAULTDICT: spread(lambda factory, entries: defaultdict(_FACTORIES[factory], entries)),
    Tag.NAMESPACE: spread(lambda attributes: SimpleNamespace(**attributes)),
    Tag.BIG_INT: spread(lambda data: int.from_bytes(data, signed=True)),
    Tag.COMPLEX: spread(complex),
    Tag.RANGE: spread(range),
    Tag.PATTERN: spread(re.compile),
    Tag.TEXT: spread(_build_text),
    Tag.SECRET: spread(_build_secret),
    Tag.DATE: spread(date.fromisoformat),
    Tag.TIME: _build_clock(time),
    Tag.DATETIME: _build_clock(datetime),
    Tag.TIMEDELTA: spread(timedelta),
    Tag.TIMEZONE: spread(lambda offset, *name: timezone(timedelta(microseconds=offset), *name)),
    Tag.ZONE: spread(_build_zone),
}
