"""One thread for each shape that a stored thread can have.

The release ran each story's `pause`, and today's code must finish it with `resume`. The graphs
stand for a user's program that has not changed, so add stories and leave these as they are.
"""

import operator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, TypedDict

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel, Field, field_validator

from foldgraph.func import entrypoint, task
from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode
from foldgraph.types import Command, Overwrite, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def chain(schema, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def parallel(**nodes):
    builder = StateGraph(Log)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


class Story:
    """`resume` must give `result`, and complete just the work in `left`."""

    def __init__(self, saver):
        self.done = []
        self.config = {"configurable": {"thread_id": type(self).__name__}}
        self.graph = self.build(saver)

    def mark(self, name, key="log"):
        def node(state):
            self.done.append(name)
            return {key: [name]}

        return node

    def ask(self, *questions, key="log"):
        def node(state):
            answers = [interrupt(question) for question in questions]
            self.done.append(questions[-1])
            return {key: answers}

        return node

    def invoke(self, given):
        return self.graph.invoke(given, self.config)

    def answer(self, **answers):
        """Answer interrupts by their id, finding each by its value."""
        asked = self.graph.get_state(self.config).interrupts
        by_id = {each.id: answers[each.value] for each in asked if each.value in answers}
        assert len(by_id) == len(answers), asked
        return self.invoke(Command(resume=by_id))

    def pause(self):
        self.invoke({"log": ["in"]})

    def resume(self):
        return self.invoke(Command(resume="yes"))


class ParallelInterrupts(Story):
    """One of three is answered, and another has the first of its two answers."""

    result, left = {"log": ["in", "A", "B1", "B2", "C"]}, ["b2", "c"]

    def build(self, saver):
        return parallel(a=self.ask("a"), b=self.ask("b1", "b2"), c=self.ask("c")).compile(saver)

    def pause(self):
        super().pause()
        self.answer(a="A", b1="B1")

    def resume(self):
        return self.answer(b2="B2", c="C")


class TwoAnswersOfThree(Story):
    """Its answers were given without ids."""

    result, left = {"log": ["in", 1, 2, "yes"]}, ["third"]

    def build(self, saver):
        return chain(Log, form=self.ask("first", "second", "third")).compile(saver)

    def pause(self):
        super().pause()
        self.invoke(Command(resume=1))
        self.invoke(Command(resume=2))


class SameQuestionTwice(TwoAnswersOfThree):
    left = ["again"]

    def build(self, saver):
        return chain(Log, form=self.ask("again", "again", "again")).compile(saver)


class PausedSubgraph(Story):
    """Two levels down, with one answer given."""

    result = {"notes": ["outer", "inner", "one", "yes", "inner end"]}
    left = ["inner end", "q2"]

    def build(self, saver):
        inner = chain(
            Notes,
            inner=self.mark("inner", "notes"),
            ask=self.ask("q1", "q2", key="notes"),
            end=self.mark("inner end", "notes"),
        ).compile()
        outer = chain(
            Notes, outer=self.mark("outer", "notes"), call=lambda _: inner.invoke({"notes": []})
        )
        return chain(Notes, child=outer.compile()).compile(saver)

    def pause(self):
        self.invoke({"notes": []})
        self.answer(q1="one")


class SubgraphCalledTwice(Story):
    """The node's first call has finished, and its second is paused."""

    result, left = {"log": ["in", ["greet", "one"], ["greet", "yes"]]}, ["q"]

    def build(self, saver):
        child = chain(Notes, greet=self.mark("greet", "notes"), ask=self.ask("q", key="notes"))
        child = child.compile()

        def both(state):
            return {"log": [child.invoke({"notes": []})["notes"] for _ in range(2)]}

        return chain(Log, both=both).compile(saver)

    def pause(self):
        super().pause()
        self.answer(q="one")


class RememberingSubgraph(Story):
    """A `checkpointer=True` subgraph, paused in its second turn."""

    result = {"log": ["in", ["greet", "one"], "in", ["greet", "one", "greet", "yes"]]}
    left = ["q"]

    def build(self, saver):
        child = chain(Notes, greet=self.mark("greet", "notes"), ask=self.ask("q", key="notes"))
        child = child.compile(checkpointer=True)
        parent = chain(Log, call=lambda _: {"log": [child.invoke({"notes": []})["notes"]]})
        return parent.compile(saver)

    def pause(self):
        super().pause()
        self.answer(q="one")
        super().pause()


class MergedChanges(Story):
    result, left = {"log": ["in", "first", "inner", "yes", "last"]}, ["last", "q"]

    def build(self, saver):
        child = chain(Log, inner=self.mark("inner"), ask=self.ask("q")).compile()
        builder = chain(Log, first=self.mark("first")).add_node("child", child, merge="changes")
        builder.add_node("last", self.mark("last"))
        return builder.add_edge("first", "child").add_edge("child", "last").compile(saver)


class PendingSends(Story):
    """At a breakpoint, before any of them has run."""

    result, left = {"log": ["in", "plan", 10, 20, 30]}, [1, 2, 3]

    def build(self, saver):
        return self.fan_out().compile(saver, interrupt_before=["work"])

    def fan_out(self):
        builder = chain(Log, plan=self.mark("plan")).add_node("work", self.work)
        sends = [Send("work", {"n": n}) for n in (1, 2, 3)]
        return builder.add_conditional_edges("plan", lambda _: sends, ["work"])

    def work(self, job):
        self.done.append(job["n"])
        return {"log": [job["n"] * 10]}

    def resume(self):
        return self.invoke(None)


class OneSendPaused(PendingSends):
    result, left = {"log": ["in", "plan", 10, "yes", 30]}, []

    def build(self, saver):
        return self.fan_out().compile(saver)

    def work(self, job):
        return {"log": [interrupt("two")]} if job["n"] == 2 else super().work(job)

    def resume(self):
        return self.answer(two="yes")


class FailedBesideFinished(Story):
    """The finished sibling has chosen what comes next, by a `Command` and by a router."""

    result = {"log": ["in", "a", "b", "commanded", "routed"]}
    left = ["b", "commanded", "routed"]
    broken = False

    def build(self, saver):
        def a(state):
            return Command(update=self.mark("a")(state), goto="commanded")

        def b(state):
            if self.broken:
                raise ValueError("no network")
            return self.mark("b")(state)

        builder = parallel(a=a, b=b).add_conditional_edges("a", lambda _: "routed", ["routed"])
        builder.add_node("commanded", self.mark("commanded"))
        return builder.add_node("routed", self.mark("routed")).compile(saver)

    def pause(self):
        self.broken = True
        with suppress(ValueError):
            self.graph.invoke({"log": ["in"]}, self.config | {"max_concurrency": 1})

    def resume(self):
        return self.invoke(None)


class UpdateOnAPausedStep(Story):
    result, left = {"log": ["in", "edit", "one", "yes", "b", "extra"]}, ["q2"]

    def build(self, saver):
        builder = parallel(a=self.ask("q1", "q2"), b=self.mark("b"))
        return builder.add_node("extra", self.mark("extra")).compile(saver)

    def pause(self):
        super().pause()
        self.invoke(Command(update={"log": ["edit"]}, goto="extra", resume="one"))


class EditedAndForked(Story):
    """A finished turn, a fork from its middle, an `update_state` there, and then a pause."""

    result, left = {"log": ["fresh", "yes"]}, ["q"]

    def build(self, saver):
        return chain(Log, first=self.mark("first"), ask=self.ask("q")).compile(saver)

    def pause(self):
        super().pause()
        self.answer(q="no")
        middle = next(s for s in self.graph.get_state_history(self.config) if s.next == ("ask",))
        self.graph.invoke(None, middle.config)
        self.graph.update_state(self.config, {"log": Overwrite(["fresh"])}, as_node="first")
        self.invoke(None)


class HalfFilledJoin(Story):
    """A deferred node is waiting as well."""

    result = {"log": ["in", "quick", "slow", "yes", "joined", "deferred"]}
    left = ["deferred", "joined", "q"]

    def build(self, saver):
        builder = parallel(quick=self.mark("quick"), slow=self.mark("slow"))
        builder.add_node("ask", self.ask("q")).add_node("joined", self.mark("joined"))
        builder.add_node("deferred", self.mark("deferred"), defer=True)
        builder.add_edge("slow", "ask").add_edge("quick", "deferred")
        return builder.add_edge(["quick", "ask"], "joined").compile(saver)


class EntrypointWithTasks(Story):
    """In its second run, which was given the value that the first one saved."""

    result, left = {"previous": 1, "doubled": [4, 6, 20], "answers": ["one", "yes"]}, [10]

    def build(self, saver):
        @task
        def double(n):
            self.done.append(n)
            return 2 * n

        @task
        def confirm(question):
            return interrupt(question)

        @entrypoint(checkpointer=saver)
        def flow(numbers, *, previous=None):
            doubled = [future.result() for future in [double(n) for n in numbers]]
            if previous is None:
                return entrypoint.final(value=doubled, save=len(doubled))
            answers = [confirm("q1").result(), interrupt("q2")]
            doubled.append(double(10).result())
            return {"previous": previous, "doubled": doubled, "answers": answers}

        return flow

    def pause(self):
        self.invoke([1])
        self.invoke([2, 3])
        self.answer(q1="one")


class TasksInANode(Story):
    result, left = {"log": ["in", 2, 4, "yes"]}, []

    def build(self, saver):
        @task
        def double(n):
            self.done.append(n)
            return 2 * n

        def node(state):
            return {"log": [double(1).result(), double(n=2).result(), interrupt("q")]}

        return chain(Log, node=node).compile(saver)


class OneToolCallPaused(Story):
    result = [("human", "hi"), ("ai", ""), ("tool", "sunny in Oslo"), ("tool", "paid 5: yes")]
    left = ["pay"]

    def build(self, saver):
        @tool
        def weather(city: str) -> str:
            """The weather."""
            self.done.append("weather")
            return f"sunny in {city}"

        @tool
        def pay(amount: int) -> str:
            """Pay."""
            answer = interrupt({"pay": amount})
            self.done.append("pay")
            return f"paid {amount}: {answer}"

        calls = [
            {"name": "weather", "args": {"city": "Oslo"}, "id": "c1"},
            {"name": "pay", "args": {"amount": 5}, "id": "c2"},
        ]
        reply = {"messages": [AIMessage("", id="m2", tool_calls=calls)]}
        builder = chain(MessagesState, model=lambda _: reply, tools=ToolNode([weather, pay]))
        return builder.compile(saver)

    def pause(self):
        self.invoke({"messages": [HumanMessage("hi", id="m1")]})

    def resume(self):
        return [(each.type, each.content) for each in super().resume()["messages"]]


class Chat(Story):
    """Long enough for patches on patches, with a message replaced and another removed."""

    result, left = ["ask 0, amended", "reply 0", "ask 1", "ask 2", "reply 2", "ask 3"], []

    def build(self, saver):
        def model(state):
            n = state["messages"][-1].id
            usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
            return {"messages": [AIMessage(f"reply {n}", id=f"r{n}", usage_metadata=usage)]}

        return chain(MessagesState, model=model).compile(saver)

    def turn(self, n, *more):
        return self.invoke({"messages": [*more, HumanMessage(f"ask {n}", id=str(n))]})

    def pause(self):
        self.turn(0)
        self.turn(1, HumanMessage("ask 0, amended", id="0"))
        self.turn(2, RemoveMessage(id="r1"))

    def resume(self):
        return [each.content for each in self.turn(3)["messages"][:-1]]


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Line:
    size: Size
    price: Decimal
    tags: set[str] = field(default_factory=set)


class Customer(BaseModel):
    name: str
    since: datetime


class Order(BaseModel):
    customer: Customer
    lines: Annotated[list[Line], operator.add] = Field(default_factory=list)
    sources: list[Document | ToolMessage] = Field(default_factory=list)
    cents: int = 0
    approved: str | None = None

    @field_validator("approved")
    @classmethod
    def shout(cls, text):
        return text and text.upper()


class PydanticState(Story):
    customer = Customer(name="Åse 日本", since=datetime(2020, 1, 2, tzinfo=UTC))
    lines = [Line(Size.SMALL, Decimal("1.10"), {"new"}), Line(Size.LARGE, Decimal(2))]
    sources = [Document("terms", metadata={"page": 1}), ToolMessage("ok", tool_call_id="c")]
    result = {
        "customer": customer,
        "lines": lines,
        "sources": sources,
        "cents": 310,
        "approved": "YES",
    }
    left = []

    def build(self, saver):
        def fill(order):
            self.done.append("fill")
            return {"lines": self.lines, "sources": self.sources}

        def total(order):
            self.done.append("total")
            return {"cents": int(100 * sum(line.price for line in order.lines))}

        builder = chain(Order, fill=fill, total=total)
        builder.add_node("ask", lambda order: {"approved": interrupt(order.customer).upper()})
        return builder.add_edge("fill", "ask").compile(saver)

    def pause(self):
        self.invoke({"customer": self.customer})


STORIES = [
    ParallelInterrupts,
    TwoAnswersOfThree,
    SameQuestionTwice,
    PausedSubgraph,
    SubgraphCalledTwice,
    RememberingSubgraph,
    MergedChanges,
    PendingSends,
    OneSendPaused,
    FailedBesideFinished,
    UpdateOnAPausedStep,
    EditedAndForked,
    HalfFilledJoin,
    EntrypointWithTasks,
    TasksInANode,
    OneToolCallPaused,
    Chat,
    PydanticState,
]


def history(story):
    """What a program can read of a story's thread, in JSON's types."""
    graph, config = story.graph, story.config
    return {
        "state": _snapshot(graph.get_state(config, subgraphs=True)),
        "history": [_snapshot(each) for each in graph.get_state_history(config)],
    }


def _snapshot(snapshot):
    def place(config):
        keys = ("checkpoint_ns", "checkpoint_id")
        return config and [config["configurable"].get(key) for key in keys]

    def of_task(each):
        is_snapshot = hasattr(each.state, "tasks")
        return {
            "id": each.id,
            "name": each.name,
            "error": each.error and str(each.error),
            "interrupts": [[asked.id, _plain(asked.value)] for asked in each.interrupts],
            "result": _plain(each.result),
            "state": _snapshot(each.state) if is_snapshot else None,
        }

    return {
        "at": place(snapshot.config),
        "parent": place(snapshot.parent_config),
        "created_at": snapshot.created_at,
        "made_by": [snapshot.metadata[key] for key in ("source", "step", "parents")],
        "values": _plain(snapshot.values),
        "next": list(snapshot.next),
        "tasks": [of_task(each) for each in snapshot.tasks],
    }


def _plain(value):
    if isinstance(value, BaseModel):
        # A later langchain-core may add fields, but leaves them empty in an old message.
        return {type(value).__name__: _plain({key: each for key, each in value if each})}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value if value is None or type(value) in (str, int, bool) else repr(value)
