"""What Codex would drop of a project's settings, hooks and skills."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinbench.agents.hooks import Fault, Hook, hooks_in, project_text, read_settings
from pinbench.agents.inspection import Trial
from pinbench.agents.protocol import Launch, Output
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text, events, tail
from pinbench.sandbox.protocol import WORKSPACE

CONFIG = ".codex/config.toml"
HOOKS = ".codex/hooks.json"

_FILE = re.compile(rf"{WORKSPACE}/([^\s:)]+)")
_DROPPED = r"failed to (parse|read|load)|malformed|invalid matcher|skipping .{0,40}hook"
_SKILL = re.compile(rf"failed to load skill {WORKSPACE}/(.+?): (.+)")
_LIST_HOOKS = [
    {
        "id": 0,
        "method": "initialize",
        "params": {"clientInfo": {"name": "pinbench", "version": "1"}},
    },
    {"method": "initialized"},
    {"id": 1, "method": "hooks/list", "params": {"cwds": [WORKSPACE]}},
]
# The server exits when its input ends, whether it has answered or not.
_UNTIL_ANSWERED = (
    '{ cat; until [ -e /tmp/answered ]; do sleep 0.05; done; } | "$0" app-server | '
    """{ sed '/^{"id":1,/q'; touch /tmp/answered; }"""
)


def read_hooks(project: Path) -> list[Hook]:
    files = _settings(project).items()
    return [hook for name, settings in files for hook in hooks_in(settings, name, "bash", {})]


def dropped(
    trial: Trial, start: Launch, program: str, configured: Callable[[Sequence[str]], Sequence[str]]
) -> Iterator[Fault]:
    """`start` begins a session that has no key. `configured` gives a command our config.toml."""
    if mistake := read_settings(trial.project, HOOKS)[1]:
        yield mistake
        return
    files = _settings(trial.project)
    # Unless a server is required, Codex goes on without it and says nothing.
    required = [
        f"--config=mcp_servers.{name}.required=true"
        for name in as_object(files[CONFIG].get("mcp_servers"))
    ]
    argv = [*start.argv[:-1], *required, start.argv[-1]]
    complaints = list(dict.fromkeys(_complaints(trial.run(Launch(argv, start.env, start.stdin)))))
    yield from complaints

    declared = {name: list(_commands(settings)) for name, settings in files.items()}
    if complaints or not any(declared.values()):
        return
    requests = "".join(f"{json.dumps(each)}\n" for each in _LIST_HOOKS).encode()
    listing = Launch(configured(["sh", "-c", _UNTIL_ANSWERED, program]), start.env, requests)
    for answer in events(trial.run(listing).stdout):
        for listed in as_objects(as_object(answer.get("result")).get("data")):
            loaded = {as_text(hook.get("command")) for hook in as_objects(listed.get("hooks"))}
            yield from (
                Fault(
                    name,
                    f"Codex does not load the hook `{command[:120]}`. Check its event's name, and "
                    "that it stands in a group's `hooks` list with the type `command`.",
                )
                for name, commands in declared.items()
                for command in commands
                if command not in loaded
            )


def _settings(project: Path) -> dict[str, Event]:
    try:
        config = tomllib.loads((project_text(project, CONFIG) or "").removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError):
        config = {}  # Codex itself refuses to start, and says where the mistake is.
    hooks = {"hooks": config.get("hooks"), "mcp_servers": config.get("mcp_servers")}
    return {HOOKS: read_settings(project, HOOKS)[0], CONFIG: hooks}


def _commands(settings: Event) -> Iterator[str]:
    """Every hook's command, however it is nested."""
    pending: list[object] = [value for key, value in settings.items() if key != "mcp_servers"]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif command := as_text(as_object(value).get("command")):
            yield command
        else:
            pending += as_object(value).values()


def _complaints(output: Output) -> Iterator[Fault]:
    stderr = tail(output.stderr, 2**16).decode(errors="replace")
    for file, why in _SKILL.findall(stderr):
        yield Fault(file, f"Codex does not load this skill: {why}")
    began = False
    for event in events(output.stdout):
        began = began or event.get("type") == "thread.started"
        item = as_object(event.get("item"))
        message = as_text(item.get("message")) if as_name(item.get("type")) == "error" else ""
        if re.search(_DROPPED, message, re.IGNORECASE):
            yield _fault("Codex goes on without a part of it", message)
    if not began and (error := re.search(r"^Error\b.*", stderr, re.MULTILINE | re.DOTALL)):
        yield _fault("Codex does not start with it", error[0])


def _fault(summary: str, message: str) -> Fault:
    named = _FILE.search(message)
    return Fault(named[1] if named else CONFIG, f"{summary}: {' '.join(message.split())[:400]}")
