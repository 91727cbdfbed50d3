"""Opening a page in the user's browser."""

import os
import sys
import webbrowser
from pathlib import Path


def open_in_browser(page: Path) -> bool:
    """Open a page, and return whether a browser took it.

    With no display, Python would fall back on a text browser, which takes over the terminal.
    """
    named = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return (named or sys.platform == "darwin") and webbrowser.open(page.as_uri())
