"""The bridge to langchain-core. It loads only in a program that uses LangChain."""

from foldgraph._engine.loop import steps


def traced_steps(run, given, name):
    return steps(run, given)


def runnable_callee(action):
    return None
