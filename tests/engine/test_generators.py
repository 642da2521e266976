import asyncio

from tests.support import chain


def test_a_generator_node_writes_its_last_item():
    def draft(state, writer):
        yield {"text": "first"}
        yield {"text": "last"}

    async def adraft(state):
        yield {"text": "first"}
        yield {"text": "last"}

    assert chain(dict, a=draft).compile().invoke({}) == {"text": "last"}
    assert asyncio.run(chain(dict, a=adraft).compile().ainvoke({})) == {"text": "last"}
