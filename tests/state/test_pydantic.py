import functools
import itertools
import operator
from typing import Annotated, TypedDict

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import StateWarning
from foldgraph.graph import END, START, MessagesState, StateGraph, add_messages
from foldgraph.graph.message import AnyMessage
from foldgraph.types import Command, Overwrite, interrupt
from tests.support import chain, parallel, raises, single, write


class Order(BaseModel):
    quantity: int = 0
    note: str = ""


class Once(BaseModel):
    """Neither validator can take its own result."""

    tags: Annotated[list[str], BeforeValidator(lambda text: text.split(","))] = []
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)] = 0
    note: str = ""


def test_nodes_and_the_caller_get_validated_values(api):
    graph = chain(Order, a=write(quantity="3"), b=lambda state: {"note": repr(state.quantity)})
    assert api.invoke(graph, {"quantity": "1"}) == {"quantity": 3, "note": "3"}


def test_the_last_write_is_validated_and_blamed_on_its_node(api):
    graph = parallel(Order, good=write(note="fine"), bad=write(quantity="lots"))
    with raises(ValidationError, "Order", "what 'bad' wrote to 'quantity'"):
        api.invoke(graph, {})


def test_bad_input_is_blamed_on_the_input_before_any_node_runs():
    seen = []
    with raises(ValidationError, "the input", "quantity"):
        single(Order, seen.append).compile().invoke({"quantity": "lots"})
    assert seen == []


def test_nested_dicts_become_models():
    class State(BaseModel):
        orders: Annotated[list[Order], operator.add] = []

    graph = single(State, write(orders=[{"quantity": "2"}])).compile()
    assert graph.invoke({"orders": [{}]}) == {"orders": [Order(), Order(quantity=2)]}


@pytest.mark.parametrize(
    ("field", "config"),
    [
        (Field(alias="orderId"), {}),
        (Field(validation_alias="orderId"), {}),
        (Field(validation_alias=AliasChoices("id", "orderId")), {}),
        (Field(), {"alias_generator": to_camel}),
        (Field(alias="orderId"), {"extra": "forbid", "strict": True}),
        (Field(alias="orderId"), {"validate_by_name": False, "validate_by_alias": True}),
    ],
)
@pytest.mark.parametrize("spelling", ["orderId", "order_id"])
def test_a_field_is_written_by_its_name_or_its_alias(field, config, spelling):
    class State(BaseModel):
        model_config = ConfigDict(**config)
        order_id: str = field

    graph = single(State, lambda state: {spelling: state.order_id + "!"}).compile()
    assert graph.invoke({spelling: "7"}) == {"order_id": "7!"}


def test_a_field_validator_sees_each_write_once(api):
    graph = chain(Once, a=write(note="a"), b=write(cents=2), c=lambda s: {"note": s.tags[1]})
    graph.add_conditional_edges("b", lambda state: END)
    assert api.invoke(graph, {"tags": "x,y"}) == {"tags": ["x", "y"], "cents": 200, "note": "y"}


def test_an_instance_as_input_is_not_validated_again():
    out = single(Once, write()).compile().invoke(Once(tags="x,y", cents=2))
    assert out == {"tags": ["x", "y"], "cents": 200, "note": ""}


def test_returning_the_state_does_not_validate_its_values_again():
    def edit(state):
        state.note = "edited"
        return state

    out = single(Once, edit).compile().invoke({"tags": "x,y", "cents": 2})
    assert out == {"tags": ["x", "y"], "cents": 200, "note": "edited"}


@pytest.mark.parametrize("merge", ["state", "changes"])
def test_values_cross_a_subgraph_without_being_validated_again(merge):
    child = single(Once, write(cents=2)).compile()
    out = single(Once, child, merge=merge).compile().invoke({"tags": "x,y"})
    assert (out["tags"], out["cents"]) == (["x", "y"], 200)


