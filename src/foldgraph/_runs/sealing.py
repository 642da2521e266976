"""Keeping the secrets of a run, an assistant or a cron apart from what clients may read back."""

from __future__ import annotations

import copy
import json
import re
import typing
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from foldgraph._annotations import annotations_of
from foldgraph._codec.ciphers import cipher_from_environment, decrypt, encrypt
from foldgraph._secrets import is_secret, is_secret_type

Path: TypeAlias = list[str | int]
Settings: TypeAlias = dict[str, Any]
"""An object with a "config" and a "context", such as a run's request."""

_SHORTEST_RECOGNISABLE = 4
# Pydantic cuts the middle out of a long input, and what it leaves of a secret matches nothing.
_SHORTENED_INPUT = re.compile(r"(?<=input_value=).{0,30}\.\.\..{0,30}(?=, input_type=)")


@dataclass(frozen=True, repr=False)
class Secrets:
    """What is stored beside some settings, and never shown.

    Attributes:
        entries: The values that were taken out of the settings, each with its path.
        user: The fields of the user who asked, which often include a token.
    """

    entries: list[tuple[Path, Any]] = field(default_factory=list)
    user: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.entries or self.user)

    def names(self) -> frozenset[str]:
        """The keys under which the entries were found."""
        return frozenset(str(path[-1]) for path, _ in self.entries)

    def restored(self, settings: Settings) -> Settings:
        """`settings` with the entries back in their places."""
        whole = dict(settings)
        for path, value in self.entries:
            holder: Any = whole
            for step in path[:-1]:
                inner = holder.get(step, {}) if isinstance(holder, dict) else holder[step]
                holder[step] = copy.copy(inner)
                holder = holder[step]
            holder[path[-1]] = value
        return whole

    def scrub(self, text: str) -> str:
        """`text` without the secrets that it quotes, as an error's message may."""
        of_user = [value for name, value in (self.user or {}).items() if is_secret(name, value)]
        quoted = list(_texts([value for _, value in self.entries] + of_user))
        if quoted:
            text = _SHORTENED_INPUT.sub("[secret]", text)
        for secret in sorted(quoted, key=len, reverse=True):
            if len(secret) >= _SHORTEST_RECOGNISABLE:
                for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
                    text = text.replace(spelling, "[secret]")
        return text


