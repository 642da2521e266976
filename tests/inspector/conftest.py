import os
import shutil
import socket
import threading
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from foldgraph.server import Server
from tests.inspector.graphs import GRAPHS, gates

PATIENCE_MS = 30_000
"""Only a failing test waits that long."""

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The URL of a server. Under /locked is another, which needs a token."""
    folder = tmp_path_factory.mktemp("inspector")
    plain = Server(GRAPHS, db=folder / "plain.db")
    locked = Server({"order": GRAPHS["order"]}, db=folder / "locked.db", token="sésame")

    @asynccontextmanager
    async def lifespan(app):
        async with plain.lifespan(), locked.lifespan():
            yield

    app = Starlette(routes=[Mount("/locked", locked), Mount("", plain)], lifespan=lifespan)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(PATIENCE_MS / 1000)


@pytest.fixture(scope="session")
def client(site):
    with httpx.Client(base_url=site, timeout=120, trust_env=False) as client:
        yield client


# Playwright keeps an event loop running in this thread, which would break other tests' asyncio.run.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("put Chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


class Inspector:
    """The page, and another client of its server."""

    def __init__(self, page, site, client):
        self.page, self.site, self.client = page, site, client
        self.panel = page.get_by_role("tabpanel")
        self.steps = page.get_by_role("listbox").get_by_role("option")
        self.selected = page.get_by_role("listbox").get_by_role("option", selected=True)
        self.status = page.locator("#status .badge")
        self.attention = page.locator("#attention")
        self.dialog = page.get_by_role("dialog")
        self.expected_errors = []

    def open(self, **selection):
        self.page.goto(f"{self.site}/#{urlencode(selection)}")

    def open_run(self, graph, given, *, wait=True, **selection):
        """Run a graph as another client would, and show its thread."""
        self.thread = self.client.post("/threads", json={}).json()["thread_id"]
        request = {"assistant_id": graph, "input": given}
        url = f"/threads/{self.thread}/runs{'/wait' if wait else ''}"
        self.client.post(url, json=request).raise_for_status()
        self.open(thread=self.thread, **selection)

    def values(self):
        thread = self.page.locator("#status code").inner_text()
        return self.client.get(f"/threads/{thread}/state").json()["values"]

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def choose(self, title):
        self.steps.filter(has=self.page.get_by_text(title, exact=True)).first.click()
        expect(self.panel.get_by_role("heading", level=2)).to_contain_text(title)

    def expect_lit(self, state, *nodes):
        lit = self.page.locator(f'.node[data-state="{state}"] > title')
        expect(lit).to_have_text(list(nodes))


@pytest.fixture
def inspector(browser, site, client):
    """Fails a test whose page logs an error, or asks anything of another site."""
    for gate in gates.values():
        gate.clear()
    page = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    inspector = Inspector(page, site, client)
    yield inspector
    page.close()
    for gate in gates.values():
        gate.set()
    assert [e for e in errors if not any(part in e for part in inspector.expected_errors)] == []
    assert [url for url in requests if not url.startswith(site)] == []
