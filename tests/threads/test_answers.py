"""An answer belongs to the interrupt that was shown, and a pause loses and repeats nothing."""

import asyncio
import operator
import threading
import time
from typing import Annotated, TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import GraphDrained, StateWarning, ThreadConflictError, is_invalid_resume
from foldgraph.func import task
from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode
from foldgraph.runtime import RunControl
from foldgraph.types import Command, Overwrite, interrupt
from tests.support import PATIENCE, Log, ask, chain, mark, parallel, raises, single

pytestmark = pytest.mark.filterwarnings("ignore:.*state-echo:foldgraph.errors.StateWarning")

THREAD = {"configurable": {"thread_id": "t"}}


def newsletter_first(state):
    return {"log": [{"newsletter": interrupt("Newsletter?"), "delete": interrupt("Delete?")}]}


def deletion_first(state):
    return {"log": [{"delete": interrupt("Delete?"), "newsletter": interrupt("Newsletter?")}]}


def test_answers_survive_an_edit(thread_of):
    thread = thread_of(single(Log, newsletter_first))
    thread.invoke({})
    thread.answer("yes")
    thread.edit({"log": ["edited"]})
    assert thread.answer("no")["log"] == ["edited", {"newsletter": "yes", "delete": "no"}]


def test_an_answer_follows_its_interrupt_through_a_deploy(thread_of):
    thread_of(single(Log, newsletter_first)).invoke({})
    thread = thread_of(single(Log, deletion_first))
    assert [each.value for each in thread.answer("yes")["__interrupt__"]] == ["Delete?"]
    assert thread.answer("no")["log"] == [{"newsletter": "yes", "delete": "no"}]


def test_an_interrupt_whose_value_changes_is_known_by_its_position(thread_of):
    thread = thread_of(single(Log, lambda state: {"log": [interrupt(time.perf_counter_ns())]}))
    thread.invoke({})
    assert thread.answer("yes") == {"log": ["yes"]}


def test_a_bare_answer_after_an_edit_must_not_be_ambiguous(thread_of):
    thread = thread_of(parallel(Log, a=ask("A?"), b=ask("B?")))
    thread.invoke({})
    thread.edit({})
    with raises(RuntimeError, "multiple pending interrupts", "invoke(None, config)"):
        thread.answer("yes")


def test_the_result_of_a_task_follows_its_arguments_through_a_deploy(thread_of):
    calls = []

    @task
    def price(item):
        calls.append(item)
        return f"price of {item}"

    def before(state):
        return {"log": [price("tea").result(), price("jam").result(), interrupt("Buy?")]}

    def after(state):
        return {"log": [price("jam").result(), price("tea").result(), interrupt("Buy?")]}

    thread_of(single(Log, before)).invoke({})
    log = thread_of(single(Log, after)).answer("yes")["log"]
    assert (log, calls) == (["price of jam", "price of tea", "yes"], ["tea", "jam"])


class Basket(TypedDict, total=False):
    items: list
    log: list


def test_a_task_does_not_keep_the_result_of_a_later_call(thread_of):
    calls = []

    @task
    def price(item):
        calls.append(item)
        return f"price of {item}"

    def shop(state):
        return {"log": [*(price(each).result() for each in state["items"]), interrupt("Buy?")]}

    thread = thread_of(single(Basket, shop))
    thread.invoke({"items": ["tea", "jam"]})
    items = ["egg", "ham", "oil", "tea", "jam"]
    log = thread.invoke(Command(update={"items": items}, resume="yes"))["log"]
    assert log == [*(f"price of {each}" for each in items), "yes"]
    assert sorted(calls) == sorted(items)


def test_arguments_that_vary_from_run_to_run_repeat_no_task(thread_of):
    calls, drawn = [], iter("ab" + "ca")

    @task
    def send(name):
        calls.append(name)

    def node(state):
        return {"log": [send(next(drawn)).result(), send(next(drawn)).result(), interrupt("Done?")]}

    thread = thread_of(single(Log, node))
    thread.invoke({})
    with pytest.warns(StateWarning, match="draw anything random inside a task"):
        assert thread.answer("yes") == {"log": [None, None, "yes"]}
    assert calls == ["a", "b"]