def test_a_model_validator_judges_a_whole_step():
    class Span(BaseModel):
        low: int = 0
        high: int = 1

        @model_validator(mode="after")
        def ordered(self):
            assert self.low < self.high, "low must be under high"
            return self

    together = parallel(Span, a=write(low=5), b=write(high=9))
    assert together.compile().invoke({}) == {"low": 5, "high": 9}
    with raises(ValidationError, "low must be under high", "'a'"):
        single(Span, write(low=5)).compile().invoke({})


@pytest.mark.parametrize("mode", ["before", "after"])
def test_what_a_model_validator_derives_reaches_the_caller(mode):
    def derive(data):
        if mode == "before":
            return data | {"length": len(data["text"])}
        data.length = len(data.text)
        return data

    class State(BaseModel):
        text: str
        length: int = 0
        derived = model_validator(mode=mode)(staticmethod(derive) if mode == "before" else derive)

    out = single(State, lambda state: {"text": "x" * 2 * state.length}).compile()
    assert out.invoke({"text": "ab"}) == {"text": "xxxx", "length": 4}


def test_a_model_validator_that_edits_a_field_shows_nodes_what_the_caller_gets():
    class State(BaseModel):
        text: str
        seen: str = ""

        @model_validator(mode="after")
        def normalise(self):
            self.text = self.text.strip()
            return self

    out = single(State, lambda state: {"seen": state.text}).compile().invoke({"text": " a "})
    assert out == {"text": "a", "seen": "a"}


def test_a_default_factory_runs_once_per_run():
    numbers = itertools.count()

    class State(BaseModel):
        ticket: int = Field(default_factory=lambda: next(numbers))
        log: Annotated[list, operator.add] = []

    def note(state):
        return {"log": [state.ticket]}

    graph = chain(State, a=note, b=note).compile()
    first, second = graph.invoke({}), graph.invoke({})
    assert first["log"] == [first["ticket"]] * 2
    assert second["ticket"] == first["ticket"] + 1


def test_a_default_factory_may_read_other_fields():
    class State(BaseModel):
        name: str
        title: str = Field(default_factory=lambda data: data["name"].title())

    graph = single(State, lambda state: {"name": state.title}).compile()
    assert graph.invoke({"name": "ada"})["name"] == "Ada"


def test_a_reducer_starts_from_the_default_which_runs_do_not_share():
    class State(BaseModel):
        credits: Annotated[int, operator.add] = 100
        log: Annotated[list, operator.iadd] = ["start"]

    graph = single(State, write(credits=-30, log=["a"])).compile()
    for given in ({}, {}, State()):
        assert graph.invoke(given) == {"credits": 70, "log": ["start", "a"]}


def test_constraints_apply_to_what_the_reducer_makes():
    class State(BaseModel):
        credits: Annotated[int, Field(ge=0), operator.add] = 100

    assert single(State, write(credits=-30)).compile().invoke({}) == {"credits": 70}
    assert single(State, write(credits=Overwrite("5"))).compile().invoke({}) == {"credits": 5}
    with raises(ValidationError, "credits", "'a'"):
        single(State, write(credits=-130)).compile().invoke({})


@pytest.mark.parametrize(
    "config",
    [
        {"frozen": True},
        {"extra": "forbid"},
        {"extra": "allow"},
        {"strict": True},
        {"validate_assignment": True},
        {"validate_default": True},
        {"revalidate_instances": "always"},
        {"defer_build": True},
    ],
    ids=str,
)
def test_model_settings_work_beside_private_keys(config):
    class State(BaseModel):
        model_config = ConfigDict(**config)
        quantity: int = 0

    class Private(TypedDict):
        extra: int

    def finish(state: Private):
        return {"quantity": state["extra"]}

    graph = chain(State, a=lambda state: {"extra": state.quantity + 1}, finish=finish)
    assert graph.compile().invoke({"quantity": 1}) == {"quantity": 2}


