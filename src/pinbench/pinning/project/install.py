"""Installing a project's environment: its node_modules and its linking kit.

The linking kit makes /workspace count as installed, and stands in for the package managers. It is
separate from the packages, so that commits which differ only in their own version share those.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.pinning.lock import KitLock, NodeLock, project_name
from pinbench.pinning.npm import Npm
from pinbench.pinning.project.bun import BUN_LOCK
from pinbench.pinning.tools import NODE_LINKS, NODE_TREE, NODE_WRITTEN, PYPI_SITE
from pinbench.sandbox.protocol import HOME, TOOLCHAIN, WORKSPACE
from pinbench.spec.kit import OwnPackage
from pinbench.store.records import remove_tree

MOUNT = "/opt/project"
BIN = "bin"
SITE = "site-packages"
DEPENDENCIES = "/opt/dependencies"

_PYTHON = f"#!{TOOLCHAIN}/bin/python3"
_CALLABLE = re.compile(r"([\w.]+)\s*:\s*([\w.]+)(\s*\[.*\])?")


def install(lock: NodeLock, npm: Callable[[], Npm], root: Path, mount: str, work: Path) -> None:
    """Lay out one platform's node_modules in a kit. npm only downloads, checks and unpacks."""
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
    """Create the .bin links of the node_modules folders, for the packages directly in each."""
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
    """Split a package's path into the node_modules folder that holds it, and its name."""
    parent, _, name = f"/{place}".rpartition("/node_modules/")
    return f"{parent}/node_modules"[1:], name


def _relative(target: str, link: str) -> str:
    return posixpath.relpath(f"/{target}", f"/{posixpath.dirname(link)}")


def _cleared(tree: Path, place: str) -> Path:
    """Remove what is at `place` and return its path. A tarball may bundle a dependency there."""
    folder, _, name = place.rpartition("/")
    path = _plain(tree, folder) / name
    if path.is_symlink() or path.is_file():
        path.unlink()
    remove_tree(path)
    return path


def _plain(tree: Path, folder: str) -> Path:
    """Create a folder, refusing a link on its path: on the host, a link could lead anywhere."""
    path = Path(os.path.realpath(tree)) / folder
    if os.path.realpath(path) != str(path):
        raise RefusedError(f"The project's lock puts a package in {folder}, which is a link.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def linking_files(lock: KitLock) -> dict[str, str]:
    """Return the text of each file of the kit that makes /workspace count as installed."""
    request = lock.request
    managers = ["npm", "pnpm"] if request.node else []
    managers += ["yarn"] if request.node and "yarn" in request.npm else []
    managers += ["npx"] if request.npm.keys() - {"pnpm"} else []
    files: dict[str, str] = {}
    if request.node and BUN_LOCK in request.node.files and "bun" in request.conda:
        files |= dict.fromkeys([f"{BIN}/bun", f"{BIN}/bunx"], _source("bun.sh"))
    if request.python:
        managers += ["pip", "pip3", "uv", "uvx", *request.python.stand_ins]
        paths = [_in_workspace(path) for package in request.python.own for path in package.paths]
        files[f"{SITE}/editable.json"] = json.dumps(list(dict.fromkeys(paths)))
        files[f"{SITE}/editable.pth"] = "import _editable_project\n"
        files[f"{SITE}/_editable_project.py"] = _source("editable_project.py")
        files[f"{SITE}/sitecustomize.py"] = _source("customize.py")
        # Python would otherwise run the project's file of this name, in scoring too.
        files[f"{SITE}/usercustomize.py"] = ""
        user = f"lib/python{lock.pypi.python if lock.pypi else ''}/site-packages"
        folders = [f"{MOUNT}/{SITE}", f"{DEPENDENCIES}/{PYPI_SITE}", f"{HOME}/.local/{user}"]
        files[f"{user}/kits.pth"] = "".join(f"{folder}\n" for folder in folders)
        for package in request.python.own:
            files.update(_installed(package))
    program = f"{_PYTHON} -I\n{_source('managers.py')}"
    return {f"{BIN}/{name}": program for name in managers} | files


def write(files: dict[str, str], root: Path) -> None:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")
        (root / path).chmod(0o755 if path.startswith(f"{BIN}/") else 0o644)


def _source(name: str) -> str:
    return resources.files(__package__).joinpath("inside", name).read_text(encoding="utf-8")


def _in_workspace(path: str) -> str:
    return posixpath.normpath(f"{WORKSPACE}/{path}")


def _installed(package: OwnPackage) -> Iterator[tuple[str, str]]:
    """Yield the paths and texts that `pip install -e` would write, without running a build."""
    name, version = (
        re.sub(r"[^\w.+!]", "_", text) for text in (project_name(package.name), package.version)
    )
    info = f"{SITE}/{name}-{version}.dist-info"
    origin = {"url": f"file://{_in_workspace(package.folder)}", "dir_info": {"editable": True}}
    sections = (
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in points.items())
        for group, points in package.entry_points.items()
    )
    fields = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n"
    yield f"{info}/METADATA", fields
    yield f"{info}/RECORD", ""
    yield f"{info}/direct_url.json", json.dumps(origin)
    yield f"{info}/entry_points.txt", "\n".join(sections)
    for group in ("console_scripts", "gui_scripts"):
        for program, target in package.entry_points.get(group, {}).items():
            if re.fullmatch(r"\w[\w.+-]*", program) and (found := _CALLABLE.fullmatch(target)):
                call = f"sys.exit(importlib.import_module({found[1]!r}).{found[2]}())"
                yield f"{BIN}/{program}", f"{_PYTHON}\nimport importlib, sys\n\n{call}\n"
