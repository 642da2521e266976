from contextlib import ExitStack

import pytest

from foldgraph.server import Server
from tests.inspector.graphs import GRAPHS, gates
from tests.inspector.support import PATIENCE_MS, Inspector, launched, serving


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The URL of a server. Under /locked is another, which needs a token."""
    folder = tmp_path_factory.mktemp("inspector")
    plain = Server(GRAPHS, db=folder / "plain.db")
    locked = Server({"order": GRAPHS["order"]}, db=folder / "locked.db", token="sésame")
    with serving({"/locked": locked, "": plain}) as url:
        yield url


# Playwright keeps an event loop running in this thread, which would break other tests' asyncio.run.
@pytest.fixture(scope="module")
def browser():
    with launched("chromium") as chromium:
        yield chromium


@pytest.fixture
def servers():
    """Holds the servers that a test starts until its page has been closed."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def inspector(browser, site, servers):
    """Fails a test whose page logs an error, or asks anything of another site."""
    for gate in gates.values():
        gate.clear()
    page = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    inspector = Inspector(page, site)
    yield inspector
    page.close()
    inspector.client.close()
    for gate in gates.values():
        gate.set()
    assert [e for e in errors if not any(part in e for part in inspector.expected_errors)] == []
    assert [url for url in requests if not url.startswith((inspector.site, "blob:"))] == []


@pytest.fixture
def serve(inspector, servers, tmp_path):
    """Point the inspector at a server of the test's own, whose database is `own.db`."""

    def serve(*names, **options):
        server = Server({name: GRAPHS[name] for name in names}, db=tmp_path / "own.db", **options)
        inspector.client.base_url = servers.enter_context(serving({"": server}))

    return serve
