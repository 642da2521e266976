"""Namespaces, and the ids of tasks and interrupts.

Each derives from its place in the thread, so a run that continues finds what an earlier one stored
by working the same ids out again.
"""

from __future__ import annotations

from typing import NamedTuple


class Namespace(NamedTuple):
    """Where in a thread a graph's checkpoints are, or those of the graphs that a task calls.

    The outermost graph's `text` is empty. A task adds `node:task id`, and the second and later
    graphs that one task calls add their number. The segments are joined with `|`.
    """

    text: str = ""

    @property
    def path(self) -> tuple[str, ...]:
        """The segments, as streams show them."""
        return tuple(self.text.split("|")) if self.text else ()

    def of_task(self, node: str, task_id: str) -> Namespace:
        return Namespace(f"{self.text}|{node}:{task_id}" if self.text else f"{node}:{task_id}")

    def of_call(self, number: int) -> Namespace:
        return Namespace(f"{self.text}|{number}") if number else self

    def enclosing(self) -> Namespace:
        return Namespace(self.text.rpartition("|")[0])

    def without_task_ids(self) -> Namespace:
        """That of a subgraph which remembers, and so is the same in every call."""
        return Namespace("|".join(segment.partition(":")[0] for segment in self.path))

    def renamed(self, node: str, other: str) -> Namespace:
        return Namespace("|".join(other if each == node else each for each in self.path))

    def calls(self) -> list[tuple[str, int]]:
        """From the outside in, each node on the way here, and which of its graph calls leads on."""
        calls: list[tuple[str, int]] = []
        for segment in self.path:
            if segment.isdecimal() and calls and not calls[-1][1]:
                calls[-1] = calls[-1][0], int(segment)
            else:
                calls.append((segment.partition(":")[0], 0))
        return calls


def digest(text: str | bytes) -> str:
    """32 hex digits that stand for `text`."""
    from hashlib import blake2b

    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return blake2b(data, digest_size=16).hexdigest()


def as_uuid(digits: str) -> str:
    """32 hex digits in the form of a UUID."""
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def derived_id(text: str) -> str:
    """An id in the form of a UUID, the same for the same `text`."""
    return as_uuid(digest(text))


def task_id(seed: str, label: str | int) -> str:
    """The id of the task for a node, or for the `Send` at a position."""
    return derived_id(f"{seed}|{label!r}")


def interrupt_id(task_ns: str, position: int) -> str:
    """The id of a task's first, second... call of `interrupt()`."""
    return digest(f"{task_ns}|{position}")
