"""Each row on graphs and threads in docs/differences.md, in its order, shown on both engines.

A test is a scenario, and its decorator holds what each engine makes of it: a result, or the class
of an error. `Warned` adds the name of the `StateWarning` that foldgraph gives.
"""

import dataclasses
import functools
import importlib
import operator
import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import httpx
import pydantic
import pytest
import requests

from foldgraph.errors import StateWarning
from foldgraph.graph import END, START
from tests.support import PATIENCE, Log, flaky, grow, mark, write

THREAD = {"configurable": {"thread_id": "t"}}


class Engine:
    def __init__(self, package):
        def load(module):
            return importlib.import_module(f"{package}.{module}")

        types = load("types")
        self.StateGraph, self.Saver = (
            load("graph").StateGraph,
            load("checkpoint.memory").InMemorySaver,
        )
        self.Command, self.Send, self.Overwrite = types.Command, types.Send, types.Overwrite
        self.interrupt, self.RetryPolicy = types.interrupt, types.RetryPolicy
        self.Pregel, self.NodeBuilder = load("pregel").Pregel, load("pregel").NodeBuilder
        self.MessagesState = load("graph").MessagesState
        self.channels = load("channels")
        self.EphemeralValue = load("channels").EphemeralValue
        self.RemainingSteps = load("managed").RemainingSteps

    def chain(self, schema, /, **nodes):
        builder = self.StateGraph(schema).add_sequence(list(nodes.items()))
        return builder.add_edge(START, next(iter(nodes)))

    def parallel(self, schema, /, **nodes):
        builder = self.StateGraph(schema)
        for name, node in nodes.items():
            builder.add_node(name, node).add_edge(START, name)
        return builder

    def ask(self, state):
        return {"log": [self.interrupt("?")]}

    def started(self, builder, **options):
        """The graph, after a first run on `THREAD`."""
        graph = builder.compile(self.Saver(), **options)
        graph.invoke({"log": []}, THREAD)
        return graph

    def fold(self, hint, *writes):
        nodes = {f"n{at}": write(key=value) for at, value in enumerate(writes)}
        return self.chain(TypedDict("State", {"key": hint}), **nodes).compile().invoke({})["key"]


class Raises(NamedTuple):
    name: str


class Warned(NamedTuple):
    name: str
    result: Any


def outcome(scenario, *args):
    try:
        return scenario(*args)
    except Exception as error:
        return Raises(type(error).__name__)


def differs(*, langgraph, foldgraph):
    def decorate(scenario):
        @pytest.mark.parametrize(
            ("package", "expected"),
            [("langgraph", langgraph), ("foldgraph", foldgraph)],
            ids=["langgraph", "foldgraph"],
        )
        def test(package, expected):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                seen = outcome(scenario, Engine(package))
            for name in {each.message.name for each in caught if each.category is StateWarning}:
                seen = Warned(name, seen)
            assert seen == expected

        return test

    return decorate


def run(builder, given=None):
    return builder.compile().invoke({"log": []} if given is None else given)


def overlapping(e, node, first, second):
    """The outcomes of two runs on one thread; the second happens while the first is in `node`."""
    reached, released = threading.Event(), threading.Event()

    def held(state):
        result = node(state)
        if not reached.is_set():
            reached.set()
            released.wait(PATIENCE)
        return result

    graph = e.chain(Log, a=held).compile(e.Saver())
    if isinstance(first, e.Command):
        graph.invoke({"log": []}, THREAD)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(outcome, graph.invoke, first, THREAD)
        assert reached.wait(PATIENCE)
        fast = outcome(graph.invoke, second, THREAD)
        released.set()
    return [each if isinstance(each, Raises) else "success" for each in (slow.result(), fast)]


