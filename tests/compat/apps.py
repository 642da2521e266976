"""Apps built with packages that import LangGraph. Run as a module, it prints what they do."""

import json
import warnings

from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langgraph_supervisor import create_supervisor
from langgraph_supervisor.handoff import create_forward_message_tool
from langgraph_swarm import create_handoff_tool, create_swarm
from pydantic import BaseModel

from tests.prebuilt.scripted import THREAD, Scripted, Tree, call, chunks, invoke, plain

GO = {"messages": [{"role": "user", "content": "write to ada@example.com", "id": "first"}]}
MORE = {"messages": [("user", "and again")]}
SUM = call("add", "sum", a=1, b=2)


class Total(BaseModel):
    total: int


def add(a: int, b: int, runtime: ToolRuntime):
    """Add."""
    runtime.stream_writer("adding")
    return a + b


def model(*replies):
    return Scripted(replies=list(replies))


def agent(*replies, tools=(add,), **options):
    return create_agent(model(*replies), list(tools), checkpointer=InMemorySaver(), **options)


def plain_agent():
    return agent([SUM], "it is three", system_prompt="Be brief.", name="clerk"), [GO, MORE]


def structured_output():
    return agent([SUM], [call("Total", total=3)], response_format=ToolStrategy(Total)), [GO]


def human_in_the_loop():
    asking = middleware.HumanInTheLoopMiddleware({"add": True})
    turns = [[call("add", str(n), a=n, b=n)] for n in range(3)]
    edit = {"type": "edit", "edited_action": {"name": "add", "args": {"a": 5, "b": 5}}}
    decisions = [{"type": "approve"}, edit, {"type": "reject", "message": "no"}]
    resumes = [Command(resume={"decisions": [each]}) for each in decisions]
    return agent(*turns, middleware=[asking]), [GO, *resumes]


def stock_middleware():
    failures = [ConnectionError("down")]

    def flaky():
        """Fail once."""
        if failures:
            raise failures.pop()
        return "up"

    stack = [
        middleware.PIIMiddleware("email"),
        middleware.TodoListMiddleware(),
        middleware.ToolRetryMiddleware(initial_delay=0, jitter=False),
        middleware.ToolCallLimitMiddleware(run_limit=9),
        middleware.ModelCallLimitMiddleware(run_limit=3, exit_behavior="end"),
        middleware.ContextEditingMiddleware(),
    ]
    todos = call("write_todos", "todo", todos=[{"content": "add", "status": "pending"}])
    replies = [todos], [call("flaky")], [SUM]
    return agent(*replies, tools=[add, flaky], middleware=stack, store=InMemoryStore()), [GO]


def summarization():
    summarizing = middleware.SummarizationMiddleware(
        model("a summary"), trigger=("messages", 4), keep=("messages", 1)
    )
    return agent([SUM], "three", middleware=[summarizing]), [GO, MORE]


def team(*replies, **options):
    workers = [
        create_react_agent(model([SUM], "three"), [add], name="adder"),
        create_agent(model("a poem"), name="poet"),
    ]
    graph = create_supervisor(workers, model=model(*replies), **options)
    return graph.compile(checkpointer=InMemorySaver()), [GO]


def supervisor():
    return team([call("transfer_to_adder")], [call("transfer_to_poet", "2")], "all done")


def supervisor_with_history_and_format():
    options = {"output_mode": "full_history", "response_format": {"title": "Outcome"}}
    return team([call("transfer_to_adder")], "all done", **options)


def supervisor_forwarding():
    forward = call("forward_message", "2", from_agent="poet")
    return team([call("transfer_to_poet")], [forward], tools=[create_forward_message_tool()])


def supervisor_in_parallel():
    both = [call("transfer_to_adder"), call("transfer_to_poet", "2")]
    return team(both, "all done", parallel_tool_calls=True)


def swarm():
    asking = middleware.HumanInTheLoopMiddleware({"add": True})
    to_bob, to_alice = (
        create_handoff_tool(agent_name="bob"),
        create_handoff_tool(agent_name="alice"),
    )
    alice = create_react_agent(model([call("transfer_to_bob")], "back"), [to_bob], name="alice")
    replies = [SUM], "three", [call("transfer_to_alice", "2")]
    bob = create_agent(model(*replies), [add, to_alice], name="bob", middleware=[asking])
    graph = create_swarm([alice, bob], default_active_agent="alice")
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    return graph.compile(checkpointer=InMemorySaver()), [GO, approval, MORE]


def observe(app, on_loop):
    graph, inputs = app()
    seen = {"results": [plain(invoke(graph, each, THREAD, on_loop=on_loop)) for each in inputs]}
    seen["edges"] = sorted((edge.source, edge.target) for edge in graph.get_graph().edges)
    (graph, inputs), tree = app(), Tree()
    config = THREAD | {"callbacks": [tree]}
    seen["chunks"] = [chunks(graph, each, config, on_loop=on_loop) for each in inputs]
    # The "seq:step" tags number LangGraph's own wrappers, which differ below a traced function.
    runs = [[path, [t for t in tags if "seq:" not in t], node] for path, tags, node in tree.runs()]
    return seen | {"tree": runs}


def main():
    report = {"engine": StateGraph.__module__.partition(".")[0]}
    for app in (
        *(plain_agent, structured_output, human_in_the_loop, stock_middleware, summarization),
        *(supervisor, supervisor_with_history_and_format, supervisor_forwarding, swarm),
        supervisor_in_parallel,
    ):
        with warnings.catch_warnings(record=True, action="always") as caught:
            seen = {"sync": observe(app, False), "async": observe(app, True)}
        alarms = {str(each.message) for each in caught if each.category.__name__ == "StateWarning"}
        report[app.__name__] = seen | {"warnings": sorted(alarms)}
    print(json.dumps(report, default=repr))


if __name__ == "__main__":
    main()
