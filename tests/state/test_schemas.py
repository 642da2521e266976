import dataclasses
import operator
import typing
from typing import Annotated, ClassVar, Generic, NotRequired, Required, TypedDict, TypeVar

import pydantic
import pytest
import typing_extensions

from foldgraph.errors import InvalidUpdateError
from foldgraph.graph import START, Annotation, StateGraph
from foldgraph.managed import IsLastStep, RemainingSteps
from foldgraph.types import Command
from tests.support import Log, chain, mark, parallel, raises, single, write

T = TypeVar("T")
Added = Annotated[list, operator.add]


class Inherited(Log):
    other: int


class Parametrised(TypedDict, Generic[T]):
    log: Annotated[list[T], operator.add]


class Specialised(Parametrised[str]):
    other: int


@dataclasses.dataclass
class Data:
    log: Added


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenData:
    limit: ClassVar[int] = 3
    _: dataclasses.KW_ONLY
    log: Added = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class GenericData(Generic[T]):
    log: Annotated[list[T], operator.add]


class Model(pydantic.BaseModel):
    log: Added


class GenericModel(pydantic.BaseModel, Generic[T]):
    log: Annotated[list[T], operator.add] = []


def declared(hint, **options):
    return typing_extensions.TypedDict("State", {"log": hint}, **options)


Alias = typing_extensions.TypeAliasType("Alias", Added)
GenericAlias = typing_extensions.TypeAliasType(
    "GenericAlias", Annotated[list[T], operator.add], type_params=(T,)
)

SPELLINGS = {
    "typing": Log,
    "typing_extensions": declared(Added),
    "total=False": declared(Added, total=False),
    "inherited": Inherited,
    "generic": Parametrised,
    "generic with argument": Parametrised[str],
    "generic parent": Specialised,
    "NotRequired outside": declared(NotRequired[Added]),
    "NotRequired inside": declared(Annotated[NotRequired[list], operator.add]),
    "Required": declared(Required[Added], total=False),
    "ReadOnly": declared(typing_extensions.ReadOnly[NotRequired[Added]]),
    "nullable outside": declared(Added | None),
    "nullable inside": declared(Annotated[list | None, operator.add]),
    "text before": declared(Annotated[list, "what ran", operator.add]),
    "text after": declared(Annotated[list, operator.add, "what ran"]),
    "Field after": declared(Annotated[list, operator.add, pydantic.Field(description="x")]),
    "Sequence": declared(Annotated[typing.Sequence[str], operator.add]),
    "type alias": declared(Alias),
    "generic type alias": declared(GenericAlias[str]),
    "dataclass": Data,
    "frozen dataclass": FrozenData,
    "generic dataclass": GenericData[str],
    "model": Model,
    "generic model": GenericModel[str],
    "Root": Annotation.Root({"log": Annotation(list, reducer=operator.add)}),
    "Root of hints": Annotation.Root({"log": Added}),
    "Annotation as metadata": declared(Annotated[list, Annotation(reducer=operator.add)]),
}


@pytest.mark.parametrize("schema", SPELLINGS.values(), ids=SPELLINGS)
def test_the_reducer_is_found_in_every_spelling(schema):
    graph = parallel(schema, a=mark("a"), b=mark("b")).compile()
    assert graph.invoke({"log": ["in"]}) == {"log": ["in", "a", "b"]}
    assert graph.invoke({}) == {"log": ["a", "b"]}


@pytest.mark.parametrize("schema", [Data, FrozenData, Model, GenericModel[str]])
def test_a_class_schema_gives_instances_and_takes_them(schema):
    seen = []
    graph = single(schema, seen.append).compile()
    assert graph.invoke(schema(log=["in"])) == {"log": ["in"]}
    assert seen == [schema(log=["in"])]
    assert type(seen[0]) is schema


def test_a_plain_dict_state_is_replaced_whole(api):
    graph = chain(dict, a=lambda state: {"b": state["a"] + 1}, b=lambda state: None)
    assert api.invoke(graph, {"a": 1}) == {"b": 2}


def test_parallel_writers_of_a_plain_dict_are_told_to_declare_keys():
    with raises(InvalidUpdateError, "'a' and 'b'", "TypedDict"):
        parallel(dict, a=write(x=1), b=write(y=1)).compile().invoke({})