def test_subgraphs_that_are_called_in_turn_are_known_by_their_order(thread_of):
    drawn = iter("x" + "yx" + "xy")
    child = single(Basket, lambda state: {"log": [interrupt("Go on?")]}).compile()

    def node(state):
        return {"log": [child.invoke({"items": [next(drawn)]})["log"] for _ in range(2)]}

    thread = thread_of(single(Basket, node))
    thread.invoke({})
    thread.answer("first")
    assert thread.answer("second")["log"] == [["first"], ["second"]]


def test_gathered_subgraphs_keep_their_answers_when_they_start_in_another_order():
    child = single(Basket, lambda state: {"log": [*state["items"], interrupt(state["items"])]})
    confirm, orders = child.compile(), iter(["ab", "ba", "ab"])

    async def node(state):
        results = await asyncio.gather(*(confirm.ainvoke({"items": [x]}) for x in next(orders)))
        return {"log": [each["log"] for each in results]}

    async def converse(graph):
        result = await graph.ainvoke({}, THREAD)
        while asked := result.get("__interrupt__"):
            result = await graph.ainvoke(Command(resume=asked[0].value[0].upper()), THREAD)
        return result["log"]

    graph = single(Basket, node).compile(InMemorySaver())
    assert asyncio.run(converse(graph)) == [["a", "A"], ["b", "B"]]


def test_one_answer_does_not_serve_two_tasks_that_have_changed_places(thread_of):
    @task
    def confirm(item):
        return [item, interrupt(f"Delete {item}?")]

    node = lambda state: {"log": [confirm(each).result() for each in state["items"]]}  # noqa: E731
    thread = thread_of(single(Basket, node))
    thread.invoke({"items": ["a", "b"]})
    thread.invoke(Command(update={"items": ["b", "a"]}, resume="yes"))
    assert thread.questions == ["Delete b?"]
    assert thread.answer("no")["log"] == [["b", "no"], ["a", "yes"]]


def test_gathered_tasks_find_their_results_in_any_order():
    calls, gate = [], {"is_open": False}

    @task
    async def step(name):
        calls.append(name)
        return name

    async def chain_of(name):
        first = await step(f"{name}1")
        if name == "a" and not gate["is_open"]:
            await asyncio.sleep(PATIENCE)
        return [first, await step(f"{name}2")]

    async def node(state):
        a, b = (asyncio.ensure_future(chain_of(name)) for name in "ab")
        try:
            await b
            interrupt("Go on?")
            return {"log": [await a, await b]}
        finally:
            a.cancel()

    graph = single(Log, node).compile(InMemorySaver())
    asyncio.run(graph.ainvoke({}, THREAD))
    gate["is_open"] = True
    log = asyncio.run(graph.ainvoke(Command(resume="yes"), THREAD))["log"]
    assert (log, calls) == ([["a1", "a2"], ["b1", "b2"]], ["a1", "b1", "b2", "a2"])


@pytest.mark.parametrize("with_the_answer", [True, False])
def test_an_edit_that_leads_to_another_helpers_interrupt_asks_that(thread_of, with_the_answer):
    helpers = {"news": lambda: interrupt("Newsletter?"), "delete": lambda: interrupt("Delete?")}
    thread = thread_of(single(Basket, lambda state: {"log": [helpers[state["items"][0]]()]}))
    thread.invoke({"items": ["news"]})
    if not with_the_answer:
        thread.edit({"items": ["delete"]})
    thread.invoke(Command(update={"items": ["delete"]} if with_the_answer else None, resume="yes"))
    assert thread.questions == ["Delete?"]


def test_a_draft_can_be_edited_and_approved_at_once(thread_of):
    thread = thread_of(single(Basket, lambda state: {"log": [interrupt(state["items"])]}))
    thread.invoke({"items": ["draft"]})
    assert thread.invoke(Command(update={"items": ["final"]}, resume="yes"))["log"] == ["yes"]