def sections(text, marker):
    _, *parts = re.split(f"^{marker}(.*)", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_the_page_has_a_row_for_each_test():
    """A comment at the margin of this file names the section of the page that its tests show."""
    page = (Path(__file__).parent.parent / "docs" / "differences.md").read_text(encoding="utf-8")
    rows = sections(page, "## ")
    tests = sections(Path(__file__).read_text(encoding="utf-8"), "# ")
    assert tests
    for title, source in tests.items():
        assert rows[title].count("\n| ") - 1 == source.count("\n@differs("), title


# Reducers and schemas


@differs(langgraph=["r", "e", "d", "blue"], foldgraph=["red", "blue"])
def test_first_write_to_a_nullable_container(e):
    return e.fold(Annotated[list | None, lambda old, new: [*old, new]], "red", "blue")


@differs(langgraph="Overwrite", foldgraph="int")
def test_overwrite_as_the_first_write(e):
    return type(e.fold(Annotated[Any, operator.add], e.Overwrite(1))).__name__


@differs(langgraph=[[2], [2]], foldgraph=[[1, 2], [1, 2]])
def test_reducer_before_other_metadata_or_under_optional(e):
    hints = Annotated[list, operator.add, "text"], Annotated[list, operator.add] | None
    return [e.fold(hint, [1], [2]) for hint in hints]


@differs(langgraph=[Raises("ValueError")] * 4, foldgraph=[-4, -7, -4, -11])
def test_reducer_spellings(e):
    def scaled(old, new, scale=1):
        return old + new * scale

    reducers = max, functools.partial(min), operator.itemgetter(-1), scaled
    return [outcome(e.fold, Annotated[int, reducer], -7, -4) for reducer in reducers]


@differs(langgraph="coroutine", foldgraph=Raises("ValueError"))
def test_async_reducer(e):
    async def merge(current, more):
        return current + more

    value = e.fold(Annotated[list, merge], [1])
    value.close()
    return type(value).__name__


@differs(langgraph=["a", "a"], foldgraph=["a"])
def test_mutating_reducer_with_a_router(e):
    class State(TypedDict):
        log: Annotated[list, grow]

    return run(e.chain(State, a=mark("a")).add_conditional_edges("a", lambda s: END))["log"]


@differs(langgraph=Raises("ValueError"), foldgraph={"log": ["in", "a"]})
def test_reducer_declared_by_a_later_schema(e):
    class Plain(TypedDict):
        log: list

    def node(state: Log):
        return {"log": ["a"]}

    return run(e.chain(Plain, a=node), {"log": ["in"]})


@differs(langgraph=[-30, -30, 70], foldgraph=[70, 70, 70])
def test_default_of_a_reduced_field(e):
    class Model(pydantic.BaseModel):
        credits: Annotated[int, operator.add] = 100

    @dataclasses.dataclass
    class Data:
        credits: Annotated[int, operator.add] = 100

    cases = (Model, {}), (Data, {}), (Data, Data())
    return [run(e.chain(schema, a=write(credits=-30)), given)["credits"] for schema, given in cases]


@differs(langgraph={"seen": [1, 2]}, foldgraph={"ticket": 1, "seen": [1, 1]})
def test_default_factory(e):
    class State(pydantic.BaseModel):
        ticket: int = pydantic.Field(default_factory=iter(range(1, 9)).__next__)
        seen: Annotated[list, operator.add]

    def note(state):
        return {"seen": [state.ticket]}

    return run(e.chain(State, a=note, b=note), {})


@differs(langgraph=[{"n": "2"}, {"n": "x"}], foldgraph=[{"n": 2}, Raises("ValidationError")])
def test_pydantic_validates_writes(e):
    class State(pydantic.BaseModel):
        n: int = 0

    return [outcome(run, e.chain(State, a=write(n=value)), {}) for value in ("2", "x")]


@differs(langgraph=Raises("ValidationError"), foldgraph={"order_id": "7"})
def test_pydantic_alias(e):
    class State(pydantic.BaseModel):
        order_id: str = pydantic.Field(alias="orderId")

    return run(e.chain(State, a=write()), {"orderId": "7"})


@differs(langgraph=False, foldgraph=True)
def test_conflict_names_the_nodes(e):
    with pytest.raises(Exception, match="'key'") as caught:
        run(e.parallel(TypedDict("State", {"key": int}), web=write(key=1), db=write(key=2)), {})
    return "'db' and 'web'" in str(caught.value)


@differs(langgraph={"log": []}, foldgraph=Warned("unknown-key", {"log": []}))
def test_unknown_key(e):
    return run(e.chain(Log, a=write(logg=[1])))


@differs(langgraph=[["log"]], foldgraph=[["own"]])
def test_private_key_in_the_view_of_a_partial(e):
    def look(state: TypedDict("Private", {"own": int})):
        return {"log": [list(state)]}

    return run(e.chain(Log, a=lambda s: e.Command(update={"own": 1}), b=functools.partial(look)))[
        "log"
    ]


@differs(langgraph=[], foldgraph=[{"gate": None}])
def test_name_that_a_full_barrier_has(e):
    class State(TypedDict):
        gate: Annotated[str, e.channels.NamedBarrierValueAfterFinish(str, {"x"})]

    graph = e.chain(State, a=write(gate="x")).compile(e.Saver())
    graph.invoke({}, THREAD)
    return list(graph.stream({}, THREAD, stream_mode="values"))


# Control flow


@differs(langgraph=[["query"]], foldgraph=[["log", "query"]])
def test_router_without_annotation(e):
    class Narrow(TypedDict):
        query: str

    def search(state: Narrow):
        return {"query": "q"}

    seen = []
    run(e.chain(Log, a=search).add_conditional_edges("a", lambda s: seen.append(sorted(s)) or END))
    return seen


@differs(langgraph={"log": []}, foldgraph=Warned("unknown-target", {"log": []}))
def test_unknown_target(e):
    return run(e.chain(Log, a=lambda state: e.Command(goto="END")))


@differs(langgraph=Raises("KeyError"), foldgraph={"log": ["a"]})
def test_end_outside_the_path_map(e):
    return run(e.chain(Log, a=mark("a")).add_conditional_edges("a", lambda s: END, ["a"]))


@differs(langgraph=Raises("ValueError"), foldgraph={"log": ["a"]})
def test_two_lambda_routers(e):
    builder = e.chain(Log, a=mark("a")).add_conditional_edges("a", lambda s: END)
    return run(builder.add_conditional_edges("a", lambda s: END))


@differs(langgraph=Raises("ValueError"), foldgraph={"log": ["a", "b"]})
def test_join_before_its_nodes(e):
    return run(e.chain(Log, a=mark("a")).add_edge(["a"], "b").add_node("b", mark("b")))


@differs(langgraph={"log": ["a"]}, foldgraph=Raises("ValueError"))
def test_join_without_sources(e):
    return run(e.chain(Log, a=mark("a")).add_edge([], END))


@differs(langgraph=["b", "c", "z"], foldgraph=Warned("half-filled-join", ["b", "c"]))
def test_half_filled_join(e):
    builder = e.StateGraph(Log).add_conditional_edges(START, lambda s: "c" if s["log"] else "b")
    for name in "bcz":
        builder.add_node(name, mark(name))
    return e.started(builder.add_edge(["b", "c"], "z")).invoke({"log": []}, THREAD)["log"]


@differs(langgraph={"log": []}, foldgraph=Raises("InvalidUpdateError"))
def test_command_update_that_is_no_dict(e):
    return run(e.chain(Log, a=lambda state: e.Command(update="text")))


@differs(langgraph={"log": [1]}, foldgraph=Raises("InvalidUpdateError"))
def test_command_for_another_graph(e):
    return run(e.chain(Log, a=lambda state: e.Command(graph="other", update={"log": [1]})))


@differs(langgraph={"a": 1}, foldgraph={"b": 2})
def test_command_update_of_a_plain_dict(e):
    return run(e.chain(dict, a=lambda state: e.Command(update={"b": 2})), {"a": 1})


@differs(langgraph=Raises("TypeError"), foldgraph={"log": ["a"]})
def test_error_parameter_without_annotation(e):
    builder = e.StateGraph(Log).add_edge(START, "a")
    builder.add_node("a", lambda s: 1 / 0, error_handler=lambda s, error: {"log": [error.node]})
    return run(builder)


@differs(langgraph=None, foldgraph=Raises("ValueError"))
def test_node_builder_writes_to_an_unknown_channel(e):
    nodes = {"n": e.NodeBuilder().subscribe_only("a").write_to("b")}
    channels = {"a": e.EphemeralValue(int)}
    return e.Pregel(nodes=nodes, channels=channels, input_channels="a", output_channels="a").invoke(
        1
    )


@differs(langgraph=[{"log": []}, []], foldgraph=[Raises("TypeError"), Raises("ValueError")])
def test_unknown_run_option_and_stream_mode(e):
    graph = e.chain(Log, a=write()).compile()
    return [
        outcome(lambda: graph.invoke({"log": []}, recursion_limit=5)),
        outcome(lambda: list(graph.stream({"log": []}, stream_mode="update"))),
    ]


@differs(langgraph=[False, True, False], foldgraph=[True, False, True])
def test_default_retries(e):
    missing = requests.Response()
    missing.status_code = 404
    busy = httpx.HTTPStatusError("busy", request=None, response=httpx.Response(429))
    errors = [requests.Timeout(), requests.HTTPError(response=missing), busy]
    return [e.RetryPolicy().retry_on(error) for error in errors]


# Subgraphs


@differs(langgraph=[0, 0, "a"], foldgraph=Warned("state-echo", [0, 0, "a"]))
def test_subgraph_repeats_the_parents_items(e):
    return run(e.chain(Log, child=e.chain(Log, a=mark("a")).compile()), {"log": [0]})["log"]


@differs(langgraph=Raises("InvalidUpdateError"), foldgraph={"topic": "t", "a": 1, "b": 1})
def test_parallel_subgraphs_that_read_one_key(e):
    class State(TypedDict):
        topic: str
        a: int
        b: int

    children = {key: e.chain(State, w=write(**{key: 1})).compile() for key in "ab"}
    return run(e.parallel(State, **children), {"topic": "t"})


@differs(langgraph=1, foldgraph=2)
def test_several_parent_commands(e):
    def up(state):
        return e.Command(graph=e.Command.PARENT, update={"log": [1]})

    return len(run(e.chain(Log, child=e.parallel(Log, a=up, b=up).compile()))["log"])


@differs(langgraph=2, foldgraph=Warned("shared-memory", 2))
def test_parallel_calls_of_a_subgraph_that_remembers(e):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    child = e.chain(Log, a=lambda state: {"log": [barrier.wait()]}).compile(checkpointer=True)
    builder = e.StateGraph(Log).add_node("child", child)
    builder.add_conditional_edges(START, lambda state: [e.Send("child", {"log": []})] * 2)
    return len(e.started(builder).get_state(THREAD).values["log"])


@differs(langgraph=1, foldgraph=2)
def test_continuing_into_a_subgraph_that_remembers(e):
    calls = []
    child = e.chain(Log, a=lambda state: calls.append(1)).compile(checkpointer=True)
    graph = e.chain(Log, child=child).compile(e.Saver(), interrupt_before=["child"])
    for given in ({"log": []}, None) * 2:
        graph.invoke(given, THREAD)
    return len(calls)


@differs(langgraph=[], foldgraph=["yes"])
def test_answer_by_id_to_a_subgraph_that_stores_nothing(e):
    graph = e.started(e.chain(Log, child=e.chain(Log, a=e.ask).compile(checkpointer=False)))
    answer = {graph.get_state(THREAD).interrupts[0].id: "yes"}
    return graph.invoke(e.Command(resume=answer), THREAD)["log"]


@differs(langgraph=0, foldgraph=1)
def test_parent_command_beside_a_question(e):
    def up(state):
        return e.Command(graph=e.Command.PARENT, update={"log": [1]})

    graph = e.started(e.chain(Log, child=e.parallel(Log, a=e.ask, b=up).compile()))
    return len(graph.get_state(THREAD).interrupts)


@differs(langgraph=Raises("AttributeError"), foldgraph={"log": ["a"]})
def test_sync_durability_with_a_subgraph_that_stores_nothing(e):
    child = e.chain(Log, a=mark("a")).compile(checkpointer=False)
    graph = e.chain(Log, child=child).compile(e.Saver())
    return graph.invoke({"log": []}, THREAD, durability="sync")


@differs(langgraph=None, foldgraph=("a",))
def test_state_of_a_factorys_subgraph(e):
    graph = e.started(e.chain(Log, call=lambda state: run(e.chain(Log, a=e.ask))))
    inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state
    return inner and inner.next


@differs(langgraph=1, foldgraph=0)
def test_answered_question_at_a_subgraphs_breakpoint(e):
    child = e.chain(Log, a=e.ask, b=mark("b")).compile(interrupt_before=["b"])
    graph = e.started(e.chain(Log, child=child))
    graph.invoke(e.Command(resume="yes"), THREAD)
    return len(graph.get_state(THREAD).interrupts)


@differs(langgraph=1, foldgraph=2)
def test_task_events_of_a_subgraph_at_a_breakpoint(e):
    child = e.chain(Log, a=mark("a")).compile(interrupt_before=["a"])
    graph = e.chain(Log, child=child).compile(e.Saver())
    return len(list(graph.stream({"log": []}, THREAD, stream_mode="tasks")))


# Interrupts


@differs(langgraph=[Raises("UnboundLocalError"), []], foldgraph=[[None], [{}]])
def test_none_and_an_empty_dict_as_answers(e):
    def answer(value):
        return e.started(e.chain(Log, a=e.ask)).invoke(e.Command(resume=value), THREAD)["log"]

    return [outcome(answer, None), outcome(answer, {})]


@differs(langgraph=Raises("ZeroDivisionError"), foldgraph={"log": [3]})
def test_corrected_answer(e):
    graph = e.started(e.chain(Log, a=lambda state: {"log": [6 // e.interrupt("?")]}))
    outcome(graph.invoke, e.Command(resume=0), THREAD)
    return graph.invoke(e.Command(resume=2), THREAD)


@differs(langgraph=["yes", "yes"], foldgraph=[])
def test_none_after_a_bare_answer(e):
    graph = e.started(e.chain(Log, a=lambda s: {"log": [e.interrupt(1), e.interrupt(2)]}))
    graph.invoke(e.Command(resume="yes"), THREAD)
    return graph.invoke(None, THREAD)["log"]


@differs(langgraph=["B? to a", "A? to b"], foldgraph=["B? to b", "A? to a"])
def test_answers_after_a_deploy_that_reorders_interrupts(e):
    def asking(*questions):
        return e.chain(Log, a=lambda _: {"log": [f"{q} to {e.interrupt(q)}" for q in questions]})

    old = e.started(asking("A?", "B?"))
    old.invoke(e.Command(resume="a"), THREAD)
    return asking("B?", "A?").compile(old.checkpointer).invoke(e.Command(resume="b"), THREAD)["log"]


@differs(langgraph=[], foldgraph=Warned("unused-answer", []))
def test_answer_to_an_unknown_id(e):
    graph = e.started(e.chain(Log, a=e.ask))
    return graph.invoke(e.Command(resume={"0" * 32: "yes"}), THREAD)["log"]


@differs(langgraph=["a"], foldgraph=Raises("EmptyInputError"))
def test_answer_for_an_unknown_thread(e):
    graph = e.chain(Log, a=mark("a")).compile(e.Saver())
    return graph.invoke(e.Command(resume="yes"), THREAD)["log"]


@differs(langgraph=["b", "a"], foldgraph=["a", "b"])
def test_order_of_parallel_interrupts(e):
    def late(state):
        threading.Event().wait(0.1)
        e.interrupt("a")

    out = run(e.parallel(Log, a=late, b=lambda state: e.interrupt("b")))
    return [question.value for question in out["__interrupt__"]]


@differs(langgraph=["skipped"], foldgraph=Warned("swallowed-interrupt", ["skipped"]))
def test_swallowed_interrupt(e):
    def node(state):
        try:
            return e.ask(state)
        except Exception:
            return {"log": ["skipped"]}

    return run(e.chain(Log, a=node))["log"]


@differs(langgraph=[2, "a"], foldgraph=Warned("dropped-interrupt", ["a", 2, "a"]))
def test_new_input_on_a_paused_thread(e):
    return e.started(e.parallel(Log, a=mark("a"), b=e.ask)).invoke({"log": [2]}, THREAD)["log"]


@differs(langgraph=[{"a": None}], foldgraph=[])
def test_update_of_an_answered_node_that_fails(e):
    graph, chunks = e.started(e.chain(Log, a=lambda state: 1 / e.interrupt("?"))), []
    with pytest.raises(ZeroDivisionError):
        chunks.extend(graph.stream(e.Command(resume=0), THREAD))
    return chunks


@differs(langgraph=None, foldgraph="x")
def test_short_lived_value_in_an_unfinished_step(e):
    class State(Log):
        brief: Annotated[str, e.EphemeralValue]

    graph = e.parallel(State, a=mark("a"), b=e.ask).compile(e.Saver())
    graph.invoke({"brief": "x"}, THREAD)
    return graph.get_state(THREAD).values.get("brief")


@differs(langgraph=True, foldgraph=False)
def test_handled_node_beside_a_question(e):
    builder = e.chain(Log, b=e.ask).add_edge(START, "a")
    graph = e.started(builder.add_node("a", lambda state: 1 / 0, error_handler=mark("handler")))
    return "a" in graph.get_state(THREAD).next


# Edits and time travel


@differs(langgraph=(), foldgraph=("b",))
def test_edit_after_a_goto(e):
    builder = e.chain(Log, a=lambda state: e.Command(goto="b")).add_node("b", mark("b"))
    graph = e.started(builder, interrupt_before=["b"])
    graph.update_state(THREAD, {"log": ["edit"]})
    return graph.get_state(THREAD).next


@differs(langgraph=("w", "w"), foldgraph=("z",))
def test_edit_after_sends(e):
    builder = e.chain(Log, a=mark("a")).add_sequence([("w", mark("w")), ("z", mark("z"))])
    builder.add_conditional_edges("a", lambda state: [e.Send("w", 1), e.Send("w", 2)])
    graph = e.started(builder, interrupt_before=["z"])
    graph.update_state(THREAD, {"log": ["edit"]})
    return graph.get_state(THREAD).next


@differs(langgraph=[], foldgraph=["first", "second"])
def test_edit_between_two_interrupts(e):
    graph = e.started(e.chain(Log, a=lambda _: {"log": [e.interrupt("1?"), e.interrupt("2?")]}))
    graph.invoke(e.Command(resume="first"), THREAD)
    graph.update_state(THREAD, {"log": []})
    return graph.invoke(e.Command(resume="second"), THREAD)["log"]


@differs(langgraph="secret", foldgraph="redacted")
def test_edit_with_the_answer_to_a_subgraph(e):
    class State(TypedDict):
        note: str

    child = e.chain(State, asks=lambda _: e.interrupt("?") and None).compile()
    graph = e.chain(State, child=child).compile(e.Saver())
    graph.invoke({"note": "secret"}, THREAD)
    return graph.invoke(e.Command(update={"note": "redacted"}, resume="yes"), THREAD)["note"]


@differs(langgraph=["edit"], foldgraph=["a", "edit"])
def test_edit_as_a_pending_node(e):
    graph = e.started(e.parallel(Log, a=mark("a"), b=e.ask))
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="b")
    return graph.get_state(THREAD).values["log"]


@differs(langgraph=("b", "d"), foldgraph=("b",))
def test_edit_while_a_deferred_node_is_due(e):
    builder = e.chain(Log, a=mark("a"), b=mark("b")).add_node("d", e.ask, defer=True)
    graph = e.started(builder.add_edge("b", "d"))
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="a")
    return graph.get_state(THREAD).next


@differs(langgraph={}, foldgraph={"hidden": 1})
def test_edit_as_start_outside_the_input_schema(e):
    class State(TypedDict):
        given: int
        hidden: int

    builder = e.StateGraph(State, input_schema=TypedDict("Input", {"given": int}))
    graph = builder.add_node("a", write()).add_edge(START, "a").compile(e.Saver())
    graph.update_state(THREAD, {"hidden": 1})
    return graph.get_state(THREAD).values


@differs(langgraph=("d",), foldgraph=())
def test_edit_as_a_deferred_node(e):
    graph = e.started(e.chain(Log, a=mark("a")).add_node("d", e.ask, defer=True).add_edge("a", "d"))
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="d")
    return graph.get_state(THREAD).next


@differs(langgraph=["a"], foldgraph=Raises("InvalidUpdateError"))
def test_copy_with_a_dict_of_values(e):
    graph = e.started(e.chain(Log, a=mark("a")))
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="__copy__")
    return graph.get_state(THREAD).values["log"]


@differs(langgraph=["a"], foldgraph=[])
def test_clearing_an_old_checkpoint(e):
    graph = e.started(e.chain(Log, a=mark("a")))
    graph.update_state(graph.get_state(THREAD).parent_config, None, as_node=END)
    return graph.get_state(THREAD).values["log"]


@differs(langgraph=True, foldgraph=False)
def test_remaining_steps_in_an_edit(e):
    schema, seen = TypedDict("State", {"log": list, "left": e.RemainingSteps}), []
    builder = e.chain(schema, a=write())
    graph = e.started(builder.add_conditional_edges("a", lambda s: seen.append(s["left"]) or END))
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="a")
    return seen[-1] == 2


