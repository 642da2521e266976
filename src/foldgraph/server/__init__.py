"""Graphs over HTTP, for LangGraph's clients. Needs the `server` extra."""

from foldgraph._extras import needs_extra

with needs_extra("server", "The server"):
    from foldgraph._service.webhooks import Webhooks
    from foldgraph.server._app import Server
    from foldgraph.server._limits import ServerLimits

__all__ = ["Server", "ServerLimits", "Webhooks"]
