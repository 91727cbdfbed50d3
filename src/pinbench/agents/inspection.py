"""Trying a project's hooks and settings without a model, to find what the agent would ignore."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Protocol, runtime_checkable

from pinbench.agents.protocol import Launch, Output, Session
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text, tail
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import parse_json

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
    """A project's hook: a command that the agent runs when an event happens."""

    file: str
    event: str
    matcher: str
    command: str
    shell: str
    arguments: tuple[str, ...] | None = None
    """The hook's arguments. If it has any, `command` is a program and no shell is used."""
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def line(self) -> str:
        return " ".join([self.command, *(self.arguments or ())])


@dataclass(frozen=True)
class Fault:
    """A problem in a project's file that makes the agent ignore a part of the harness."""

    file: str
    message: str
    line: int = 0

    def __str__(self) -> str:
        return MistakeError(self.message, self.line).at(self.file)


def project_text(project: Path, name: str) -> str | None:
    """Read a project's file. Return None if it is absent, too long, or outside the project."""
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
    """Read a JSON settings file. Return its settings ({} if absent or invalid) and any error."""
    text = project_text(project, name) or ""
    if not text.strip():
        return {}, None
    try:
        return as_object(parse_json(text, last_wins=True)), None
    except MistakeError as error:
        return {}, Fault(name, f"{error} The agent would ignore the whole file.", error.line)


def handlers_in(settings: Event) -> Iterator[tuple[str, str, Event]]:
    """Yield the event, the matcher and the handler of each hook in the settings."""
    for event, groups in as_object(settings.get("hooks")).items():
        for group in as_objects(groups):
            for handler in as_objects(group.get("hooks")):
                yield event, as_name(group.get("matcher")), handler


def hooks_in(settings: Event, file: str, shell: str, env: Mapping[str, str]) -> Iterator[Hook]:
    """Yield those hooks in the settings that run a command."""
    for event, matcher, handler in handlers_in(settings):
        if handler.get("type") == "command" and (command := as_text(handler.get("command"))):
            given = handler.get("args")
            arguments = tuple(map(as_text, given)) if isinstance(given, list) else None
            yield Hook(file, event, matcher, command, shell, arguments, env)


def missing_programs(stderr: str, exit_code: int | None) -> dict[str, str]:
    """Find each program, script or module that a hook's errors call missing, with its line."""
    patterns = (*_MISSING, _UNUSABLE) if exit_code in NOT_STARTED else _MISSING
    found: dict[str, str] = {}
    for line in stderr[-20_000:].splitlines():
        matches = (re.search(pattern, line[:1000]) for pattern in patterns)
        if match := next(filter(None, matches), None):
            found.setdefault(match[1], line[:300])
    return found


_HOOK_SECONDS = 10
"""How long a hook is tried for. One that is still running by then has clearly started."""

START_SECONDS = 120
"""The time limit for the agent, and for a SessionStart hook, which may install tools."""

_MOST_FILE_TYPES = 4
_MOST_SCRIPTS = 50
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest")
_TOOLS = ("Edit", "Write", "Bash", "Read")
_DISCARDED_ERRORS = re.compile(r"2> ?/dev/null|&> ?/dev/null|> ?/dev/null 2>&1")
_PATH = re.compile(r"[\w.@+-]+(?:/[\w.@+-]+)*")


class Runner(Protocol):
    """Runs a command in the sandbox that the agent would get, with no way to a model."""

    def __call__(self, launch: Launch, seconds: float = START_SECONDS) -> Output: ...


@dataclass(frozen=True)
class Trial:
    """A scratch copy of a project, and a way to run commands in it as the agent would."""

    session: Session
    project: Path
    paths: Sequence[str]
    run: Runner


@runtime_checkable
class Inspectable(Protocol):
    """An agent that loads settings and hooks from the project."""

    @property
    def settings_files(self) -> Sequence[str]:
        """The files that the agent may ignore if they are invalid, as .gitignore patterns."""

    def hooks(self, project: Path) -> Sequence[Hook]: ...

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        """Start the agent's real program, and yield each setting or file that it fails to load."""


