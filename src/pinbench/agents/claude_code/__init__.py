"""The adapter for Claude Code: starting it, and finding which settings it silently ignores."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from pinbench.agents.claude_code.conventions import SERVERS, SETTINGS, ClaudeCodeConventions
from pinbench.agents.claude_code.logs import ClaudeCodeLogs
from pinbench.agents.claude_code.output import Progress, read_report, read_trace
from pinbench.agents.inspection import (
    Fault,
    Hook,
    Trial,
    handlers_in,
    hooks_in,
    project_text,
    read_settings,
)
from pinbench.agents.protocol import AGENT, Answer, Launch, Output, Query, Session
from pinbench.agents.settings import (
    access_variables,
    adjustable,
    floating,
    put_mcp_file,
    session_to_resume,
    unused,
)
from pinbench.agents.stream import Event, as_name, as_object, as_objects, events, tail
from pinbench.agents.tracing import closing
from pinbench.relay.policy import Dialect
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.agent_text import front_matter
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.spec.text import as_amount, as_text
from pinbench.store.trace import TraceEvent

_SYSTEM = "Answer in full. The budget that you are shown only limits you to one reply."


class ClaudeCodeAsker:
    """Has Claude Code make exactly one model call, without the user's settings, hooks or files."""

    program = "claude"
    added_tokens: int | None = 10_000

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        argv = ["--print", "--verbose", "--output-format=stream-json", f"--model={model}"]
        argv += ["--tools=", "--strict-mcp-config", "--setting-sources=", "--max-turns=1"]
        argv += ["--disable-slash-commands", "--no-session-persistence", "--system-prompt", _SYSTEM]
        # It looks at its budget after each call. Without one, it goes on with a reply that was cut.
        argv += ["--max-budget-usd=0.000001"]
        env = {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(reply_tokens),
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_EXTRA_BODY": "",
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
        }
        return Launch(argv, env, b"")

    def answer(self, events: Iterable[Event]) -> Answer:
        text, cost, problem = "", None, ""
        for event in events:
            if event.get("type") == "assistant":
                message = as_object(event.get("message"))
                said = "".join(as_text(b.get("text")) for b in as_objects(message.get("content")))
                if message.get("model") == "<synthetic>":
                    problem = said
                else:
                    text += said
            elif event.get("type") == "result":
                cost = as_amount(event.get("total_cost_usd"))
        return Answer(text, cost, None if text else problem)


_PERSONAL = ".claude/settings.local.json"
_WITH_FRONT_MATTER = (".claude/skills/*/SKILL.md", ".claude/agents/**/*.md")
"""The files of skills and subagents, whose YAML headers may declare hooks."""

FILES = (SETTINGS, _PERSONAL, SERVERS, *_WITH_FRONT_MATTER)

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


PACKAGE = "@anthropic-ai/claude-code"

_ALIASES = ("default", "best", "sonnet", "opus", "opusplan", "haiku", "fable", "inherit")
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_WEB_TOOLS = ("WebSearch", "WebFetch")

# A subscription writes the one-hour cache, which costs more than the five-minute one that a key
# writes. A lifetime that the campaign or the harness chooses applies to both.
_CACHE = (
    "{ env; cat .claude/settings.json; } 2>/dev/null | "
    "grep -qE 'PROMPT_CACHING_1H|CODE_PROMPT_CACHE_TTL|promptCacheTtl' || "
    "export FORCE_PROMPT_CACHING_5M=1; "
)

# The package's own `claude` is a stub until an install script replaces it, and kits run none.
# Only the sandbox knows its processor: Docker may emulate another one than the host's.
_START = (
    'case "$(uname -m)" in aarch64 | arm64) cpu=arm64 ;; *) cpu=x64 ;; esac; '
    f'exec "{AGENT}/node_modules/{PACKAGE}-linux-$cpu/claude" "$@"'
)

_VARIABLES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # An overloaded model is waited for, and not replaced by the project's `fallbackModel`.
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
    # A subscription would bring its owner's connectors into every arm.
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    # As root, which it is under rootless Docker, it bypasses permissions only with this.
    "IS_SANDBOX": "1",
}


