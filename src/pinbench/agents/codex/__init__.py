"""The adapter for Codex: starting it, and finding which settings, hooks and skills it ignores."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pinbench.agents.codex.conventions import CONFIG, HOOKS, CodexConventions
from pinbench.agents.codex.logs import CodexLogs
from pinbench.agents.codex.output import Progress, read_report, read_trace
from pinbench.agents.home import put_on_start
from pinbench.agents.inspection import Fault, Hook, Trial, hooks_in, project_text, read_settings
from pinbench.agents.protocol import AGENT, Answer, Launch, Output, Query, Session
from pinbench.agents.settings import floating, session_to_resume, unused, versioned_url
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text, events, tail
from pinbench.agents.tracing import closing
from pinbench.errors import RefusedError
from pinbench.relay.policy import Dialect
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.spec.text import as_toml, object_or_empty
from pinbench.store.trace import TraceEvent

_FEATURES_OFF = (
    *("shell_tool", "unified_exec", "apps", "plugins", "hooks", "multi_agent", "image_generation"),
    *("view_image", "browser_use", "computer_use", "goals", "sleep_tool", "tool_suggest"),
    *("memories", "unbounded_connection_retries"),
)
_SETTINGS = (
    *("web_search=disabled", "agents.enabled=false", "project_doc_max_bytes=0"),
    "tools.experimental_request_user_input.enabled=false",
)
_NO_TOOLS: Event = {
    **dict.fromkeys(["apply_patch_tool_type", "tool_mode", "multi_agent_version"]),
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}
"""A model's entry in Codex's catalogue gives it tools that no setting turns off."""


class CodexAsker:
    """Has Codex answer on a ChatGPT plan, without the user's configuration and with no tools."""

    program = "codex"
    added_tokens: int | None = None

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        if "using ChatGPT" not in query(["login", "status"]):
            raise RefusedError(
                "Codex is not logged in with ChatGPT, and on an API key nothing can limit what it "
                f"spends. Run `codex login`, or set OPENAI_API_KEY and use --model openai/{model}."
            )
        listed = map(object_or_empty, query(["debug", "models", "--bundled"]).split("\n"))
        models = [each | _NO_TOOLS for line in listed for each in as_objects(line.get("models"))]
        (catalogue := folder / "models.json").write_text(json.dumps({"models": models}))
        # It refuses a feature that it does not know.
        known = {line.partition(" ")[0] for line in query(["features", "list"]).split("\n")}
        settings = [*_SETTINGS, f"model_catalog_json={json.dumps(str(catalogue))}"]
        settings += [f"features.{name}=false" for name in _FEATURES_OFF if name in known]
        argv = ["exec", "--json", "--skip-git-repo-check", "--ephemeral", "--ignore-user-config"]
        argv += ["--sandbox=read-only", f"--model={model}", *(f"--config={s}" for s in settings)]
        # Such a key would be used in place of the login.
        return Launch([*argv, "-"], {"CODEX_API_KEY": "", "OPENAI_API_KEY": ""}, b"")

    def answer(self, events: Iterable[Event]) -> Answer:
        text = problem = ""
        for event in events:
            item = as_object(event.get("item"))
            if event.get("type") == "item.completed" and item.get("type") == "agent_message":
                text = as_text(item.get("text"))
            problem = as_text(as_object(event.get("error")).get("message")) or problem
        return Answer(text, 0, None if text else problem)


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


PACKAGE = "@openai/codex"

_PROGRAM = f"{AGENT}/node_modules/.bin/codex"
_KEY = "OPENAI_API_KEY"
_WEB_SEARCH = "web_search"


class Codex:
    """The adapter for the Codex CLI, run with its `exec` command."""

    manual_name = "AGENTS.md"
    api: Api = "openai"
    scripted_as = "gpt-5.5"
    holds_cost_cap = False
    speaks_only_its_api = True
    reads_solution = False
    speaks_mcp = True
    settings_files = ("/.codex/", "/.agents/skills/")
    conventions = CodexConventions()
    logs = CodexLogs()
    asker = CodexAsker()
    default_version = conventions.version
    dialect = Dialect(
        subagent_marks=("x-openai-subagent",),
        shell_tools=(("exec_command", "cmd"),),
        skill_folders=conventions.skills,
    )
    watch = Progress
    report = staticmethod(read_report)

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        found = unused(spec, "run", "files") + floating(models, self.scripted_as)
        return found + [
            f"Codex cannot turn off the tool {tool}. Only {_WEB_SEARCH} can be disallowed."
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

    def hooks(self, project: Path) -> list[Hook]:
        files = _settings(project).items()
        return [hook for name, settings in files for hook in hooks_in(settings, name, "bash", {})]

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        start = self.launch(trial.session)  # With no key, so that it calls no model.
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
        complaints = list(
            dict.fromkeys(_complaints(trial.run(Launch(argv, start.env, start.stdin))))
        )
        yield from complaints

        declared = {name: list(_commands(settings)) for name, settings in files.items()}
        if complaints or not any(declared.values()):
            return
        requests = "".join(f"{json.dumps(each)}\n" for each in _LIST_HOOKS).encode()
        argv = _configured(trial.session, ["sh", "-c", _UNTIL_ANSWERED, _PROGRAM])
        for answer in events(trial.run(Launch(argv, start.env, requests)).stdout):
            for listed in as_objects(as_object(answer.get("result")).get("data")):
                loaded = {as_text(hook.get("command")) for hook in as_objects(listed.get("hooks"))}
                yield from (
                    Fault(
                        name,
                        f"Codex does not load the hook `{command[:120]}`. Check its event's name, "
                        "and that it stands in a group's `hooks` list with the type `command`.",
                    )
                    for name, commands in declared.items()
                    for command in commands
                    if command not in loaded
                )

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        report = read_report(session, output)
        yield from read_trace(output.stdout, report)
        yield closing(report)


def _settings(project: Path) -> dict[str, Event]:
    try:
        config = tomllib.loads((project_text(project, CONFIG) or "").removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError):
        config = {}  # Codex itself refuses to start, and says where the mistake is.
    hooks = {"hooks": config.get("hooks"), "mcp_servers": config.get("mcp_servers")}
    return {HOOKS: read_settings(project, HOOKS)[0], CONFIG: hooks}


def _commands(settings: Event) -> Iterator[str]:
    """Yield every hook's command, however deeply it is nested."""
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
            yield _fault("Codex ignores a part of this file", message)
    if not began and (error := re.search(r"^Error\b.*", stderr, re.MULTILINE | re.DOTALL)):
        yield _fault("Codex does not start with this file", error[0])


def _fault(summary: str, message: str) -> Fault:
    named = _FILE.search(message)
    return Fault(named[1] if named else CONFIG, f"{summary}: {' '.join(message.split())[:400]}")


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
    """Return the settings that no harness may change."""
    pinned = {"model_reasoning_effort": session.spec.effort} if session.spec.effort else {}
    if _WEB_SEARCH in session.spec.disallowed_tools or not session.network:
        pinned[_WEB_SEARCH] = "disabled"
    return pinned
