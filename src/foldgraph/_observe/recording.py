"""Keeping what each attempt cost, and its calls of models, tools and `@task`s.

While an attempt runs, `WATCH` holds its `Meter` and its `Tape`. LangChain's models and tools look
there (`_interop/calls.py`), so a call is seen wherever in the node it is made, whatever config it
is given. A tape that records is told of each call. One that plays back answers it instead.

Only a node's outermost calls are taped: a replay that answers a tool runs nothing inside it. The
nodes of a stored graph that the tool calls have tapes of their own.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from foldgraph._codec import decode, encode
from foldgraph._codec.masking import without_secrets
from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.configs import RECORD_KEY
from foldgraph._engine.plan import Router
from foldgraph._engine.run import Attempt, Run, Work, Wrapper
from foldgraph._engine.task import CallTask, Failed, Finished, Paused, Result, SendTask
from foldgraph._lazy import lazy
from foldgraph._observe.refusals import put_together, taken_apart
from foldgraph._secrets import is_secret, is_secret_type
from foldgraph._state.fold import Update, Write
from foldgraph._state.schema import is_model
from foldgraph.errors import GraphInterrupt, UnstorableValueError

Kind = Literal["model", "tool", "task"]

_SHORTEST_SECRET = 8
"""A shorter text could stand in a prompt by chance."""


class Call(NamedTuple):
    """One call on a tape. It is stored as a list, in this order, without the unset last fields.

    Attributes:
        request: What was asked, encoded and without secrets. So is `response`.
        ending: "lost" means that it returned something which cannot be stored.
        by_router: Whether one of the node's routers made it.
        has_paused: Whether what it raised is the pause of an `interrupt()`.
        refusal: The parts of the `ValidationError` that it raised, if it did.
        pushed: What it wrote to the state on the way, as through its config's `__pregel_send`.
    """

    kind: Kind
    name: str
    request: bytes
    by_router: bool
    ending: Literal["returned", "raised", "lost"] = "lost"
    response: bytes = b""
    has_paused: bool = False
    refusal: bytes = b""
    pushed: bytes = b""

    def stored(self) -> list[Any]:
        fields = list(self)
        while not fields[-1]:  # `ending` is always set
            fields.pop()
        return fields

    def result(self) -> Any:
        """Write what the call did, and return or raise what it did."""
        name = f"the recorded response of {self.name}"
        if self.pushed:
            CURRENT_ATTEMPT.get().push(decode(self.pushed, name))
        if self.refusal:
            raise put_together(**decode(self.refusal, name))
        response = decode(self.response, name)
        if self.ending == "raised":
            raise response
        return response


class Recording(NamedTuple):
    """One attempt's calls. It is stored as a list, in this order.

    Attributes:
        label: Which task of its step it was: its node, or the position of its `Send`.
        began: Microseconds since 1970.
    """

    label: str | int
    began: int
    is_async: bool
    has_finished: bool
    calls: list[Call]

    def encoded(self) -> bytes:
        return encode([*self[:-1], [call.stored() for call in self.calls]])

    @classmethod
    def decoded(cls, blob: bytes) -> Recording:
        label, began, is_async, has_finished, calls = decode(blob, "a recording")
        return cls(label, began, is_async, has_finished, [Call(*each) for each in calls])


class Tape:
    """Records the calls of one attempt."""

    is_routing = False

    def __init__(self, run: Run) -> None:
        self.calls: list[Call] = []
        self._run = run

    def begin(self, kind: Kind, name: str, request: Any) -> Call:
        """A call that is about to be made. The request is copied now, as it may be edited later."""
        return Call(kind, name, self._masked(_described(request)), self.is_routing)

    def answer(self, call: Call) -> Call | None:
        """The recorded call that stands in for this one, or `None` if it is to go out."""
        return None

    def looks_into(self, call: Call) -> bool:
        """Whether the calls that are made inside this one come to the tape too."""
        return False

    def returned(self, call: Call, response: Any, pushed: Sequence[Write] = ()) -> None:
        try:
            call = call._replace(ending="returned", response=self._masked(encode(response)))
        except UnstorableValueError as error:
            call = call._replace(response=encode(str(error)))
        self._keep(call, pushed)

    def raised(self, call: Call, error: BaseException, pushed: Sequence[Write]) -> None:
        if not isinstance(error, Exception):
            return  # the call was cut off, and will be made again
        if parts := taken_apart(error):
            call = call._replace(refusal=self._masked(_described(parts)))
        response, has_paused = (
            self._masked(_encoded_error(error)),
            isinstance(error, GraphInterrupt),
        )
        self._keep(call._replace(ending="raised", response=response, has_paused=has_paused), pushed)

    def _keep(self, call: Call, pushed: Sequence[Write]) -> None:
        try:
            call = call._replace(pushed=self._masked(encode(pushed)) if pushed else b"")
        except UnstorableValueError as error:
            call = call._replace(ending="lost", response=encode(str(error)))
        self.calls.append(call)

    def guard(self, holder: Any) -> None:
        """Mask the secrets of `holder` too, such as a model's key, which its errors may quote."""
        self._secrets = _longest_first({*self._secrets, *_secrets_in(holder)})

    def _masked(self, blob: bytes) -> bytes:
        return without_secrets(blob, self._secrets)

    @lazy
    def _secrets(self) -> list[str]:
        options = self._run.options
        places = (os.environ, options.config["configurable"], options.context)
        return _longest_first({each for place in places for each in _secrets_in(place)})


