"""The findings that come of a graph's shape, each beside the correct graphs that resemble it."""

import dataclasses
import enum
import operator
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

from foldgraph.channels import AnyValue
from foldgraph.errors import GraphRecursionError, InvalidUpdateError
from foldgraph.func import entrypoint
from foldgraph.graph import END, START, StateGraph, add_messages
from foldgraph.types import Command, Overwrite, Send, interrupt

opaque = eval("lambda state: {}")


class State(TypedDict, total=False):
    n: int
    out: str
    found: list[str]
    log: Annotated[list, operator.add]
    last: Annotated[str, AnyValue]


class Input(TypedDict):
    n: int


def build(edges, schema=State, input_schema=None, **nodes):
    """A builder with edges such as ">a a>b a+b>c". Nodes that are not given do nothing."""
    builder = StateGraph(schema, input_schema=input_schema)
    pairs = [edge.split(">") for edge in edges.split()]
    named = [name for source, end in pairs for name in (*source.split("+"), end) if name]
    for name in dict.fromkeys([*named, *nodes]):
        node = nodes.get(name, lambda state: None)
        node, options = node if isinstance(node, tuple) else (node, {})
        builder.add_node(name, node, **options)
    for source, end in pairs:
        builder.add_edge(source.split("+") if "+" in source else source or START, end)
    return builder


def found(graph):
    return [(each.name, each.node, each.key) for each in graph.check().findings]


def out(state):
    return {"out": "x"}


def fan_out(state):
    return [Send("w", {"item": item}) for item in range(state["n"])]


class TestWriteConflict:
    @pytest.mark.parametrize("edges", [">a >b", ">x >y x>a y>b", ">x >y x+y>a x+y>b"])
    def test_nodes_of_one_step(self, edges):
        graph = build(edges, a=out, b=out).compile()
        assert found(graph) == [("write-conflict", "b", "out")]
        with pytest.raises(InvalidUpdateError):
            graph.invoke({})

    def test_a_router_that_picks_both(self):
        builder = build(">x", a=out, b=out)
        builder.add_conditional_edges("x", lambda state: ["a", "b"] if state["n"] else "a")
        assert found(builder) == [("write-conflict", "b", "out")]

    def test_handling_errors_does_not_hide_it(self):
        def careful(state):
            try:
                return {"out": str(1 / state["n"])}
            except ZeroDivisionError:
                return {}

        assert found(build(">a >b", a=careful, b=careful)) == [("write-conflict", "b", "out")]

    def test_returning_the_whole_state(self):
        def whole(state):
            return {**state, "log": [state["n"]]}

        (finding,) = build(">a >b", a=whole, b=whole).check().findings
        assert finding.key == "n"
        assert "returns its whole state" in finding.message

    def test_sends(self):
        def appending(state):
            sends = []
            for item in range(state["n"]):
                sends.append(Send("w", item))
            return sends

        for router in (fan_out, appending, lambda state: [Send("w", 1), Send("w", 2)]):
            graph = build("", w=out).add_conditional_edges(START, router).compile()
            assert found(graph) == [("write-conflict", "w", "out")]
            with pytest.raises(InvalidUpdateError):
                graph.invoke({"n": 2})

    def test_subgraphs_conflict_only_on_what_they_write(self):
        writing, idle = build(">c", c=out).compile(), build(">c").compile()
        assert found(build(">a >b", a=writing, b=writing)) == [("write-conflict", "b", "out")]
        assert found(build(">a >b", a=writing, b=idle)) == []

    @pytest.mark.parametrize(
        ("a", "b"),
        [
            (lambda s: {"log": [1], "last": ""}, lambda s: {"log": [2], "last": ""}),
            (lambda s: {"out": ""} if s["n"] else {}, lambda s: {} if s["n"] else {"out": ""}),
            (out, lambda s: {"out": Overwrite("")}),
            (out, (out, {"defer": True})),
            (out, opaque),
        ],
        ids=["channels", "exclusive", "overwrite", "deferred", "opaque"],
    )
    def test_parallel_nodes_that_agree(self, a, b):
        graph = build(">a >b", a=a, b=b).compile()
        assert found(graph) == []
        graph.invoke({"n": 1})

    def test_exclusive_branches_and_single_sends(self):
        def first_only(state):
            sends = []
            for item in range(state["n"]):
                sends.append(Send("a", item))
                break
            return sends

        for router in (
            lambda state: "a" if state["n"] else "b",
            lambda state: ["a" if state["n"] else "b"],
            lambda state: [name for name in ("a", "b") if name == state["out"]],
            lambda state: [Send("a", 1)],
            lambda state: [Send("a", item) for item in range(state["n"])][:1],
            lambda state: [Send("a", item) for item in state["found"][:1]],
            lambda state: [Send("a", item) for item in state["found"] if item == state["n"]],
            first_only,
        ):
            builder = build("", a=out, b=out).add_conditional_edges(START, router, ["a", "b"])
            assert found(builder) == []


