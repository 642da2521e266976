import asyncio
from contextlib import asynccontextmanager, contextmanager

from langgraph_sdk.runtime import ServerRuntime

from .graphs import chain

opened = []


def saying(look):
    async def speak(state):
        return {"log": [look()]}

    return chain(speak)


async def by_config(config):
    loop, model = asyncio.get_running_loop(), config["configurable"].get("model")
    return saying(lambda: [model, loop is asyncio.get_running_loop()])


def by_runtime(given: ServerRuntime, config):
    context = given.execution_runtime and given.execution_runtime.context
    return saying(lambda: [given.access_context, given.user.identity, context.model])


@contextmanager
def managed(config):
    opened.append(thread := config["configurable"].get("thread_id"))
    try:
        yield saying(lambda: opened.count(thread)).compile()
    finally:
        opened.remove(thread)


@asynccontextmanager
async def managed_async(config):
    with managed(config) as graph:
        yield graph
