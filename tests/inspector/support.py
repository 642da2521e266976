"""Servers, browsers, and the page as a test sees it."""

import os
import shutil
import socket
import threading
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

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


@contextmanager
def serving(servers, port=0):
    """Serve each `Server` under its prefix, and give the site's URL."""

    @asynccontextmanager
    async def lifespan(app):
        async with AsyncExitStack() as stack:
            for each in servers.values():
                await stack.enter_async_context(each.lifespan())
            started.set()
            yield

    started = threading.Event()
    app = Starlette(routes=[Mount(*each) for each in servers.items()], lifespan=lifespan)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        assert started.wait(PATIENCE_MS / 1000)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE_MS / 1000)


def program(advice, *names):
    """The path of a browser. Without it the test is skipped, or in CI fails."""
    path = next(filter(None, map(shutil.which, names)), None)
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


@contextmanager
def launched(name):
    """The system's own "chromium" or "firefox"."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        if name == "firefox":
            # This channel speaks WebDriver BiDi, and so needs no build of Playwright's own.
            path = program(
                "set FOLDGRAPH_TEST_FIREFOX to Firefox's command",
                os.environ.get("FOLDGRAPH_TEST_FIREFOX", ""),
            )
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            path = program("put Chromium on PATH", "chromium", "chromium-browser")
            browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()


class Inspector:
    """The page, and another client of its server."""

    def __init__(self, page, site):
        self.page = page
        self.client = httpx.Client(base_url=site, timeout=120, trust_env=False, verify=False)
        self.panel = page.get_by_role("tabpanel")
        self.steps = page.get_by_role("listbox").get_by_role("option")
        self.selected = page.get_by_role("listbox").get_by_role("option", selected=True)
        self.status = page.locator("#status .badge")
        self.attention = page.locator("#attention")
        self.dialog = page.get_by_role("dialog")
        self.alert = self.dialog.get_by_role("alert")
        self.threads = page.locator("#threads .thread")
        self.expected_errors = []

    @property
    def site(self):
        return str(self.client.base_url).rstrip("/")

    def open(self, **selection):
        self.page.goto(f"{self.site}/#{urlencode(selection)}")

    def open_run(self, graph, given, *, wait=True, **selection):
        """Run a graph in a new thread as another client would, and show that thread."""
        self.run(graph, given, thread=str(uuid.uuid4()), wait=wait)
        self.open(thread=self.thread, **selection)

    def run(self, graph, given=None, *, thread=None, wait=True, **options):
        """Start a run as another client would, by default in the thread of the last one."""
        self.thread = thread or self.thread
        request = {"assistant_id": graph, "input": given, "if_not_exists": "create", **options}
        url = f"/threads/{self.thread}/runs{'/wait' if wait else ''}"
        self.client.post(url, json=request).raise_for_status()

    def look_again(self):
        """Come back to the window, which spares a test the wait for the page's next poll."""
        self.page.evaluate("dispatchEvent(new Event('focus'))")

    def runs(self):
        return self.client.get(f"/threads/{self.thread}/runs").json()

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
