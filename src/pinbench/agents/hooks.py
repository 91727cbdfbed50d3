"""A project's hooks, which Claude Code and Codex declare alike, and why one could not start."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text
from pinbench.spec.json_text import parse_json
from pinbench.spec.problems import MistakeError

NOT_STARTED = (126, 127)
"""A shell's exit codes for a program that is not executable, and for one that is missing."""

_LONGEST_FILE = 2**20
_NAME = r"([^\s:'\"`]{1,256})"
_SHELL = r"^[^\s:]{1,256}: (?:(?:line )?\d+: )?(?:(?:exec|eval): )?"
_MISSING = (
    rf"{_SHELL}{_NAME}: (?:command )?not found$",
    rf"{_SHELL}cannot open {_NAME}: No such file",
    rf"^xargs: {_NAME}: No such file",
    r"can't open file '([^'\n]{1,256})'",
    r"No module named '?([\w]+)",
    r"Cannot find (?:module|package) '([^'\n]{1,256})'",
    rf'Executable not found in \$PATH: "{_NAME}"',
    rf"Failed to spawn: `{_NAME}`",
    rf"Because {_NAME} was not found in the cache",
    r"^npm (?:error|ERR!) request to \S{1,256}/([\w.-]+) failed",
    r'^npm (?:error|ERR!) Missing script: "([^"\n]{1,256})"',
)
_UNUSABLE = r"^[^\s:]{1,256}: (?:(?:line )?\d+: )?\W?([^:\n]{1,256}?)\W?: [^\n]+$"


@dataclass(frozen=True)
class Hook:
    """A command that the agent runs when an event happens."""

    file: str
    event: str
    matcher: str
    command: str
    shell: str
    arguments: tuple[str, ...] | None = None
    """With these, `command` is a program and no shell is used."""
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def line(self) -> str:
        return " ".join([self.command, *(self.arguments or ())])


@dataclass(frozen=True)
class Fault:
    """Something in a file of the project that the agent would go without."""

    file: str
    message: str
    line: int = 0

    def __str__(self) -> str:
        return MistakeError(self.message, self.line).at(self.file)


def project_text(project: Path, name: str) -> str | None:
    """A file's text. None if it is absent, too long, or reached by a link out of the project."""
    try:
        path = (project / name).resolve()
        if not (path.is_relative_to(project.resolve()) and path.is_file()):
            return None
        if path.stat().st_size > _LONGEST_FILE:
            return None
        return path.read_bytes().decode(errors="replace")
    except (OSError, RuntimeError, ValueError):
        return None


def read_settings(project: Path, name: str) -> tuple[Event, Fault | None]:
    """A JSON file's object, which is empty if there is no such file or it has a mistake."""
    text = project_text(project, name) or ""
    if not text.strip():
        return {}, None
    try:
        return as_object(parse_json(text, last_wins=True)), None
    except MistakeError as error:
        return {}, Fault(name, f"{error} The agent would ignore the whole file.", error.line)


def handlers_in(settings: Event) -> Iterator[tuple[str, str, Event]]:
    """Each well-placed handler, after its event and its matcher."""
    for event, groups in as_object(settings.get("hooks")).items():
        for group in as_objects(groups):
            for handler in as_objects(group.get("hooks")):
                yield event, as_name(group.get("matcher")), handler


def hooks_in(settings: Event, file: str, shell: str, env: Mapping[str, str]) -> Iterator[Hook]:
    """The hooks that run a command."""
    for event, matcher, handler in handlers_in(settings):
        if handler.get("type") == "command" and (command := as_text(handler.get("command"))):
            given = handler.get("args")
            arguments = tuple(map(as_text, given)) if isinstance(given, list) else None
            yield Hook(file, event, matcher, command, shell, arguments, env)


def missing_programs(stderr: str, exit_code: int | None) -> dict[str, str]:
    """The programs, scripts and modules that a hook lacked, each with the line that says so."""
    patterns = (*_MISSING, _UNUSABLE) if exit_code in NOT_STARTED else _MISSING
    found: dict[str, str] = {}
    for line in stderr[-20_000:].splitlines():
        matches = (re.search(pattern, line[:1000]) for pattern in patterns)
        if match := next(filter(None, matches), None):
            found.setdefault(match[1], line[:300])
    return found
