"""Setting up one run of a compiled graph."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, get_args

from typing_extensions import TypedDict

from foldgraph._engine import configs
from foldgraph._engine.drivers import AsyncDriver, SyncDriver
from foldgraph._engine.loop import steps
from foldgraph._engine.plan import Plan
from foldgraph._engine.run import Run
from foldgraph._engine.stream import Printer
from foldgraph._engine.task import Task
from foldgraph._extras import langchain_in_use
from foldgraph._wording import did_you_mean
from foldgraph.pregel._attributes import Attributes, Config
from foldgraph.runtime import RunControl
from foldgraph.types import All, Durability, StreamMode


class RunOptions(TypedDict, total=False):
    """The keyword arguments that `invoke`, `stream` and their async forms share.

    Attributes:
        context: What nodes get as `runtime.context`.
        stream_mode: What to stream; a list of modes gives `(mode, chunk)` pairs.
        print_mode: Modes to print as the run goes.
        output_keys: The keys to return or stream; a single name gives its bare value.
        interrupt_before: Nodes to pause before, in place of those given to `compile`.
        interrupt_after: Nodes to pause after, in place of those given to `compile`.
        durability: When steps are stored: before the next one ("sync", the default), while it
            runs ("async"), or only when the run ends ("exit").
        control: Lets another thread stop the run between two steps.
        subgraphs: Whether to stream subgraphs' chunks too, each with its namespace.
        debug: Whether to print updates and values.
        version: "v2" gives `StreamPart` chunks and a `GraphOutput` result.
        checkpoint_during: The older spelling of `durability`.
    """

    context: Any
    stream_mode: StreamMode | Sequence[StreamMode] | None
    print_mode: StreamMode | Sequence[StreamMode]
    output_keys: str | Sequence[str] | None
    interrupt_before: All | Sequence[str] | None
    interrupt_after: All | Sequence[str] | None
    durability: Durability | None
    control: RunControl | None
    subgraphs: bool
    debug: bool | None
    version: str
    checkpoint_during: bool | None


class Core(Attributes):
    """Makes a run from a graph's attributes, a config and the options of a call."""

    def _new_run(
        self,
        config: Config | None,
        options: Mapping[str, Any],
        on_loop: bool,
        streamed: bool = False,
    ) -> Run:
        merged, caller = configs.resolve(self.config, config)
        most = merged.get("max_concurrency")
        if most is not None and not (isinstance(most, int) and most > 0):
            raise ValueError(f"max_concurrency must be 1 or more, not {most!r}")
        run = Run(self._plan, merged, (AsyncDriver if on_loop else SyncDriver)(most), caller)
        if self.store is not None:
            run.store = self.store
        if self.cache is not None:
            run.cache = self.cache
        run.output_keys = self._stream_keys if streamed else self._output_keys
        if self.step_timeout:
            run.step_timeout = self.step_timeout
        if options or self.interrupt_before_nodes or self.interrupt_after_nodes or self.debug:
            self._apply(run, options)
        if self.checkpointer is not None or (caller and caller.run.recorder):
            self._record(run, caller, _durability(options))
        return run

    def _steps(self, run: Run, given: Any) -> AsyncGenerator[None, None]:
        if langchain_in_use() or "callbacks" in run.config or "messages" in run.modes:
            from foldgraph._interop import traced_steps

            return traced_steps(run, given, self.name)
        return steps(run, given)

    def _apply(self, run: Run, options: Mapping[str, Any]) -> None:
        for name in options.keys() - RunOptions.__optional_keys__:
            advice = did_you_mean(name, RunOptions.__optional_keys__)
            if name in configs.KEYS:
                advice = f". It belongs in the config: config={{{name!r}: ...}}."
            elif name == "thread_id":
                advice = ". It belongs in the config: config={'configurable': {'thread_id': ...}}."
            raise TypeError(f"A run has no option {name!r}{advice}")
        if options.get("version", "v1") not in ("v1", "v2"):
            raise ValueError(f"version must be 'v1' or 'v2', not {options['version']!r}")
        _durability(options)
        if options.get("context") is not None:
            run.set_context(options["context"])
        if control := options.get("control"):
            run.set_control(control)
        if (keys := options.get("output_keys")) is not None:
            run.output_keys = self._known("output_keys", keys)
        plan = self._plan
        run.pause_before = breakpoints(
            plan, options.get("interrupt_before") or self.interrupt_before_nodes
        )
        run.pause_after = breakpoints(
            plan, options.get("interrupt_after") or self.interrupt_after_nodes
        )
        debug = self.debug if options.get("debug") is None else options["debug"]
        if printed := options.get("print_mode") or (debug and ["updates", "values"]):
            run.add_stream(Printer(printed, subgraphs=options.get("subgraphs", False)))

    def _record(self, run: Run, caller: Task | None, durability: str) -> None:
        from foldgraph._engine.own_classes import declare_classes
        from foldgraph._engine.recorder import Recorder

        if self.checkpointer is False:
            return
        run.remembers = self.checkpointer is True
        if caller and caller.run.recorder:
            declare_classes(self._plan)
            run.recorder = Recorder(run, caller.run.recorder.thread, owns_thread=False)
        elif not (caller and run.remembers):
            run.recorder = Recorder(run, self._thread(run.config, durability), owns_thread=True)

    def _thread(self, config: Config, durability: str = "sync") -> Any:
        from foldgraph._engine.own_classes import declare_classes
        from foldgraph._engine.thread import Thread
        from foldgraph.checkpoint._saver import archive_of

        if self.checkpointer is True:
            raise RuntimeError(
                "checkpointer=True cannot be used for root graphs: it borrows the parent's saver. "
                "Pass a saver, such as InMemorySaver()."
            )
        if self.checkpointer is None or self.checkpointer is False:
            raise ValueError("No checkpointer set. Use compile(checkpointer=InMemorySaver()).")
        thread_id = config["configurable"].get("thread_id")
        if thread_id is None:
            raise ValueError(
                "A graph with a checkpointer needs a thread_id. "
                "Pass config={'configurable': {'thread_id': '1'}}."
            )
        declare_classes(self._plan)
        return Thread(archive_of(self.checkpointer), str(thread_id), durability)


def breakpoints(plan: Plan, names: All | Sequence[str]) -> frozenset[str]:
    """The nodes that `interrupt_before` or `interrupt_after` stands for."""
    if names == "*":
        return frozenset(plan.nodes)
    chosen = frozenset([names] if isinstance(names, str) else names)
    for name in chosen - plan.nodes.keys():
        raise ValueError(f"Interrupt node {name!r} not found{did_you_mean(name, plan.nodes)}")
    return chosen


def _durability(options: Mapping[str, Any]) -> str:
    durability = options.get("durability") or (
        "exit" if options.get("checkpoint_during") is False else "sync"
    )
    if durability not in get_args(Durability):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', not {durability!r}")
    return durability
