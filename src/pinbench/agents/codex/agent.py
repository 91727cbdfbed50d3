"""Starting Codex, and knowing when it is finished."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pinbench.agents.codex import inspection
from pinbench.agents.codex.report import read_report
from pinbench.agents.codex.trace import read_trace
from pinbench.agents.home import put_on_start
from pinbench.agents.hooks import Fault, Hook
from pinbench.agents.inspection import Trial
from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session, Watch
from pinbench.agents.settings import floating, session_to_resume, unused, versioned_url
from pinbench.agents.stream import Splitter
from pinbench.agents.tracing import closing
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.documents import as_toml
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent

PACKAGE = "@openai/codex"

_PROGRAM = f"{AGENT}/node_modules/.bin/codex"
_KEY = "OPENAI_API_KEY"
_WEB_SEARCH = "web_search"


class Codex:
    """The real CLI's `exec` command."""

    manual_name = "AGENTS.md"
    api: Api = "openai"
    scripted_as = "gpt-5.5"
    holds_cost_cap = False
    speaks_only_its_api = True
    reads_solution = False
    speaks_mcp = True
    settings_files = ("/.codex/", "/.agents/skills/")

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        found = unused(spec, "run", "files") + floating(models, self.scripted_as)
        return found + [
            f"Codex cannot do without the tool {tool}. Only {_WEB_SEARCH} can be disallowed."
            for tool in spec.disallowed_tools
            if tool != _WEB_SEARCH
        ]

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        return KitRequest(npm={PACKAGE: spec.version})

    def launch(self, session: Session) -> Launch:
        thread = session_to_resume(session)
        argv = [_PROGRAM, "exec", *(["resume"] if thread else [])]
        # A resumption that names no model falls back on the default one.
        argv += ["--json", "--model", session.model, "--skip-git-repo-check"]
        # Its own sandbox cannot start inside ours, and nobody is there to trust a harness's hooks.
        argv += ["--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"]
        # The project's config.toml wins over the one in HOME, but not over the command line.
        argv += [f"--config={key}={json.dumps(value)}" for key, value in _pinned(session).items()]
        argv += [thread, "-"] if thread else ["-"]
        return Launch(
            _configured(session, argv),
            {_KEY: session.access.key} if session.access else {},
            session.message.encode(),
        )

    def hooks(self, project: Path) -> Sequence[Hook]:
        return inspection.read_hooks(project)

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        start, configured = self.launch(trial.session), partial(_configured, trial.session)
        return inspection.dropped(trial, start, _PROGRAM, configured)

    def watch(self) -> Watch:
        return _Watch()

    def report(self, session: Session, output: Output) -> Report:
        return read_report(session, output)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        report = self.report(session, output)
        yield from read_trace(output.stdout, report)
        yield closing(report)


def _configured(session: Session, argv: Sequence[str]) -> list[str]:
    return put_on_start(session.home, ".codex/config.toml", as_toml(_config(session)), argv)


def _config(session: Session) -> dict[str, object]:
    provider: dict[str, object] = {
        "name": "pinbench",
        "env_key": _KEY,
        "wire_api": "responses",
        # The two multiply, and the defaults make 30 requests of one outage.
        "request_max_retries": 1,
        "stream_max_retries": 2,
    }
    if session.access and session.access.url:
        provider["base_url"] = versioned_url(session.access)
    return {
        "model_provider": "pinbench",
        "model_providers": {"pinbench": provider},
        "projects": {WORKSPACE: {"trust_level": "trusted"}},
        # A login shell reads /etc/profile, which takes the harness and the toolchain off PATH.
        "allow_login_shell": False,
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": {"unbounded_connection_retries": False},
        # Unless a server is required, Codex goes on without it and says nothing.
        "mcp_servers": {
            name: {
                "command": server.run[0],
                "args": server.run[1:],
                "env": server.env,
                "required": True,
            }
            for name, server in session.mcp.items()
        },
    }


def _pinned(session: Session) -> dict[str, str]:
    """The settings that no harness may change."""
    pinned = {"model_reasoning_effort": session.spec.effort} if session.spec.effort else {}
    if _WEB_SEARCH in session.spec.disallowed_tools or not session.network:
        pinned[_WEB_SEARCH] = "disabled"
    return pinned


class _Watch:
    def __init__(self) -> None:
        self._splitter = Splitter()
        self.finished = False

    def feed(self, chunk: bytes) -> None:
        for event in self._splitter.feed(chunk):
            if event.get("type") in ("turn.started", "turn.completed", "turn.failed"):
                self.finished = event["type"] != "turn.started"
