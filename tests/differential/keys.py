"""The kinds of state key. A key is named `kind` or `kind_suffix`."""

import operator
from typing import Annotated, Any

REDUCED = ("log", "text", "total", "window", "seen", "facts", "best", "joined")
PLAIN = ("last", "maybe")
CHANNELS = ("topic", "archive", "flash", "anyone", "untracked")
MANAGED = ("remaining", "final")
TRANSIENT = ("topic", "flash", "anyone", "untracked")
GROWING = ("log", "text", "total", "archive", "topic")


def kind_of(key):
    return key.partition("_")[0]


def keep_four(current, write):
    return (current + write)[-4:]


def larger(current, write):
    return max(current, write)


def tail_of_both(current, write):
    return f"{current}+{write}"[-12:]


def annotation(library, key):
    channels = library.channels
    return {
        "log": Annotated[list, operator.add],
        "text": Annotated[str, operator.add],
        "total": Annotated[int, operator.add],
        "window": Annotated[list, keep_four],
        "seen": Annotated[set, operator.or_],
        "facts": Annotated[dict, operator.or_],
        "best": Annotated[int, larger],
        "joined": Annotated[Any, tail_of_both],
        "last": str,
        "maybe": str | None,
        "topic": Annotated[list, channels.Topic(str)],
        "archive": Annotated[list, channels.Topic(str, accumulate=True)],
        "flash": Annotated[str, channels.EphemeralValue(str, guard=False)],
        "anyone": Annotated[str, channels.AnyValue(str)],
        "untracked": Annotated[str, channels.UntrackedValue(str, guard=False)],
        "remaining": library.managed.RemainingSteps,
        "final": library.managed.IsLastStep,
    }[kind_of(key)]


def value_for(key, writer, number):
    """What `writer` writes to `key`. `number` stands for all that the writer has read."""
    word = f"{writer}{number % 100}"
    match kind_of(key):
        case "log" | "window":
            return [word]
        case "total" | "best":
            return number % 100
        case "seen":
            return {word}
        case "facts":
            return {writer: number % 100}
        case "maybe" if number % 2:
            return None
    return word
