"""Who is asking, and what the app's `langgraph_sdk.Auth` lets them do."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph_sdk import Auth

from foldgraph._runs.hub import Hub
from foldgraph._runs.labels import EVERYTHING, Filter
from foldgraph._runs.refusals import Forbidden
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph._runs.users import User


@dataclass(frozen=True)
class Grant:
    """A handler's leave.

    Attributes:
        filter: What the things that it covers must match.
        stamp: Metadata that would match.
    """

    filter: Filter = EVERYTHING
    stamp: dict[str, Any] = field(default_factory=dict)

    def check_new(self, what: str, metadata: Mapping[str, Any]) -> None:
        """Refuse to make something that falls outside this grant."""
        if not self.filter.admits(metadata):
            raise Forbidden(
                f"The new {what}'s metadata does not match the filter that the auth handler "
                f'returned. The handler must also set {list(self.stamp)} in value["metadata"].'
            )

    def check_changed(self, what: str, metadata: Mapping[str, Any]) -> None:
        """Refuse a change that would take something out of this grant."""
        if not self.filter.admits(metadata):
            raise Forbidden(
                f"After this change, the {what}'s metadata would not match the filter that the "
                f"auth handler returned. Leave {list(self.stamp)} as it is."
            )


@dataclass(frozen=True)
class Principal:
    """A user with the handlers that judge them. Without either, anything is allowed."""

    user: User | None = None
    auth: Auth | None = None

    async def may(self, resource: str, action: str, value: dict[str, Any]) -> Grant:
        """Ask the most specific handler. It may change `value`, or raise its own refusal."""
        handler = _handler(self.auth, resource, action) if self.auth else None
        if self.user is None or handler is None:
            return Grant()
        asked: Any = (self.user.permissions, self.user, resource, action)
        for name in value.keys() & {"thread_id", "run_id", "assistant_id", "cron_id"}:
            value[name] = _as_uuid(value[name])
        refusal = f"You may not {action.replace('_', ' ')} in {resource}."
        try:
            answer = await handler(ctx=Auth.types.AuthContext(*asked), value=value)
        except AssertionError as error:
            raise Forbidden(str(error) or refusal) from None
        if answer is False:
            raise Forbidden(refusal)
        return Grant() if answer is None or answer is True else _grant(answer)

    async def thread(self, hub: Hub, action: str, thread_id: str, /, **value: Any) -> ThreadRecord:
        """A thread that the principal may act on. Anyone else's seems not to exist."""
        grant = await self.may("threads", action, {"thread_id": thread_id, **value})
        return await hub.call(hub.thread, thread_id, grant.filter)

    async def filter_for_run(self, thread_id: str, grant: Grant) -> Filter:
        """What a thread must match to take a run that the `create_run` handler has granted.

        A run shows its thread's state, yet many handlers stamp a new run and return no filter.
        """
        if grant.filter.labels:
            return grant.filter
        return (await self.may("threads", "read", {"thread_id": thread_id})).filter

    def fields(self) -> dict[str, Any] | None:
        """The user, to be stored with a run or a cron."""
        return dict(self.user) if self.user else None


OPERATOR = Principal()
"""Whoever has the database, or uses a server that has no `auth`."""


def _handler(auth: Auth, resource: str, action: str) -> Any:
    # The SDK says of these attributes that servers read them, and that they will not change.
    for key in ((resource, action), (resource, "*"), ("*", action)):
        if handlers := auth._handlers.get(key):
            return handlers[-1]
    return auth._global_handlers[-1] if auth._global_handlers else None


def _as_uuid(text: Any) -> Any:
    """Handlers expect UUIDs, but here any text may be an id."""
    try:
        return parsed if str(parsed := uuid.UUID(text)) == text else text
    except (ValueError, TypeError, AttributeError):
        return text


def _grant(answer: Any) -> Grant:
    """A filter that is not understood must never be taken for leave."""
    if not isinstance(answer, Mapping):
        raise TypeError(f"An auth handler returns None, a bool or a filter, not {answer!r:.80}")
    whole, stamp = EVERYTHING, {}
    for key, wanted in answer.items():
        tests = wanted if isinstance(wanted, Mapping) else {"$eq": wanted}
        if key.startswith("$") or not tests or tests.keys() - {"$eq", "$contains"}:
            raise TypeError(
                f"An auth handler's filter has {key!r}: {wanted!r:.80}. Each key of the metadata "
                'takes a value, {"$eq": value} or {"$contains": value or values}.'
            )
        for operator, value in tests.items():
            if operator == "$eq":
                stamp[key], whole = value, whole & Filter.equal(key, value)
            else:
                stamp[key] = value if isinstance(value, list) else [value]
                whole &= Filter.listing(key, stamp[key])
    return Grant(whole, stamp)
