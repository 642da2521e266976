"""What the analysis functions return. `dataclasses.asdict` makes any of it JSON-able."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from foldgraph._reports import threads as reports
from foldgraph._reports.printable import Printable
from foldgraph._text import Line

Status = Literal["done", "running", "paused", "stopped", "failed"]
Kind = Literal["added", "removed", "replaced", "extended", "reordered"]
Cause = Literal[
    "node", "input", "edit", "migration", "caller", "default", "cleared", "in-place", "unknown"
]


@dataclass(frozen=True)
class ThreadInfo:
    """A thread, as of its newest checkpoint.

    Attributes:
        status: A "paused" thread waits for a person. The run of a "stopped" one was cancelled.
            "running" also stands for a run that was killed: the database cannot tell.
        next: The nodes that have yet to finish.
        updated_at: In ISO 8601.
    """

    id: str
    status: Status
    step: int
    next: list[str]
    updated_at: str


@dataclass(frozen=True)
class Question:
    """An interrupt: what a node asked with `interrupt()`."""

    node: str
    id: str
    value: Any


@dataclass(frozen=True)
class Failure:
    """The error that stopped a node. `node` is "" if none is at fault, as at a run's limit."""

    node: str
    error: str


@dataclass(frozen=True)
class Write:
    """What one task returned for a key. `send` is its position, if a `Send` started it."""

    node: str
    key: str
    value: Any
    send: int | None = None


@dataclass(frozen=True)
class ModelUse:
    """One attempt's calls of one model. The `cached_tokens` are among the `input_tokens`."""

    model: str
    calls: int
    seconds: float
    input_tokens: int
    output_tokens: int
    cached_tokens: int


@dataclass(frozen=True)
class Cost:
    """What one attempt at a task took, whether it finished, paused or failed.

    Attributes:
        task: The name of the `@task`, if it is one that `node` called.
        send: Its position, if a `Send` started it.
        seconds: Its whole duration, with its routers and all that it called.
        models: The calls that it made itself. Its `@task`s and stored subgraphs have their own.
    """

    node: str
    task: str | None
    send: int | None
    seconds: float
    models: list[ModelUse]


@dataclass(frozen=True)
class Step:
    """A checkpoint and the step that led to it.

    Attributes:
        number: The step's number, which forks repeat and each subgraph counts for itself.
        source: "input", "loop", "update", "fork" or "migration".
        namespace: The `checkpoint_ns` of its config.
        subgraph: The names of the nodes that it is inside of, outermost first.
        wrote: The keys that each node of the step wrote.
        forked: Whether its parent is not the checkpoint made just before it.
        current: Whether the thread's newest state descends from it.
        questions: What the next step asked, answered since or not.
        failures: The errors of the next step, unless a later try succeeded.
        version: That of the graph which stored it.
        costs: In a served or recorded run, those of the attempts since its parent. A checkpoint
            that nothing follows also has those of its unfinished step.
        send: The position of the `Send` that started this call of its subgraph, if one did.
    """

    id: str
    parent_id: str | None
    number: int
    source: str
    created_at: str
    namespace: str
    subgraph: list[str]
    wrote: dict[str, list[str]]
    forked: bool
    current: bool
    questions: list[Question]
    failures: list[Failure]
    version: int = 1
    costs: list[Cost] = field(default_factory=list)
    send: int | None = None


@dataclass(frozen=True)
class Snapshot:
    """A thread at one checkpoint.

    Attributes:
        status: The thread's, at its newest checkpoint; `None` at any other.
        writes: What the step that led here wrote.
        next: The nodes that run next; at the newest checkpoint, those yet to finish.
        questions: Those that wait for an answer.
        held: The writes of the unfinished next step, which `values` does not include yet.
        inside: The newest checkpoint of each subgraph that the unfinished step has started.
    """

    step: Step
    status: Status | None
    values: dict[str, Any]
    writes: list[Write]
    next: list[str]
    questions: list[Question]
    held: list[Write]
    inside: list[Step]


@dataclass(frozen=True)
class Edit:
    """One difference between two values of a key.

    Attributes:
        path: The key, then dict keys and list positions. A removed item has its old position.
        before: What was removed or replaced.
        after: What was added or put in its place; for "extended", the new end of the text.
        id: The `id` of the list item, if it has one.
        details: For a replaced list item, what differs within it, with paths from the item down.
        by: In `why`, the node that did it; several, if their writes cannot be told apart.
        send: The position of the `Send` that started that node's task.
    """

    kind: Kind
    path: tuple[str | int, ...]
    before: Any = None
    after: Any = None
    id: str | int | None = None
    details: tuple[Edit, ...] = ()
    by: tuple[str, ...] = ()
    send: int | None = None


@dataclass(frozen=True)
class Change:
    """How one step changed a key.

    Attributes:
        cause: "node"; the run's "input"; an "edit" by `update_state` or `Command(update=)`; a
            "migration"; what a subgraph's "caller" passed in; or, where nothing wrote the key, its
            "default", a channel that "cleared" it, an "in-place" edit, or "unknown" where earlier
            checkpoints or the writers were not kept.
        writers: The nodes that wrote the key.
        writes: What they wrote, if an edit is `by` several of them.
    """

    step: Step
    cause: Cause
    writers: list[str]
    edits: list[Edit]
    writes: list[Write]


@dataclass(frozen=True)
class KeySize:
    """The encoded size of a key.

    Attributes:
        bytes: At the newest checkpoint of its graph.
        items: The length there of a list or dict.
        growth: The bytes gained in an average step, since the key's first value.
        points: The step number and the bytes, at the first value and wherever the size changed.
    """

    key: str
    subgraph: list[str]
    bytes: int
    items: int | None
    peak: int
    growth: float
    points: list[tuple[int, int]]


@dataclass(frozen=True)
class ThreadSize:
    """The keys, largest first, and the bytes that all the thread's records take as stored."""

    checkpoints: int
    stored_bytes: int
    keys: list[KeySize]


@dataclass(frozen=True)
class Pruned:
    """How many checkpoints of a thread were, or would be, deleted and kept."""

    thread: str
    deleted: int
    kept: int
    freed_bytes: int


@dataclass(frozen=True)
class Sum:
    """The costs of one thread, node or model.

    Attributes:
        tasks: The attempts at tasks; for a model, those that called it.
        seconds: Their durations added up; for a model, those of its calls.
        calls: The calls of models.
    """

    name: str
    tasks: int = 0
    seconds: float = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


@dataclass(frozen=True)
class Usage(Printable):
    """Costs added up in three ways, each with the most tokens first.

    A node inside a subgraph, or a `@task`, is named as in "team > search".
    """

    total: Sum
    threads: list[Sum]
    nodes: list[Sum]
    models: list[Sum]

    def _lines(self, full: bool) -> Iterator[Line]:
        return reports.usage(self, full)
