"""One `foldgraph run`, from loading the graph through its pauses to the exit code."""

from __future__ import annotations

import contextlib
import re
import shlex
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from foldgraph._cli.asking import ask, sample_answer, show_interrupt
from foldgraph._cli.output import fail, print_json, say
from foldgraph._cli.showing import Steps, in_full, readable_warnings, show_error
from foldgraph._cli.target import load_target
from foldgraph._engine.drivers import finish
from foldgraph._engine.loop import run_to_rest
from foldgraph._engine.output import INTERRUPT, output_of
from foldgraph._engine.position import Ending
from foldgraph._state.schema import ROOT
from foldgraph._text import fold, safe
from foldgraph._wording import did_you_mean, listed
from foldgraph.checkpoint._saver import Saver, own_archive
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import UnstorableValueError, is_invalid_resume
from foldgraph.pregel import Pregel
from foldgraph.pregel._launch import new_run
from foldgraph.types import Command, Interrupt

DONE, FAILED, PAUSED, STOPPED = 0, 1, 3, 130

_URL_PASSWORD = re.compile(r"^(\w+://[^:/@]*):[^/]*(?=@)|(?<=[?&])password=[^&]*&?")


@dataclass
class Session:
    """The options of the command.

    Attributes:
        repeated: Options as they were typed, which a command that continues the run needs too.
    """

    target: str
    db: str | None
    thread: str | None
    config: dict[str, Any]
    context: Any
    as_json: bool
    full: bool
    may_ask: bool
    repeated: Mapping[str, str | None]
    graph: Pregel[Any, Any, Any, Any] = field(init=False)
    _lent_saver: bool = False

    def carry_out(self, given: Any) -> int:
        """Run the graph with `given` as its input, and give the exit code."""
        self.may_ask &= sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        with readable_warnings(), contextlib.ExitStack() as cleanup:
            self.graph = load_target(self.target, self.config).copy()
            self._choose_saver(cleanup, is_new=not (given is None or isinstance(given, Command)))
            self._check(given)
            try:
                return self._until_done(given)
            except KeyboardInterrupt:
                say("\nStopped.", err=True)
                self._offer("To continue:", err=True)
                return STOPPED
            except Exception as error:
                if isinstance(error, BrokenPipeError) and not hasattr(error, "__notes__"):
                    raise  # not a node's: our reader, such as `head`, has seen enough
                show_error(error, whole=self.full)
                if self._lent_saver and isinstance(error, UnstorableValueError):
                    say(
                        "  Steps are stored in case the run pauses; --no-ask stores none.", err=True
                    )
                self._offer_retry(error)
                return FAILED

    def _choose_saver(self, cleanup: contextlib.ExitStack, *, is_new: bool) -> None:
        graph = self.graph
        if isinstance(graph.checkpointer, bool):
            graph.checkpointer = None
        if self.db is not None:
            from foldgraph.checkpoint._sql_saver import open_saver
            from foldgraph.store._sql_store import SqlStore

            try:
                graph.checkpointer = saver = cleanup.enter_context(
                    open_saver(self.db, create=is_new)
                )
                saver.setup()
            except Exception as error:
                notes = getattr(error, "__notes__", ())
                fail(" ".join([f"cannot open --db: {str(error).rstrip('.')}.", *notes]))
            if graph.store is None:
                graph.store = SqlStore(saver._sql_tables.database, None, None)
        elif graph.checkpointer is None:
            if self.thread is not None:
                fail(f"--thread needs --db: {self.target} has no checkpointer to keep a thread in.")
            if not self.may_ask:
                return
            graph.checkpointer, self._lent_saver = InMemorySaver(), True
        if self.thread is None:
            self.thread = uuid.uuid4().hex[:12]
            if self._is_kept():
                say(f"New thread {self.thread}", err=True)
        self.config["configurable"]["thread_id"] = self.thread
        if ":" not in self.target:  # a name in the project file, which a server knows it by too
            self.config["configurable"].setdefault("graph_id", self.target)

    def _check(self, given: Any) -> None:
        """Refuse what cannot work before any node has run."""
        plan = self.graph._plan
        if given is not None and not isinstance(given, Command):
            takes_keys = ROOT not in plan.input.keys and plan.start.callee is None
            if takes_keys and not isinstance(given, dict):
                fail(f"--input must be a JSON object. The keys are {listed(plan.input.keys)}.")
            return
        try:
            snapshot = self.graph.get_state(self.config)
        except Exception as error:
            fail(f"cannot read thread {self.thread!r}: {error}")
        if snapshot.created_at is None:
            saver = self.graph.checkpointer
            threads = own_archive(saver).threads() if isinstance(saver, Saver) else []
            hint = did_you_mean(self.thread, [each.id for each in threads])
            fail(f"there is no thread {self.thread!r}{hint} To start it, give --input.")
        if given is not None and not (snapshot.next or snapshot.interrupts):
            fail(f"thread {self.thread!r} has finished, so it is not waiting for an answer.")

    def _until_done(self, given: Any) -> int:
        while True:
            ending = self._run_until_answer_fits(given)
            output = output_of(self.graph._plan, ending, self.graph._output_keys)
            if not ending.position.frontier.tasks:
                self._show_result(output)
                return DONE
            if not self.may_ask:
                break
            try:
                given = ask(ending.interrupts)
            except EOFError:
                say(err=True)
                break
        if self.as_json:
            print_json({INTERRUPT: []} | (output if isinstance(output, dict) else {}))
        self._show_pause(ending.interrupts)
        return PAUSED

    def _run_until_answer_fits(self, given: Any) -> Ending:
        while True:
            try:
                return self._run(given)
            except Exception as error:
                if not (self.may_ask and (interrupts := self._to_ask_again(error))):
                    raise
                say(fold(f"That answer was refused: {error}"), color="red", err=True)
                try:
                    given = ask(interrupts)
                except EOFError:
                    raise error from None

    def _to_ask_again(self, error: Exception) -> Sequence[Interrupt]:
        """The open interrupts, if `error` is the refusal of an answer."""
        if not is_invalid_resume(error):
            return ()
        return self.graph.get_state(self.config).interrupts

    def _run(self, given: Any) -> Ending:
        on_loop = _needs_loop(self.graph, set())

        async def to_its_end() -> Ending:
            asked, shown = (
                {"context": self.context},
                [] if self.as_json else [Steps(full=self.full)],
            )
            run = new_run(self.graph, given, self.config, asked, on_loop, listeners=shown)
            return await run_to_rest(run)

        # Under --json, whatever nodes print must not get into the result.
        with contextlib.redirect_stdout(sys.stderr if self.as_json else sys.stdout):
            if on_loop:
                import asyncio

                return asyncio.run(to_its_end())
            ended: Ending = finish(to_its_end())
            return ended

    def _show_result(self, output: Any) -> None:
        if self.as_json:
            print_json(output)
        else:
            say("\nResult", color="green", bold=True)
            say(in_full(output))

    def _show_pause(self, interrupts: Sequence[Interrupt]) -> None:
        for interrupt in interrupts:
            show_interrupt(interrupt, with_id=len(interrupts) > 1, err=self.as_json)
        if not self._is_kept():
            told = "Paused, and not kept. Run it in a terminal, or add --db FILE to go on later."
            say(f"\n{told}", err=self.as_json)
        elif interrupts:
            answer = ["--resume", sample_answer(interrupts)]
            self._offer("Paused. To answer:", answer, err=self.as_json)
        else:
            self._offer("Paused at a breakpoint. To continue:", err=self.as_json)

    def _offer_retry(self, error: Exception) -> None:
        # The database may be what failed, and the run's error has been told already.
        with contextlib.suppress(Exception):
            if self._is_kept() and (interrupts := self._to_ask_again(error)):
                self._offer("To answer again:", ["--resume", sample_answer(interrupts)], err=True)
            elif self._is_kept() and self.graph.get_state(self.config).next:
                self._offer("The finished steps are kept. To continue:", err=True)

    def _offer(self, title: str, more: Sequence[str] = (), *, err: bool) -> None:
        """Print the command that takes the thread further, if it outlives this process."""
        if not self._is_kept():
            return
        db = self.db and _URL_PASSWORD.sub(r"\1", self.db).rstrip("?&")
        options = {"--db": db, "--thread": self.thread, **self.repeated}
        parts = [["foldgraph", "run", self.target]]
        parts += [[name, value] for name, value in options.items() if value is not None]
        parts += [["--json"] if self.as_json else [], list(more)]
        say(f"\n{title}\n{_command_line(parts)}", err=err)
        if self.db and db != self.db:
            say(fold("The password is left out: put it back, or set PGPASSWORD."), err=err)

    def _is_kept(self) -> bool:
        saver = self.graph.checkpointer
        return saver is not None and not isinstance(saver, InMemorySaver)


def _command_line(parts: Sequence[Sequence[str]]) -> str:
    """Words quoted for a POSIX shell, with each part whole on a line of about 80 columns."""
    lines = [" "]
    for part in filter(None, parts):
        words = " ".join(map(_quoted, part))
        if lines[-1].strip() and len(lines[-1]) + len(words) > 77:
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {words}"
    return "\n".join(lines)


def _quoted(word: str) -> str:
    if safe(word) == word:
        return shlex.quote(word)
    return "$'" + safe(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"


def _needs_loop(graph: Any, seen: set[int]) -> bool:
    """Whether any part may be async. Other graphs run on this thread, as under `invoke`."""
    if id(graph) in seen:
        return False
    seen.add(id(graph))
    nodes = [graph._plan.start, *graph._plan.nodes.values()]
    nodes += [node.handler for node in nodes if node.handler]
    callees = [node.callee for node in nodes if node.callee]
    callees += [router.callee for node in nodes for router in node.routers]
    is_timed = bool(graph.step_timeout) or any(node.timeout for node in nodes)
    return is_timed or any(
        _needs_loop(callee.target, seen) if isinstance(callee.target, Pregel) else callee.acall
        for callee in callees
    )