class TestReads:
    def test_the_input_of_a_send_target_is_not_the_state(self):
        def worker(state):
            state["out"] = state["item"]

        def generated(state):
            yield Send("w", {"item": 1})

        for router in (
            fan_out,
            opaque,
            lambda state: list(generated(state)),
            lambda state: state["out"].to_sends(),
            lambda state: list(map(lambda item: Send("w", item), state["found"])),  # noqa: C417
        ):
            for path_map in (None, ["w"]):
                builder = build("", w=worker).add_conditional_edges(START, router, path_map)
                assert found(builder) == []

    def test_a_key_that_no_send_passes(self):
        def worker(state):
            return {"log": [state["item"], state["n"], state["itme"], state.get("optional")]}

        assert found(build("", w=worker).add_conditional_edges(START, fan_out)) == [
            ("hidden-key", "w", "n"),
            ("unknown-read", "w", "itme"),
        ]

    def test_a_node_that_a_computed_name_picks_is_given_the_state(self):
        builder = build("", a=lambda state: {"n": state["nn"]})
        builder.add_conditional_edges(START, lambda state: state["out"].strip(), ["a"])
        assert found(builder) == [("unknown-read", "a", "nn")]

    def test_a_router_sees_the_state_and_its_nodes_result(self):
        def narrow(state: Input):
            return {"verdict": END}

        builder = build(">a", a=narrow)
        builder.add_conditional_edges("a", lambda state: state.get("out") or state["verdict"])
        assert found(builder) == []

    def test_an_annotated_router_does_not(self):
        def route(state: Input):
            return state["out"]

        builder = build(">a").add_conditional_edges("a", route)
        assert found(builder) == [("hidden-key", "a", "out")]

    def test_a_shared_helper_may_get_what_only_some_see(self):
        def label(state):
            return {"log": [state.get("out")]}

        def narrow(state: Input):
            return label(state)

        assert found(build(">a a>b", a=label, b=narrow)) == []

    def test_a_plain_dict_has_every_key(self):
        def node(state):
            state["seen"] = state["anything"]
            return {"else": 1}

        report = build(">a", dict, a=node).check()
        assert (report.findings, report.keys) == ((), ())

    def test_an_alias_may_be_written(self):
        class Aliased(BaseModel):
            user_id: int = Field(0, alias="userId")

        report = build(">a", Aliased, a=lambda state: {"userId": state.user_id}).check()
        assert (report.findings, report.keys[0].writers) == ((), ("a",))

    def test_a_router_cannot_write(self):
        def route(state):
            state["n"] += 1
            return END if state["n"] > 3 else "a"

        assert found(build(">a").add_conditional_edges("a", route)) == [("in-place-edit", "a", "n")]


class TestNeverWritten:
    @staticmethod
    def reader(state):
        return {"log": [state["out"]]}

    def test_a_key_outside_the_input(self):
        assert found(build(">a", State, Input, a=self.reader)) == [("never-written", "a", "out")]

    def test_the_caller_may_pass_any_key_of_the_input(self):
        assert found(build(">a", a=self.reader)) == []

    @pytest.mark.parametrize("other", [out, opaque, lambda state: {"n": interrupt("edit me")}])
    def test_someone_may_write_it(self, other):
        assert found(build(">b b>a", State, Input, a=self.reader, b=other)) == []

    def test_a_default(self):
        @dataclasses.dataclass
        class Settings:
            n: int
            out: str = ""

        assert found(build(">a", Settings, Input, a=lambda state: {"n": len(state.out)})) == []


class TestOverwrittenList:
    @staticmethod
    def search(state):
        return {"found": ["x"]}

    def test_one_after_the_other(self):
        builder = build(">a a>x x>b", a=self.search, b=self.search)
        assert found(builder) == [("overwritten-list", "b", "found")]

    def test_read_in_between(self):
        for between in (lambda state: {"n": len(state["found"])}, opaque):
            assert found(build(">a a>x x>b", a=self.search, x=between, b=self.search)) == []

    def test_extended_or_reset(self):
        for second in (lambda s: {"found": [*s["found"], "y"]}, lambda s: {"found": []}):
            assert found(build(">a a>b", a=self.search, b=second)) == []

    def test_a_fallback(self):
        builder = build(">a", a=self.search, b=self.search)
        assert found(builder.add_conditional_edges("a", lambda s: "b" if s["n"] else END)) == []


