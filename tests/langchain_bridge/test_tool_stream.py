"""stream_mode="tools"."""

import pytest
from langchain_core.tools import ToolException, tool

from tests.langchain_bridge.kit import on_both


@tool
def echo(text: str) -> str:
    """Gives `text` back."""
    return text


def calling(e, called, given):
    return e.chain(a=e.calling(called, given, lambda output: None)).compile()


def events(chunks):
    return [chunk["event"] for chunk in chunks]


@pytest.mark.parametrize(
    "given", ["hi", {"text": "hi"}, {"type": "tool_call", "id": "c", "args": {"text": "hi"}}]
)
def test_a_call_starts_and_finishes(given, is_async):
    chunks = on_both(lambda e: e.stream(calling(e, echo, given), {}, stream_mode="tools"), is_async)
    assert events(chunks) == ["tool-started", "tool-finished"]


def test_an_error_ends_a_call_and_a_pause_does_not():
    def program(e):
        @tool
        def broken():
            """Fails."""
            raise ToolException("no")

        @tool
        def asks():
            """Pauses."""
            e.interrupt("?")

        def node(state):
            with pytest.raises(ToolException):
                broken.invoke({})
            asks.invoke({})

        return e.stream(e.chain(a=node).compile(), {}, stream_mode="tools")

    assert events(on_both(program)) == ["tool-started", "tool-error", "tool-started"]


@pytest.mark.parametrize(
    ("subgraphs", "tags", "count"), [(True, [], 2), (False, [], 0), (True, ["nostream"], 0)]
)
def test_subgraphs_and_nostream(subgraphs, tags, count):
    def program(e):
        graph = e.chain(s=calling(e, echo, "hi")).compile()
        options = {"stream_mode": ["tools", "messages"], "subgraphs": subgraphs, "version": "v2"}
        return e.stream(graph, {}, {"tags": tags}, **options)

    assert len(on_both(program)) == count
