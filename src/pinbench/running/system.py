"""Programs that a scenario borrows from the system, because no kit can supply them."""

import re
import threading
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pinbench.errors import RefusedError, listing
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import Command, Sandbox
from pinbench.spec.loaded import Scenario
from pinbench.spec.services import ProgramSpec

_ASK = 'path=$(command -v "$1") && echo "$path" && exec "$path" --version'
_WHERE = {
    "bubblewrap": "This sandbox sees the host's /usr, but not /usr/local, /opt or /snap.",
    "docker": "Docker needs an `image` in the campaign that has it, or use `sandbox: bubblewrap`.",
}


class Program(NamedTuple):
    """One that was found."""

    path: str
    version: str
    """The first line of its `--version`."""


_found: WeakKeyDictionary[Sandbox, dict[str, Program]] = WeakKeyDictionary()
_asking = threading.Lock()


def programs_of(sandbox: Sandbox, scenario: Scenario) -> dict[str, Program]:
    """By variable. Refuses if one is missing: that must never read as an agent's zero."""
    programs = {}
    for spec in scenario.spec.programs:
        with _asking:
            known, key = _found.setdefault(sandbox, {}), spec.model_dump_json()
            if key not in known:
                known[key] = _find(sandbox, spec, scenario.name)
        programs[spec.variable] = known[key]
    return programs


def program_paths(sandbox: Sandbox, scenario: Scenario) -> dict[str, str]:
    """The variables that lead to them."""
    return {name: program.path for name, program in programs_of(sandbox, scenario).items()}


def describe_system(sandbox: Sandbox, scenarios: Iterable[Scenario]) -> dict[str, str]:
    """What a run records. It covers the whole campaign, so that its runs can be compared."""
    return sandbox.describe() | {
        name: program.version
        for scenario in scenarios
        for name, program in programs_of(sandbox, scenario).items()
    }


def _find(sandbox: Sandbox, spec: ProgramSpec, scenario: str) -> Program:
    faults = []
    for candidate in spec.candidates:
        said = capture(sandbox, Command(["sh", "-c", _ASK, "sh", candidate], timeout_seconds=60))
        path, _, rest = said.stdout.partition("\n")
        version = (rest.strip() or said.stderr.strip()).partition("\n")[0].strip()[:200]
        if not path:
            faults.append(f"{candidate}: not found")
        elif not said.exit.succeeded:
            faults.append(f"{candidate}: `--version` failed ({version or 'no output'})")
        elif wanted := _unmet(spec, version):
            faults.append(f"{candidate}: it is {version or 'of no version'}, and must be {wanted}")
        else:
            return Program(path, version)
    heading = f"scenarios/{scenario} needs the program {spec.variable}, which the sandbox lacks:"
    raise RefusedError(listing(heading, faults, f"{spec.install} {_WHERE[sandbox.kind]}".strip()))


def _unmet(spec: ProgramSpec, line: str) -> str | None:
    found = re.search(r"\d+(\.\d+)+", line) or re.search(r"\d+", line)
    numbers = _numbers(found[0]) if found else []
    if spec.version and numbers[: len(_numbers(spec.version))] != _numbers(spec.version):
        return spec.version
    if spec.at_least and numbers < _numbers(spec.at_least):
        return f"{spec.at_least} or later"
    return None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