def test_a_required_key_may_be_filled_before_anyone_reads_it():
    class Question(BaseModel):
        question: str

    class State(Question):
        answer: int

    def respond(state: Question):
        return {"answer": "42"}

    graph = chain(State, respond=respond, check=lambda state: {"answer": state.answer + 1})
    assert graph.compile().invoke({"question": "q"}) == {"question": "q", "answer": 43}
    with raises(ValidationError, "answer", "'early'"):
        chain(State, early=write()).compile().invoke({"question": "q"})


def test_private_attributes_methods_and_computed_fields_work_in_nodes():
    class State(BaseModel):
        text: str
        _prefix: str = PrivateAttr(default=">")
        _size: int = 0

        def model_post_init(self, context):
            self._size = len(self.text)

        @pydantic.computed_field
        def shown(self) -> str:
            return f"{self._prefix}{self.text}{self._size}"

    graph = single(State, lambda state: {"text": state.model_dump()["shown"]}).compile()
    assert graph.invoke({"text": "ab"}) == {"text": ">ab2"}


def test_an_input_model_validates_for_a_typed_dict_state():
    class State(TypedDict):
        quantity: int
        note: str

    builder = StateGraph(State, input_schema=Order).add_node("a", write()).add_edge(START, "a")
    assert builder.compile().invoke({"quantity": "2"})["quantity"] == 2
    with raises(ValidationError, "quantity"):
        builder.compile().invoke({"quantity": "lots"})


def test_a_pydantic_dataclass_is_validated_before_the_commit_too():
    @pydantic.dataclasses.dataclass
    class State:
        quantity: int = 0

    assert single(State, write(quantity="2")).compile().invoke({}) == {"quantity": 2}
    with raises(ValidationError, "quantity"):
        single(State, write(quantity="lots")).compile().invoke({})


def test_version_two_returns_the_model():
    out = single(Once, write(cents=2)).compile().invoke({"tags": "x"}, version="v2")
    assert out.value == Once(tags="x", cents=2)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: setattr(state, "quantity", "lots") or state,
        lambda state: state.model_copy(update={"quantity": "lots"}),
        lambda state: Command(update=state.model_copy(update={"quantity": "lots"})),
    ],
)
def test_what_was_assigned_to_an_instance_is_validated(spoil):
    with raises(ValidationError, "quantity", "'a'"):
        single(Order, spoil).compile().invoke({})


def test_a_new_instance_from_a_node_is_not_validated_again():
    out = single(Once, lambda state: Once(tags="x,y", cents=2)).compile().invoke({})
    assert out == {"tags": ["x", "y"], "cents": 200, "note": ""}


def test_a_subgraph_called_in_a_node_takes_the_state_as_it_is():
    child = single(Once, lambda state: {"note": str(state.cents)}).compile()
    graph = single(Once, lambda state: {"note": child.invoke(state)["note"]}).compile()
    assert graph.invoke({"tags": "x", "cents": 2})["note"] == "200"


@pytest.mark.parametrize("nested", [False, True])
def test_a_pause_does_not_validate_values_again(nested):
    builder = parallel(Once, a=write(tags="x,y"), b=lambda state: {"cents": interrupt("?")})
    graph = (single(Once, builder.compile()) if nested else builder).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke(Once(cents=1), config)
    out = graph.invoke(Command(resume=2), config)
    assert (out["tags"], out["cents"]) == (["x", "y"], 200)


def test_a_plain_default_is_seen_by_nodes_but_not_returned():
    graph = single(Order, lambda state: {"note": str(state.quantity)}).compile()
    assert graph.invoke({}) == {"note": "0"}


def test_values_stay_validated_through_storage():
    child = chain(Once, inner=write(tags="c,d")).compile()
    graph = parallel(Once, child=child, ask=lambda state: {"note": interrupt("?")})
    app, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    wanted = {"tags": ["c", "d"], "cents": 200, "note": "yes"}
    app.invoke(Once(tags="a,b", cents=2), thread)
    assert app.invoke(Command(resume="yes"), thread) == wanted
    app.invoke(None, list(app.get_state_history(thread))[-1].config)
    assert app.invoke(Command(resume="yes"), thread) == wanted


