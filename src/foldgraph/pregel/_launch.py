"""From a graph, a config and the options of a call to a `Run` that is ready to start."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, get_args

from typing_extensions import TypedDict

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine import configs
from foldgraph._engine.drivers import Driver, new_driver
from foldgraph._engine.plan import Compiled, Plan
from foldgraph._engine.position import Changes
from foldgraph._engine.run import Attempt, Listener, Listeners, Options, Run, SubgraphCall
from foldgraph._extras import ambient_langchain_config, langchain_in_use
from foldgraph._observe.echoes import Echoes
from foldgraph._observe.mistakes import Mistakes
from foldgraph._observe.streams import Printer, PushedStream, ReadStream
from foldgraph._state.schema import is_model
from foldgraph._storage.ids import Namespace
from foldgraph._value import NOTHING
from foldgraph._wording import did_you_mean
from foldgraph.runtime import RunControl
from foldgraph.types import All, Durability, StreamMode
from foldgraph.typing import ContextT

if TYPE_CHECKING:
    from foldgraph._engine.threads.record import Recorder
    from foldgraph._engine.threads.thread import Thread

Config = Mapping[str, Any]
Keys = str | Sequence[str]

_MISTAKES, _ECHOES = Mistakes(), Echoes()


class RunOptions(TypedDict, Generic[ContextT], total=False):
    """The keyword arguments that `invoke`, `stream` and their async forms share.

    Two more decide the type of the result, so the methods list them. `stream_mode` says what to
    stream, and a list of modes gives `(mode, chunk)` pairs. `version="v2"` gives `StreamPart`
    chunks and a `GraphOutput` result.

    Attributes:
        context: What nodes get as `runtime.context`.
        print_mode: Modes to print as the run goes.
        output_keys: The keys to return or stream; a single name gives its bare value.
        interrupt_before: Nodes to pause before, in place of those given to `compile`.
        interrupt_after: Nodes to pause after, in place of those given to `compile`.
        durability: When steps are stored: before the next one ("sync", the default), while it
            runs ("async"), or only when the run ends ("exit").
        control: Lets another thread stop the run between two steps.
        subgraphs: Whether to stream subgraphs' chunks too, each with its namespace.
        debug: Whether to print updates and values.
        checkpoint_during: The older spelling of `durability`.
    """

    context: ContextT | None
    print_mode: StreamMode | Sequence[StreamMode]
    output_keys: str | Sequence[str] | None
    interrupt_before: All | Sequence[str] | None
    interrupt_after: All | Sequence[str] | None
    durability: Durability | None
    control: RunControl | None
    subgraphs: bool
    debug: bool | None
    checkpoint_during: bool | None


_OPTIONS = RunOptions.__optional_keys__ | {"stream_mode", "version"}


def new_run(
    graph: Compiled,
    given: Any,
    config: Config | None,
    asked: Mapping[str, Any],
    on_loop: bool,
    *,
    is_streamed: bool = False,
    changes: Changes | None = None,
    listeners: Sequence[Listener] = (),
) -> Run:
    """A run of `graph` on `given`, with the `RunOptions` that were `asked` for.

    Args:
        changes: For a subgraph, how to keep track of what it writes, if its parent must know.
        listeners: Who is to listen to it, besides those that its options call for.
    """
    merged, caller = resolve(graph.config, config)
    most = merged.get("max_concurrency")
    if most is not None and not (isinstance(most, int) and most > 0):
        raise ValueError(f"max_concurrency must be 1 or more, not {most!r}")
    driver = new_driver(on_loop, most)
    options = _inherited(graph, merged, caller, is_streamed, changes)
    if asked or graph.interrupt_before_nodes or graph.interrupt_after_nodes or graph.debug:
        options = _with_asked(graph, options, asked)
        debug = graph.debug if asked.get("debug") is None else asked["debug"]
        if printed := asked.get("print_mode") or (debug and ["updates", "values"]):
            listeners = [*listeners, Printer(printed, subgraphs=asked.get("subgraphs", False))]
    if is_streamed:
        reader = _reader(graph, merged, asked, driver, caller)
        listeners, options = [*listeners, reader], options._replace(reader=reader)
        if reader.follows_subgraphs:
            options = _configured(options, {configs.STREAM_KEY: reader})
    options, heard_by = _with_listeners(graph, options, caller, listeners)
    call = caller.call_subgraph(graph, given) if caller else None
    recorder = None
    if _saver(graph, merged) is not None or (caller and caller.run.recorder):
        durability = _durability(asked, merged["configurable"].get(configs.DURABILITY_KEY))
        recorder = _recorder(graph, options, call, durability)
    return Run(graph._plan, given, options, driver, heard_by, call, recorder)


def new_visit(
    graph: Compiled, options: Options, on_loop: bool, recorder: Recorder | None = None
) -> Run:
    """A run that takes no steps: it reads or edits a thread, or calls one node."""
    listeners = _shared_listeners(_MISTAKES, _ECHOES)
    return Run(graph._plan, None, options, new_driver(on_loop), listeners, None, recorder)


# The config and the options


def resolve(bound: Config | None, given: Config | None) -> tuple[dict[str, Any], Attempt | None]:
    """The config of a new run, and the attempt that it runs inside, if any."""
    caller: Attempt | None = CURRENT_ATTEMPT.get()
    ambient = ambient_langchain_config()
    if caller and (caller.is_over or caller.of_node.is_over) and not caller.stops_its_subgraphs:
        caller = ambient = None  # work that a node left running in the background
    if not (bound or given or ambient):
        return (caller.config_for_subgraph() if caller else {"configurable": {}}), caller
    own = configs.merge(bound, given)
    if configs.ATTEMPT_KEY in own["configurable"]:
        caller = own["configurable"][configs.ATTEMPT_KEY]
    elif "thread_id" in own["configurable"]:
        # Naming a thread starts a run of its own, which shares only callbacks and tags.
        shared = ambient and {**ambient, "configurable": None, "metadata": None}
        return (configs.merge(shared, own) if shared else own), None
    if ambient is None and caller:
        ambient = caller.config_for_subgraph()
    return configs.merge(ambient, own), caller


def _inherited(
    graph: Compiled,
    config: dict[str, Any],
    caller: Attempt | None,
    is_streamed: bool,
    changes: Changes | None,
) -> Options:
    """The options that the graph's attributes, its caller and the config's `Runtime` give."""
    context = store = cache = None
    strict = graph._plan.strict
    if caller:
        above = caller.run.options
        control, context, store, cache = above.control, above.context, above.store, above.cache
        strict = strict or above.strict
    else:
        control = RunControl()
    if runtime := config["configurable"].get(configs.RUNTIME_KEY):
        context = context if runtime.context is None else runtime.context
        store = store if runtime.store is None else runtime.store
        # It is taken out, so that it cannot overrule this run's own context further down.
        rest = {k: value for k, value in config["configurable"].items() if k != configs.RUNTIME_KEY}
        if runtime.server_info:
            rest[configs.SERVER_KEY] = runtime.server_info
        config = config | {"configurable": rest}
    store = store if graph.store is None else graph.store
    cache = cache if graph.cache is None else graph.cache
    keys = graph._stream_keys if is_streamed else graph._output_keys
    timeout = graph.step_timeout
    return Options(
        config, control, strict, context, store, cache, keys, (), (), timeout, None, changes
    )


def _with_asked(graph: Compiled, options: Options, asked: Mapping[str, Any]) -> Options:
    for name in asked.keys() - _OPTIONS:
        advice = did_you_mean(name, _OPTIONS)
        if name in configs.KEYS:
            advice = f". It belongs in the config: config={{{name!r}: ...}}."
        elif name == "thread_id":
            advice = ". It belongs in the config: config={'configurable': {'thread_id': ...}}."
        raise TypeError(f"A run has no option {name!r}{advice}")
    if asked.get("version", "v1") not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {asked['version']!r}")
    _durability(asked)
    plan, context, keys = graph._plan, asked.get("context"), asked.get("output_keys")
    return options._replace(
        context=options.context if context is None else as_context(plan, context),
        control=asked.get("control") or options.control,
        output_keys=options.output_keys if keys is None else known_keys(plan, "output_keys", keys),
        pause_before=breakpoints(
            plan, asked.get("interrupt_before") or graph.interrupt_before_nodes
        ),
        pause_after=breakpoints(plan, asked.get("interrupt_after") or graph.interrupt_after_nodes),
    )


def _configured(options: Options, entries: Mapping[str, Any]) -> Options:
    return options._replace(config=configs.merge(options.config, {"configurable": entries}))


def as_context(plan: Plan, context: Any) -> Any:
    """`context` as nodes get it: a dict becomes an instance of the graph's `context_schema`."""
    schema = plan.context_schema
    if isinstance(context, dict) and (is_model(schema) or dataclasses.is_dataclass(schema)):
        return schema(**context)
    return context


