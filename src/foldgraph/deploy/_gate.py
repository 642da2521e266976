"""Going through stored threads one at a time, to check them against new code or migrate them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from foldgraph._engine.plan import Compiled, Plan
from foldgraph._engine.threads.migrate import migrated, migration_step
from foldgraph._findings import FINDINGS
from foldgraph._storage.archive import Commit, Entry
from foldgraph._storage.checkpoint import Clock
from foldgraph._storage.patch_archive import PatchArchive
from foldgraph._storage.rewriting import heads_in_use
from foldgraph._wording import did_you_mean
from foldgraph.analysis._pages import Pages
from foldgraph.analysis._steps import subgraph_path
from foldgraph.analysis._stored import Source, opened, refuse_export, thread_ids, unknown_thread
from foldgraph.checkpoint._saver import own_archive
from foldgraph.deploy._fit import NAMES, Fit, Misfit
from foldgraph.deploy._results import Migrated, Problem, ThreadsReport
from foldgraph.deploy._subgraphs import compiled, graph_of
from foldgraph.errors import CorruptDataError, ThreadConflictError

OnProgress = Callable[[int, int], object]


def check_threads(
    graph: Compiled,
    source: Source,
    threads: Iterable[str] | None = None,
    *,
    ignore: Collection[str] = (),
    progress: OnProgress | None = None,
) -> ThreadsReport:
    """Say which stored threads `graph` could not continue, and why. Nothing is written.

    No node or router runs. Migrations, validators and reducers do.

    Args:
        threads: The ids of those to check; by default all.
        ignore: The names of problems to leave out, beside those that the graph silences.
        progress: Called after each thread, with how many are done and how many there are.
    """
    gate, counts = _Gate(graph, ignore), Counter[str]()
    for _, thread in gate.each(source, threads, progress, in_pages=True):
        is_broken = gate.breaks(thread)
        counts["broken" if is_broken else "resume"] += 1
        counts["outdated"] += bool(thread.outdated) and not is_broken
        counts["partial"] += thread.has_unknown_subgraph and not is_broken
    return ThreadsReport(
        counts["resume"], counts["broken"], counts["outdated"], gate.problems(), counts["partial"]
    )


def migrate(
    graph: Compiled,
    source: Source,
    threads: Iterable[str] | None = None,
    *,
    dry_run: bool = False,
    ignore: Collection[str] = (),
    progress: OnProgress | None = None,
) -> Migrated:
    """Bring stored threads up to the graph's version now, and not when each is next continued.

    Each thread is one transaction, so it may be stopped and called again. A thread that
    `check_threads` would find broken is left as it is. The arguments are as for that.

    Args:
        dry_run: Whether only to say what would be done.
    """
    if not dry_run:
        refuse_export(source)
    gate, counts, running = _Gate(graph, ignore), Counter[str](), []
    for archive, thread in gate.each(source, threads, progress, in_pages=dry_run):
        if not (thread.outdated or thread.damage):
            counts["current"] += 1
        elif gate.breaks(thread):
            counts["broken"] += 1
        elif not thread.busy and (dry_run or _store_migration(archive, thread)):
            counts["migrated"] += 1
        else:
            running.append(thread.id)
    errors = [each for each in gate.problems() if each.severity == "error"]
    return Migrated(
        counts["migrated"], counts["current"], running, counts["broken"], errors, dry_run
    )


class _Thread(NamedTuple):
    """What a run that continued a thread would read: its head, and those of some subgraphs."""

    id: str
    revision: int | None
    busy: bool
    heads: list[tuple[Entry, Compiled | None]]
    damage: str = ""

    @property
    def has_unknown_subgraph(self) -> bool:
        return any(graph is None for _, graph in self.heads)

    @property
    def outdated(self) -> list[tuple[Entry, Plan]]:
        known = [(entry, graph._plan) for entry, graph in self.heads if graph]
        return [(entry, plan) for entry, plan in known if entry.checkpoint.version != plan.version]


class _Gate:
    """Keeps only the problems, so its memory does not grow with the threads that have none."""

    def __init__(self, graph: Compiled, ignore: Collection[str]) -> None:
        self._root = compiled(graph)
        self._ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
        for name in sorted(self._ignored - FINDINGS - NAMES):
            raise ValueError(f"No finding is named {name!r}{did_you_mean(name, FINDINGS | NAMES)}")
        self._ignored |= graph._plan.ignored
        self._fits: dict[Plan, Fit] = {}
        self._problems: dict[Any, Problem] = {}

    def each(
        self,
        source: Source,
        chosen: Iterable[str] | None,
        progress: OnProgress | None,
        *,
        in_pages: bool,
    ) -> Iterator[tuple[PatchArchive, _Thread]]:
        """The threads. Reading them `in_pages` is quicker, but gives no revision to commit on."""
        with opened(source) as saver:
            archive, ids = own_archive(saver), thread_ids(saver, chosen)
            pages = Pages(saver, ids if in_pages else ())
            for done, id in enumerate(ids, 1):
                thread = self._read(pages, id)
                if thread.heads or thread.damage:
                    yield archive, thread
                elif chosen is not None:  # otherwise it was deleted since the list was made
                    raise unknown_thread(saver, id)
                archive.forget(id)
                if progress:
                    progress(done, len(ids))

    def _read(self, pages: Pages, id: str) -> _Thread:
        try:
            revision, busy, entries = pages.read(id, heads_in_use)
        except CorruptDataError as error:
            return _Thread(id, None, False, [], str(error))
        heads = [(entry, graph_of(self._root, [entry.checkpoint])) for entry in entries]
        return _Thread(id, revision, busy, heads)

    def breaks(self, thread: _Thread) -> bool:
        """Note the thread's problems, and say whether one is an error."""
        found = [("", Misfit("unreadable-thread", thread.damage))] if thread.damage else []
        for entry, graph in thread.heads:
            path = "/".join(subgraph_path(entry.checkpoint.ns))
            found += [(path, each) for each in self._misfits(entry, graph)]
        found = [(path, each) for path, each in found if each.name not in self._ignored]
        for path, (name, text, node, key, severity) in found:
            identity = path, name, node, key, severity
            if identity not in self._problems:
                told = text if isinstance(text, str) else text()
                told = told[0].upper() + told[1:]
                self._problems[identity] = Problem(name, severity, told, node, key, path, [])
            if (threads := self._problems[identity].threads)[-1:] != [thread.id]:
                threads.append(thread.id)
        return any(each.severity == "error" for _, each in found)

    def _misfits(self, entry: Entry, graph: Compiled | None) -> list[Misfit]:
        if graph is None:
            text = (
                "the thread holds the state of a subgraph here, and no node is seen to call such a "
                "graph, so it was not checked. If a tool calls it, or it is made at run time, a "
                "change to it may still break the thread: try resuming a copy. If the call was "
                "removed, that state is not read."
            )
            return [Misfit("unchecked-subgraph", text, severity="advice")]
        plan = graph._plan
        fit = self._fits.get(plan) or self._fits.setdefault(plan, Fit(graph))
        try:
            return [each for each in fit.misfits(entry) if each.name not in plan.ignored]
        except CorruptDataError as error:
            return [Misfit("unreadable-thread", str(error))]

    def problems(self) -> list[Problem]:
        found = self._problems.values()
        return sorted(found, key=lambda each: (each.severity != "error", -len(each.threads)))


def _store_migration(archive: PatchArchive, thread: _Thread) -> bool:
    """False if a run has got to the thread since it was read."""
    checkpoints, outcomes, clock = [], [], Clock()
    root = thread.heads[0][0].checkpoint
    newest = max(entry.checkpoint.id for entry, _ in thread.heads)
    for entry, plan in thread.outdated:
        last_kept, _, fork = root.extra.get("branch") or ("", "", "")
        if last_kept < entry.checkpoint.id < fork:
            continue  # a fork has taken this subgraph's memory back; its next call finds where to
        upgraded = migrated(plan, entry, is_head=True)
        step = migration_step(upgraded.checkpoint, *clock.tick(newest))
        newest = step.id
        checkpoints.append((step, entry.checkpoint))
        outcomes += [(step, *row) for row in upgraded.outcomes.items()]
    try:
        archive.commit(thread.id, thread.revision, Commit(False, checkpoints, outcomes))
    except ThreadConflictError:
        return False
    return True
