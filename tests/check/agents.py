"""Prints what `check` finds in agents that other packages build. Run it under `foldgraph exec`."""

import json

from langchain.agents import create_agent, middleware

from tests.compat import apps
from tests.prebuilt.scripted import Scripted


def hooked():
    @middleware.before_model(can_jump_to=["end"])
    def stop_early(state, runtime):
        return {"jump_to": "end"} if len(state["messages"]) > 9 else None

    return create_agent(Scripted(replies=[]), [apps.add], middleware=[stop_early])


def without_tools():
    return create_agent(Scripted(replies=[]))


def planted():
    @middleware.after_model
    def count(state, runtime):
        return {"cuont": 1}

    return create_agent(Scripted(replies=[]), middleware=[count])


BUILDERS = [
    *(hooked, without_tools, planted, apps.plain_agent, apps.structured_output),
    *(apps.human_in_the_loop, apps.stock_middleware, apps.summarization),
    *(apps.supervisor, apps.supervisor_forwarding, apps.swarm),
]

if __name__ == "__main__":
    graphs = {build.__name__: build() for build in BUILDERS}
    graphs = {name: made[0] if isinstance(made, tuple) else made for name, made in graphs.items()}
    print(
        json.dumps({name: list(map(str, each.check().findings)) for name, each in graphs.items()})
    )