@differs(langgraph=Raises("EmptyInputError"), foldgraph={"log": []})
def test_thread_of_empty_edits(e):
    graph = e.chain(Log, a=mark("a")).compile(e.Saver())
    graph.update_state(THREAD, None, as_node="a")
    return graph.invoke(None, THREAD)


@differs(langgraph=["a"], foldgraph=["a", "b"])
def test_command_goto_on_a_step_that_pauses_again(e):
    graph = e.started(e.chain(Log, a=e.ask).add_node("b", e.ask))
    graph.invoke(e.Command(goto="b"), THREAD)
    return [task.name for task in graph.get_state(THREAD).tasks]


@differs(langgraph=["edit"], foldgraph=[])
def test_command_update_on_a_paused_step_in_history(e):
    graph = e.started(e.chain(Log, a=e.ask))
    paused = graph.get_state(THREAD).config
    graph.invoke(e.Command(update={"log": ["edit"]}), THREAD)
    return graph.get_state(paused).values["log"]


@differs(langgraph=0, foldgraph=1)
def test_command_update_on_a_finished_thread(e):
    graph = e.started(e.chain(Log, a=mark("a")))
    before = len(list(graph.get_state_history(THREAD)))
    graph.invoke(e.Command(update={"log": ["edit"]}), THREAD)
    return len(list(graph.get_state_history(THREAD))) - before


