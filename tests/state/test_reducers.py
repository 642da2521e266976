import collections
import copy
import dataclasses
import functools
import operator
from typing import Annotated, Any, TypedDict

import pydantic
import pytest

from foldgraph import reducers
from foldgraph.errors import InvalidUpdateError
from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Command, Overwrite, Send
from tests.support import AT_ONCE, Log, chain, flaky, grow, mark, parallel, raises, single, write


def folded(hint, writes, arrange=chain):
    schema = TypedDict("State", {"key": hint})  # noqa: UP013 - the hint is a variable
    nodes = {f"n{at}": write(key=value) for at, value in enumerate(writes)}
    return arrange(schema, **nodes).compile().invoke({})["key"]


def window(current, more, size=3):
    return (current + more)[-size:]


class Joiner:
    def __call__(self, current, more):
        return f"{current}/{more}"

    def method(self, current, more):
        return f"{current}.{more}"


@dataclasses.dataclass
class Item:
    id: int
    text: str = ""


@dataclasses.dataclass(frozen=True)
class FrozenItem:
    tags: list


class Document(pydantic.BaseModel):
    text: str


class FrozenDocument(pydantic.BaseModel, frozen=True):
    metadata: dict


SPELLINGS = [
    (int, operator.add, [1, 2], 3),
    (str, operator.add, ["a", "b"], "ab"),
    (tuple[int, ...], operator.add, [(1,), (2,)], (1, 2)),
    (set[int], operator.or_, [{1}, {2}], {1, 2}),
    (set[int], set.union, [{1}, {2}], {1, 2}),
    (dict, operator.or_, [{"a": 1}, {"b": 2}], {"a": 1, "b": 2}),
    (collections.Counter, operator.add, [collections.Counter("a")] * 2, {"a": 2}),
    (list, lambda old, new: [*old, new], [1, 2], [1, 2]),
    (list | None, lambda old, new: [*old, new], ["ab", "c"], ["ab", "c"]),
    (int | None, operator.sub, [5, 2], 3),
    (Any, operator.sub, [5, 2], 3),
    (int, operator.sub, [5, 2], -7),
    (list, window, [[1, 2], [3, 4]], [2, 3, 4]),
    (list, functools.partial(window, size=1), [[1], [2]], [2]),
    (int, max, [-7, -4], -4),
    (int, min, [7, 4], 4),
    (str, functools.partial(min, key=len), ["abc", "z", "de"], "z"),
    (str, operator.itemgetter(-1), ["a", "b"], "b"),
    (str, operator.itemgetter(0), ["a", "b"], "a"),
    (str, Joiner(), ["a", "b"], "/a/b"),
    (str, Joiner().method, ["a", "b"], ".a.b"),
    (int, lambda *both: sum(both), [1, 2], 3),
]

READY = [
    (reducers.append, [1, [2, 3], (4, 5), "ab", None], [1, 2, 3, (4, 5), "ab", None]),
    (reducers.keep_last(2), [1, [2, 3], 4], [3, 4]),
    (reducers.append_unique, [[2, 1, 2], 1, 3], [2, 1, 3]),
    (reducers.append_unique, [{"a": [1]}, {"a": [1]}, {"a": (1,)}], [{"a": [1]}, {"a": (1,)}]),
    (reducers.append_unique, [Item(1), Item(1), Item(2)], [Item(1), Item(2)]),
    (reducers.append_unique, [Document(text="a"), Document(text="a")], [Document(text="a")]),
    (reducers.append_unique, [FrozenItem([1]), FrozenItem([1])], [FrozenItem([1])]),
    (reducers.append_unique, [FrozenDocument(metadata={})] * 2, [FrozenDocument(metadata={})]),
    (reducers.append_unique(key=str.lower), ["A", ["a", "b"]], ["A", "b"]),
    (reducers.append_unique(key="id"), [Item(0, "old"), Item(0, "new")], [Item(0, "old")]),
    (reducers.replace_by_id, [[Item(0), Item(1)], Item(0, "new")], [Item(0, "new"), Item(1)]),
    (reducers.replace_by_id(key="k"), [{"k": 1}, {"k": 1, "n": 2}], [{"k": 1, "n": 2}]),
    (reducers.merge_dicts, [{"a": {"x": 1}, "b": 1}, {"a": {"y": 2}}], {"a": {"y": 2}, "b": 1}),
    (reducers.deep_merge, [{"a": {"x": 1}}, {"a": {"y": 2}}], {"a": {"x": 1, "y": 2}}),
    (reducers.deep_merge, [{"a": {"x": 1}}, {"a": 0}, {"a": {"y": 2}}], {"a": {"y": 2}}),
]


@pytest.mark.parametrize("arrange", [chain, parallel])
@pytest.mark.parametrize(("kind", "reducer", "writes", "expected"), SPELLINGS)
def test_reducers_as_people_write_them(kind, reducer, writes, expected, arrange):
    assert folded(Annotated[kind, reducer], writes, arrange) == expected


@pytest.mark.parametrize(("reducer", "writes", "expected"), READY)
def test_ready_reducers_agree_in_any_use_and_edit_nothing(reducer, writes, expected):
    before = copy.deepcopy(writes)
    for kind in (type(expected), Any):
        for arrange in (chain, parallel):
            assert folded(Annotated[kind, reducer], writes, arrange) == expected
    assert functools.reduce(reducer, writes, None) == expected
    assert writes == before


