"""Route a support ticket to a team, or to a person when the classifier is not confident.

python examples/router.py
foldgraph run examples/router.py:graph --input '{"ticket": "I was charged twice"}'
"""

import re
from typing import Literal, TypedDict

from foldgraph.graph import START, StateGraph

THRESHOLD = 0.7
CLUES = {
    "billing": {"card", "charge", "charged", "invoice", "payment", "price", "refund"},
    "technical": {"bug", "crash", "crashes", "error", "install", "login", "password", "slow"},
}


class State(TypedDict, total=False):
    ticket: str
    team: str
    confidence: float
    reply: str


def classify(state: State) -> State:
    """Confidence is the leading team's share of the clues. A model could take this place."""
    words = set(re.findall(r"\w+", state["ticket"].lower()))
    votes = {team: len(words & clues) for team, clues in CLUES.items()}
    team = max(votes, key=lambda team: votes[team])
    return {"team": team, "confidence": votes[team] / max(sum(votes.values()), 1)}


def route(state: State) -> Literal["assign", "escalate"]:
    return "assign" if state["confidence"] >= THRESHOLD else "escalate"


def assign(state: State) -> State:
    return {"reply": f"Sent to the {state['team']} team."}


def escalate(state: State) -> State:
    return {"team": "triage", "reply": "A person will read your ticket."}


builder = StateGraph(State)
builder.add_node(classify)
builder.add_node(assign)
builder.add_node(escalate)
builder.add_edge(START, "classify")
builder.add_conditional_edges("classify", route)
graph = builder.compile()

if __name__ == "__main__":
    for ticket in ["I was charged twice, please refund me", "The payment page shows an error"]:
        result = graph.invoke({"ticket": ticket})
        print(f"{ticket}\n  {result['reply']} (confidence {result['confidence']:.0%})")