def split(
    settings: Settings, fields: Container[str] = (), user: dict[str, Any] | None = None
) -> tuple[Settings, Secrets]:
    """Take the secrets out of the context and `configurable`, at any depth.

    `fields` are names that count as secret besides the usual ones.
    """
    entries: list[tuple[Path, Any]] = []

    def without_secrets(value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [without_secrets(item, [*path, at]) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        kept = {}
        for name, item in value.items():
            if item is not None and (name in fields or is_secret(name, item)):
                entries.append(([*path, name], item))
            else:
                kept[name] = without_secrets(item, [*path, name])
        return kept

    public = dict(settings)
    if settings.get("context"):
        public["context"] = without_secrets(settings["context"], ["context"])
    if configurable := (settings.get("config") or {}).get("configurable"):
        kept = without_secrets(configurable, ["config", "configurable"])
        public["config"] = settings["config"] | {"configurable": kept}
    return public, Secrets(entries, user)


def with_secrets_of(
    old: Settings, new: Settings, fields: Container[str], null_removes: bool = True
) -> Settings:
    """`new`, with those secrets of `old` that it does not name.

    Whoever made `new` from what they could read of `old` has left them out unwittingly. A secret
    goes with the object that held it, if `new` no longer has that.
    """

    def refilled(given: Any, whole: Any, public: Any, named: Container[str] = ()) -> Any:
        if isinstance(given, list) and isinstance(whole, list):
            return [
                item if at is None else refilled(item, whole[at], public[at])
                for item, at in zip(given, _former_positions(given, public), strict=True)
            ]
        if not (isinstance(given, dict) and isinstance(whole, dict)):
            return given
        kept = {key: item for key, item in whole.items() if key not in public and key not in named}
        for key, item in given.items():
            if key in public:
                kept[key] = refilled(item, whole[key], public[key])
            elif item is None and null_removes and key in whole:
                kept.pop(key, None)
            else:
                kept[key] = item
        return kept

    places = [_places(each) for each in (new, old, split(old, fields)[0])]
    # Either place may hold a setting, so a secret that is named in one is replaced in both.
    named = {key for place in places[0] if isinstance(place, dict) for key in place}
    context, configurable = (
        refilled(given, whole, public, named) for given, whole, public in zip(*places, strict=True)
    )
    result = dict(new)
    if context or new.get("context") is not None:
        result["context"] = context
    if configurable or places[0][1]:
        result["config"] = (new.get("config") or {}) | {"configurable": configurable}
    return result


def _places(settings: Settings) -> tuple[Any, Any]:
    """The context and `configurable`."""
    context, config = settings.get("context"), settings.get("config") or {}
    return {} if context is None else context, config.get("configurable") or {}


def _former_positions(new: list[Any], old: list[Any]) -> list[int | None]:
    """Where each item was in `old`: an equal one's place, or its own if it was edited there."""
    free: dict[str, list[int]] = {}
    for at in reversed(range(len(old))):
        free.setdefault(json.dumps(old[at], sort_keys=True), []).append(at)
    equals = (free.get(json.dumps(item, sort_keys=True)) for item in new)
    found = [places.pop() if places else None for places in equals]
    edited = set(range(len(old))).difference(found) if len(new) == len(old) else set()
    return [at if former is None and at in edited else former for at, former in enumerate(found)]


@lru_cache(maxsize=256)
def secret_fields(schema: Any) -> frozenset[str]:
    """The fields that a context schema, or a class inside it, declares with a secret type."""
    names: set[str] = set()
    seen, waiting = set(), [schema]
    while waiting:
        if (cls := waiting.pop()) not in seen:
            seen.add(cls)
            for path, hint in _fields(cls):
                classes = list(_classes_in(hint))
                waiting += classes
                if any(map(is_secret_type, classes)):
                    names.add([step for step in path if isinstance(step, str)][-1])
    return frozenset(names)


def field_names(cls: Any) -> list[str]:
    """The keys that a model, dataclass or TypedDict takes from a JSON object."""
    return [str(path[0]) for path, _ in _fields(cls)]


def _fields(cls: Any) -> list[tuple[Path, Any]]:
    """Each place where JSON may hold a field of the class, with that field's type."""
    if fields := getattr(cls, "__pydantic_fields__", None):
        return [
            (path, info.annotation)
            for name, info in fields.items()
            for spelling in (name, info.alias, info.validation_alias)
            for path in _paths(spelling)
        ]
    try:
        hints = typing.get_type_hints(cls) if isinstance(cls, type) else {}
    except NameError:  # a name that is imported only for type checkers
        hints = annotations_of(cls)
    return [([name], hint) for name, hint in hints.items()]


def _paths(alias: Any) -> list[Path]:
    """Where a name, an `AliasPath` or an `AliasChoices` points."""
    if choices := getattr(alias, "choices", None):
        return [path for choice in choices for path in _paths(choice)]
    return [getattr(alias, "path", [alias])] if alias else []


def _classes_in(hint: Any) -> Iterator[type]:
    if isinstance(cls := typing.get_origin(hint) or hint, type):
        yield cls
    for argument in typing.get_args(hint):
        yield from _classes_in(argument)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


class Vault:
    """Turns secrets into the bytes of a column, and back.

    It encrypts with the key that the checkpoints have, if the environment gives one.
    """

    def __init__(self) -> None:
        self._cipher = cipher_from_environment()

    def seal(self, secrets: Secrets) -> bytes | None:
        """`None` if there is nothing to keep."""
        if not secrets:
            return None
        return encrypt(self._cipher, json.dumps(vars(secrets)).encode())

    def open(self, sealed: bytes | None) -> Secrets:
        if not sealed:
            return Secrets()
        return Secrets(**json.loads(decrypt(self._cipher, sealed, "The stored secrets")))
