"""Starting Claude Code, and knowing when it is finished."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.agents.claude_code import inspection
from pinbench.agents.claude_code.report import read_report
from pinbench.agents.claude_code.trace import read_trace
from pinbench.agents.hooks import Fault, Hook
from pinbench.agents.inspection import Trial
from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session, Watch
from pinbench.agents.settings import (
    access_variables,
    adjustable,
    floating,
    put_mcp_file,
    session_to_resume,
    unused,
)
from pinbench.agents.stream import Splitter, as_name, as_objects
from pinbench.agents.tracing import closing
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent

PACKAGE = "@anthropic-ai/claude-code"

_ALIASES = ("default", "best", "sonnet", "opus", "opusplan", "haiku", "fable", "inherit")
_MOST_TASKS = 1000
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
    """The real CLI, in print mode."""

    manual_name = "CLAUDE.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = True
    holds_turn_cap = True
    speaks_only_its_api = True
    reads_solution = False
    speaks_mcp = True
    settings_files = tuple(f"/{name}" for name in inspection.FILES)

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

    def hooks(self, project: Path) -> Sequence[Hook]:
        return inspection.read_hooks(project)

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        doctor = ["sh", "-c", _START, "claude", "doctor"]
        return inspection.dropped(trial, self.launch(trial.session), doctor)

    def watch(self) -> Watch:
        return _Watch()

    def report(self, session: Session, output: Output) -> Report:
        return read_report(session, output)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        yield from read_trace(output.stdout)
        yield closing(self.report(session, output))


def _pinned_settings(session: Session) -> dict[str, object]:
    """Settings that win over the project's, some of which win over flags and variables."""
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


class _Watch:
    """A result is not the end while a background task can still wake the session."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._answered = False
        self._tasks: set[str] = set()

    def feed(self, chunk: bytes) -> None:
        for event in self._splitter.feed(chunk):
            match event.get("type"), event.get("subtype"):
                case "result", _:
                    self._answered = True
                case ("assistant" | "user", _) | ("system", "init" | "api_retry"):
                    self._answered = False
                case "system", "task_started" if len(self._tasks) < _MOST_TASKS:
                    self._tasks.add(as_name(event.get("task_id")))
                case "system", "task_notification":
                    self._tasks.discard(as_name(event.get("task_id")))
                    self._answered = False
                case "system", "background_tasks_changed":
                    tasks = as_objects(event.get("tasks"))
                    self._tasks = {as_name(task.get("task_id")) for task in tasks}

    @property
    def finished(self) -> bool:
        return self._answered and not self._tasks
