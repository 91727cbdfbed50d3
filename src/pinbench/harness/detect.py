"""Telling the files that a repository has for coding agents from those of its product."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from pinbench.agents.registry import repo_agents
from pinbench.harness.loading import TreeProject
from pinbench.harness.trees import (
    Layered,
    Tree,
    is_link,
    linked,
    mentioned,
    real_path,
    text_of,
    under,
)
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.folder import ALWAYS_SKIPPED

_AGENTS = repo_agents().values()
MANUALS = list(dict.fromkeys(name for agent in _AGENTS for name in agent.instruction_files))
_FOLDERS = list(dict.fromkeys(folder for agent in _AGENTS for folder in agent.folders))
_SETTINGS = [p for each in _AGENTS for p in (each.settings_file, each.hooks, each.servers) if p]
SETTINGS_FILES = {*map(posixpath.basename, _SETTINGS), "settings.local.json"}

# The files of agents that pinbench cannot run are harness too, and leave the seeds.
_FILES = {
    *("claude.md", "claude.local.md", "agents.md", "agents.override.md"),
    *(path for path in _SETTINGS if "/" not in path),
    *(".cursorrules", ".cursorignore", ".windsurfrules", ".clinerules", ".roorules"),
    *(".aider.conf.yml", ".goosehints", "opencode.json", "opencode.jsonc"),
}
# A page of a product's documentation may well be called agent.md, agents.md or claude.md.
_UPPER_CASE = {*MANUALS, "GEMINI.md", "AGENT.md", "QWEN.md"}
AGENTS_FOLDER = re.compile(
    rf"(?:^|/)(?:{'|'.join(map(re.escape, _FOLDERS))}"
    r"|\.(?:cursor|windsurf|gemini|clinerules|roo|kiro|junie|amazonq"
    r"|opencode|augment)|\.github/(?:instructions|prompts|agents|chatmodes|skills"
    r"|copilot-instructions\.md)|\.vscode/mcp\.json)(?:/|$)"
)
_SAMPLES = re.compile(
    r"(?:^|/)(?:_*fixtures?_*|testdata|test[-_]data|_*snapshots_*|templates?|node_modules|vendor"
    r"|third[-_]party)/"
)
_FOR_PEOPLE = re.compile(
    r"(?:^|/)(?:readme|contributing|licen[cs]e|changelog|changes|history|security|code_of_conduct"
    r"|notice|requirements[^/]*|cmakelists)(?:\.\w+)?$|^\.github/",
    re.IGNORECASE,
)
_SITES = re.compile(r"conf\.py|(?:docusaurus|astro|next)\.config\.\w+|book\.toml|_config\.yml")
_MAY_MENTION = (*DOCUMENTS, ".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".sh", ".toml", ".cfg")
_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts")


def harness_paths(tree: Tree) -> set[str]:
    """Find a harness: agents' own files, what only they refer to, and links to those."""
    tree = Layered({}, tree)
    own = {path for path in tree if for_agents(path) and not shipped(tree, path)}
    sites = _sites(tree)

    @cache
    def onward(path: str) -> list[str]:
        return [p for p in leads_to(tree, path) if p in own or not _the_products(tree, p, sites)]

    shared = _mentioned(tree, own, _reached(own, onward) - own)
    found = _reached(own, lambda path: (p for p in onward(path) if p not in shared))
    return found | _links_into(tree, found)


def for_agents(path: str) -> bool:
    """Whether some agent looks for a file of this name and place."""
    name = posixpath.basename(path)
    if name in _UPPER_CASE or AGENTS_FOLDER.search(path):
        return True
    return name.lower() in _FILES and (name == path or not name.endswith(".md"))


def shipped(tree: Tree, path: str) -> bool:
    """Whether a file for agents belongs to the product: it is a sample, or inside a package."""
    folder = AGENTS_FOLDER.search(path)
    above = path[: folder.start()] if folder else posixpath.dirname(path)
    if _SAMPLES.search(f"{above}/"):
        return True
    if not folder or not above:
        return False
    if any(f"{parent}/__init__.py" in tree for parent in PurePosixPath(path).parents[:-1]):
        return True
    manifest = text_of(tree[f"{above}/package.json"]) if f"{above}/package.json" in tree else ""
    name = re.escape(folder[0].strip("/"))
    return bool(re.search(rf'"files"\s*:\s*\[[^\]]*"(?:\./)?{name}', manifest))


def leads_to(tree: Tree, path: str) -> list[str]:
    """Return the files that a symbolic link, a document or a settings file refers to."""
    if is_link(tree, path):
        target = real_path(tree, path)
        return under(tree, target) if target else []
    if posixpath.basename(path) in SETTINGS_FILES:
        readers = [agent for agent in _AGENTS if agent.settings_file == path]
        named = [p for each in readers for p in each.files_named_in_settings(TreeProject(tree))]
        return [*scripts_in(tree, text_of(tree[path])), *named]
    if not path.endswith(DOCUMENTS):
        return []
    found = [target for target in mentioned(tree, path) if target.endswith(DOCUMENTS)]
    for files in (under(tree, target) for target in linked(tree, path)):
        if all(file.endswith(DOCUMENTS) for file in files):
            found += files
    return found


