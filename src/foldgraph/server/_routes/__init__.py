"""The HTTP API, a module for each kind of resource."""

from foldgraph.server._routes import assistants, inspector, runs, state, store, threads

ROUTES = [
    route for each in (assistants, threads, state, runs, store, inspector) for route in each.routes
]


def needs_token(path: str) -> bool:
    """The health check and the inspector's own files hold nothing of anyone's."""
    return path not in ("", "/", "/ok") and not path.startswith("/static/")
