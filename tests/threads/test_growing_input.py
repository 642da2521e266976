import operator
from typing import Annotated, TypedDict

from foldgraph.checkpoint.memory import InMemorySaver
from tests.support import chain


class Log(TypedDict):
    log: Annotated[list, operator.add]


def test_each_checkpoint_is_right_as_input_extends_a_list_past_its_header_sizes():
    def edit_in_place(state):
        state["log"][0]["turns"] += 1

    app = chain(Log, a=edit_in_place).compile(InMemorySaver())
    thread, items = {"configurable": {"thread_id": "1"}}, []
    app.invoke({"log": [{"turns": 0}]}, thread)
    for turn, count in enumerate([0, 14, 1, 70_000], start=1):
        app.invoke({"log": list(range(count))}, thread)
        items += range(count)
        after_node, after_input = app.get_state_history(thread, limit=2)
        assert after_input.values == {"log": [{"turns": turn}, *items]}
        assert after_node.values == {"log": [{"turns": turn + 1}, *items]}
