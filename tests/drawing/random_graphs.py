"""Random graphs to draw, the same on either engine."""

import random
from typing import TypedDict

from foldgraph.graph import END, START

NAMES = ["agent", "tools", "ask model", "fact-check", "Guard.before_model", "検索", "_x", "z9"]
LABELS = ["yes", "no", "it's 5/6, isn't it?", "a b c d e f g h i j k", True, 3]


class State(TypedDict):
    x: int


def never(state):
    raise AssertionError("drawing ran a node")


def random_graph(engine, seed, depth=1):
    dice = random.Random(seed)
    names = dice.sample(NAMES, dice.randint(1, 6))
    builder = engine.StateGraph(State)

    def some(choices, most):
        return dice.sample(choices, dice.randint(1, min(most, len(choices))))

    def choices():
        targets = some([*names, END], 3)
        labels = dice.sample(LABELS, len(targets))
        return dict(zip(labels, targets, strict=True)) if dice.random() < 0.5 else targets

    for at, name in enumerate(names):
        nested = depth and dice.random() < 0.15
        builder.add_node(
            name,
            random_graph(engine, f"{seed}/{at}", depth - 1) if nested else never,
            defer=dice.random() < 0.12,
            metadata={"k": [1, "b"], "hidden": {}} if dice.random() < 0.1 else None,
            destinations=tuple(some([*names, END], 2)) if dice.random() < 0.15 else None,
        )
    builder.add_edge(START, names[0])
    for source in [START, *names]:
        if dice.random() < 0.6:
            for target in some([*names, END], 2):
                builder.add_edge(source, target)
        if dice.random() < 0.35:
            builder.add_conditional_edges(source, never, choices() if dice.random() < 0.9 else None)
    if len(names) > 2 and dice.random() < 0.3:
        builder.add_edge(dice.sample(names, 2), dice.choice(names))
    pauses = {when: some(names, 2) for when in ("before", "after") if dice.random() < 0.15}
    return builder.compile(**{f"interrupt_{when}": nodes for when, nodes in pauses.items()})