def count_to(name):
    return lambda state: {"log": [interrupt(name, response_schema=int)]}


def in_a_subgraph(node):
    return single(Log, node).compile()


@pytest.mark.parametrize("wrap", [lambda node: node, in_a_subgraph])
def test_a_refused_answer_leaves_its_interrupt_and_spares_its_sibling(thread_of, wrap):
    thread = thread_of(parallel(Log, a=wrap(count_to("a")), b=wrap(count_to("b"))))
    a, b = thread.invoke({})["__interrupt__"]
    with raises(pydantic.ValidationError) as caught:
        thread.answer({a.id: "many", b.id: 2})
    assert is_invalid_resume(caught.value)
    assert (thread.questions, thread.log) == (["a"], [2])
    assert [each.value for each in thread.invoke(None)["__interrupt__"]] == ["a"]
    assert thread.answer(1) == {"log": [1, 2]}


def test_a_refused_answer_inside_a_tool(thread_of):
    paid = []

    def pay(who: str):
        """Pay someone."""
        paid.append((who, interrupt(who, response_schema=int)))
        return "paid"

    calls = [{"name": "pay", "args": {"who": who}, "id": who} for who in ("ann", "bo")]
    thread = thread_of(single(MessagesState, ToolNode([pay], handle_tool_errors=True)))
    ann, bo = thread.invoke({"messages": [AIMessage("", tool_calls=calls)]})["__interrupt__"]
    with raises(pydantic.ValidationError):
        thread.answer({ann.id: "lots", bo.id: 2})
    assert thread.questions == ["ann"]
    assert [each.content for each in thread.answer(1)["messages"][1:]] == ["paid", "paid"]
    assert paid == [("bo", 2), ("ann", 1)]


def test_an_edit_with_the_answer_outlives_the_subgraphs_that_were_given_the_old_value(thread_of):
    def asks(state):
        return {"messages": [AIMessage(interrupt("Go on?"))]}

    waits, ends = single(MessagesState, asks), single(MessagesState, lambda state: None)
    thread = thread_of(parallel(MessagesState, waits=waits.compile(), ends=ends.compile()))
    thread.invoke({"messages": [HumanMessage("secret", id="1")]})
    edit = {"messages": [HumanMessage("redacted", id="1")]}
    result = thread.invoke(Command(update=edit, resume="yes"))
    assert [each.content for each in result["messages"]] == ["redacted", "yes"]


def by_id(old, new):
    return list({each["id"]: each for each in old + new}.values())


def record(id, text):
    return {"id": id, "text": text}


@pytest.mark.parametrize(
    ("reducer", "given", "edit", "added", "expected"),
    [
        (operator.or_, {"card": "41"}, {"card": "*"}, {"ok": 1}, {"card": "*", "ok": 1}),
        (
            by_id,
            [record(1, "41")],
            [record(1, "*")],
            [record(2, "")],
            [record(1, "*"), record(2, "")],
        ),
        (operator.add, ["41"], Overwrite(["*"]), ["ok"], ["*", "ok"]),
        (lambda old, new: new, ["41"], ["*"], ["41", "ok"], ["41", "ok"]),
    ],
)
def test_an_edit_outlives_a_subgraph_that_adds_to_its_key(
    thread_of, reducer, given, edit, added, expected
):
    class Held(TypedDict):
        held: Annotated[type(given), reducer]

    child = single(Held, lambda state: interrupt("Go on?") and {"held": added}).compile()
    thread = thread_of(single(Held, child))
    thread.invoke({"held": given})
    assert thread.invoke(Command(update={"held": edit}, resume="yes")) == {"held": expected}


class Score(TypedDict):
    score: float


ASKS = single(Score, lambda state: interrupt("Go on?") and None).compile()
IDLES = single(Score, lambda state: None).compile()
ask_in_a_task = task(lambda state: ASKS.invoke(state))


