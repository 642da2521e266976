"""What the commands about stored threads print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING

from foldgraph._reports.values import compact, edits_lines, folded, value_lines
from foldgraph._text import WIDTH, Line, counted, fold, safe, shorten
from foldgraph.constants import START

if TYPE_CHECKING:
    from foldgraph.analysis import _results as a

_WRITERS = {START: "input", "__input__": "Command(update=)"}
_STATUS_COLORS = {"paused": "yellow", "stopped": "yellow", "failed": "red", "running": "cyan"}
_UNWRITTEN = {
    "default": "no writer: the key's default",
    "cleared": "no writer: its channel holds a value for one step",
    "unknown": "no writer known: earlier steps were pruned or imported",
}
_WIDEST_NAME = 36
_MOST_SUMS = 15


def threads(found: Sequence[a.ThreadInfo], *, is_filtered: bool) -> Iterator[Line]:
    """A row for each thread."""
    if not found:
        yield Line("No thread passes these filters." if is_filtered else "There are no threads.")
        return
    width = _name_width("THREAD", [each.id for each in found])
    yield Line(f"{'THREAD':{width}}  STATUS   STEP  UPDATED           NEXT", bold=True)
    for each in found:
        cells = f"  {each.status:7}{each.step:6}  {_local(each.updated_at):%Y-%m-%d %H:%M}  "
        following = shorten(_nodes(each.next), max(WIDTH - width - len(cells), 8))
        row = _padded(each.id, width) + cells + following
        yield Line(row.rstrip(), _STATUS_COLORS.get(each.status))


def history(steps: Sequence[a.Step]) -> Iterator[Line]:
    """A row for each checkpoint, under its day."""
    yield Line(" STEP  CHECKPOINT  TIME      WHO WROTE WHAT", bold=True)
    by_id = {step.id: step for step in steps}
    # Each graph around a subgraph records its interrupt too; the innermost is the one to show.
    # A migration carries a pending one along, and is not where it was asked.
    by_depth = sorted(steps, key=lambda step: (len(step.subgraph), step.source != "migration"))
    innermost = {interrupt.id: step for step in by_depth for interrupt in step.questions}
    day = None
    for step in steps:
        made = _local(step.created_at)
        if day != (day := made.date()):
            yield Line(f"{'':19}{day}")
        lead = f"{step.number:5}  {_short(step):10}  {made:%H:%M:%S}  "
        told = [_within(step) + text for text in _happenings(step, by_id)]
        told[0] += "" if step.current else " (abandoned)"
        for text in told:
            yield Line(_column(lead, text), None if step.current else "bright_black")
            lead = " " * len(lead)
        for cost in step.costs:
            yield Line(_column(lead, f"  {_cost(cost)}"), "bright_black")
        for interrupt in step.questions:
            asked_at = innermost[interrupt.id]
            is_carried = step.source == "migration" and asked_at is not step
            if asked_at.namespace == step.namespace and not is_carried:
                text = f"{_within(step)}{interrupt.node} asked {compact(interrupt.value)}"
                yield Line(_column(lead, text), "yellow")
        for failure in step.failures:
            text = f"{_within(step)}{failure.node or 'the run'} failed: {failure.error}"
            yield Line(_column(lead, text), "red")


def _happenings(step: a.Step, by_id: dict[str, a.Step]) -> list[str]:
    told = []
    if step.forked or step.source == "fork":
        parent = by_id.get(step.parent_id or "")
        told.append(f"fork from step {parent.number}" if parent else "fork")
    if step.source == "migration":
        told.append(f"migration to version {step.version}")
    if step.source == "input":
        told.append("called" if step.subgraph else "new run")
    for node, keys in step.wrote.items():
        who = f"update_state as {node}" if step.source == "update" else _WRITERS.get(node, node)
        told.append(f"{who}: {', '.join(keys) or 'nothing'}")
    if step.source == "update" and not step.wrote:
        told.append("update_state")
    return told or ["writers not recorded"]


def _cost(cost: a.Cost) -> str:
    who = _author([cost.node], cost.send) + (f" > {cost.task}" if cost.task else "")
    tokens = [
        f"{use.model} {use.input_tokens:,} in, {use.output_tokens:,} out" for use in cost.models
    ]
    return "; ".join([f"{who} took {_duration(cost.seconds)}", *tokens])


def usage(found: a.Usage, full: bool) -> Iterator[Line]:
    """A table for each of the three ways to add up, and the total."""
    if not found.threads:
        yield Line("No costs are stored. Served runs keep them, and so does compile(record=True).")
        return
    tables = {"THREAD": found.threads, "NODE": found.nodes, "MODEL": found.models}
    shown = {title: sums if full else sums[:_MOST_SUMS] for title, sums in tables.items() if sums}
    names = [each.name for sums in shown.values() for each in sums]
    width = _name_width("THREAD", names, widest=24)

    def row(name: str, *cells: str) -> str:
        sizes = (6, 8, 6, 11, 10, 9)
        return _padded(name, width) + "".join(
            f" {c:>{n}}" for c, n in zip(cells, sizes, strict=True)
        )

    def summed(each: a.Sum) -> str:
        counts = (each.calls, each.input_tokens, each.cached_tokens, each.output_tokens)
        return row(
            each.name, f"{each.tasks:,}", _duration(each.seconds), *map("{:,}".format, counts)
        )

    for title, sums in shown.items():
        yield Line(row(title, "TASKS", "TIME", "CALLS", "TOKENS IN", "CACHED", "OUT"), bold=True)
        yield from (Line(summed(each)) for each in sums)
        if hidden := len(tables[title]) - len(sums):
            yield Line(f"... {hidden:,} more; --full shows all")
        yield Line()
    yield Line(summed(found.total), bold=True)


def show(thread: str, snapshot: a.Snapshot, full: bool) -> Iterator[Line]:
    """The state, then what the thread waits for."""
    step = snapshot.step
    title = f"Thread {thread}, {_within(step)}step {step.number}"
    if snapshot.status or not step.current:
        title += f": {snapshot.status or 'abandoned'}"
    yield Line(fold(title), bold=True)
    yield Line(fold(f"Checkpoint {step.id}, {_local(step.created_at):%Y-%m-%d %H:%M:%S}"))
    yield Line()
    for key, value in snapshot.values.items():
        yield from value_lines(key, value, full)
    if not snapshot.values:
        yield Line("No key has a value yet.")
    if snapshot.next or snapshot.held:
        yield Line()
    if snapshot.next:
        yield Line(folded("Next: ", _nodes(snapshot.next), full), bold=True)
    for write in snapshot.held:
        lead = f"  {_author([write.node], write.send)} has written {write.key}: "
        yield Line(folded(lead, compact(write.value), full))
    for inner in snapshot.inside:
        where = f"{_within(inner).removesuffix(' > ')} is at its step {inner.number}"
        yield Line(folded("  ", f"{where}; see --at {_short(inner)}"))
    for interrupt in snapshot.questions:
        yield Line(folded(f"  {interrupt.node} asks: ", compact(interrupt.value), full), "yellow")
        yield Line(folded("    interrupt id: ", interrupt.id))
    for failure in step.failures:
        yield Line(folded(f"  {failure.node or 'the run'} failed: ", failure.error, full), "red")


def diff(edits: Sequence[a.Edit], full: bool) -> Iterator[Line]:
    """The edits, key by key."""
    if not edits:
        yield Line("The two states are the same.")
    for key, of_key in groupby(edits, lambda edit: str(edit.path[0])):
        yield Line(fold(key), bold=True)
        yield from edits_lines(list(of_key), full)


def why(changes: Sequence[a.Change], full: bool) -> Iterator[Line]:
    """The edits of each step, under the name of whoever made them."""
    for change in without_empty_defaults(changes):
        step = change.step
        for (by, send), edits in groupby(change.edits, lambda edit: (edit.by, edit.send)):
            notes = " (fork)" * step.forked + " (abandoned)" * (not step.current)
            title = f"{_within(step)}step {step.number}: {_culprit(change, by, send)}{notes}"
            yield Line(_heading(title, _short(step)), bold=True)
            yield from edits_lines(list(edits), full)
        for write in change.writes if full else change.writes[:6]:
            lead = f"    {_author([write.node], write.send)} wrote "
            yield Line(folded(lead, compact(write.value), full))
        if not full and change.writes[6:]:
            yield Line(f"    ... {len(change.writes) - 6:,} more writes; --full shows all")


def without_empty_defaults(changes: Sequence[a.Change]) -> Sequence[a.Change]:
    """That a key began as `[]` or `0` tells nothing, unless nothing else ever happened to it."""
    news = [
        change
        for change in changes
        if change.cause != "default" or any(edit.after for edit in change.edits)
    ]
    return news or changes


def _culprit(change: a.Change, by: Sequence[str], send: int | None) -> str:
    if change.cause in _UNWRITTEN:
        return _UNWRITTEN[change.cause]
    if change.cause == "in-place":
        return f"no writer: edited in place while {_author(by)} ran"
    if change.cause == "migration":
        return f"migration to version {change.step.version}"
    if change.cause == "caller":
        return "passed in by its caller"
    if change.step.source == "update":
        return f"update_state as {_nodes(by)}" if by else "update_state"
    if not set(by) <= set(change.writers):
        return f"in no write: edited in place or by the reducer while {_author(by)} ran"
    return _author(by, send)


def size(found: a.ThreadSize) -> Iterator[Line]:
    """A row for each key, and the total."""
    names = [" > ".join([*each.subgraph, each.key]) for each in found.keys]
    width = _name_width("KEY", names)
    yield Line(f"{'KEY':{width}}{'NOW':>10}{'ITEMS':>8}{'PEAK':>10}{'PER STEP':>11}", bold=True)
    for name, each in zip(names, found.keys, strict=True):
        items = "" if each.items is None else f"{each.items:,}"
        growth = round(each.growth)
        trend = f"{'+' if growth > 0 else '-'}{_bytes(abs(growth))}" if growth else ""
        cells = f"{_bytes(each.bytes):>10}{items:>8}{_bytes(each.peak):>10}{trend:>11}"
        yield Line((_padded(name, width) + cells).rstrip())
    state = sum(each.bytes for each in found.keys if not each.subgraph)
    yield Line()
    yield Line(
        f"The state is {_bytes(state)}. Stored: {counted(found.checkpoints, 'checkpoint')} "
        f"in {_bytes(found.stored_bytes)}."
    )


def prune(plan: Sequence[a.Pruned]) -> Iterator[Line]:
    """What would be deleted."""
    if not plan:
        yield Line("There is nothing to delete.")
        return
    width = _name_width("THREAD", [each.thread for each in plan])
    yield Line(f"{'THREAD':{width}}{'DELETE':>9}{'KEEP':>7}{'FREES':>10}", bold=True)
    for each in plan:
        cells = f"{each.deleted:9,}{each.kept:7,}{_bytes(each.freed_bytes):>10}"
        yield Line(_padded(each.thread, width) + cells)
    total = counted(sum(each.deleted for each in plan), "checkpoint")
    loss = (
        "Each thread keeps its newest state and can continue, but its history is lost."
        if plan[0].kept
        else "The threads will be gone."
    )
    yield Line()
    yield Line(fold(f"To delete: {total} of {counted(len(plan), 'thread')}. {loss}"))


def place(step: a.Step) -> str:
    """A checkpoint, as in "team > step 2 (checkpoint e81f-634f)"."""
    return f"{_within(step)}step {step.number} (checkpoint {_short(step)})"


def _short(step: a.Step) -> str:
    """The part of a UUID that differs most within a thread: the low digits of its time."""
    return step.id[9:18] if len(step.id) == 36 else step.id[-9:]


def _within(step: a.Step) -> str:
    return f"{_author([' > '.join(step.subgraph)], step.send)} > " if step.subgraph else ""


def _nodes(names: Sequence[str]) -> str:
    runs = ((name, len(list(same))) for name, same in groupby(names))
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in runs)


def _author(nodes: Sequence[str], send: int | None = None) -> str:
    names = ", ".join(_WRITERS.get(node, node) for node in nodes)
    return names if send is None else f"{names} (Send {send})"


def _local(time: str) -> datetime:
    return datetime.fromisoformat(time).astimezone()


def _bytes(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def _duration(seconds: float) -> str:
    for unit, scale in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= scale:
            return f"{seconds / scale:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def _cells(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(safe(text))


def _name_width(title: str, names: Sequence[str], widest: int = _WIDEST_NAME) -> int:
    return max(width for width in map(_cells, [title, *names]) if width <= widest)


def _padded(name: str, width: int) -> str:
    """A name in a column. It is never cut, since it may be copied: a long one gets its own line."""
    gap = width - _cells(name)
    return safe(name) + " " * gap if gap >= 0 else f"{fold(safe(name))}\n{' ' * width}"


def _heading(title: str, right: str) -> str:
    gap = WIDTH - _cells(title) - _cells(right)
    if gap < 2:
        return fold(safe(f"{title}  {right}"), "", "    ")
    return safe(title) + " " * gap + safe(right)


def _column(lead: str, text: str) -> str:
    """`text` in a table's last column, on two lines at most."""
    room = WIDTH - len(lead)
    text = shorten(text, 2 * room - 12)
    return safe(lead) + text if _cells(text) <= room else fold(text, lead, " " * (len(lead) + 2))
