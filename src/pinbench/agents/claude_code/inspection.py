"""What Claude Code would drop of a project's settings. In print mode it says nothing of that."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from pinbench.agents.hooks import Fault, Hook, handlers_in, hooks_in, project_text, read_settings
from pinbench.agents.inspection import Trial
from pinbench.agents.protocol import Launch
from pinbench.agents.stream import Event, as_name, as_object, as_objects, events, tail
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.agent_text import front_matter

SETTINGS = ".claude/settings.json"
PERSONAL = ".claude/settings.local.json"
SERVERS = ".mcp.json"
WITH_FRONT_MATTER = (".claude/skills/*/SKILL.md", ".claude/agents/**/*.md")
"""Skills and subagents may declare hooks of their own."""

FILES = (SETTINGS, PERSONAL, SERVERS, *WITH_FRONT_MATTER)

_FINDING = re.compile(rf"^- {WORKSPACE}/(\S+?)(?: \u203a (\S+))?: (.+)$", re.MULTILINE)
_LEFT_OUT = re.compile(r"\b(skipped|ignored)\b", re.IGNORECASE)
_PARTS_THAT_ACT = ("hooks", "mcpServers", "permissions.deny", "env")
_DOCTOR_SECONDS = 20
_GET_SETTINGS = {
    "type": "control_request",
    "request_id": "1",
    "request": {"subtype": "get_settings"},
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def read_hooks(project: Path) -> list[Hook]:
    settings, _ = read_settings(project, SETTINGS)
    if settings.get("disableAllHooks") is True:
        return []
    env = {name: str(value) for name, value in as_object(settings.get("env")).items()}
    env["CLAUDE_PROJECT_DIR"] = WORKSPACE
    hooks = list(hooks_in(settings, SETTINGS, "/bin/sh", env))
    for path in sorted(path for pattern in WITH_FRONT_MATTER for path in project.glob(pattern)):
        file = path.relative_to(project)
        fields, _ = front_matter(project_text(project, str(file)) or "")
        root = {"CLAUDE_PLUGIN_ROOT": f"{WORKSPACE}/{file.parent}"}
        hooks += hooks_in(fields, str(file), "/bin/sh", env | root)
    return hooks


def dropped(trial: Trial, start: Launch, doctor: list[str]) -> Iterator[Fault]:
    """`start` begins a session that has no key, and `doctor` is the command of that name."""
    settings, bad_settings = read_settings(trial.project, SETTINGS)
    servers, bad_servers = read_settings(trial.project, SERVERS)
    personal, bad_personal = read_settings(trial.project, PERSONAL)
    mistakes = [each for each in (bad_settings, bad_servers, bad_personal) if each]
    yield from mistakes
    if parts := [key for key in ("hooks", "env", "enabledPlugins") if personal.get(key)]:
        yield Fault(PERSONAL, f"is personal, and no run loads it. Move {parts[0]} to {SETTINGS}.")
    if not trial.session.network:
        yield from _web_hooks(settings)

    explained = {PERSONAL, *(each.file for each in mistakes)}
    for file, place, message in _findings(trial, start, doctor):
        is_harmless = _LEFT_OUT.search(message) and not place.startswith(_PARTS_THAT_ACT)
        if file not in explained and not (place and is_harmless):
            where = f" at {place}" if place else ""
            yield Fault(file, f"Claude Code does not accept it{where}: {message[:300]}")

    plugins = [name for name, on in as_object(settings.get("enabledPlugins")).items() if on]
    if plugins or servers.get("mcpServers"):
        stream = events(trial.run(start).stdout)
        if init := next((each for each in stream if each.get("subtype") == "init"), None):
            yield from _not_started(init, plugins)


def _findings(trial: Trial, start: Launch, doctor: list[str]) -> list[tuple[str, str, str]]:
    """Each file, place and complaint. Only the pinned version knows what it accepts."""
    if not {SETTINGS, SERVERS} & set(trial.paths):
        return []
    output = trial.run(replace(start, argv=doctor, stdin=b""), _DOCTOR_SECONDS)
    said = tail(output.stdout, 2**20).decode(errors="replace")
    if said.startswith("Claude Code doctor") and output.exit_code == 0:
        return _FINDING.findall(said)
    # The doctor of older versions waits for a key press. This names only files dropped whole.
    argv = [*start.argv, "--input-format", "stream-json"]
    output = trial.run(Launch(argv, start.env, f"{json.dumps(_GET_SETTINGS)}\n".encode()))
    answers = (as_object(event.get("response")).get("response") for event in events(output.stdout))
    return [
        (SETTINGS, as_name(error.get("path")), as_name(error.get("message")))
        for answer in answers
        for error in as_objects(as_object(answer).get("errors"))
        if error.get("file") == f"{WORKSPACE}/{SETTINGS}"
    ]


def _web_hooks(settings: Event) -> Iterator[Fault]:
    for event, _, handler in handlers_in(settings):
        try:
            host = urlsplit(as_name(handler.get("url"))).hostname
        except ValueError:
            continue
        if handler.get("type") == "http" and host and host not in _LOOPBACK:
            cure = "Remove the hook, or set `network: open`."
            yield Fault(SETTINGS, f"a {event} hook calls {host}, and runs have no network. {cure}")


def _not_started(init: Event, plugins: list[str]) -> Iterator[Fault]:
    for server in as_objects(init.get("mcp_servers")):
        if server.get("status") in ("failed", "needs-auth"):
            yield Fault(
                SERVERS,
                f"the MCP server {as_name(server.get('name'))} does not start in the sandbox. "
                "Add its package under `harness` in arm.yaml, or remove the server.",
            )
    loaded = {as_name(plugin.get("source")) for plugin in as_objects(init.get("plugins"))}
    for name in (name for name in plugins if name not in loaded):
        yield Fault(
            SETTINGS,
            f"the plugin {name} is not installed in the sandbox. Copy its skills and hooks into "
            ".claude/, and remove it from enabledPlugins.",
        )