@differs(langgraph=["in", "in", "a"], foldgraph=["in", "a"])
def test_command_update_on_an_empty_thread(e):
    graph = e.chain(Log, a=mark("a")).compile(e.Saver())
    return graph.invoke(e.Command(update={"log": ["in"]}), THREAD)["log"]


@differs(langgraph=["a"], foldgraph=["a", "d"])
def test_goto_a_deferred_node_on_a_finished_thread(e):
    graph = e.started(e.chain(Log, a=mark("a")).add_node("d", mark("d"), defer=True))
    return graph.invoke(e.Command(goto="d"), THREAD)["log"]


@differs(langgraph=False, foldgraph=True)
def test_answering_an_old_checkpoint_forks(e):
    graph = e.started(e.chain(Log, a=e.ask))
    paused = graph.get_state(THREAD).config
    graph.invoke(e.Command(resume="first"), THREAD)
    graph.invoke(e.Command(resume="second"), paused)
    return "fork" in [each.metadata["source"] for each in graph.get_state_history(THREAD)]


@differs(langgraph=["loop"], foldgraph=["loop", "fork"])
def test_replay_with_durability_exit(e):
    graph = e.started(e.chain(Log, a=mark("a")))
    earlier = list(graph.get_state_history(THREAD))
    graph.invoke(None, earlier[1].config, durability="exit")
    return [each.metadata["source"] for each in graph.get_state_history(THREAD)][: -len(earlier)]