def known_keys(plan: Plan, setting: str, keys: Keys) -> Keys:
    """`keys`, which were given for `setting`, if the graph has them all."""
    for key in [keys] if isinstance(keys, str) else keys:
        if key not in (fields := plan.layout.fields):
            raise ValueError(f"{setting} has the unknown {key!r}{did_you_mean(key, fields)}")
    return keys


def breakpoints(plan: Plan, names: All | Sequence[str]) -> frozenset[str]:
    """The nodes that `interrupt_before` or `interrupt_after` stands for."""
    if names == "*":
        return frozenset(plan.nodes)
    chosen = frozenset([names] if isinstance(names, str) else names)
    for name in chosen.difference(plan.nodes):
        raise ValueError(
            f"A breakpoint is set at {name!r}, which is no node{did_you_mean(name, plan.nodes)}"
        )
    return chosen


def _durability(asked: Mapping[str, Any], configured: Any = None) -> str:
    if (durability := asked.get("durability") or configured) is None:
        return "exit" if asked.get("checkpoint_during") is False else "sync"
    if durability not in get_args(Durability):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', not {durability!r}")
    return str(durability)


# The listeners


def _reader(
    graph: Compiled,
    config: Config,
    asked: Mapping[str, Any],
    driver: Driver,
    caller: Attempt | None,
) -> ReadStream:
    modes, subgraphs = asked.get("stream_mode") or graph.stream_mode, asked.get("subgraphs", False)
    if caller is None and (take := config["configurable"].get(configs.ON_CHUNK_KEY)):
        return PushedStream(modes, take, subgraphs=subgraphs)
    return ReadStream(
        modes,
        subgraphs=subgraphs,
        is_typed=asked.get("version") == "v2",
        has_tasks=graph._plan.start.callee is not None,
        wake=driver.wake,
    )