def scripts_in(tree: Tree, command: str) -> list[str]:
    """Return the tree's scripts that a command names, from the root or a variable for the root."""
    words = re.findall(r"[\w./-]+", re.sub(r"\$\{?\w+\}?[\\\"']*/", " ", command))
    paths = (posixpath.normpath(word) for word in words)
    return [
        p for p in paths if p in tree and (p.endswith(_SCRIPTS) or tree[p].kind == "executable")
    ]


def _reached(start: Iterable[str], onward: Callable[[str], Iterable[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = set(onward(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def _mentioned(tree: Tree, own: set[str], near: set[str]) -> set[str]:
    """Return those files in `near` that the product's own code or documents also refer to."""
    doubtful = set(near)
    # Workflows that start an agent name its documents, and that does not make them the product's.
    readers = [p for p in tree if p not in own and p not in doubtful and _may_mention(p)]
    while readers and doubtful:
        reader = readers.pop()
        content = tree[reader].content
        used = {path for path in doubtful if _mentions(reader, content, path)}
        doubtful -= used
        readers += used
    return near - doubtful


def _the_products(tree: Tree, path: str, sites: tuple[str, ...]) -> bool:
    if _FOR_PEOPLE.search(path) or path.startswith(sites):
        return True
    package = f"{posixpath.dirname(path)}/__init__.py" in tree
    source = path.endswith(_SCRIPTS) and bool(re.search(r"(?:^|/)(?:src|lib|dist|tests?)/", path))
    return package or source or shipped(tree, path)


def _sites(tree: Tree) -> tuple[str, ...]:
    """Return the folders that are published as documentation sites."""
    folders = set()
    for folder, name in map(posixpath.split, tree):
        if name in ("mkdocs.yml", "mkdocs.yaml", "zensical.toml"):
            folders.add(posixpath.join(folder, "docs/"))
        elif folder and _SITES.fullmatch(name):
            folders.add(f"{folder}/")
    return tuple(folders)


def _may_mention(path: str) -> bool:
    if path.startswith(".github/"):
        return False
    return "/" not in path or path.endswith((*_MAY_MENTION, "package.json", "Makefile"))


def _mentions(reader: str, content: bytes, path: str) -> bool:
    if posixpath.basename(path).encode(errors="replace") not in content:
        return False
    relative = posixpath.relpath(f"/{path}", f"/{posixpath.dirname(reader)}")
    text = content.decode(errors="replace")
    # The name comes first in each pattern, so that the search can skip to it.
    whole, near = re.escape(path), re.escape(relative)
    return bool(
        re.search(rf"{whole}(?<![\w-]{whole})", text)
        or re.search(rf"{near}(?:(?<![\w/-]{near})|(?<=[^.]\./{near}))", text)
    )


def _links_into(tree: Tree, found: set[str]) -> set[str]:
    """Return the symbolic links that would dangle if the `found` files were removed."""
    links = [path for path in tree if found and path not in found and is_link(tree, path)]
    targets = {link: under(tree, real_path(tree, link) or link) for link in links}
    return {link for link, files in targets.items() if files and found.issuperset(files)}


_NO_HARNESS = {*ALWAYS_SKIPPED, "worktrees", "node_modules"}


def differing(root: Path, tree: Tree, harness: set[str]) -> list[str]:
    """Return the harness's files that differ between the work tree at `root` and a commit."""
    changed = {path for path in harness if not _same(root / path, tree, path)}
    return sorted(changed | {path for path in _on_disk(root, tree) if path not in tree})


def _same(place: Path, tree: Tree, path: str) -> bool:
    content, kind = tree[path]
    try:
        if place.is_symlink():
            return kind == "link" and os.readlink(os.fsencode(place)) == content
        if kind == "empty-folder" or not place.is_file():
            return kind == "empty-folder"
        # A checkout may convert line ends.
        return place.read_bytes().replace(b"\r\n", b"\n") == content.replace(b"\r\n", b"\n")
    except OSError:
        return False


def _on_disk(root: Path, tree: Tree) -> Iterator[str]:
    for folder in {posixpath.dirname(path) for path in tree}:
        names = (*MANUALS, *(path for path in _SETTINGS if "/" not in path))
        try:
            yield from (posixpath.join(folder, n) for n in os.listdir(root / folder) if n in names)
        except OSError:
            continue
    for top in (root / name for name in _FOLDERS if not (root / name).is_symlink()):
        for place, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name not in _NO_HARNESS]
            found = (Path(place, name) for name in files if name not in _NO_HARNESS)
            yield from (path.relative_to(root).as_posix() for path in found)