def _longest_first(secrets: set[str]) -> list[str]:
    return sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)


def _secrets_in(holder: Any, depth: int = 3) -> Iterator[str]:
    entries = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", None)
    if entries is None:
        entries = {name: getattr(holder, name, None) for name in getattr(holder, "__slots__", ())}
    for name, value in list(entries.items()):
        if is_secret_type(type(value)):
            yield str(value.get_secret_value())
        elif isinstance(value, str):
            # The second word is the secret of a header such as "Bearer ...".
            yield from (value, *value.split()[1:2]) if is_secret(name, value) else ()
        elif depth and not str(name).startswith("__") and _is_settings(value):
            yield from _secrets_in(value, depth - 1)


def _is_settings(value: Any) -> bool:
    cls = type(value)
    return isinstance(value, Mapping) or is_model(cls) or hasattr(cls, "__dataclass_fields__")


def _encoded_error(error: Exception) -> bytes:
    """Of its own class, so that the same `except` catches it, less what cannot be stored."""
    with suppress(UnstorableValueError):
        return encode(error)
    # An HTTP client's error holds its request and its response.
    with suppress(TypeError):
        stripped = Exception.__new__(type(error), str(error))
        vars(stripped).update(
            {name: decode(_described(each)) for name, each in vars(error).items()}
        )
        return encode(stripped)
    return encode(RuntimeError(f"{type(error).__name__}: {error}"))


def _described(request: Any) -> bytes:
    """A request need only be known again, so what cannot be stored is named by its type."""

    def storable(part: Any, depth: int) -> Any:
        try:
            encode(part)
        except UnstorableValueError:
            if depth and isinstance(part, Mapping):
                return {str(key): storable(item, depth - 1) for key, item in part.items()}
            if depth and isinstance(part, list | tuple):
                return [storable(item, depth - 1) for item in part]
            if is_model(part):  # the schema of a structured answer
                return part.model_json_schema()
            return f"<{getattr(part, '__name__', type(part).__name__)}>"
        return part

    try:
        return encode(request)
    except UnstorableValueError:
        return encode(storable(request, 8))


class Meter:
    """Each model call of one attempt: the model, its seconds, and its tokens in, out and cached."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, float, int, int, int]] = []

    def by_model(self) -> list[list[Any]]:
        """For each model its name, the number of calls, and their sums."""
        grouped: dict[str, list[list[Any]]] = {}
        for model, *numbers in self.calls:
            grouped.setdefault(model, []).append(numbers)
        return [
            [model, len(calls), *map(sum, zip(*calls, strict=True))]
            for model, calls in grouped.items()
        ]


class Watch(NamedTuple):
    """Who is to be told of a call that the running code makes.

    Attributes:
        pushed: Inside a call that is being taped, what that has written to the state so far.
    """

    meter: Meter | None = None
    tape: Tape | None = None
    pushed: list[Write] | None = None


WATCH: ContextVar[Watch | None] = ContextVar("foldgraph_watch", default=None)


class _Pushed(list[Write]):
    """An attempt's early writes. Its calls may run side by side, so each is told of its own."""

    def extend(self, writes: Iterable[Write]) -> None:
        added, watch = list(writes), WATCH.get()
        super().extend(added)
        if watch and watch.pushed is not None:
            watch.pushed.extend(added)


