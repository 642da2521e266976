"""The user whom a request or a run is for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from foldgraph._jsonable import jsonable

_STANDARD = ("identity", "display_name", "permissions", "is_authenticated")


class User(Mapping[str, Any]):
    """What `authenticate` returned. Its fields can be read as attributes or as keys.

    It holds JSON's types only, so that a node sees the same on a worker as in the server.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        defaults = {"display_name": fields["identity"], "permissions": [], "is_authenticated": True}
        self._fields = defaults | dict(fields)

    @classmethod
    def of(cls, found: Any) -> User:
        """From an identity, a mapping or an object."""
        if isinstance(found, str):
            fields = {"identity": found}
        elif isinstance(found, Mapping):
            fields = dict(found)
        else:
            own = [name for name in getattr(found, "__dict__", ()) if not name.startswith("_")]
            names = [name for name in (*own, *_STANDARD) if hasattr(found, name)]
            fields = {name: getattr(found, name) for name in names}
        if fields.get("identity") in (None, ""):
            raise TypeError(
                "The authenticate handler must return the user's identity, or a mapping or an "
                f"object that has one. It returned a {type(found).__name__} without it."
            )
        for name, value in fields.items():
            if hasattr(value, "get_secret_value"):
                fields[name] = value.get_secret_value()
        return cls(jsonable(fields))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"The user has no field {name!r}")
        return self._fields[name]

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"User({self.identity!r})"  # the other fields may be tokens

    def configurable(self) -> dict[str, Any]:
        """The entries by which nodes and factories that are written for LangGraph find the user."""
        return {
            "langgraph_auth_user": self,
            "langgraph_auth_user_id": self.identity,
            "langgraph_auth_permissions": self.permissions,
        }
