"""Pause for a person's approval, exit, and take the answer in a new process.

    python examples/approval.py          # asks, and exits
    python examples/approval.py yes      # or no

    foldgraph run examples/approval.py:graph --db refunds.db --thread order-7 \\
        --input '{"customer": "Ada", "amount": 250}'
    foldgraph run examples/approval.py:graph --db refunds.db --thread order-7 --resume true
"""

import sys
from typing import Literal, TypedDict

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, interrupt

NO_APPROVAL_UP_TO = 100


class State(TypedDict, total=False):
    customer: str
    amount: float
    outcome: str


def review(state: State) -> Command[Literal["pay", "decline"]]:
    """A resumed node starts again from its top, so the payment has a node of its own."""
    approved = True if state["amount"] <= NO_APPROVAL_UP_TO else None
    while not isinstance(approved, bool):  # an answer such as "no" must not count as true
        question = f"Refund {state['amount']} to {state['customer']}?"
        approved = interrupt(question, response_schema={"type": "boolean"})
    return Command(goto="pay" if approved else "decline")


def pay(state: State) -> State:
    return {"outcome": f"Refunded {state['amount']} to {state['customer']}."}


def decline(state: State) -> State:
    return {"outcome": f"Declined the refund to {state['customer']}."}


builder = StateGraph(State)
builder.add_node(review)
builder.add_node(pay)
builder.add_node(decline)
builder.add_edge(START, "review")
graph = builder.compile()

if __name__ == "__main__":
    config = {"configurable": {"thread_id": "order-7"}}
    with SqliteSaver.from_conn_string("refunds.db") as saver:
        refunds = builder.compile(checkpointer=saver)
        if not refunds.get_state(config).interrupts:
            refunds.invoke({"customer": "Ada", "amount": 250}, config)
        elif sys.argv[1:] in (["yes"], ["no"]):
            print(refunds.invoke(Command(resume=sys.argv[1] == "yes"), config)["outcome"])
        for question in refunds.get_state(config).interrupts:
            print(f"{question.value} Run this again with yes or no.")
