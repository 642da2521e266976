"""One thread's rows, read once, and the checkpoints that they stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeGuard

from foldgraph._lazy import lazy
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.record import from_rows, from_task_row, outline
from foldgraph._storage.rows import Row, TaskRow
from foldgraph._storage.thread_file import ThreadFile, is_thread_file, read_thread_file
from foldgraph._wording import listed, nearest
from foldgraph.checkpoint._saver import Saver, own_archive
from foldgraph.checkpoint._sql_saver import SqlSaver, open_saver
from foldgraph.checkpoint.memory import InMemorySaver

Source: TypeAlias = Saver | str | os.PathLike[str]
Address: TypeAlias = tuple[str, str]
"""A namespace and a checkpoint id."""

_EVERY_ROW = 2**62
_IMAGES_KEPT = 8


@contextmanager
def opened(source: Source) -> Iterator[Saver]:
    """The saver that `source` is or names. Nothing is created."""
    if _is_export(source):
        yield _holding(read_thread_file(source))
    elif isinstance(source, str | os.PathLike):
        with open_saver(source, create=False) as saver:
            yield saver
    elif not isinstance(source, Saver):
        raise TypeError(
            f"Expected one of foldgraph's savers, a SQLite path or a PostgreSQL URL, not "
            f"{type(source).__name__}. `foldgraph import` brings threads over from LangGraph's."
        )
    elif isinstance(source, SqlSaver) and not source._sql_tables.open_existing():
        yield InMemorySaver()  # it has no threads yet, and reading it would create its tables
    else:
        yield source


def _is_export(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and is_thread_file(source)


def refuse_export(source: Source) -> None:
    """Raise if what is about to be changed is an exported file: only a copy of it would be."""
    if _is_export(source):
        raise ValueError(
            f"{os.fspath(source)!r} is an exported thread, which cannot be changed. "
            "`foldgraph import` puts it into a database."
        )


def _holding(content: ThreadFile) -> Saver:
    saver = InMemorySaver()
    own_archive(saver).tables.write(content.thread, None, *content[1:])
    return saver


def hint(name: str, known: Sequence[str]) -> str:
    """The end of a sentence about an unknown name: the nearest one, or else those there are."""
    near = next((each for each in known if name and each.startswith(name)), None)
    if near := near or nearest(name, known):
        return f"; did you mean {near!r}?"
    return f". Known: {listed(known, 4)}." if known else "."


def read_thread(source: Source, thread: object) -> StoredThread:
    """A thread as it is now."""
    with opened(source) as saver:
        return StoredThread(saver, str(thread))


def read_export(file: str | os.PathLike[str]) -> StoredThread:
    """The thread in an exported file."""
    content = read_thread_file(file)
    return StoredThread(_holding(content), content.thread)


def thread_ids(saver: Saver, chosen: Iterable[str] | None) -> list[str]:
    """The ids that were chosen, each once, or by default those of all threads."""
    if isinstance(chosen, str):
        raise TypeError(f"Expected a list of thread ids: pass [{chosen!r}]")
    if chosen is None:
        return [each.id for each in own_archive(saver).threads() if each.newest_id]
    return list(dict.fromkeys(map(str, chosen)))


def unknown_thread(saver: Saver, thread: str) -> LookupError:
    """The error for an id that no thread has."""
    return LookupError(f"There is no thread {thread!r}{hint(thread, thread_ids(saver, None))}")


def each_thread(source: Source, chosen: Iterable[str] | None) -> Iterator[StoredThread]:
    """The chosen threads, or all of them, read one at a time."""
    with opened(source) as saver:
        for thread in thread_ids(saver, chosen):
            try:
                yield StoredThread(saver, thread)
            except LookupError:
                if chosen is not None:  # otherwise it was deleted since the list was made
                    raise


class StoredThread:
    """The rows are as small as the changes they hold; a state is built only when asked for.

    Attributes:
        outlines: Every checkpoint without its values, oldest first, across namespaces.
        heads: The newest of each namespace.
    """

    def __init__(self, saver: Saver, thread: str) -> None:
        self.id = thread
        rows: list[Row] = []
        self._tasks: dict[Address, list[TaskRow]] = {}
        with own_archive(saver).tables.reading() as reader:
            _, self.busy = reader.status(thread)
            for ns in reader.namespaces(thread):
                rows += (page := reader.before(thread, ns, None, _EVERY_ROW))
                for task in reader.tasks(thread, ns, page[-1].id, page[0].id):
                    self._tasks.setdefault((ns, task.checkpoint_id), []).append(task)
        if not rows:
            raise unknown_thread(saver, thread)
        rows.sort(key=lambda row: row.id)
        self._rows = {(row.ns, row.id): row for row in rows}
        self.outlines = {address: outline(row) for address, row in self._rows.items()}
        self.heads = {each.ns: each for each in self.outlines.values()}
        self._built: dict[Address, Checkpoint] = {}

    @property
    def head(self) -> Checkpoint:
        """The newest checkpoint of the outermost graph."""
        return self.heads[min(self.heads)]

    @lazy
    def of_remembering_subgraphs(self) -> list[Checkpoint]:
        """The outlines of the subgraphs that were compiled with `checkpointer=True`."""
        return [each for each in self.outlines.values() if each.ns and ":" not in each.ns]

    @property
    def stored_bytes(self) -> int:
        tasks = (task.record or b"" for each in self._tasks.values() for task in each)
        return sum(len(row.record) for row in self._rows.values()) + sum(map(len, tasks))

    def as_file(self) -> ThreadFile:
        """Its rows."""
        tasks = [task for each in self._tasks.values() for task in each]
        return ThreadFile(self.id, self.busy, list(self._rows.values()), tasks)

    def copy(self) -> Saver:
        """A saver in memory that holds this thread alone."""
        return _holding(self.as_file())

    def parent(self, checkpoint: Checkpoint) -> Checkpoint | None:
        """The outline of its parent, if that is stored."""
        return self.outlines.get((checkpoint.ns, checkpoint.parent_id or ""))

    def line(self, checkpoint: Checkpoint) -> Iterator[Checkpoint]:
        """A checkpoint and its ancestors, newest first."""
        yield checkpoint
        while (parent := self.parent(checkpoint)) and parent.id < checkpoint.id:
            yield (checkpoint := parent)

    def full(self, checkpoint: Checkpoint) -> Checkpoint:
        """An outline with its values. Going through them oldest first takes one patch each."""
        address = (checkpoint.ns, checkpoint.id)
        built = self._built.pop(address, None)
        if built is None:
            chain = [self._rows[address]]
            while (at := _base(chain[-1])) in self._rows and at not in self._built:
                if at[1] >= chain[-1].id:
                    break
                chain.append(self._rows[at])
            if base := self._built.pop(at, None):
                self._built[at] = base
            built = from_rows(chain, base)
        self._built[address] = built
        if len(self._built) > _IMAGES_KEPT:
            del self._built[next(iter(self._built))]
        return built

    def outcomes(self, checkpoint: Checkpoint) -> dict[str, bytes]:
        """The encoded outcomes of the tasks that follow a checkpoint, by task id."""
        rows = self._tasks.get((checkpoint.ns, checkpoint.id), ())
        return {row.task_id: from_task_row(row, self.full(checkpoint)) for row in rows}

    def find(self, reference: int | str | None) -> Checkpoint:
        """The checkpoint with this step number, id or part of an id; `None` gives the newest."""
        if reference is None:
            return self.head
        text = str(reference)
        is_number = re.fullmatch(r"-?[0-9]{1,9}", text)
        found = self._numbered(int(text)) if is_number else []
        # A few digits that are no step's number are a slip, even if some id happens to hold them.
        if not found and isinstance(reference, str) and (len(text) > 5 or not is_number):
            found = [each for each in self.outlines.values() if text in each.id]
            found = [each for each in found if each.id == text] or found
        if len(found) == 1:
            return found[0]
        if found:
            ids = listed((each.id for each in found), 3)
            raise LookupError(f"{text!r} fits {len(found)} checkpoints: {ids}. Give one's id.")
        first = min(each.step for each in self.line(self.head))
        raise LookupError(
            f"Thread {self.id!r} has no step or checkpoint {text!r}. "
            f"Its steps go from {first} to {self.head.step}."
        )

    def _numbered(self, step: int) -> list[Checkpoint]:
        """The outermost graph's checkpoints of a step, preferring the newest branch."""
        for line in (self.line(self.head), self.outlines.values()):
            if found := [each for each in line if each.step == step and each.ns == self.head.ns]:
                return found
        return []


def _base(row: Row) -> Address:
    return row.base_ns or "", row.base_id or ""
