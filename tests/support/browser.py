"""Headless Chromium and Firefox on our pages, and axe-core to judge them."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from pinbench.spec.kit import KitRequest

AXE = KitRequest(npm={"axe-core": "4.14.1"})
WIDTHS = (360, 1280)
THEMES = ("light", "dark")
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_FIREFOX_PREFERENCES = {
    # No background networking, beyond what Playwright switches off.
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # One process for all pages, since starting one costs more than most tests do.
    "dom.ipc.keepProcessesAlive.file": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    # Dark. A running Firefox cannot be told to change its theme.
    "layout.css.prefers-color-scheme.content-override": 0,
}
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"], preload: false})).violations
    .filter(found => ["serious", "critical"].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes[0].html}`)"""


class Browsers(ExitStack):
    """Starts each browser when it is first asked for, and closes them all at the end.

    While one runs, Playwright holds the thread's event loop, so only one of these can be open.
    """

    def __init__(self):
        super().__init__()
        self._playwright, self._started = None, {}

    def __getitem__(self, name):
        if name not in self._started:
            self._started[name] = self._start(name)
            self.callback(self._started[name].close)
        return self._started[name]

    def _start(self, name):
        program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
        if program is None:
            pytest.skip(f"{' or '.join(PROGRAMS[name])} is not on PATH")
        from playwright.sync_api import sync_playwright

        self._playwright = self._playwright or self.enter_context(sync_playwright())
        if name == "chromium":
            return self._playwright.chromium.launch(executable_path=program, args=_QUIET)
        return self._playwright.firefox.launch(
            channel="moz-firefox",  # A stock Firefox, over WebDriver BiDi.
            executable_path=program,
            firefox_user_prefs=_FIREFOX_PREFERENCES,
            # Without this, a release build ignores `services.settings.server`.
            env={**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
        )


@contextmanager
def chromium():
    with Browsers() as browsers:
        yield browsers["chromium"]


def axe_source(kits):
    kit = kits.install(kits.resolve(AXE), "/opt/axe")
    script = kit.root / "node_modules/axe-core/axe.min.js"
    return script.read_text()


class Tab:
    """One tab, which notes every request and everything that a page says, throws or blocks.

    `root` is a folder, which is opened offline, or the URL of a server that the test started.
    Firefox reports neither what it blocks nor a request for a `file:` address.
    """

    def __init__(self, browser, root, *, scripts=True):
        self.is_firefox = browser.browser_type.name == "firefox"
        if self.is_firefox and not scripts:
            pytest.skip("Firefox has no command that switches scripts off")
        offline = isinstance(root, Path)
        self.root = f"{root.resolve().as_uri()}/" if offline else root
        self.requests, self.messages = [], []
        context = browser.new_context(offline=offline, java_script_enabled=scripts)
        self.page = context.new_page()
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.messages.append(message.text))
        self.page.on("pageerror", lambda error: self.messages.append(str(error)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()

    @property
    def requests_outside(self):
        return [url for url in self.requests if not url.startswith((self.root, "data:"))]

    def open(self, path):
        self.page.goto(self.root + path)
        return self.page

    def unfold(self):
        self.page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")

    def look(self, width, theme="light"):
        """Set the window's width and theme. Firefox stays dark."""
        self.page.set_viewport_size({"width": width, "height": 800})
        if not self.is_firefox:
            self.page.emulate_media(color_scheme=theme)

    def overflow(self):
        """How many pixels the whole page scrolls sideways."""
        root = "document.documentElement"
        return self.page.evaluate(f"{root}.scrollWidth - {root}.clientWidth")

    def serious_violations(self, axe):
        """The page's serious and critical faults of accessibility."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(axe)
        return self.page.evaluate(_SERIOUS)
