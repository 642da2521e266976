"""A tool-calling agent with a scripted model. Run this file to see where its time goes.

LangChain is imported inside the functions, so that the other workloads run without it.
"""

import time
import timeit
import warnings
from importlib import import_module


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def scripted_model(turns):
    """A chat model that calls `add` once a turn, and answers after `turns` turns."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class CountingModel(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "scripted"

        def bind_tools(self, tools, **kwargs):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **kwargs) -> ChatResult:
            turn = len(messages) // 2
            call = {"name": "add", "args": {"a": turn, "b": 1}, "id": f"call-{turn}"}
            reply = AIMessage("", tool_calls=[call]) if turn < turns else AIMessage("done")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return CountingModel()


def agent(engine, size=100, saved=False):
    """A tool-calling agent with a scripted model, for 100 turns."""
    memory = import_module(f"{engine}.checkpoint.memory")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        app = import_module(f"{engine}.prebuilt").create_react_agent(scripted_model(size), [add])
    config = {"configurable": {"thread_id": "agent"}} if saved else None

    def run():
        app.checkpointer = memory.InMemorySaver() if saved else None
        return outcome(app.invoke({"messages": [("user", "Count.")]}, config)["messages"])

    return run, (2 * size + 2, str(size), "done")


def outcome(messages):
    return len(messages), messages[-2].content, messages[-1].content


def model_alone(size=100):
    """The model's calls without an engine or a tool: the time that no engine can save."""
    from langchain_core.messages import HumanMessage

    model, answer = scripted_model(size), HumanMessage("")

    def run():
        messages = [answer]
        for _ in range(size + 1):
            messages += [model.invoke(messages), answer]

    return run


def main():
    runs = {"the model alone": model_alone()}
    for engine in ("foldgraph", "langgraph"):
        runs[engine] = agent(engine)[0]
        runs[f"{engine}, saved"] = agent(engine, saved=True)[0]
    for name, run in runs.items():
        best = min(timeit.repeat(run, timer=time.process_time, repeat=7, number=1))
        print(f"{name:20}{best * 1000:8.1f} ms of CPU")


if __name__ == "__main__":
    main()
