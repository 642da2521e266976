"""A support agent with four planted mistakes, and the three ways to find them.

    python examples/mistakes.py
    foldgraph check examples/mistakes.py:graph

It runs to its end without an error, as it would on LangGraph, and gives a wrong answer.
"""

import operator
import warnings
from typing import Annotated, Any, TypedDict

from foldgraph import StateWarning, analysis
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import START, StateGraph


class Ticket(TypedDict, total=False):
    text: str
    priority: int
    tags: list[str]
    tool_results: str
    notes: Annotated[list[str], operator.add]
    reply: str


def triage(state: Ticket) -> dict[str, Any]:
    priority = "1" if "refund" in state["text"] else "3"  # a string, not an int
    return {"priority": priority, "notes": ["triaged"]}


def look_up(state: Ticket) -> dict[str, Any]:
    state["tags"].append("billing")  # an edit in place, which no write records
    return {"tool_result": "order A17 was paid twice"}  # a misspelt key


def answer(state: Ticket) -> dict[str, Any]:
    reply = f"We found: {state.get('tool_results', 'nothing')}"
    return {"reply": reply, "notes": [*state["notes"], "answered"]}  # the reducer appends already


graph = StateGraph(Ticket).add_sequence([triage, look_up, answer]).add_edge(START, "triage")


def main() -> None:
    print("Before the run, check reads the source:")
    for finding in graph.check().findings:
        print(f"  {finding}")

    print("\nStrict mode stops at the first mistake that happens:")
    try:
        graph.compile(strict=True).invoke({"text": "I want a refund", "tags": []})
    except StateWarning as mistake:
        print(f"  {mistake}")

    print("\nAn ordinary run goes on, and warns:")
    saver = InMemorySaver()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = graph.compile(saver, strict=False).invoke(
            {"text": "I want a refund", "tags": []}, {"configurable": {"thread_id": "1"}}
        )
    for warning in caught:
        print(f"  {warning.message}")

    print(f"\nAfterwards, why says how notes became {result['notes']}, and who touched tags:")
    for key in ("notes", "tags"):
        for change in analysis.why(saver, "1", key):
            for edit in change.edits if change.cause != "default" else ():
                who = " ".join([change.cause, *edit.by]).removesuffix(" __start__")
                print(f"  {key}, step {change.step.number}: {edit.kind} {edit.after!r} ({who})")


if __name__ == "__main__":
    main()
