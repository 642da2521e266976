"""An app of a user's own, with a server in it: `python -m tests.server.mounted --port N`."""

import socket
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from foldgraph.server import Server
from tests.server.graphs import steps

server = Server({"steps": steps}, token="sesame")
routes = [Route("/", lambda request: PlainTextResponse("home")), Mount("/agents", server)]
app = Starlette(routes=routes, lifespan=server.lifespan)

listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])))
print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
