"""The HTTP API, a module for each kind of resource. The logic is in `_service`."""

from foldgraph.server._routes import assistants, crons, inspector, operating, runs, store, threads

ROUTES = [
    route
    for each in (runs, threads, assistants, crons, store, inspector, operating)
    for route in each.routes
]


def needs_token(path: str) -> bool:
    """The health checks and the inspector's own files hold nothing of anyone's."""
    return path not in ("", "/", "/ok", "/ready") and not path.startswith("/static/")