@differs(langgraph={"log": [1, "a"]}, foldgraph=Raises("EmptyInputError"))
def test_unknown_checkpoint_id(e):
    config = {
        "configurable": {"thread_id": "t", "checkpoint_id": "1f0c0000-0000-6000-8000-" + "0" * 12}
    }
    return e.started(e.chain(Log, a=mark("a"))).invoke({"log": [1]}, config)


@differs(langgraph=[None], foldgraph=[{"log": ["handler"]}])
def test_result_of_a_handler_in_history(e):
    builder = e.StateGraph(Log).add_edge(START, "a")
    builder.add_node("a", lambda state: 1 / 0, error_handler=mark("handler"))
    history = e.started(builder).get_state_history(THREAD)
    return [task.result or None for each in history for task in each.tasks if task.name == "a"]


# Durability


@differs(langgraph="async", foldgraph="sync")
def test_default_durability(e):
    started, overlapped = threading.Event(), []

    class Slow(e.Saver):
        def put(self, config, checkpoint, metadata, new_versions):
            if metadata["step"] == 1:
                overlapped.append(started.wait(0.2))
            return super().put(config, checkpoint, metadata, new_versions)

    e.chain(Log, a=write(), b=lambda s: started.set()).compile(Slow()).invoke({"log": []}, THREAD)
    return {(True,): "async", (False,): "sync"}[tuple(overlapped)]


