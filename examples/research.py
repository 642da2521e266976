"""Answer a question with cited passages from a folder of text files, or from Python's own docs.

Two retrievers search side by side, a merge node fuses their rankings, and a bounded loop
searches again for whatever the evidence does not cover. It needs no model, key or network.

    python examples/research.py "What does the nonlocal statement do?" [FOLDER]
    foldgraph run examples/research.py:graph --input '{"question": "What is a lambda?"}'
"""

import operator
import sys
import textwrap
from typing import Annotated, NotRequired, TypedDict

from library import open_library, terms

from foldgraph.graph import END, START, StateGraph
from foldgraph.reducers import append_unique
from foldgraph.types import Overwrite

MAX_ROUNDS = 3
PASSAGES_AT_FIRST = 2


class Question(TypedDict):
    question: str
    folder: NotRequired[str]


class Answer(TypedDict):
    answer: str
    sources: list[str]


class State(Question, Answer):
    evidence: Annotated[list[int], append_unique]  # passages, by their number in the library
    rounds: Annotated[int, operator.add]


# A node sees the keys of its annotation. Those that State lacks are private: no caller gets them.
class Search(TypedDict):
    query: list[str]
    folder: NotRequired[str]


class Rankings(TypedDict):
    by_words: list[int]
    by_phrases: list[int]
    rounds: int


class Progress(TypedDict):
    query: list[str]
    evidence: list[int]
    rounds: int


def forget(state: Question) -> dict[str, Overwrite]:
    """On a thread, a key with a reducer still holds what the last question left in it."""
    return {"evidence": Overwrite([]), "rounds": Overwrite(0)}


def plan(state: State) -> dict[str, list[str]]:
    """Search for the terms of the question that the library has and the evidence lacks."""
    library = open_library(state.get("folder"))
    covered = {term for number in state["evidence"] for term in library.passages[number].terms}
    wanted = [term for term in terms(state["question"]) if library.has(term)]
    return {"query": [term for term in wanted if term not in covered]}


def search_words(state: Search) -> dict[str, list[int]]:
    return {"by_words": open_library(state.get("folder")).by_words(state["query"])}


def search_phrases(state: Search) -> dict[str, list[int]]:
    return {"by_phrases": open_library(state.get("folder")).by_phrases(state["query"])}


def merge(state: Rankings) -> dict[str, object]:
    """Reciprocal rank fusion: a passage that both retrievers like beats one that only one does."""
    scores: dict[int, float] = {}
    for ranking in (state["by_words"], state["by_phrases"]):
        for rank, number in enumerate(ranking):
            scores[number] = scores.get(number, 0) + 1 / (2 + rank)
    best = sorted(scores, key=lambda number: -scores[number])
    return {"evidence": best[: 1 if state["rounds"] else PASSAGES_AT_FIRST], "rounds": 1}


def search_or_write(state: Progress) -> list[str]:
    if state["query"] and state["rounds"] < MAX_ROUNDS:
        return ["search_words", "search_phrases"]
    return ["write"]


def write(state: State) -> Answer:
    """Quote the evidence, and own up to the words that the library does not have."""
    library = open_library(state.get("folder"))
    cited = [library.passages[number] for number in state["evidence"]]
    parts = [f"{passage.text} [{mark}]" for mark, passage in enumerate(cited, 1)]
    if unknown := library.unknown_words(state["question"]):
        parts.append(f"The documents never mention: {', '.join(unknown)}.")
    return {
        "answer": "\n\n".join(parts) or "The question has no word to search for.",
        "sources": [f"[{mark}] {passage.source}" for mark, passage in enumerate(cited, 1)],
    }


builder = StateGraph(State, input_schema=Question, output_schema=Answer)
for node in (forget, plan, search_words, search_phrases, merge, write):
    builder.add_node(node)
builder.add_edge(START, "forget")
builder.add_edge("forget", "plan")
builder.add_conditional_edges("plan", search_or_write, ["search_words", "search_phrases", "write"])
builder.add_edge(["search_words", "search_phrases"], "merge")
builder.add_edge("merge", "plan")
builder.add_edge("write", END)
graph = builder.compile()

if __name__ == "__main__":
    question, *folder = sys.argv[1:] or ["When are default parameter values evaluated?"]
    try:
        result = graph.invoke({"question": question, "folder": folder[0] if folder else ""})
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    for paragraph in [question, *result["answer"].split("\n\n")]:
        print(textwrap.fill(paragraph, 80), end="\n\n")
    print(*result["sources"], sep="\n")
