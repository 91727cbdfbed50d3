"""Installing a project's node_modules in a kit, in folders that mirror the project's."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.pinning.layout import NODE_LINKS, NODE_TREE, NODE_WRITTEN
from pinbench.pinning.locked import NodeLock
from pinbench.pinning.npm import Npm
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.store.files import remove_tree


def install(lock: NodeLock, npm: Callable[[], Npm], root: Path, mount: str, work: Path) -> None:
    """`lock` is what one platform gets. npm only downloads, checks and unpacks."""
    (tree := root / NODE_TREE).mkdir()
    (tree / "node_modules").mkdir()
    _unpack(lock, npm, tree, work / "tarballs")
    _link_programs(lock, tree)
    for place in lock.packages:
        if file := NODE_WRITTEN.get(_split(place)[1]):
            _cleared(tree, f"{place}/{file}").symlink_to(f"/tmp/{posixpath.basename(file)}")
    for place, target in lock.links.items():
        is_ours = target in lock.packages
        text = _relative(target, place) if is_ours else posixpath.normpath(f"{WORKSPACE}/{target}")
        _cleared(tree, place).symlink_to(text)
    for folder in lock.folders():
        (links := root / NODE_LINKS / folder).mkdir(parents=True)
        for entry in _plain(tree, folder).iterdir():
            (links / entry.name).symlink_to(f"{mount}/{NODE_TREE}/{folder}/{entry.name}")


def _unpack(lock: NodeLock, npm: Callable[[], Npm], tree: Path, work: Path) -> None:
    if not lock.packages:
        return
    places = sorted(lock.packages)
    flat = {}
    for number, place in enumerate(places):
        package = lock.packages[place]
        flat[f"p{number}"] = package.model_copy(update={"name": package.name or _split(place)[1]})
    (work / "out").mkdir(parents=True)
    npm().install(flat, work / "out", work)
    for number, place in enumerate(places):
        (work / f"out/node_modules/p{number}").rename(_cleared(tree, place))


def _link_programs(lock: NodeLock, tree: Path) -> None:
    """Each of the project's packages gets the programs of those that lie in its node_modules."""
    folders = set(lock.folders())
    for place, target in {**{place: place for place in lock.packages}, **lock.links}.items():
        folder, _ = _split(place)
        if folder not in folders or target not in lock.packages:
            continue
        for name, file in _programs(tree / target).items():
            script = Path(os.path.realpath(tree / target / file))
            if script.is_relative_to(os.path.realpath(tree / target)) and script.is_file():
                script.chmod(0o755)
                link = f"{folder}/.bin/{name}"
                if not (tree / link).is_symlink():
                    _cleared(tree, link).symlink_to(_relative(f"{target}/{file}", link))


def _programs(package: Path) -> Mapping[str, str]:
    try:
        manifest = json.loads((package / "package.json").read_bytes())
        entries = manifest.get("bin") or {}
        entries = {manifest["name"]: entries} if isinstance(entries, str) else dict(entries)
    except (ValueError, TypeError, KeyError, AttributeError):
        return {}
    named = {str(name).rpartition("/")[2]: str(file) for name, file in entries.items()}
    return {n: f for n, f in named.items() if re.fullmatch(r"\w[\w.+-]*", n) and f.isprintable()}


def _split(place: str) -> tuple[str, str]:
    """The node_modules folder that holds it, and its name."""
    parent, _, name = f"/{place}".rpartition("/node_modules/")
    return f"{parent}/node_modules"[1:], name


def _relative(target: str, link: str) -> str:
    return posixpath.relpath(f"/{target}", f"/{posixpath.dirname(link)}")


def _cleared(tree: Path, place: str) -> Path:
    """A path with nothing at it. A tarball may have brought its own copy of a dependency."""
    folder, _, name = place.rpartition("/")
    path = _plain(tree, folder) / name
    if path.is_symlink() or path.is_file():
        path.unlink()
    remove_tree(path)
    return path


def _plain(tree: Path, folder: str) -> Path:
    """A folder that no link leads to. On the host, a link to /workspace could be anything."""
    path = Path(os.path.realpath(tree)) / folder
    if os.path.realpath(path) != str(path):
        raise RefusedError(f"The project's lock puts a package in {folder}, which is a link.")
    path.mkdir(parents=True, exist_ok=True)
    return path