@differs(langgraph=["success"] * 2, foldgraph=[Raises("ThreadConflictError"), "success"])
def test_overlapping_runs(e):
    return overlapping(e, mark("a"), {"log": [1]}, {"log": [2]})


@differs(langgraph=["success"] * 2, foldgraph=["success", Raises("ThreadConflictError")])
def test_answer_while_another_run_is_working(e):
    return overlapping(e, e.ask, e.Command(resume="yes"), e.Command(resume="yes"))


@differs(langgraph=Raises("TypeError"), foldgraph={"log": ["a"]})
def test_thread_after_rejected_input(e):
    graph = e.started(e.chain(Log, a=mark("a")))
    outcome(graph.invoke, {"log": "text"}, THREAD)
    return graph.get_state(THREAD).values


@differs(langgraph=Raises("InvalidUpdateError"), foldgraph={"key": 0})
def test_thread_after_a_write_conflict(e):
    builder = e.parallel(TypedDict("State", {"key": int}), a=write(key=1), b=write(key=2))
    graph = builder.compile(e.Saver())
    outcome(graph.invoke, {"key": 0}, THREAD)
    return graph.get_state(THREAD).values


@differs(langgraph=["a"], foldgraph=["a", "b"])
def test_resume_after_a_failed_router(e):
    builder = e.chain(Log, a=mark("a")).add_node("b", mark("b"))
    graph = builder.add_conditional_edges("a", flaky(lambda s: "b", OSError())).compile(e.Saver())
    outcome(graph.invoke, {"log": []}, THREAD)
    return graph.invoke(None, THREAD)["log"]