def _with_listeners(
    graph: Compiled, options: Options, caller: Attempt | None, own: Sequence[Listener]
) -> tuple[Options, Listeners]:
    """All who listen to a run, and its options with the callback handlers that they need."""
    shared: list[Listener] = (
        [_MISTAKES, _ECHOES] if graph._plan.layout.accumulating else [_MISTAKES]
    )
    others = [*caller.run.listeners.following] if caller else []
    if options.strict:
        from foldgraph._observe.strict import Strict

        others.insert(0, Strict())
    if graph._plan.records or configs.SERVER_KEY in options.config["configurable"]:
        others += _ledger(graph._plan, options, others)
    others += own
    if "opentelemetry.trace" in sys.modules:  # whoever installs a provider has imported it
        from foldgraph._observe import spans

        others += [spans.Spans(graph.name)] if spans.is_recording() else []
    wants_tokens = own and any("messages" in getattr(each, "modes", ()) for each in own)
    if langchain_in_use() or "callbacks" in options.config or wants_tokens:
        from foldgraph._interop import UNHEARD, with_tracer

        config, tracer = with_tracer(options.config, graph.name, own)
        options = options if config is options.config else options._replace(config=config)
        (shared if tracer is UNHEARD else others).append(tracer)
    return options, Listeners([*shared, *others]) if others else _shared_listeners(*shared)


