"""Graphs that can be built on either engine, and what tests ask of a thread."""

import operator
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated, TypedDict

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Inner(TypedDict):
    notes: Annotated[list, operator.add]


def thread(name):
    return {"configurable": {"thread_id": name}}


def engine(package):
    graph, types = import_module(f"{package}.graph"), import_module(f"{package}.types")
    return SimpleNamespace(
        **{name: getattr(graph, name) for name in ("StateGraph", "MessagesState")},
        **{name: getattr(types, name) for name in ("Command", "Overwrite", "Send", "interrupt")},
        DeltaChannel=import_module(f"{package}.channels").DeltaChannel,
    )


def counter(saver, package="foldgraph"):
    """Each run logs how long the log was."""
    builder = engine(package).StateGraph(Log)
    builder.add_node("count", lambda state: {"log": [len(state["log"])]})
    return builder.add_edge("__start__", "count").compile(checkpointer=saver)


def tangle(saver, calls, package="foldgraph"):
    """Pauses with all there is to keep: Sends, a join, a deferred node, subgraphs, siblings."""
    e = engine(package)

    def node(name, result=lambda state: None):
        def run(state):
            written = result(state)
            calls.append(name)
            return {"log": [name]} if written is None else written

        return run

    def interview(remembers):
        builder = e.StateGraph(Inner)
        kind = "memo" if remembers else "form"
        builder.add_node("greet", node(f"{kind} greet", lambda state: {"notes": ["hi"]}))
        builder.add_node(
            "ask", lambda state: {"notes": [e.interrupt(f"{kind} 1"), e.interrupt(f"{kind} 2")]}
        )
        builder.add_edge("__start__", "greet").add_edge("greet", "ask")
        graph = builder.compile(checkpointer=remembers)

        def call(state):
            notes = graph.invoke({"notes": []})["notes"]
            return {"log": [notes, e.interrupt(f"after {kind}")]}

        return call

    sends = [e.Send("work", 1), e.Send("work", 2)]
    builder = e.StateGraph(Log)
    builder.add_node("plan", node("plan", lambda state: e.Command(goto=sends)))
    builder.add_node("work", node("work", lambda n: {"log": [n == 1 or e.interrupt("work 2")]}))
    builder.add_node("form", interview(None)).add_node("memo", interview(True))
    builder.add_node("quick", node("quick", lambda state: e.Command(goto="chosen")))
    builder.add_node("chosen", node("chosen")).add_node("joined", node("joined"))
    builder.add_node("last", node("last"), defer=True)
    builder.add_edge("__start__", "plan").add_edge(["plan", "form"], "joined")
    for name in ("form", "memo", "quick", "last"):
        builder.add_edge("plan", name)
    return builder.compile(checkpointer=saver)


def answer_round(graph, config=THREAD, package="foldgraph"):
    """Answer each open question with its own text in capitals."""
    answers = {each.id: each.value.upper() for each in graph.get_state(config).interrupts}
    return graph.invoke(engine(package).Command(resume=answers), config)


def finish(graph, config=THREAD):
    """Answer until the run ends. Gives the log and the questions of each round."""
    rounds = []
    while graph.get_state(config).next:
        rounds.append(sorted(each.value for each in graph.get_state(config).interrupts))
        assert len(rounds) < 5, rounds
        answer_round(graph, config)
    return graph.get_state(config).values["log"], rounds


ROUNDS = [["form 1", "memo 1", "work 2"], ["form 2", "memo 2"], ["after form", "after memo"]]
TANGLED = [
    *(["hi", "FORM 1", "FORM 2"], "AFTER FORM", ["hi", "MEMO 1", "MEMO 2"], "AFTER MEMO"),
    *(True, "WORK 2", "chosen", "joined", "last"),
]
CALLS = ["chosen", "form greet", "joined", "last", "memo greet", "plan", "quick", "work", "work"]


def story(graph, config=THREAD):
    """A thread's history, without what differs from one run to the next."""
    return [
        (each.values, each.next, each.metadata["source"], [task.result for task in each.tasks])
        for each in graph.get_state_history(config)
    ]