class ClaudeCode:
    """The adapter for the Claude Code CLI, run in print mode."""

    manual_name = "CLAUDE.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = True
    holds_turn_cap = True
    speaks_only_its_api = True
    reads_solution = False
    speaks_mcp = True
    settings_files = tuple(f"/{name}" for name in FILES)
    conventions = ClaudeCodeConventions()
    logs = ClaudeCodeLogs()
    asker = ClaudeCodeAsker()
    default_version = conventions.version
    dialect = Dialect(
        subagent_marks=("x-claude-code-agent-id",),
        side_call_clients=("claude-cli/",),
        # It asks for `high` on a model that lacks the pinned level.
        lowered_efforts=(("xhigh", "high"), ("max", "high")),
        shell_tools=(("Bash", "command"),),
        read_tools=(("Read", "file_path"),),
        skill_tools=(("Skill", "skill"),),
        skill_folders=conventions.skills,
    )
    watch = Progress
    report = staticmethod(read_report)

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        found = unused(spec, "run", "files") + floating(models, self.scripted_as, _ALIASES)
        if spec.effort is not None and spec.effort not in _EFFORTS:
            found.append(f"agent.effort is {spec.effort}. Choose from {', '.join(_EFFORTS)}.")
        return found

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        return KitRequest(npm={PACKAGE: spec.version})

    def launch(self, session: Session) -> Launch:
        argv = ["sh", "-c", _CACHE + _START, "claude", "--print", "--verbose"]
        argv += ["--include-hook-events"]
        argv += ["--output-format", "stream-json", "--permission-mode", "bypassPermissions"]
        argv += ["--setting-sources", "project", "--model", session.model]
        argv += ["--settings", json.dumps(_pinned_settings(session))]
        if not (session.access and session.access.relayed):
            # With this flag, the model is told after each turn how much money is left.
            argv += ["--max-budget-usd", repr(session.cost_cap_usd)]
        if resumed := session_to_resume(session):
            argv += ["--resume", resumed]
        if session.turns_left:
            argv += ["--max-turns", str(session.turns_left)]
        if session.spec.effort:
            argv += ["--effort", session.spec.effort]
        # Only a subscription has RemoteTrigger, which starts agents in its owner's account.
        disallowed = [*session.spec.disallowed_tools, "RemoteTrigger"]
        if not session.network:
            disallowed += _WEB_TOOLS
        argv += [f"--disallowedTools={tool}" for tool in dict.fromkeys(disallowed)]
        if session.mcp:
            # Not --strict-mcp-config, which would drop the servers of the project's .mcp.json.
            argv += ["--mcp-config", put_mcp_file(session)]
        # A prompt that starts with "/" would be taken for a command, and never reach the model.
        prompt = f" {session.message}" if session.message.startswith("/") else session.message
        # The default of ten retries takes three minutes to give up on a bad key.
        retries = adjustable(session.spec, "CLAUDE_CODE_MAX_RETRIES", "2")
        env = _VARIABLES | retries | access_variables(session.access)
        return Launch(argv, env, prompt.encode())

    def hooks(self, project: Path) -> list[Hook]:
        settings, _ = read_settings(project, SETTINGS)
        if settings.get("disableAllHooks") is True:
            return []
        env = {name: str(value) for name, value in as_object(settings.get("env")).items()}
        env["CLAUDE_PROJECT_DIR"] = WORKSPACE
        hooks = list(hooks_in(settings, SETTINGS, "/bin/sh", env))
        for path in sorted(
            path for pattern in _WITH_FRONT_MATTER for path in project.glob(pattern)
        ):
            file = path.relative_to(project)
            fields, _ = front_matter(project_text(project, str(file)) or "")
            root = {"CLAUDE_PLUGIN_ROOT": f"{WORKSPACE}/{file.parent}"}
            hooks += hooks_in(fields, str(file), "/bin/sh", env | root)
        return hooks

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        start = self.launch(trial.session)  # With no key, so that it calls no model.
        settings, bad_settings = read_settings(trial.project, SETTINGS)
        servers, bad_servers = read_settings(trial.project, SERVERS)
        personal, bad_personal = read_settings(trial.project, _PERSONAL)
        mistakes = [each for each in (bad_settings, bad_servers, bad_personal) if each]
        yield from mistakes
        if parts := [key for key in ("hooks", "env", "enabledPlugins") if personal.get(key)]:
            yield Fault(
                _PERSONAL, f"is personal, and no run loads it. Move {parts[0]} to {SETTINGS}."
            )
        if not trial.session.network:
            yield from _web_hooks(settings)

        explained = {_PERSONAL, *(each.file for each in mistakes)}
        for file, place, message in _findings(trial, start):
            is_harmless = _LEFT_OUT.search(message) and not place.startswith(_PARTS_THAT_ACT)
            if file not in explained and not (place and is_harmless):
                where = f" at {place}" if place else ""
                yield Fault(file, f"Claude Code does not accept it{where}: {message[:300]}")

        plugins = [name for name, on in as_object(settings.get("enabledPlugins")).items() if on]
        if plugins or servers.get("mcpServers"):
            stream = events(trial.run(start).stdout)
            if init := next((each for each in stream if each.get("subtype") == "init"), None):
                yield from _not_started(init, plugins)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        yield from read_trace(output.stdout)
        yield closing(read_report(session, output))


def _findings(trial: Trial, start: Launch) -> list[tuple[str, str, str]]:
    """Ask the pinned Claude Code what it rejects in the settings. Return (file, key, message)s."""
    if not {SETTINGS, SERVERS} & set(trial.paths):
        return []
    doctor = ["sh", "-c", _START, "claude", "doctor"]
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
            fix = "Remove the hook, or set `network: open`."
            yield Fault(SETTINGS, f"a {event} hook calls {host}, and runs have no network. {fix}")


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


def _pinned_settings(session: Session) -> dict[str, object]:
    """Return the settings that override the project's, which could else override our flags."""
    spec, model = session.spec, session.model.partition("[")[0]
    env = adjustable(spec, "CLAUDE_CODE_EXTRA_BODY", "")
    if session.access and session.access.url:
        env["ANTHROPIC_BASE_URL"] = session.access.url
    settings: dict[str, object] = {"env": env, "modelOverrides": {model: model}}
    if spec.effort:
        # Unlike --effort, the variable also holds after a skill with `effort:` has been loaded.
        env["CLAUDE_CODE_EFFORT_LEVEL"] = spec.effort
        env |= adjustable(spec, "MAX_THINKING_TOKENS", "")
        env |= adjustable(spec, "CLAUDE_CODE_DISABLE_THINKING", "")
        settings["alwaysThinkingEnabled"] = True
    return settings