def _ledger(plan: Plan, options: Options, inherited: Sequence[Listener]) -> list[Listener]:
    """The listener that keeps a run's costs and calls, unless one around it sees to them."""
    from foldgraph._observe.recording import LEDGER, Witness

    if langchain_in_use():
        from foldgraph._interop.calls import watch_models, watch_tools

        watch_models()
        if plan.records or options.config["configurable"].get(configs.RECORD_KEY):
            watch_tools()
    return [] if any(isinstance(each, Witness) for each in inherited) else [LEDGER]


@functools.cache
def _shared_listeners(*listeners: Listener) -> Listeners:
    """Most runs have only listeners that serve all runs, and need not arrange them anew."""
    return Listeners(listeners)


# The thread


def _recorder(
    graph: Compiled, options: Options, call: SubgraphCall | None, durability: str
) -> Recorder | None:
    from foldgraph._engine.threads.classes import declare_classes

    around = call.caller.run.recorder if call else None
    if graph.checkpointer is False or (call and call.remembers and not around):
        return None
    if around:
        declare_classes(graph._plan)
    thread = around.thread if around else open_thread(graph, options.config, durability)
    return thread_recorder(graph, options, thread, call.ns if call else Namespace(), call)


def thread_recorder(
    graph: Compiled,
    options: Options,
    thread: Thread,
    ns: Namespace,
    call: SubgraphCall | None = None,
) -> Recorder:
    """What stores the steps of `graph` in the namespace `ns` of `thread`."""
    from foldgraph._engine.threads.record import recorder_class

    parents = dict(call.parents if call else NOTHING)
    return recorder_class(thread)(
        graph._plan,
        thread,
        ns,
        {"parents": parents, **configs.stored_metadata(options.config)},
        is_strict=options.strict,
        around=call.caller.run.recorder if call else None,
        serves=f"{call.caller.id}|{call.number}" if call and call.remembers else None,
        scrub=options.config["configurable"].get(configs.SCRUB_KEY, str),
    )


def _saver(graph: Compiled, config: Config) -> Any:
    """The saver that the caller put in `config`, or else the graph's own."""
    configurable = config["configurable"]
    given = configurable.get(configs.CHECKPOINTER_KEY)
    # A node that passes its config on has not chosen the saver in it.
    is_handed_down = configs.ATTEMPT_KEY in configurable and graph.checkpointer is not None
    return graph.checkpointer if given is None or is_handed_down else given


def open_thread(graph: Compiled, config: Config, durability: str = "sync") -> Thread:
    """A hold on the thread that `config` names, in the graph's checkpointer."""
    from foldgraph._engine.threads.classes import declare_classes
    from foldgraph._engine.threads.thread import DURABILITIES
    from foldgraph.checkpoint._saver import archive_of

    saver = _saver(graph, config)
    if saver is True:
        raise RuntimeError(
            "checkpointer=True borrows the saver of a parent graph, and this graph has no parent. "
            "Pass a saver, such as InMemorySaver()."
        )
    if saver is None or saver is False:
        raise ValueError("No checkpointer set. Use compile(checkpointer=InMemorySaver()).")
    thread_id = config["configurable"].get("thread_id")
    if thread_id is None:
        raise ValueError(
            "A graph with a checkpointer needs a thread_id. "
            "Pass config={'configurable': {'thread_id': '1'}}."
        )
    declare_classes(graph._plan)
    thread = DURABILITIES[durability](archive_of(saver), str(thread_id), saver)
    if (attempt := CURRENT_ATTEMPT.get()) and attempt.run.recorder:
        thread.opened_in(attempt.run.recorder.thread, attempt.node.name)
    return thread
