"""The adapter for every agent that speaks the Agent Client Protocol. A recipe has what differs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from string import Template
from typing import Any

from pinbench.agents.acp.conventions import RecipeConventions, as_json, expected_texts
from pinbench.agents.acp.output import Progress, read_report
from pinbench.agents.acp.trace import read_trace
from pinbench.agents.home import OURS, put, put_on_start
from pinbench.agents.inspection import Fault, Hook, Trial, hooks_in, project_text
from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session
from pinbench.agents.settings import floating, put_mcp_file, session_to_resume, unused
from pinbench.agents.tracing import closing
from pinbench.pinning.lock import NPM_CPU
from pinbench.pinning.tools import PYPI_SITE, sandbox_platform
from pinbench.relay.policy import Dialect
from pinbench.sandbox.protocol import HOME, TOOLCHAIN, WORKSPACE
from pinbench.spec.campaign import AgentSpec
from pinbench.spec.kit import KitRequest
from pinbench.spec.problems import Located, Problems, suggest
from pinbench.spec.recipe import BuiltInRecipe, Recipe, Setup
from pinbench.spec.workspace_files import parse_document
from pinbench.store.trace import TraceEvent

LIBRARY = {"agent-client-protocol": "1.2.0"}
RECIPES = Path(__file__).with_name("recipes")

_PLACEHOLDERS = ("URL", "KEY", "MODEL", "EFFORT", "MCP_FILE", "HOME", "CPU")
_NO_COMMAND = "\u200b"
"""Goes before a prompt that would be taken for a command. Agents would strip a plain space."""


@cache
def built_in_recipe(kind: str) -> BuiltInRecipe:
    path, problems = RECIPES / f"{kind}.yaml", Problems()
    read = parse_document(path.read_text("utf-8"), BuiltInRecipe, Located(problems, path.name, 1))
    problems.refuse_if_any(f"The recipe of {kind}")
    recipe: BuiltInRecipe = read.value
    return recipe


class AcpAgent:
    """Runs the agent that a recipe describes, with driver.py as its client in the sandbox."""

    holds_cost_cap = False
    reads_solution = False
    reads_traffic = True
    speaks_mcp = True
    watch = Progress

    def __init__(self, kind: str, recipe: Recipe) -> None:
        self.recipe, tools, loads = recipe, recipe.tools, recipe.loads
        self.conventions = RecipeConventions(kind, recipe)
        self.default_version = self.conventions.version
        self.manual_name, self.scripted_as = loads.instructions[0], recipe.model
        self.apis = tuple(recipe.apis)
        self.api = self.apis[0]
        self.settings_files = [f"/{path}" for path in (loads.settings, loads.servers) if path]
        self.dialect = Dialect(
            side_call_clients=("",),
            delegating_tools=tuple(tools.subagent),
            shell_tools=tuple(tools.shell.items()),
            read_tools=tuple(tools.read.items()),
            skill_tools=tuple(tools.skill.items()),
            skill_folders=tuple(loads.skills),
            exit_codes=(tools.exit_code,) if tools.exit_code else (),
        )

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        recipe = self.recipe
        ignored = ["run", "files", "disallowed_tools", *([] if recipe.effort else ["effort"])]
        found = unused(spec, *ignored) + floating(models, recipe.model, ["auto", "pro", "flash"])
        if bool(recipe.npm) == bool(recipe.pypi):
            found.append("recipe: name the agent's package under either `npm` or `pypi`.")
        if recipe.tools.exit_code and re.compile(recipe.tools.exit_code).groups != 1:
            found.append(
                "recipe.tools.exit_code needs one group for the code, like `Code: (\\d+)`."
            )
        if "SERVER" not in Template(recipe.tools.mcp).get_identifiers():
            found.append("recipe.tools.mcp needs the server's name, like `mcp__${SERVER}__`.")
        if (entry := recipe.loads.skill_entry) and "NAME" not in Template(entry).get_identifiers():
            found.append("recipe.loads.skill_entry needs the skill's name, like `- $NAME: `.")
        setups = recipe.model_dump(
            include={"run", "apis", "offline", "effort", *Setup.model_fields}
        )
        names = (name for text in _texts(setups) for name in Template(text).get_identifiers())
        found += [
            f"recipe: ${name} stands for nothing. {suggest(name, _PLACEHOLDERS)} A plain $ is $$."
            for name in dict.fromkeys(names)
            if name not in _PLACEHOLDERS
        ]
        for api, setup in recipe.apis.items():
            texts = _texts([recipe.run, *(_parts(each) for each in (recipe, setup))])
            used = {name for text in texts for name in Template(text).get_identifiers()}
            found += [
                f"recipe.apis.{api} never uses ${name}, so the agent could not reach the relay."
                for name in ("URL", "KEY")
                if name not in used
            ]
        return found

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        npm, pypi = self.recipe.npm, self.recipe.pypi
        return KitRequest(
            npm={npm: spec.version} if npm else {},
            # An agent from PyPI may need the library itself, at another version.
            pypi={pypi: spec.version, **dict.fromkeys(LIBRARY, "*")} if pypi else LIBRARY,
            conda=self.recipe.conda,
        )

    def launch(self, session: Session) -> Launch:
        if session.traffic:
            # Later on, the agent's own work may be why a file does not load.
            project = session.project if session.step == 1 and not _has_replied(session) else None
            session.traffic.begin(expected_texts(project, self.conventions) if project else {})
        setup, message = self._setup(session), _unanswered(session)
        settings = {
            "packages": f"{AGENT}/{PYPI_SITE}",
            "session": session_to_resume(session) if _has_replied(session) else None,
            "message": _NO_COMMAND + message if message.lstrip()[:1] in ("/", "$") else message,
            "servers": [
                {
                    "name": name,
                    "command": server.run[0],
                    "args": server.run[1:],
                    "env": [{"name": key, "value": value} for key, value in server.env.items()],
                }
                for name, server in session.mcp.items()
                if not self._uses("MCP_FILE")
            ],
        }
        source = Path(__file__).with_name("driver.py").read_text(encoding="utf-8")
        driver = put(session.home, f"{OURS}/driver.py", source)
        argv = [f"{TOOLCHAIN}/bin/python3", "-I", driver, *setup["args"]]
        for name, content in setup["home"].items():
            argv = put_on_start(session.home, name, _as_text(content), argv)
        env = {name: _as_text(value) for name, value in setup["env"].items()}
        return Launch(argv, env, json.dumps(settings).encode())

    def report(self, session: Session, output: Output) -> Report:
        return read_report(self.recipe, session, output)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        report = self.report(session, output)
        yield from read_trace(self.recipe.tools, session, output, report)
        yield closing(report)

    def hooks(self, project: Path) -> list[Hook]:
        if (file := self.recipe.loads.settings) is None:
            return []
        settings = dict(self.conventions.settings_in(project_text(project, file) or ""))
        names = ("CLAUDE", self.conventions.kind.upper())
        env = {f"{name}_PROJECT_DIR": WORKSPACE for name in names if name.isidentifier()}
        found = hooks_in(settings, file, "bash", env)
        return [hook for hook in found if hook.event in self.recipe.loads.hooks]

    def dropped(self, trial: Trial) -> Iterator[Fault]:
        for file in (path.removeprefix("/") for path in self.settings_files):
            try:
                as_json(project_text(trial.project, file) or "")
            except (ValueError, RecursionError) as error:
                yield Fault(file, f"It is not valid JSON ({error}), so the agent cannot use it.")

    def _uses(self, placeholder: str) -> bool:
        texts = _texts([self.recipe.run, _parts(self.recipe)])
        return any(placeholder in Template(text).get_identifiers() for text in texts)

    def _setup(self, session: Session) -> dict[str, Any]:
        """Merge the recipe's set-ups that apply to a session, and fill in their placeholders."""
        recipe, access = self.recipe, session.access
        setups = [recipe, recipe.apis[access.api if access else self.api]]
        setups += [] if session.network else [recipe.offline]
        setups += [recipe.effort] if recipe.effort and session.spec.effort else []
        values = {
            "URL": (access and access.url) or "",
            "KEY": access.key if access else "",
            "MODEL": session.model,
            "EFFORT": session.spec.effort or "",
            "MCP_FILE": put_mcp_file(session) if self._uses("MCP_FILE") else "",
            "HOME": HOME,
            "CPU": NPM_CPU[sandbox_platform()],
        }
        merged: dict[str, Any] = _filled(
            reduce(_merged, map(_parts, setups), {"args": recipe.run}), values
        )
        return merged


def _has_replied(session: Session) -> bool:
    return any(start.replies for start in session.earlier)


def _unanswered(session: Session) -> str:
    """Return the message to send. An agent may forget one that its model never answered."""
    message = session.message
    for start, sent in reversed(list(zip(session.earlier, session.sent, strict=False))):
        if start.replies:
            break
        message = sent
    return message


def _parts(setup: Setup) -> dict[str, Any]:
    return setup.model_dump(include=set(Setup.model_fields))


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) else new


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_filled(key, values): _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return Template(value).safe_substitute(values) if isinstance(value, str) else value


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(each)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
