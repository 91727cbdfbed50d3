"""Where each ecosystem's files are in a kit. A conda prefix is the kit's root itself."""

CONDA_BIN = "bin"
NPM_BIN = "node_modules/.bin"
PYPI_BIN = "pypi/bin"
PYPI_SITE = "pypi/site-packages"
GIT_BIN = "git/bin"
GIT_SOURCE = "git/source"
WEIGHTS = "weights"
NODE_TREE = "node"
"""Mirrors the project's folders, each with its node_modules."""
NODE_LINKS = "node-links"
"""The same, with a link for each entry of a node_modules. These are copied into the project."""
NODE_WRITTEN = {"vitest": "dist/tsconfig.tmp.tsbuildinfo"}
"""Files that a package writes in its own folder. Each becomes a link into the sandbox's /tmp."""

PROGRAMS = (GIT_BIN, f"{NODE_TREE}/{NPM_BIN}", NPM_BIN, PYPI_BIN, CONDA_BIN)
"""In their order on PATH."""

VERSION = 2
"""Raise it when the same lock should give other files. No run's key depends on it."""
