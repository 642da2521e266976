import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import END, MessagesAnnotation, MessagesState, messages_state_reducer
from foldgraph.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage, add_messages, push_message
from foldgraph.types import Command, interrupt
from tests.support import chain, parallel, raises, single, write


def after(*writes):
    nodes = {f"n{at}": write(messages=each) for at, each in enumerate(writes)}
    given = [HumanMessage("你好", id="1"), AIMessage("draft", id="2")]
    return parallel(MessagesState, **nodes).compile().invoke({"messages": given})["messages"]


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([[AIMessage("new")]], ["你好", "draft", "new"]),
        ([[AIMessage("new"), HumanMessage("edit", id="1")]], ["edit", "draft", "new"]),
        ([RemoveMessage(id="1")], ["draft"]),
        ([[RemoveMessage(id="1"), HumanMessage("back", id="1")]], ["back", "draft"]),
        ([RemoveMessage(id="1"), HumanMessage("back", id="1")], ["draft", "back"]),
        ([["lost", RemoveMessage(id=REMOVE_ALL_MESSAGES), "kept"]], ["kept"]),
        ([[]], ["你好", "draft"]),
    ],
)
def test_messages_are_appended_replaced_and_removed_by_id(writes, expected):
    assert [message.content for message in after(*writes)] == expected


def test_other_spellings_become_messages_with_ids():
    added = after("a", ("ai", "b"), {"role": "system", "content": "c"}, AIMessageChunk("d"))[2:]
    assert [message.type for message in added] == ["human", "ai", "system", "ai"]
    assert len({message.id for message in added} - {None}) == 4


def test_removing_an_unknown_id_names_it_and_the_node():
    with raises(ValueError, "'9'", "'n0'", "'messages'"):
        after(RemoveMessage(id="9"))


def test_the_reducer_leaves_its_list_alone():
    current = [HumanMessage("a", id="1")]
    assert len(add_messages(current, "b")) == 2
    assert len(current) == 1


def test_the_javascript_names_are_aliases():
    assert messages_state_reducer is add_messages
    assert single(MessagesAnnotation, write()).compile().invoke({"messages": "a"})["messages"]


NEW_MESSAGES = [lambda state: {"messages": AIMessage("a")}, lambda state: {"messages": ("ai", "a")}]


@pytest.mark.parametrize("node", NEW_MESSAGES, ids=["object", "pair"])
def test_a_router_in_a_parallel_step_sees_the_id_that_is_committed(node):
    seen = []
    graph = parallel(MessagesState, a=node, b=write())
    graph.add_conditional_edges("a", lambda state: seen.append(state["messages"][0].id) or END)
    assert [message.id for message in graph.compile().invoke({})["messages"]] == seen


@pytest.mark.parametrize("node", NEW_MESSAGES, ids=["object", "pair"])
def test_a_message_keeps_its_id_while_a_sibling_is_paused(node):
    config = {"configurable": {"thread_id": "t"}}
    graph = parallel(MessagesState, a=node, b=lambda s: interrupt("?")).compile(InMemorySaver())
    shown = graph.invoke({}, config)["messages"]
    assert graph.get_state(config).values["messages"] == shown
    assert graph.invoke(Command(resume=None), config)["messages"] == shown


def test_updates_show_messages_with_the_ids_that_the_state_gives_them():
    written = [("ai", "pair"), {"role": "ai", "content": "dict"}]
    app = chain(MessagesState, reply=lambda state: {"messages": written}).compile()
    [(_, update), (_, state)] = app.stream({}, stream_mode=["updates", "values"])
    pair, mapping = update["reply"]["messages"]
    assert (pair.content, mapping["content"]) == ("pair", "dict")
    assert [pair.id, mapping["id"]] == [message.id for message in state["messages"]]


def test_a_pushed_message_is_streamed_once_and_written_before_the_result():
    def reply(state):
        push_message(AIMessage("one moment"))
        return {"messages": [AIMessage("done")]}

    app = chain(MessagesState, reply=reply).compile()
    streamed = [message.content for message, _ in app.stream({}, stream_mode="messages")]
    assert (
        streamed == [each.content for each in app.invoke({})["messages"]] == ["one moment", "done"]
    )
