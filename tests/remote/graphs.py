"""The graphs that the server of these tests runs."""

from langchain_core.language_models import FakeListChatModel

from foldgraph.config import get_config, get_stream_writer
from foldgraph.graph import MessagesState
from foldgraph.types import interrupt
from tests.support import Log, ask, chain, fail, mark, parallel


def report(state):
    get_stream_writer()("working")
    return {"log": ["b"]}


def ask_twice(state):
    return {"log": [interrupt("first?"), interrupt("second?")]}


def settings(state, runtime):
    config = get_config()
    return {"log": [config["configurable"].get("model"), config["tags"], runtime.context]}


def reply(state):
    return {"messages": [FakeListChatModel(responses=["hi"]).invoke(state["messages"])]}


steps = chain(Log, a=mark("a"), b=report).compile()
asking = chain(Log, a=mark("a"), ask=ask("ok?"), b=mark("b")).compile()
twice = chain(Log, a=mark("a"), ask=ask_twice, again=ask("third?")).compile()
together = parallel(Log, x=ask("x?"), y=ask("y?")).compile()
stopping = chain(Log, a=mark("a"), b=mark("b")).compile(interrupt_before=["b"])
nested = chain(Log, inner=steps).compile()
nested_asking = chain(Log, inner=asking).compile()
failing = chain(Log, a=fail(ValueError("no luck"))).compile()
configured = chain(Log, a=settings).compile()
chat = chain(MessagesState, reply=reply).compile()
