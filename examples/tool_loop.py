"""An agent loop: plan tool calls, run them, and go round again, up to a cap.

The planner works an arithmetic expression out from the inside, so no model is needed.

    python examples/tool_loop.py
    foldgraph run examples/tool_loop.py:graph --input '{"task": "(2 + 3) * (10 - 4) / 4"}'
"""

import ast
import operator
from collections.abc import Callable
from typing import Annotated, Literal, TypedDict

from foldgraph.graph import START, StateGraph
from foldgraph.reducers import merge_dicts

MAX_ROUNDS = 5
TOOLS: dict[str, Callable[[float, float], float]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
}


class Call(TypedDict):
    id: str
    tool: str
    args: list[float]


class State(TypedDict, total=False):
    task: str
    pending: list[Call]  # no reducer, so writing [] clears it
    results: Annotated[dict[str, float], merge_dicts]
    rounds: Annotated[int, operator.add]
    answer: str


def plan(state: State) -> State:
    """Ask for each operation whose operands are known. A model would take this place."""
    calls: list[Call] = []

    def value_of(part: ast.expr) -> float | None:
        match part:
            case ast.Constant(int(number) | float(number)):
                return number
            case ast.UnaryOp(ast.USub(), operand):
                return None if (value := value_of(operand)) is None else -value
            case ast.BinOp(left, op, right):
                name, a, b = ast.unparse(part), value_of(left), value_of(right)
                if name not in state["results"] and a is not None and b is not None:
                    calls.append({"id": name, "tool": type(op).__name__, "args": [a, b]})
                return state["results"].get(name)
        raise ValueError(f"{ast.unparse(part)!r} is not arithmetic")

    value = value_of(ast.parse(state["task"].strip(), mode="eval").body)
    if value is not None:
        return {"answer": str(value)}
    if state["rounds"] >= MAX_ROUNDS:
        return {"answer": f"Gave up after {MAX_ROUNDS} rounds."}
    return {"pending": calls}


def run_tools(state: State) -> State:
    results = {}
    for call in state["pending"]:
        if call["tool"] not in TOOLS:
            return {"pending": [], "answer": f"There is no tool for {call['id']}."}
        try:
            results[call["id"]] = TOOLS[call["tool"]](*call["args"])
        except ArithmeticError as error:
            return {"pending": [], "answer": f"{call['id']} failed: {error}."}
    return {"pending": [], "results": results, "rounds": 1}


def after_plan(state: State) -> Literal["run_tools", "__end__"]:
    return "run_tools" if state.get("pending") else "__end__"


def after_tools(state: State) -> Literal["plan", "__end__"]:
    return "__end__" if "answer" in state else "plan"


builder = StateGraph(State)
builder.add_node(plan)
builder.add_node(run_tools)
builder.add_edge(START, "plan")
builder.add_conditional_edges("plan", after_plan)
builder.add_conditional_edges("run_tools", after_tools)
graph = builder.compile()

if __name__ == "__main__":
    result = graph.invoke({"task": "(2 + 3) * (10 - 4) / 4"})
    for expression, value in result["results"].items():
        print(f"{expression} = {value}")
    print(f"Answer: {result['answer']}, in {result['rounds']} rounds")