def test_a_whole_state_may_have_a_reducer():
    assert chain(Added, a=lambda state: [len(state)]).compile().invoke(["in"]) == ["in", 1]


def test_a_default_is_made_anew_for_each_run():
    schema = Annotation.Root(
        {
            "calls": Annotation(int, reducer=operator.add, default=lambda: 10),
            "seen": Annotation(list, default=list),
        }
    )
    graph = single(schema, write(calls=1)).compile()
    first, second = graph.invoke({}), graph.invoke({})
    assert first == second == {"calls": 11, "seen": []}
    assert first["seen"] is not second["seen"]


def test_input_replaces_a_plain_default_and_is_folded_into_a_reduced_one():
    class State(TypedDict):
        plain: Annotated[int, Annotation(default=lambda: 10)]
        summed: Annotated[int, Annotation(reducer=operator.add, default=lambda: 10)]

    out = single(State, write()).compile().invoke({"plain": 1, "summed": 1})
    assert out == {"plain": 1, "summed": 11}


@pytest.mark.parametrize("default", [[], 0, "", False])
def test_a_default_that_is_no_factory_is_refused_with_the_fix(default):
    with raises(TypeError, f"default=lambda: {default!r}"):
        Annotation(list, default=default)


def test_a_dict_of_keys_is_pointed_to_annotation_root():
    with raises(TypeError, "Annotation.Root"):
        StateGraph({"log": list})


def test_a_dataclass_supplies_defaults_and_derived_fields():
    @dataclasses.dataclass
    class State:
        text: str
        times: int = 2
        loud: str = dataclasses.field(init=False)

        def __post_init__(self):
            self.loud = self.text.upper()

    graph = single(State, lambda state: {"text": state.loud * state.times}).compile()
    assert graph.invoke({"text": "a"}) == {"text": "AA"}


def test_a_dataclass_field_without_a_value_names_the_key_and_the_node():
    @dataclasses.dataclass
    class State:
        question: str
        answer: str

    with raises(TypeError, "'answer'", "'respond'"):
        chain(State, respond=write(answer="x")).compile().invoke({"question": "q"})


def test_none_is_a_value_and_no_write_is_no_result(api):
    class State(Log):
        value: int | None

    assert api.invoke(single(State, write(value=None)), {"value": 1}) == {"log": [], "value": None}
    assert api.invoke(single(State, write()), {}) is None


def test_keys_may_be_any_text():
    schema = Annotation.Root({"问题": str, "with space": int, "keys": list})
    given = {"问题": "?", "with space": 1, "keys": []}
    assert single(schema, lambda state: state).compile().invoke(given) == given


@pytest.mark.parametrize("result", ["text", 3, ["a"], {1, 2}])
def test_a_result_that_is_no_update_names_the_node(result):
    with raises(InvalidUpdateError, "'a'", repr(result), "dict"):
        single(Log, lambda state: result).compile().invoke({})


def test_input_that_is_no_update_is_refused():
    with raises(InvalidUpdateError, "input", "'hello'", "'log'"):
        single(Log, mark("a")).compile().invoke("hello")


def test_a_schema_without_keys_can_be_the_input_or_the_output():
    class Nothing(TypedDict):
        pass

    builder = StateGraph(Log, input_schema=Nothing).add_node("a", mark("a")).add_edge(START, "a")
    assert builder.compile().invoke({}) == {"log": ["a"]}
    builder = StateGraph(Log, output_schema=Nothing).add_node("a", mark("a")).add_edge(START, "a")
    assert builder.compile().invoke({}) is None


@pytest.mark.parametrize("base", [TypedDict, pydantic.BaseModel])
def test_managed_keys_count_down_and_stay_out_of_the_result(base):
    class State(base):
        log: Added
        left: RemainingSteps
        last: IsLastStep

    def node(state):
        state = dict(state)
        goto = [] if state["last"] else "a"
        return Command(update={"log": [(state["left"], state["last"])]}, goto=goto)

    out = single(State, node).compile().invoke({}, {"recursion_limit": 4})
    assert out == {"log": [(3, False), (2, False), (1, True)]}
