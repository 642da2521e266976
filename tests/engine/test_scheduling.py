from typing import TypedDict

import pytest

from foldgraph.errors import EmptyInputError, InvalidUpdateError
from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Command, Send
from tests.support import Log, chain, mark, parallel, raises, single


def graph_of(*edges, defer=(), **nodes):
    """A graph from edges such as "a>b" or the join "a+b>c"; "^" is START."""
    builder = StateGraph(Log)
    for name in sorted(set("".join(edges)) - set("^+>") | set(nodes)):
        builder.add_node(name, nodes.get(name) or mark(name), defer=name in defer)
    for edge in edges:
        sources, target = edge.replace("^", START).split(">")
        builder.add_edge(sources.split("+") if "+" in sources else sources, target)
    return builder


def steps(api, builder):
    logs = [each["log"] for each in api.stream(builder, {"log": []}, stream_mode="values")]
    return ["".join(new[len(old) :]) for old, new in zip(logs, logs[1:], strict=False)]  # noqa: RUF007


def echo(arg):
    return {"log": [arg]}


def test_separate_edges_run_their_target_once_in_each_step_that_reaches_it(api):
    assert steps(api, graph_of("^>a", "^>b", "a>z", "b>z")) == ["ab", "z"]
    assert steps(api, graph_of("^>a", "^>b", "b>c", "a>z", "c>z")) == ["ab", "cz", "z"]


def test_a_join_waits_for_all_its_sources(api):
    assert steps(api, graph_of("^>a", "^>b", "b>c", "a+c>z")) == ["ab", "c", "z"]


def test_a_join_resets_after_it_fires(api):
    builder = graph_of("^>a", "^>b", "b>c", "a+c>z")
    builder.add_conditional_edges("z", lambda s: ["a", "b"] if len(s["log"]) < 5 else END)
    assert steps(api, builder) == ["ab", "c", "z"] * 2


def test_deferred_nodes_run_once_and_together_when_nothing_else_is_due(api):
    builder = graph_of("^>a", "^>y", "a>b", "a>z", "b>c", "b>z", defer="yz")
    assert steps(api, builder) == ["a", "b", "c", "yz"]


def test_sends_do_not_hold_a_deferred_node_back(api):
    builder = graph_of("^>a", "a>z", defer="z", w=echo)
    builder.add_conditional_edges("a", lambda state: Send("w", "1"))
    assert steps(api, builder) == ["a", "z1"]


def test_a_send_to_a_deferred_node_runs_at_once(api):
    builder = graph_of("^>a", "a>b", "b>c", defer="z", z=echo)
    builder.add_conditional_edges("a", lambda state: Send("z", "1"))
    assert steps(api, builder) == ["a", "b1", "c"]


def test_sends_fan_out_and_their_edge_fires_once(api):
    builder = graph_of("w>z", w=echo)
    builder.add_conditional_edges(START, lambda state: [Send("w", each) for each in "311"])
    assert steps(api, builder) == ["311", "z"]


def test_no_sends_end_the_branch(api):
    assert steps(api, graph_of("^>a", "w>z").add_conditional_edges("a", lambda s: [])) == ["a"]


def test_a_wide_fan_out_keeps_its_order(api):
    builder = graph_of(w=echo)
    builder.add_conditional_edges(START, lambda state: [Send("w", n) for n in range(500)])
    assert api.invoke(builder, {}) == {"log": list(range(500))}


@pytest.mark.parametrize(
    ("goto", "expected"),
    [("d", "bcd"), (END, "bc"), (["d", "b", END], "bcd"), (Send("w", "1"), "bc1"), ((), "bc")],
)
def test_goto_adds_to_edges_and_routers(api, goto, expected):
    def jump(state):
        return Command(update={"log": ["a"]}, goto=goto)

    builder = graph_of("^>a", "a>b", a=jump, c=None, d=None, w=echo)
    assert steps(api, builder.add_conditional_edges("a", lambda s: "c")) == ["a", expected]


def test_a_path_map_translates_any_value(api):
    builder = graph_of("^>a", b=None, c=None, w=echo)
    builder.add_conditional_edges(
        "a", lambda state: [None, 2, Send("w", "1")], {None: "b", 2: "c", 3: END}
    )
    assert steps(api, builder) == ["a", "bc1"]


def test_a_value_that_the_path_map_lacks_names_the_router_and_the_nearest_value():
    builder = graph_of("^>a", b=None).add_conditional_edges("a", lambda s: "retyr", {"retry": "b"})
    with raises(KeyError, "router of 'a'", "did you mean 'retry'?"):
        builder.compile().invoke({})


def test_a_router_that_returns_an_update_is_named():
    builder = graph_of("^>a", b=None).add_conditional_edges("a", lambda s: {"log": []}, ["b"])
    with raises(TypeError, "router of 'a'", "{'log': []}"):
        builder.compile().invoke({})


@pytest.mark.parametrize(
    ("choice", "kind"),
    [(None, ValueError), (START, ValueError), (Send(END, 1), InvalidUpdateError)],
)
def test_a_router_must_choose_something_that_can_run(choice, kind):
    with raises(kind, "router of 'a'", "END"):
        graph_of("^>a").add_conditional_edges("a", lambda state: choice).compile().invoke({})


def test_all_nodes_of_a_step_read_the_same_state(api):
    def count(state):
        return {"log": [len(state["log"])]}

    graph = parallel(Log, a=count, b=count, c=count)
    assert api.invoke(graph, {"log": ["in"]}, {"max_concurrency": 1})["log"] == ["in", 1, 1, 1]


def test_a_command_may_be_the_input(api):
    builder = graph_of("^>a", b=None)
    assert api.invoke(builder, Command(update={"log": ["in"]}, goto="b"))["log"] == ["in", "a", "b"]


def test_no_input_is_refused():
    with raises(EmptyInputError, "no checkpointer"):
        chain(Log, a=mark("a")).compile().invoke(None)


def test_an_async_node_needs_an_async_run():
    async def node(state):
        return {}

    with raises(TypeError, "'a'", "ainvoke"):
        single(Log, node).compile().invoke({})


def test_a_lambda_that_returns_a_coroutine_is_told_to_await_it(api):
    async def node(state):
        return {}

    with raises(InvalidUpdateError, "'a'", "async def"):
        api.invoke(single(Log, lambda state: node(state)), {})


class Secret(TypedDict, total=False):
    shown: int
    hidden: int


@pytest.mark.parametrize("options", [{}, {"interrupt_before": "*"}, {"interrupt_after": "*"}])
@pytest.mark.parametrize("given", [{}, {"hidden": 1}, {"shown": 1}])
def test_a_later_run_starts_as_the_first_did(given, options):
    def node(state, config):
        steps.append(config["metadata"]["langgraph_step"])

    builder = StateGraph(Secret, output_schema=TypedDict("Shown", {"shown": int}))
    graph, runs = builder.add_node(node).add_edge(START, "node").compile(), []
    for _ in range(2):
        steps = []
        runs.append((graph.invoke(given, **options), steps))
    result = given if "shown" in given else None
    assert runs == [(result, [] if "interrupt_before" in options else [1])] * 2