def test_ready_reducers_explain_what_they_cannot_take():
    with raises(ValueError, "has no 'id'", "'key'", "'n0'"):
        folded(Annotated[list, reducers.replace_by_id], [{"name": "x"}])
    with raises(TypeError, "dict", "[1]"):
        folded(Annotated[dict, reducers.merge_dicts], [[1]])
    with raises(ValueError, "keep_last(10)"):
        reducers.keep_last(0)


def test_keep_last_without_its_count_is_refused_when_the_graph_is_built():
    with raises(ValueError, "'key'", "keep_last", "reducer(current, write)"):
        folded(Annotated[list, reducers.keep_last], [1])


def test_an_async_reducer_is_refused_when_the_graph_is_built():
    async def merge(current, more):
        return current + more

    with raises((TypeError, ValueError), "'key'", "async"):
        folded(Annotated[list, merge], [[1]])


def test_a_failing_reducer_names_the_key_and_the_writer(api):
    with raises(TypeError, "reducer of 'log'", "'b'", "step 2"):
        api.invoke(chain(Log, a=mark("a"), b=write(log="text")), {})


def test_writes_fold_by_node_name_and_then_in_sending_order(api):
    graph = parallel(Log, **{name: mark(name) for name in ("z", "n2", "B", "n10")})
    graph.add_node("A", lambda arg: {"log": [arg]})
    graph.add_conditional_edges(START, lambda state: [Send("A", 2), Send("A", 1)])
    assert api.invoke(graph, {}) == {"log": ["B", "n10", "n2", "z", 2, 1]}


def test_equal_writes_to_a_plain_key_conflict_and_the_error_gives_the_fix(api):
    class State(TypedDict):
        results: list[str]

    graph = parallel(State, web=write(results=[]), index=write(results=[]))
    fix = "Annotated[list[str], operator.add] in State (test_reducers.py:"
    with raises(InvalidUpdateError, "'index' and 'web' both wrote 'results' in step 1", fix):
        api.invoke(graph, {})


@pytest.mark.parametrize("forced", [Overwrite(["only"]), {"__overwrite__": ["only"]}])
@pytest.mark.parametrize("place", range(3))
def test_an_overwrite_beats_the_other_writes_of_its_step(forced, place):
    writes = [["a"], ["b"]]
    writes.insert(place, forced)
    assert folded(Annotated[list, operator.add], writes, parallel) == ["only"]


@pytest.mark.parametrize("hint", [Annotated[Any, operator.add], Annotated[int, max], int])
def test_an_overwrite_is_unwrapped_even_as_the_first_write(hint):
    assert folded(hint, [Overwrite(3)]) == 3


def test_two_overwrites_in_a_step_name_their_nodes():
    with raises(InvalidUpdateError, "'n0' and 'n2'", "Overwrite", "'key'"):
        folded(Annotated[list, operator.add], [Overwrite([]), [1], Overwrite([])], parallel)


class Growing(TypedDict):
    log: Annotated[list, grow]


def watched(builder, *sources):
    seen = []
    for source in sources:
        builder.add_conditional_edges(source, lambda s: seen.append(list(s["log"])) or END)
    return seen


def test_a_mutating_reducer_takes_each_write_once_with_routers(api):
    graph = chain(Growing, a=mark("a"), b=mark("b"))
    seen = watched(graph, START, "a", "a", "b")
    assert api.invoke(graph, {"log": ["in"]}) == {"log": ["in", "a", "b"]}
    assert seen == [["in"], ["in", "a"], ["in", "a"], ["in", "a", "b"]]


@pytest.mark.parametrize("schema", [Log, Growing])
def test_a_router_sees_its_own_nodes_write_and_never_a_siblings(api, schema):
    graph = parallel(schema, a=mark("a"), b=mark("b"))
    seen = watched(graph, "a", "b")
    assert api.invoke(graph, {"log": ["in"]}) == {"log": ["in", "a", "b"]}
    assert sorted(seen) == [["in", "a"], ["in", "b"]]


def test_a_reducer_that_edits_deep_inside_takes_each_write_once(api):
    def count(current, word):
        current.setdefault("counts", collections.Counter())[word] += 1
        return current

    class State(TypedDict):
        tally: Annotated[dict, count]

    graph = parallel(State, a=write(tally="x"), b=write(tally="x"))
    graph.add_conditional_edges("a", lambda state: END)
    assert api.invoke(graph, {"tally": "x"}) == {"tally": {"counts": {"x": 3}}}


def test_a_retry_after_a_failed_router_does_not_repeat_the_write(api):
    graph = single(Growing, mark("a"), retry_policy=AT_ONCE)
    graph.add_conditional_edges("a", flaky(lambda state: END, ConnectionError()))
    assert api.invoke(graph, {}) == {"log": ["a"]}


def test_a_handler_after_a_failed_router_does_not_see_the_write(api):
    graph = single(Growing, mark("a"), error_handler=lambda s: {"log": [len(s["log"])]})
    graph.add_conditional_edges("a", flaky(lambda state: END, ValueError()))
    assert api.invoke(graph, {}) == {"log": [0]}


def test_one_node_may_write_a_key_several_times():
    graph = single(Log, lambda state: [Command(update={"log": [1]}), {"log": [2]}]).compile()
    assert graph.invoke({}) == {"log": [1, 2]}


def test_two_schemas_may_not_give_one_key_different_reducers():
    with raises(ValueError, "Log", "Growing", "'log'"):
        StateGraph(Log, output_schema=Growing)