def test_a_model_with_messages_is_readable_from_turn_to_turn():
    class Chat(BaseModel):
        messages: Annotated[list[AnyMessage], add_messages] = []

    app = chain(Chat, reply=write(messages=[("ai", "hi")])).compile(InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    for text in ("one", "two"):
        app.invoke({"messages": [("user", text)]}, thread)
    said = [message.content for message in app.get_state(thread).values["messages"]]
    assert said == ["one", "hi", "two", "hi"]


def test_pydantic_accepts_messages_state_as_a_type():
    assert pydantic.TypeAdapter(MessagesState).validate_python({"messages": []}) == {"messages": []}


@pytest.mark.parametrize("mode", ["before", "after"])
def test_a_model_validator_does_not_pile_up_from_step_to_step(mode):
    def before(cls, data):
        return {**data, "path": data["path"] + "/"}

    def after(self):
        self.path += "/"
        return self

    class Walk(BaseModel):
        path: str = ""
        seen: Annotated[list[str], operator.add] = []
        slash = model_validator(mode=mode)(classmethod(before) if mode == "before" else after)

    def look(state):
        return {"seen": [state.path]}

    result = chain(Walk, a=look, b=look, c=look).compile().invoke({"path": "p"})
    assert result == {"path": "p", "seen": ["p/"] * 3}


def test_a_validator_that_compares_fields_sees_a_write_to_the_other():
    class Range(BaseModel):
        low: int
        high: int

        @pydantic.field_validator("high")
        @classmethod
        def above(cls, value, info):
            assert value > info.data["low"], "high must exceed low"
            return value

    with raises(ValidationError, "must exceed", "'a' wrote to 'low'"):
        single(Range, write(low=20)).compile().invoke({"low": 1, "high": 5})


def test_a_validator_of_a_reduced_key_does_not_compound():
    class Notes(BaseModel):
        notes: Annotated[
            list[Annotated[str, AfterValidator(lambda s: f"- {s}")]], operator.add
        ] = []
        seen: list = []

    graph = chain(Notes, a=write(notes=["b"]), b=lambda state: {"seen": state.notes}).compile()
    assert graph.invoke({"notes": ["a"]}) == {"notes": ["a", "b"], "seen": ["- a", "- b"]}


def test_a_validator_that_converts_by_another_field_is_not_asked_again():
    class Price(BaseModel):
        unit: str
        cents: int = Field(le=1000)

        @pydantic.field_validator("cents")
        @classmethod
        def in_cents(cls, value, info):
            return value * 100 if info.data["unit"] == "usd" else value

    graph = chain(Price, a=write(unit="usd"), b=write()).compile()
    assert graph.invoke({"unit": "usd", "cents": 50}) == {"unit": "usd", "cents": 5000}


def test_an_input_model_lets_one_item_into_a_topic():
    from foldgraph.channels import Topic

    class Given(BaseModel):
        topics: Annotated[list, Topic(str)] = []

    class State(Given):
        seen: list = []

    graph = StateGraph(State, input_schema=Given).add_node("a", lambda s: {"seen": s.topics})
    assert graph.add_edge(START, "a").compile().invoke({"topics": "one"})["seen"] == ["one"]


def test_a_node_gets_the_containers_that_its_annotation_names():
    class State(BaseModel):
        groups: Annotated[dict[str, list[int]], lambda a, b: {"a": a.get("a", []) + b["a"]}] = {}
        records: list[dict] | None = None

    def scratch(state):
        state.groups["a"].append(2)
        state.records[0]["seen"] = True
        return {"groups": {"a": [2]}}

    result = single(State, scratch).compile().invoke({"groups": {"a": [1]}, "records": [{}]})
    assert result == {"groups": {"a": [1, 2]}, "records": [{}]}


@pytest.mark.parametrize("result", [lambda s: {"records": [*s.records, {"x": 1}]}, lambda s: s])
def test_an_old_item_that_is_written_again_is_validated_again(result):
    class State(BaseModel):
        records: list[dict[str, int]]

    def spoil(state):
        state.records[0]["x"] = "lots"
        return result(state)

    with raises(ValidationError, "records"):
        single(State, spoil).compile().invoke({"records": [{"x": 0}]})


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")
def test_validators_in_the_older_style():
    class State(BaseModel):
        numbers: Annotated[list[int], operator.add] = []
        count: int = 0

        @pydantic.validator("numbers")
        def at_most_two(cls, numbers):
            assert len(numbers) <= 2
            return numbers

        @pydantic.root_validator(skip_on_failure=True)
        def counted(cls, values):
            return values | {"count": len(values["numbers"])}

    graph = single(State, lambda state: {"numbers": [state.count]}).compile()
    assert graph.invoke({"numbers": [7]})["numbers"] == [7, 1]
    with raises(ValidationError, "numbers"):
        graph.invoke({"numbers": [7, 8]})


def test_a_field_that_depends_on_another_follows_it():
    clamped = AfterValidator(lambda value, info: min(value, info.data["limit"]))

    class State(BaseModel):
        limit: int
        size: TypeAliasType("Size", Annotated[int, clamped])

    graph = single(State, write(limit=3)).compile()
    assert graph.invoke({"limit": 10, "size": 8}) == {"limit": 3, "size": 3}


def test_a_cached_property_is_no_write():
    class State(BaseModel):
        n: int

        @functools.cached_property
        def twice(self):
            return 2 * self.n

    def double(state):
        state.n = state.twice
        return state

    assert single(State, double).compile(strict=True).invoke({"n": 2}) == {"n": 4}


def resumed_after_a_deploy(old, new, given, **siblings):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    nodes = {"ask": lambda state: interrupt("Go on?") and None, **siblings}
    parallel(old, **nodes).compile(saver).invoke(given, config)
    return parallel(new, **nodes).compile(saver).invoke(Command(resume=True), config)


class Priced(BaseModel):
    price: str = ""


@pytest.mark.parametrize(
    ("kind", "config"),
    [(int, {}), (str, {"str_max_length": 3}), (itertools.count, {"arbitrary_types_allowed": True})],
)
def test_a_stored_value_that_its_field_now_refuses(kind, config):
    new = pydantic.create_model("New", __config__=config, price=(kind | None, None))
    with raises(ValidationError, "price"):
        resumed_after_a_deploy(Priced, new, {"price": "25 USD"})
    with raises(ValidationError, "price"):
        resumed_after_a_deploy(Priced, new, {}, done=lambda state: Priced(price="25 USD"))


def test_a_stored_value_that_a_new_validator_refuses():
    def in_euros(price):
        assert price.endswith("EUR")
        return price

    new = pydantic.create_model("New", price=Annotated[str, AfterValidator(in_euros)])
    with pytest.warns(StateWarning, match="holds '25 USD' for 'price'"):
        resumed_after_a_deploy(Priced, new, {"price": "25 USD"})
    assert resumed_after_a_deploy(Priced, new, {"price": "25 EUR"}) == {"price": "25 EUR"}


def test_a_model_validator_that_only_checks_runs_once_a_step():
    seen = []

    class State(BaseModel):
        n: int = 0

        @model_validator(mode="after")
        def noted(self):
            seen.append(self.n)
            return self

    builder = single(State, lambda state: {"n": state.n + 1})
    builder.add_conditional_edges("a", lambda state: "a" if state.n < 3 else END)
    assert builder.compile().invoke({"n": 0}) == {"n": 3}
    assert seen == [0, 1, 2, 3]
