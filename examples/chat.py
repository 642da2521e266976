"""A chat whose messages are appended, edited by id, and kept to a window.

Needs the `langchain` extra for its message types, and no model.

    python examples/chat.py
    foldgraph run examples/chat.py:graph --db chat.db --thread ada \\
        --input '{"messages": [{"role": "user", "content": "Call me Ada", "id": "intro"}]}'
"""

import re

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import START, MessagesState, RemoveMessage, StateGraph

WINDOW = 6


def reply(state: MessagesState) -> dict[str, object]:
    """Greet by the last name given inside the window. A model would take this place."""
    said = "\n".join(message.text for message in state["messages"] if message.type == "human")
    names = re.findall(r"call me (\w+)", said, re.IGNORECASE)
    text = f"Hello, {names[-1]}." if names else "What shall I call you?"
    return {"messages": [{"role": "assistant", "content": text}]}


def trim(state: MessagesState) -> dict[str, object]:
    return {"messages": [RemoveMessage(str(old.id)) for old in state["messages"][:-WINDOW]]}


builder = StateGraph(MessagesState)
builder.add_sequence([reply, trim])
builder.add_edge(START, "reply")
graph = builder.compile()

if __name__ == "__main__":
    chat = builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "ada"}}
    turns = [
        {"role": "user", "content": "Call me Adda", "id": "intro"},
        {"role": "user", "content": "Call me Ada", "id": "intro"},  # a known id edits in place
        {"role": "user", "content": "Hello again"},
        {"role": "user", "content": "Nice weather"},
        {"role": "user", "content": "Who am I?"},  # by now the introduction has left the window
    ]
    for turn in turns:
        messages = chat.invoke({"messages": [turn]}, config)["messages"]
        print(f"> {turn['content']}\n{messages[-1].text} ({len(messages)} messages kept)")
