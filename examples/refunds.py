"""A deploy that would break a paused thread, and a changed prompt, both caught beforehand.

    python examples/refunds.py

That leaves refunds.db and order-7.json in the current folder. Then try:

    foldgraph check examples/refunds.py:careless --db refunds.db
    foldgraph replay order-7.json --against examples/refunds.py:reworded --live draft
    foldgraph usage --db refunds.db
"""

from itertools import repeat
from typing import TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from foldgraph import analysis, deploy
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, interrupt

USAGE = {"input_tokens": 21, "output_tokens": 9, "total_tokens": 30}
REPLY = AIMessage("Sorry! Your money is on its way.", usage_metadata=USAGE)
model = GenericFakeChatModel(messages=repeat(REPLY))  # any chat model can stand here


class RefundV1(TypedDict):
    amount: str  # such as "25 USD"
    approved: bool
    reply: str


class RefundV2(BaseModel):
    amount: int  # in cents
    approved: bool = False
    reply: str = ""


def build(schema, prompt="Apologise, and confirm the refund."):
    def approve(state):
        return {"approved": interrupt("Refund it?")}

    def draft(state):
        return {"reply": model.invoke(prompt).content}

    return StateGraph(schema).add_sequence([approve, draft]).add_edge(START, "approve")


def to_cents(state):
    return state | {"amount": 100 * int(state["amount"].removesuffix(" USD"))}


VERSION_2 = {"version": 2, "migrations": {1: to_cents}, "record": True}

careless = build(RefundV2).compile()
graph = build(RefundV2).compile(**VERSION_2)
reworded = build(RefundV2, "Apologise, and offer a voucher.").compile(**VERSION_2)


if __name__ == "__main__":
    config = {"configurable": {"thread_id": "order-7"}}
    with SqliteSaver.from_conn_string("refunds.db") as saver:
        saver.prune(["order-7", "order-8"], strategy="delete")
        print("== Version 1 pauses two threads, and the gate stops version 2")
        for thread in ("order-7", "order-8"):
            first = build(RefundV1).compile(saver)
            first.invoke({"amount": "25 USD"}, {"configurable": {"thread_id": thread}})
        print(deploy.check_threads(careless, saver))

        print("\n== A migration passes it, and one thread goes on")
        print(deploy.check_threads(graph, saver))
        print(build(RefundV2).compile(saver, **VERSION_2).invoke(Command(resume=True), config))

        print("\n== That thread, exported, catches a changed prompt with no model running")
        analysis.export(saver, "order-7", "order-7.json")
    model = GenericFakeChatModel(messages=iter([]))  # it would raise if it were called
    print(deploy.replay(graph, "order-7.json", live=["draft"]))
    print(deploy.replay(reworded, "order-7.json", live=["draft"]))
