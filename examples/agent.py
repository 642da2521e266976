"""A support agent whose refunds wait for approval, on any OpenAI-compatible endpoint.

    pip install langchain-openai
    export OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_MODEL=my-model  # and OPENAI_API_KEY
    python examples/agent.py ask "Refund 25 dollars for order A17."
    python examples/agent.py approve  # or reject; a new process, at any later time

The conversation, and the question that it waits on, are kept in a SQLite file.
"""

import argparse
import os
import sys

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.prebuilt import create_react_agent
from foldgraph.types import Command, interrupt

PROMPT = "You work for a shop. Use the refund tool for refunds, then tell the customer the result."


def refund(order: str, dollars: float) -> str:
    """Refund an amount for an order."""
    # The tool starts again from its top when the answer comes, so ask before acting.
    if not interrupt(f"Refund {dollars:g} dollars for order {order}?"):
        return "The refund was rejected."
    return f"Refunded {dollars:g} dollars for order {order}."


def build(model, saver, require_tool=False):
    def choose_model(state, runtime):
        must_call = require_tool and isinstance(state["messages"][-1], HumanMessage)
        return model.bind_tools([refund], tool_choice="required" if must_call else None)

    return create_react_agent(choose_model, [refund], prompt=PROMPT, checkpointer=saver)


def show(text):
    """Print at once. A model's text must not be able to control the terminal."""
    print("".join(c for c in text if c.isprintable() or c in "\n\t"), end="", flush=True)


def next_input(options, paused):
    if options.action == "ask":
        if paused.next:
            sys.exit("This thread is in the middle of a run: approve, reject or retry it first.")
        return {"messages": [HumanMessage(options.text)]}
    if options.action == "retry":
        return None if paused.next else sys.exit("This thread has no unfinished run.")
    if not paused.interrupts:
        sys.exit("Nothing is waiting for approval on this thread.")
    return Command(resume={each.id: options.action == "approve" for each in paused.interrupts})


def read_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["ask", "approve", "reject", "retry"])
    parser.add_argument("text", nargs="?", help="what to ask")
    parser.add_argument("--base-url", default=os.getenv("OPENAI_BASE_URL"))
    parser.add_argument("--model", default=os.getenv("OPENAI_MODEL"))
    parser.add_argument("--db", default="agent.sqlite")
    parser.add_argument("--thread", default="1")
    parser.add_argument(
        "--require-tool", action="store_true", help="for small models that call no tool unless made"
    )
    options = parser.parse_intermixed_args()
    if not (options.base_url and options.model):
        parser.error("give --base-url and --model, or set OPENAI_BASE_URL and OPENAI_MODEL")
    if (options.action == "ask") != bool(options.text):
        parser.error("ask takes a text, and the other actions take none")
    return options


def main():
    options = read_options()
    from langchain_openai import ChatOpenAI
    from openai import APIError

    key = os.getenv("OPENAI_API_KEY") or "unused"  # local servers need none, but the client does
    model = ChatOpenAI(base_url=options.base_url, model=options.model, api_key=key)
    config = {"configurable": {"thread_id": options.thread}}
    with SqliteSaver.from_conn_string(options.db) as saver:
        agent = build(model, saver, options.require_tool)
        given = next_input(options, agent.get_state(config))
        try:
            for message, _ in agent.stream(given, config, stream_mode="messages"):
                if isinstance(message, AIMessage):
                    show(message.text)
                elif isinstance(message, ToolMessage):
                    show(f"[{message.name}] {message.text}\n")
        except APIError as error:
            sys.exit(f"The endpoint failed: {error.message!r}. Continue with `retry`.")
        show("\n")
        for question in agent.get_state(config).interrupts:
            show(f"Waiting for `approve` or `reject`: {question.value}\n")


if __name__ == "__main__":
    main()