class TestReducers:
    @staticmethod
    def check(reducer, kind=list):
        return found(build(">a", TypedDict("Reduced", {"key": Annotated[kind, reducer]})))

    def test_mutating(self):
        def extend(left, right):
            left = left or []
            left.extend(right)
            return left

        def add(left, right):
            left += right
            return left

        for reducer in (extend, add, operator.iadd):
            assert self.check(reducer) == [("mutating-reducer", None, "key")]
        assert self.check(add, int) == self.check(operator.iadd, int) == []

    def test_pure(self):
        def copying(left, right):
            left = list(left) if left else []
            left.extend(right)
            return left

        for reducer in (copying, operator.add, add_messages, lambda a, b: sorted({*a, *b}), max):
            assert self.check(reducer) == []


class Choice(enum.Enum):
    MORE = 1
    DONE = 2


class TestTargets:
    def test_without_a_map(self):
        table = {"x": "a", "y": "bb"}
        builder = build(">a").add_conditional_edges("a", lambda s: table.get(s["out"], END))
        assert found(builder) == [("unknown-target", "a", "bb")]

    def test_with_a_map(self):
        def route(state):
            return Choice.MORE if state["n"] else Choice.DONE

        both = {Choice.MORE: "a", Choice.DONE: END}
        assert found(build(">a").add_conditional_edges("a", route, both)) == []
        builder = build(">a").add_conditional_edges("a", route, {Choice.MORE: "a"})
        assert found(builder) == [("unknown-target", "a", "Choice.DONE")]

    def test_a_node_that_the_map_forgot(self):
        builder = build(">a a>b").add_conditional_edges(
            "b", lambda s: "a" if s["n"] else END, [END]
        )
        assert found(builder) == [("unknown-target", "b", "a")]

    def test_a_shared_router_needs_no_full_map_in_each_place(self):
        def route(state):
            return "retry" if state["n"] else "next"

        builder = build(">a", b=out).add_conditional_edges("a", route, {"next": "b"})
        assert found(builder.add_conditional_edges("b", route, {"retry": "a", "next": END})) == []

    def test_with_a_literal(self):
        def route(state) -> Literal["a", "__end__"]:
            return "again" if state["n"] else END

        builder = build(">a").add_conditional_edges("a", route)
        assert found(builder) == [("unknown-target", "a", "again")]

    def test_with_booleans(self):
        builder = build(">a")
        builder.add_conditional_edges("a", lambda state: state["n"] > 3, {True: END, False: "a"})
        assert found(builder) == []

    def test_the_parent_graph_is_judged_by_its_own_names(self):
        def hand_off(state):
            return Command(graph=Command.PARENT, goto="b", update={"out": ""})

        child = build(">c", Input, c=hand_off).compile()
        assert found(child) == []
        for node in (child, lambda state: child.invoke({"n": 1})):
            assert found(build(">a", a=node, b=out)) == []
            assert set(found(build(">a", Input, a=node))) == {
                ("unknown-key", "a", "out"),
                ("unknown-target", "a", "b"),
            }

    def test_goto_beside_an_edge(self):
        def jump(state):
            return Command(goto="c")

        assert found(build(">a a>b", a=jump, c=out)) == [("goto-beside-edge", "a", None)]
        assert found(build(">a a>c", a=jump)) == []
        assert found(build(">a", a=jump, c=out).add_edge("a", END)) == []


class TestUnreachable:
    def test_the_first_of_a_chain_stands_for_it(self):
        (finding,) = build(">a c>d b>c").check().findings
        assert (finding.name, finding.node) == ("unreachable-node", "b")
        assert "'c' and 'd'" in finding.message

    def test_anything_unknown_may_lead_there(self):
        assert found(build(">a", a=opaque, b=out)) == []
        assert found(build(">a", a=lambda state: Command(goto=state["out"]), b=out)) == []
        assert found(build(">a", b=out).add_conditional_edges("a", lambda s: s["out"])) == []

    def test_a_declaration_is_trusted(self):
        builder = build(">a", b=out, c=out).add_conditional_edges("a", lambda s: s["out"], ["b"])
        assert found(builder) == [("unreachable-node", "c", None)]

    def test_an_error_handler_leads_there_and_is_checked(self):
        def recover(state, error):
            return Command(goto="b", update={"why": ""})

        (finding,) = build(">a", a=(out, {"error_handler": recover}), b=out).check().findings
        assert finding.message.startswith("The error handler of 'a' writes 'why'")