class Witness(Wrapper):
    """A listener that gives attempts their tapes. A run and its subgraphs share one."""

    follows_subgraphs = True

    def around_router(
        self, attempt: Attempt, router: Router, on_loop: bool, work: Work, given: Any
    ) -> Awaitable[Any]:
        watch = WATCH.get()
        if watch and watch.tape and self.has_own_tape(attempt):
            watch.tape.is_routing = True
        return work(given)

    def has_own_tape(self, attempt: Attempt) -> bool:
        """Whether `attempt` has a tape of its own, and not that of the node around its graph."""
        raise NotImplementedError

    async def taped_task(
        self, attempt: Attempt, meter: Meter | None, work: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Perform an attempt at a `@task`, as one call on its caller's tape."""
        task, name = attempt.task, attempt.node.name
        assert isinstance(task, CallTask) and attempt.outer is not None
        _, tape, pushed = WATCH.get() or Watch()
        pushed = [] if tape else pushed
        call = tape and tape.begin("task", name, {"args": task.argument[0], **task.argument[1]})
        if tape and call and (recorded := tape.answer(call)):
            writes = recorded.result()
            attempt.outer.push(writes[1:])
            return Finished(task, attempt.node, Update(name, writes))
        result = await watched(Watch(meter, None, pushed), work)
        if tape and call and isinstance(result, Finished):
            tape.returned(call, list(result.update.writes))
        elif tape and call and isinstance(result, Failed | Paused):
            tape.raised(call, result.error, pushed or ())
        return result


async def watched(watch: Watch, work: Callable[[], Awaitable[Result]]) -> Result:
    """Do `work`, and have its calls reach `watch`."""
    token = WATCH.set(watch)
    try:
        return await work()
    finally:
        WATCH.reset(token)


class Ledger(Witness):
    """Gives the recorder each attempt's cost and, if the run records them, its calls."""

    def has_own_tape(self, attempt: Attempt) -> bool:
        return attempt.run.recorder is not None

    async def around_node(self, attempt: Attempt, on_loop: bool, work: Work, given: Any) -> Result:
        run, task, perform = attempt.run, attempt.task, functools.partial(work, given)
        if run.recorder is None:  # it counts as part of the stored node around it, if there is one
            around = WATCH.get() or Watch()
            if around.tape and not attempt.outer:
                attempt.pushed = _Pushed()
            return await (
                self.taped_task(attempt, around.meter, perform) if attempt.outer else perform()
            )
        if attempt.node.callee is None and not attempt.node.routers:
            return await perform()  # type: ignore[no-any-return]
        meter, result = Meter(), None
        tape = Tape(run) if not attempt.outer and _records(run) else None
        if tape:
            attempt.pushed = _Pushed()
        began, started = time.time_ns() // 1000, time.perf_counter()
        try:
            if attempt.outer:
                return await self.taped_task(attempt, meter, perform)
            result = await watched(Watch(meter, tape), perform)
            return result
        finally:
            own = attempt.of_node
            cost = [
                began,
                own.node.name,
                attempt.node.name if attempt.outer else None,
                own.task.label if isinstance(own.task, SendTask) else None,
                time.perf_counter() - started,
                meter.by_model(),
            ]
            recording = None
            if tape and tape.calls:
                has_finished = isinstance(result, Finished)
                recording = Recording(
                    task.label, began, run.driver.on_loop, has_finished, tape.calls
                )
            run.recorder.log(own.node.name, cost, recording and recording.encoded())


def _records(run: Run) -> bool:
    if run.plan.records or run.options.config["configurable"].get(RECORD_KEY):
        return True
    return run.caller is not None and _records(run.caller.run)


LEDGER = Ledger()