@pytest.mark.parametrize("old", [0.5, float("nan")])
@pytest.mark.parametrize(
    "node",
    [
        lambda state: IDLES.invoke(ASKS.invoke(state)),
        lambda state: ask_in_a_task(state).result(),
    ],
)
def test_an_edit_outlives_a_subgraph_however_it_was_called(thread_of, node, old):
    thread = thread_of(single(Score, node))
    thread.invoke({"score": old})
    assert thread.invoke(Command(update={"score": 1.0}, resume="yes")) == {"score": 1.0}


def test_a_subgraph_may_write_the_old_value_again_and_pause_once_more(thread_of):
    child = chain(Score, a=ASKS, b=lambda state: {"score": 0.5}, c=ASKS).compile()
    thread = thread_of(single(Score, child))
    thread.invoke({"score": 0.5})
    thread.invoke(Command(update={"score": 1.0}, resume="yes"))
    assert thread.answer("yes") == {"score": 0.5}


def test_subgraph_calls_that_have_changed_places_keep_their_answers(thread_of):
    child = single(Basket, lambda state: {"log": [*state["items"], interrupt(state["items"])]})
    confirm = child.compile()

    def node(state):
        return {"log": [confirm.invoke({"items": [each]})["log"] for each in state["items"]]}

    thread = thread_of(single(Basket, node))
    thread.invoke({"items": ["a", "b"]})
    thread.invoke(Command(update={"items": ["b", "a"]}, resume="yes"))
    assert thread.questions == [["b"]]
    assert thread.answer("no")["log"] == [["b", "no"], ["a", "yes"]]


@pytest.mark.long
def test_a_pause_does_not_wait_for_ever_for_a_sibling_subgraph():
    async def node(state):
        answered = asyncio.Event()

        async def asks():
            await asyncio.sleep(0.01)
            await ASKS.ainvoke(state)
            answered.set()

        async def waits(state):
            await answered.wait()

        await asyncio.gather(asks(), single(Score, waits).compile().ainvoke(state))

    graph = single(Score, node).compile(InMemorySaver())
    assert "__interrupt__" in asyncio.run(graph.ainvoke({"score": 1}, THREAD))
    assert asyncio.run(graph.ainvoke(Command(resume="yes"), THREAD)) == {"score": 1}


def test_a_fork_rewinds_what_a_subgraph_remembers_at_any_depth(thread_of):
    class Memory(TypedDict):
        turns: int
        total: int

    class Total(TypedDict):
        total: int

    def count(state):
        return dict.fromkeys(("turns", "total"), state.get("turns", 0) + 1)

    inner = single(Memory, count).compile(checkpointer=True)
    thread = thread_of(single(Total, single(Total, inner).compile()))
    assert [thread.invoke({})["total"] for _ in range(3)] == [1, 2, 3]
    second_turn = [each for each in thread.history() if each.next == ("a",)][1]
    assert thread.invoke(None, at=second_turn.config) == {"total": 2}
    assert thread.invoke({}) == {"total": 3}


def test_replaying_a_subgraphs_checkpoint_asks_all_of_its_step_again(thread_of):
    thread = thread_of(single(Log, parallel(Log, x=ask("X?"), y=ask("Y?")).compile()))
    x, y = thread.invoke({})["__interrupt__"]
    inner = thread.state(subgraphs=True).tasks[0].state.config
    thread.answer({x.id: "x"})
    thread.answer({y.id: "y"})
    again = thread.invoke(None, at=inner)["__interrupt__"]
    assert [each.value for each in again] == ["X?", "Y?"]
    assert thread.answer({each.id: "new" for each in again}) == {"log": ["new", "new"]}


def test_a_drain_waits_for_a_subgraph_that_stores_nothing(thread_of):
    control, calls = RunControl(), []
    child = chain(Log, x=lambda state: control.request_drain(), y=mark("y", calls))
    thread = thread_of(chain(Log, a=child.compile(checkpointer=False), b=mark("b", calls)))
    with raises(GraphDrained):
        thread.invoke({}, control=control)
    assert (calls, thread.state().next) == (["y"], ("b",))