class TestEndlessCycle:
    def test_edges_alone(self):
        assert found(build(">a a>b b>a")) == [("endless-cycle", "b", None)]

    def test_an_edge_beside_the_way_out(self):
        graph = build(">a a>b b>a").add_conditional_edges("b", lambda state: END).compile()
        (finding,) = graph.check().findings
        assert "Remove the edge from 'b' to 'a'" in finding.message
        with pytest.raises(GraphRecursionError):
            graph.invoke({}, {"recursion_limit": 9})

    def test_a_router_that_only_goes_back(self):
        builder = build(">a a>b").add_conditional_edges("b", lambda s: "a" if s["n"] else "b")
        assert [name for name, _, _ in found(builder)] == ["endless-cycle"]

    def test_ways_out(self):
        def give_up(state):
            if state["n"] > 3:
                raise TimeoutError

        def leave(state):
            return Command(graph=Command.PARENT) if state["n"] else None

        for node in (lambda state: {"out": interrupt("next?")}, give_up, leave, opaque):
            assert found(build(">a a>b b>a", b=node)) == []
        assert found(build(">a a>b b>a").compile(interrupt_before=["b"])) == []

    def test_a_flag_that_changes(self):
        flags = {"done": False}

        def work(state):
            flags["done"] = True

        builder = build(">a", a=work)
        assert (
            found(builder.add_conditional_edges("a", lambda s: END if flags["done"] else "a")) == []
        )


class TestUnevenMerge:
    def test_it_runs_twice(self):
        graph = build(">a >b b>c a>m c>m m>z", m=lambda state: {"log": ["m"]}).compile()
        (finding,) = graph.check().findings
        assert (finding.name, finding.node) == ("uneven-merge", "m")
        assert "add_edge(['a', 'c'], 'm')" in finding.message
        assert graph.invoke({})["log"] == ["m", "m"]

    @pytest.mark.parametrize(
        ("edges", "defer"),
        [(">a >b a>m b>m", False), (">a >b b>c a+c>m", False), (">a >b b>c a>m c>m", True)],
    )
    def test_it_runs_once(self, edges, defer):
        graph = build(edges, m=(lambda state: {"log": ["m"]}, {"defer": defer})).compile()
        assert found(graph) == []
        assert graph.invoke({})["log"] == ["m"]

    def test_exclusive_branches(self):
        builder = build("b>c a>m c>m").add_conditional_edges(
            START, lambda s: "a" if s["n"] else "b"
        )
        assert found(builder) == []


class TestReport:
    def test_the_table_of_keys(self):
        builder = build(">a a>b", a=lambda s: {"log": [s["n"]]}, b=opaque)
        report = builder.add_conditional_edges("a", lambda s: s["out"]).check()
        rows = [(k.key, k.type, k.reducer, k.readers, k.writers) for k in report.keys]
        assert rows == [
            ("n", "int", None, ("a",), ()),
            ("out", "str", None, ("a",), ()),
            ("found", "list[str]", None, (), ()),
            ("log", "list", "operator.add", (), ("a",)),
            ("last", "str", "AnyValue", (), ()),
        ]
        assert report.unknown_readers == report.unknown_writers == ("b",)

    def test_subgraphs_are_checked_once(self):
        inner = build(">c", c=lambda state: {"oot": 1}).compile()
        middle = build(">b", b=lambda state: inner.invoke(state)).compile()
        report = build(">a a>z", a=middle, z=inner).check()
        assert [(each.subgraph, each.node) for each in report.findings] == [("a/b", "c")]
        assert {key.subgraph for key in report.keys} == {"", "a", "a/b"}

    def test_an_entrypoint_is_checked_for_the_graphs_it_calls(self):
        inner = build(">c", c=lambda state: {"oot": 1}).compile()

        @entrypoint()
        def flow(given):
            return {"anything": inner.invoke(given["x"])}

        assert found(flow) == [("unknown-key", "c", "oot")]

    def test_silencing(self):
        builder = build(">a", a=build(">c", c=lambda state: {"oot": 1}).compile())
        assert not builder.check().ok
        assert builder.compile(ignore=["unknown-key"]).check().ok
        assert builder.compile().check(ignore=["unknown-key"]).ok
        assert build(">a", a=lambda s: {"oot": 1}).check().ok  # foldgraph: ignore[unknown-key]
        assert not build(">a", a=lambda s: {"oot": 1}).check().ok  # foldgraph: ignore[hidden-key]
        with pytest.raises(ValueError, match="did you mean 'unknown-key'"):
            builder.compile().check(ignore=["unknown-keys"])
