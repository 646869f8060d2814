"""A real browser on a really served site."""

import shutil
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from waitress import wasyncore

from tests.support.services import free_port, require
from tests.support.web import PASSWORD, add_user
from webapp.web import serving

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def watch(page):
    """Collect the console's errors, among which are breaches of the content security policy."""
    page.problems = []
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    return page


def findings(page):
    found, page.problems[:] = list(page.problems), []
    if page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
        found.append("the page scrolls sideways")
    # Frames hold mail, in a sandbox where no script can run.
    for violation in Axe().run(page, options={"iframes": False, "preload": False}).response["violations"]:
        if violation["impact"] in ("serious", "critical"):
            found.append(f"{violation['id']}: {[node['html'][:120] for node in violation['nodes'][:3]]}")
    page.problems.clear()
    return found


def check_page(page):
    page.wait_for_load_state()  # After a click, the styles may not have arrived yet.
    found = findings(page)
    assert not found, f"{page.url}: {found}"


def log_in(page, email=None, password=PASSWORD):
    """As a new admin, unless told who."""
    page.goto("/login")
    page.fill("[name=email]", email or add_user().email)
    page.fill("[name=password]", password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(lambda url: "/login" not in url)


@pytest.fixture(scope="module")
def chromium():
    program = require(find_chromium(), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def live_site(office):
    """The address at which the office's site is served, as `postbook serve` does it. Mark the test `sqlite_only`."""
    server = serving.create(office.app, "127.0.0.1", port := free_port())
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    office.set_env(BASE_URL=(url := f"http://127.0.0.1:{port}"))
    yield url
    server.task_dispatcher.shutdown()
    # Waitress has no public way to close the connections that the browser keeps open.
    server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))  # noqa: SLF001
    thread.join(5)


@pytest.fixture
def page(chromium, live_site):
    context = chromium.new_context(base_url=live_site, viewport={"width": 1280, "height": 800})
    yield watch(context.new_page())
    context.close()