def dead_hooks(trial: Trial, hooks: Sequence[Hook]) -> Iterator[Fault]:
    """Run each hook on made-up events, and name those that lack their program.

    A hook that fails or blocks for any other reason has run, so it is alive.
    """
    samples = _sample_files(trial.paths)
    for hook in sorted(hooks, key=lambda hook: hook.event != "SessionStart"):
        source = source_of(trial.project, hook)
        seconds = START_SECONDS if hook.event == "SessionStart" else _HOOK_SECONDS
        for event in _events(hook, samples):
            output = trial.run(_launch(hook, event, trial.session.network), seconds)
            if why := _why_dead(output, source):
                yield Fault(
                    hook.file,
                    f"the {hook.event} hook `{' '.join(hook.line.split())[:120]}` cannot start "
                    f"({why}). Add what it needs to the arm's files or under `harness` in "
                    "arm.yaml, make its script executable with LF line ends, or remove the hook.",
                )
                break
            if output.exit_code > 128:
                break  # It ran out of time, and would do so again.


def source_of(project: Path, hook: Hook) -> str:
    """Return a hook's command line, joined with the text of the project's files that it names."""
    line = re.sub(r'\$\{?(\w+)\}?"?', lambda name: hook.env.get(name[1], " "), hook.line)
    names = (word.removeprefix("workspace/") for word in _PATH.findall(line))
    texts = (project_text(project, name) for name in list(dict.fromkeys(names))[:_MOST_SCRIPTS])
    return "\n".join([hook.line, *filter(None, texts)])


def relies_on(source: str, program: str) -> bool:
    """Whether a hook calls this program itself, and has no other to fall back on.

    A test that the hook runs may lack a module too, but writing that may be the agent's task.
    """
    word = rf"(?<![\w.-]){re.escape(posixpath.basename(program))}(?![\w-])"
    fallback = rf"{word}[^;\n]*\|\|\s*(?!\s|true\b|:|exit\b|echo\b|printf\b|return\b|\{{)"
    return bool(re.search(word, source)) and not re.search(fallback, source)


def _why_dead(output: Output, source: str) -> str | None:
    stderr = tail(output.stderr, 20_000).decode(errors="replace")
    for program, line in missing_programs(stderr, output.exit_code).items():
        if output.exit_code in NOT_STARTED or relies_on(source, program):
            return line
    # A hook may ask whether a program is there. dash answers no with 127.
    if output.exit_code in NOT_STARTED and not re.search(r"\b(command -v|type) ", source):
        return f"exit code {output.exit_code}"
    return None


def _launch(hook: Hook, event: dict[str, object], network: bool) -> Launch:
    if hook.arguments is None:
        # `formatter 2>/dev/null || true` would hide that the formatter is missing.
        argv = [hook.shell, "-c", _DISCARDED_ERRORS.sub("", hook.command)]
    else:
        words = [hook.command, *hook.arguments]
        argv = [Template(word).safe_substitute(hook.env) for word in words]
    # Otherwise npx and uvx spend longer than the hook's time on looking for the registry.
    offline = {} if network else {"npm_config_offline": "true", "UV_OFFLINE": "1"}
    return Launch(argv, {**offline, **hook.env}, json.dumps(event).encode())


def _sample_files(paths: Sequence[str]) -> list[str]:
    """Pick one file of each of the project's commonest types. Many hooks act on one type only."""
    visible = sorted(path for path in paths if "/." not in f"/{path}")
    by_type = {posixpath.splitext(path)[1]: path for path in visible}
    types = Counter(posixpath.splitext(path)[1] for path in visible)
    return [by_type[kind] for kind, _ in types.most_common(_MOST_FILE_TYPES)] or ["README.md"]


def _events(hook: Hook, samples: Sequence[str]) -> Iterator[dict[str, object]]:
    event: dict[str, object] = {
        "hook_event_name": hook.event,
        "session_id": "00000000-0000-4000-8000-000000000000",
        "transcript_path": "/dev/null",
        "cwd": WORKSPACE,
    }
    if hook.event not in _TOOL_EVENTS:
        yield event | {"source": "startup", "prompt": "Hello.", "stop_hook_active": False}
        return
    tools = [tool for tool in _TOOLS if tool in hook.matcher or hook.matcher in ("", "*", ".*")]
    event |= {"tool_response": {}}
    if "Bash" in tools or not tools:
        name = "Bash" if tools else hook.matcher.partition("|")[0]
        yield event | {"tool_name": name, "tool_input": {"command": "true"}}
    if tool := next((tool for tool in tools if tool != "Bash"), None):
        for path in samples:
            change = {"content": "", "old_string": "", "new_string": ""}
            given = {"file_path": f"{WORKSPACE}/{path}", **change}
            yield event | {"tool_name": tool, "tool_input": given}
