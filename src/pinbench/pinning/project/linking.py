"""The small kit that makes /workspace count as installed, and stands in for package managers.

It is apart from the packages, so that commits which differ in their own version share those.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from pinbench.pinning.layout import PYPI_SITE
from pinbench.pinning.locked import KitLock, project_name
from pinbench.sandbox.protocol import HOME, TOOLCHAIN, WORKSPACE
from pinbench.spec.kit import OwnPackage

MOUNT = "/opt/project"
BIN = "bin"
SITE = "site-packages"
DEPENDENCIES = "/opt/dependencies"

_PYTHON = f"#!{TOOLCHAIN}/bin/python3"
_CALLABLE = re.compile(r"([\w.]+)\s*:\s*([\w.]+)(\s*\[.*\])?")


def linking_files(lock: KitLock) -> dict[str, str]:
    """Each file's text, by its path."""
    request = lock.request
    managers = ["npm", "pnpm"] if request.node else []
    managers += ["yarn"] if request.node and "yarn" in request.npm else []
    managers += ["npx"] if request.npm.keys() - {"pnpm"} else []
    files = {}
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
    """What `pip install -e` would write, less the build that it would run."""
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
