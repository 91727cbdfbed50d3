"""Headless Chromium on a folder of pages, and axe-core to judge them."""

import shutil
from contextlib import contextmanager

import pytest

from pinbench.spec.kit import KitRequest

AXE = KitRequest(npm={"axe-core": "4.14.1"})
WIDTHS = (360, 1280)
THEMES = ("light", "dark")

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"], preload: false})).violations
    .filter(found => ["serious", "critical"].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes[0].html}`)"""


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def axe_source(kits):
    kit = kits.install(kits.resolve(AXE), "/opt/axe")
    script = kit.root / "node_modules/axe-core/axe.min.js"
    return script.read_text()


class Tab:
    """One offline tab, which notes every request and everything that a page says or blocks."""

    def __init__(self, browser, folder, *, scripts=True):
        self.root = f"{folder.resolve().as_uri()}/"
        self.requests, self.messages = [], []
        self.page = browser.new_context(offline=True, java_script_enabled=scripts).new_page()
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.messages.append(message.text))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()

    @property
    def requests_outside(self):
        return [url for url in self.requests if not url.startswith(self.root)]

    def open(self, path):
        self.page.goto(self.root + path)
        return self.page

    def unfold(self):
        self.page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")

    def look(self, width, theme="light"):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.emulate_media(color_scheme=theme)

    def overflow(self):
        """How many pixels the whole page scrolls sideways."""
        root = "document.documentElement"
        return self.page.evaluate(f"{root}.scrollWidth - {root}.clientWidth")

    def serious_violations(self, axe):
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(axe)
        return self.page.evaluate(_SERIOUS)
