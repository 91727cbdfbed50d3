"""Reading what an agent is given besides the seed and the prompts: attachments and services."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pinbench.spec.folder import Folder
from pinbench.spec.home import Home
from pinbench.spec.part import Part
from pinbench.spec.programs import check_command
from pinbench.spec.services import SERVICES

MAX_ATTACHMENT_BYTES = 16 * 2**20


def read_attachments(home: Home, spec: Part) -> dict[str, bytes]:
    """Each file's content, by the path that the steps give."""
    found = {}
    for step in spec["steps"]:
        names = set()
        for path in step["attachments"].readable():
            if (name := PurePosixPath(path.value).name).casefold() in names:
                path.complain(f"the step has another attachment named {name}. Rename one.")
            names.add(name.casefold())
            if (content := _content(home, path, spec)) is not None:
                found[path.value] = content
    return found


def read_services(home: Home, spec: Part) -> dict[str, Folder]:
    """Each service's files, by its name."""
    found, names = {}, set()
    for service in spec["services"]:
        name, path = service["name"], service["path"]
        if service["run"].given and not service["ready"].given:
            service["run"].complain("needs `ready`: a command that exits with 0 once it is up.")
        if service["ready"].given and not service["run"].given:
            service["ready"].complain("has nothing to wait for. Add `run`, or remove it.")
        if not (name.ok and path.ok):
            continue
        if name.value.casefold() in names:
            name.complain(f"another service is named {name.value}. Rename one.")
        names.add(name.value.casefold())
        if _gives_nothing_away(home, path, spec) and (folder := home.folder(path.value, path)):
            found[name.value] = folder
            for command in (service["run"], service["ready"]):
                check_command(command, f"{SERVICES}/{name.value}", home, path.value)
    return found


def _content(home: Home, path: Part, spec: Part) -> bytes | None:
    real = home.find(path.value, "file", path)
    if real is None or not _gives_nothing_away(home, path, spec):
        return None
    try:
        with real.open("rb") as file:
            content = file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        fault = f"cannot be read ({error.strerror}). Make it readable."
    else:
        if len(content) <= MAX_ATTACHMENT_BYTES:
            return content
        fault = f"is larger than {MAX_ATTACHMENT_BYTES // 2**20} MiB. Put it in a service's folder."
    path.complain(f"{home.prefix}{path.value} {fault}")
    return None


def _gives_nothing_away(home: Home, path: Part, spec: Part) -> bool:
    shown = Path(os.path.realpath(home.root / path.value))
    for name in _hidden(spec):
        hidden = Path(os.path.realpath(home.root / name))
        if shown.is_relative_to(hidden) or hidden.is_relative_to(shown):
            path.complain(
                f"{home.prefix}{path.value} overlaps {name}, which the agent must not get "
                "this way. Move it out."
            )
            return False
    return True


def _hidden(spec: Part) -> Iterator[str]:
    yield from ("reference", "wrong", "rules", "scenario.yaml")
    yield from (suite["path"].value for suite in spec["suites"] if suite["path"].ok)
    yield from (step["prompt"].value for step in spec["steps"] if step["prompt"].ok)