@differs(langgraph=([1], []), foldgraph=([1], [1]))
def test_edit_in_place_and_the_stored_state(e):
    class State(TypedDict):
        cart: list

    graph = e.chain(State, a=lambda state: state["cart"].append(1)).compile(e.Saver())
    out = graph.invoke({"cart": []}, THREAD, durability="sync")
    return out["cart"], graph.get_state(THREAD).values["cart"]


@differs(langgraph=["one"], foldgraph=["one", "two"])
def test_run_id_that_is_used_again(e):
    graph = e.chain(e.MessagesState, a=write()).compile(e.Saver())
    config = {"configurable": {"thread_id": "t", "run_id": "0" * 32}}
    graph.invoke({"messages": ["one"]}, config)
    return [each.content for each in graph.invoke({"messages": ["two"]}, config)["messages"]]


@differs(langgraph={"new": 1}, foldgraph=Warned("stored-key-unknown", {"new": 1}))
def test_stored_key_that_is_gone(e):
    saver = e.started(e.chain(Log, a=mark("a"))).checkpointer
    graph = e.chain(TypedDict("New", {"new": int}), a=write()).compile(saver)
    return graph.invoke({"new": 1}, THREAD)


@differs(langgraph={"log": []}, foldgraph=Raises("ValueError"))
def test_paused_node_that_is_gone(e):
    saver = e.started(e.chain(Log, old=e.ask)).checkpointer
    return e.chain(Log, new=e.ask).compile(saver).invoke(e.Command(resume="yes"), THREAD)
