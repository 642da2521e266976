"""A program pays for LangChain only if it uses it."""

import subprocess
import sys

GRAPH = """
import asyncio, copy, inspect, sys
from typing import TypedDict
from foldgraph.graph import START, StateGraph

class State(TypedDict):
    x: int

def build(node):
    return StateGraph(State).add_node("a", node).add_edge(START, "a").compile()

graph = build(build(lambda state, config: {"x": state["x"] + 1}))

def loaded():
    return sys.modules.keys() & {"langchain_core", "langsmith", "pydantic"}
"""


def run(program):
    done = subprocess.run([sys.executable, "-c", GRAPH + program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_program_without_langchain_never_imports_it():
    printed = run("""
graph.with_config(tags=["T"]).invoke({"x": 1}), list(graph.stream({"x": 1}))
asyncio.run(graph.ainvoke({"x": 1})), graph.batch([{"x": 1}]), copy.copy(graph)
isinstance(graph, dict), hasattr(graph, "as_tool"), graph.get_name(), graph.InputType
print(loaded())
graph.get_input_jsonschema(), graph.get_output_schema()
print(loaded())
""")
    assert printed.splitlines() == ["set()", "{'pydantic'}"]


def test_a_graph_is_a_runnable_though_langchain_came_later():
    printed = run("""
from langchain_core.runnables import Runnable, RunnableLambda
print(isinstance(graph, Runnable), (RunnableLambda(dict) | graph).invoke({"x": 1}))
""")
    assert printed == "True {'x': 2}\n"


def test_without_the_extra_the_error_names_it():
    printed = run("""
sys.modules["langchain_core"] = None
for use in graph.with_retry, lambda: list(graph.stream({"x": 1}, stream_mode="messages")):
    try:
        use()
    except ModuleNotFoundError as error:
        print(error)
""")
    assert printed.count("'langchain' extra") == 2
