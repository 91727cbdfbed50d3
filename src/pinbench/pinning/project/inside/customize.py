"""Makes every Python of the sandbox see the kits and the project as installed."""

import importlib
import os
import site
import sys


def open_kits() -> None:
    # Python reads no .pth file in the folders of PYTHONPATH.
    for folder in list(sys.path):
        if folder.startswith(("/opt/project/site-packages", "/opt/dependencies/pypi/")):
            site.addsitedir(folder)
    paths = importlib.import_module("_editable_project").finder.paths
    sys.path += [path for path in paths if path not in sys.path]


def divert_pip() -> None:
    """`python -m pip install`, and the pip of a new environment, do not go by PATH."""
    words = getattr(sys, "orig_argv", [])[1:]
    words = words[1:] if words[:1] == ["-m"] else words
    is_pip = words[1:2] == ["install"] and os.path.basename(words[0]) in ("pip", "pip3")
    if is_pip and "PIP_DIVERTED" not in os.environ:
        program = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin/pip")
        os.execve(program, [program, *words[1:]], {**os.environ, "PIP_DIVERTED": sys.executable})


if __name__ == "sitecustomize":
    divert_pip()
    open_kits()
