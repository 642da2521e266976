"""The inspector's page, and what it asks beyond the clients' API."""

from foldgraph.server._http import Routes

routes = Routes()