def test_a_breakpoint_beside_a_drain_is_a_pause(thread_of):
    control, at_breakpoint = RunControl(), threading.Event()

    def drain(state):
        assert at_breakpoint.wait(PATIENCE)
        control.request_drain()

    stops = chain(Log, x=lambda state: at_breakpoint.set(), pay=mark("pay"))
    drains = chain(Log, x=drain, y=mark("y")).compile()
    thread = thread_of(parallel(Log, a=stops.compile(interrupt_before=["pay"]), b=drains))
    assert thread.invoke({"log": []}, control=control) == {"log": []}
    assert thread.invoke(None) == {"log": ["pay", "y"]}


def test_a_node_is_told_that_an_earlier_attempt_may_have_been_cut_off():
    saver, told = InMemorySaver(), []

    def pay(state, runtime):
        told.append(runtime.execution_info.may_have_run)
        if len(told) == 1:  # to the thread, this run now looks like one that has crashed
            other = threading.Thread(target=app.invoke, args=(None, THREAD))
            other.start()
            other.join(PATIENCE)

    def after(state, runtime):
        told.append(runtime.execution_info.may_have_run)

    app = chain(Log, pay=pay, after=after).compile(saver)
    with raises(ThreadConflictError):
        app.invoke({}, THREAD)
    assert told == [False, True, False]
    noted = [each.metadata.get("may_have_run_twice") for each in app.get_state_history(THREAD)]
    assert noted == [None, ["pay"], None, None]


@pytest.fixture
def busy_cores():
    """Threads that compete for the interpreter, so that commits come late and in any order."""
    done = threading.Event()

    def spin():
        while not done.is_set():
            sum(range(1000))

    threads = [threading.Thread(target=spin) for _ in range(2)]
    for each in threads:
        each.start()
    yield
    done.set()
    for each in threads:
        each.join()


@pytest.mark.usefixtures("busy_cores")
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_no_commit_lands_after_a_gathered_subgraph_has_paused_the_run(durability):
    calls = []
    asks = single(Log, ask("Go on?")).compile()
    works = chain(Log, **{name: mark(name, calls) for name in "wxyz"}).compile()

    async def both(state):
        first, second = await asyncio.gather(asks.ainvoke({}), works.ainvoke({}))
        return {"log": first["log"] + second["log"]}

    async def converse(app):
        await app.ainvoke({}, THREAD, durability=durability)
        return await app.ainvoke(Command(resume="yes"), THREAD, durability=durability)

    with SqliteSaver.from_conn_string(":memory:") as saver:
        app = StateGraph(Log).add_node(both).add_edge(START, "both").compile(saver)
        assert asyncio.run(converse(app)) == {"log": ["yes", *"wxyz"]}
    assert calls == [*"wxyz"]


class Payment(TypedDict, total=False):
    amount: int
    bank: str
    paid: list


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("edit", "given", "paid"),
    [
        ({}, None, [5, "yes"]),
        ({"amount": 5000}, None, None),
        ({"amount": 5000}, Command(resume="indeed"), [5000, "indeed"]),
    ],
)
def test_an_answer_that_its_node_failed_on_is_for_that_value(
    thread_of, is_nested, edit, given, paid
):
    def pay(state):
        answer = interrupt(f"Pay {state['amount']}?")
        if state["bank"] == "down":
            raise ConnectionError
        return {"paid": [state["amount"], answer]}

    node = single(Payment, pay).compile() if is_nested else pay
    thread = thread_of(single(Payment, node))
    thread.invoke({"amount": 5, "bank": "down"})
    with raises(ConnectionError):
        thread.answer("yes")
    for change in (edit, {"bank": "up"}):
        thread.edit(change, as_node=START)
    result = thread.invoke(given)
    assert result.get("paid") == paid
    assert [each.value for each in result.get("__interrupt__", ())] == ["Pay 5000?"] * (not paid)
