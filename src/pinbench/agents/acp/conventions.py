"""Which files of a project an agent loads, by the `loads` of its recipe."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from pathlib import Path
from string import Template
from typing import Any

from pinbench.agents.inspection import project_text
from pinbench.agents.loading import (
    SAME_IN_EVERY_ARM,
    LoadedText,
    Loader,
    Loading,
    Project,
    RepoConventions,
    Role,
    StandIn,
    strings,
    valid_patterns,
)
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.agent_text import Offered, Settings, description_of, front_matter
from pinbench.spec.recipe import BuiltInRecipe, Recipe
from pinbench.spec.text import as_object, json_object

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.DOTALL)
_CODE = re.compile(r"(`+).*?\1", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@([./A-Za-z]\S*)")
_OTHERS_MANUALS = ("AGENTS.md", "CLAUDE.md")


def as_json(text: str) -> dict[str, Any]:
    """Parse a JSON object that may have comments and trailing commas. Raises ValueError."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return json_object(text.removeprefix("\ufeff").rstrip() or "{}")


class _Loader(Loader):
    _agent: "RecipeConventions"

    def load(self) -> Loading:
        project, loads = self._project, self._agent.loads
        names = self._agent.manual_names(self._settings)
        plain = [name for name in names if "/" not in name]
        self._load_manuals("", names)
        for path in self._agent.patterned(project, self._settings):
            self._load(project.file_at(path) or path, "import")
        for rules in loads.rules:
            for _, _, real in project.files_in(rules.folder, rules.ending):
                fields, body = front_matter(project.text(real))
                given = fields.get(rules.scope)
                patterns = [given] if isinstance(given, str) else strings(given)
                scope = "" if "**" in patterns else ", ".join(filter(None, patterns))
                into = self._found.scoped if scope else self._found.always
                into.setdefault(real, LoadedText("rule", body, scope))
        folders = {posixpath.dirname(p) for p in project.paths if posixpath.basename(p) in plain}
        for folder in sorted(folders - {""}):
            self._load_manuals(folder, plain)
        self._load_offers()
        return self._found

    def _load_manuals(self, folder: str, names: list[str]) -> None:
        loads = self._agent.loads
        paths = (posixpath.join(folder, name) for name in names)
        present = {path: real for path in paths if (real := self._project.file_at(path))}
        for number, (path, real) in enumerate(present.items()):
            if folder and not loads.nested:
                self._found.skipped[real] = "it reads no instruction file of a subfolder"
            elif number and loads.first_only:
                self._found.skipped[real] = f"it finds {next(iter(present))}"
            elif self._project.text(real).strip():
                self._found.manuals += [] if folder else [path]
                self._load(real, "manual", folder, path=path)

    def _load(self, real: str, role: Role, scope: str = "", depth: int = 0, path: str = "") -> None:
        """Load a file and what it imports. `path` is where the agent found it, if by a link."""
        into, text = self._found.scoped if scope else self._found.always, self._project.text(real)
        if real in into or real in self._found.always:
            return
        into[real] = LoadedText(role, text, scope)
        if depth < self._agent.loads.import_depth and path not in self._agent.loads.no_imports:
            for name in _IMPORT.findall(_CODE.sub("``", text)):
                place = posixpath.join(WORKSPACE, posixpath.dirname(path or real), name)
                target = posixpath.relpath(place, WORKSPACE)
                if not target.startswith("../") and (found := self._project.file_at(target)):
                    self._load(found, "import", scope, depth + 1, target)

    def _load_offers(self) -> None:
        loads = self._agent.loads
        for folder in loads.skills:
            for path, inside, real in self._project.files_in(folder, "/SKILL.md"):
                fields = front_matter(self._project.text(real))[0]
                if inside.count("/") > 1 and not loads.nested_skills:
                    self._found.skipped[real] = f"it looks only in {folder}/NAME/"
                elif not (fields.get("name") and fields.get("description")):
                    self._found.skipped[real] = (
                        "a skill needs a header with a name and a description"
                    )
                else:
                    self._add(
                        self._offer("skill", path, posixpath.dirname(inside) or "skills", real)
                    )
        for folder in loads.subagents:
            for path, inside, real in self._project.files_in(folder, ".md"):
                if front_matter(self._project.text(real))[0].get("description"):
                    name = inside.removesuffix(".md").removesuffix(".agent")
                    self._add(self._offer("subagent", path, name, real))


class RecipeConventions(RepoConventions):
    """Where the agent of a recipe looks in a project, and how it presents what it finds."""

    loader = _Loader

    def __init__(self, kind: str, recipe: Recipe) -> None:
        self.loads = loads = recipe.loads
        built_in = recipe if isinstance(recipe, BuiltInRecipe) else None
        self.kind, self.model = kind, recipe.model
        self.title, self.version = (built_in.title, built_in.version) if built_in else (kind, "*")
        self.instruction_files = tuple(name for name in loads.instructions if "/" not in name)
        self.folder_instructions = self.instruction_files if loads.nested else ()
        self.skills, self.finds_nested_skills = tuple(loads.skills), loads.nested_skills
        tops = (path.partition("/")[0] for path in (*loads.skills, *loads.subagents))
        # .github is the product's, but for the few places in it that harness.detect knows.
        self.folders = tuple(top for top in dict.fromkeys(tops) if top != ".github")
        self.settings_file = loads.settings
        self.hooks, self.servers = loads.settings or "", loads.servers or loads.settings or ""
        self.servers_key, self.hook_events = loads.servers_key, tuple(loads.hooks)
        self.tool_events = tuple(event for event in loads.hooks if "Tool" in event)

    def parse(self, text: str) -> Settings:
        return as_json(text)

    def read_hooks(self, text: str) -> dict[str, Any]:
        settings = as_json(text)
        if self.servers == self.hooks:
            settings.pop(self.servers_key, None)
        return settings

    def manual_names(self, settings: Settings) -> list[str]:
        """Return the names of its instruction files, with those that the settings add."""
        named, own = _listed(settings, self.loads.names_key), self.loads.instructions
        if named and self.loads.names_replace:
            own = [path for path in own if "/" in path]
        return list(dict.fromkeys([*named, *own]))

    def patterned(self, project: Project, settings: Settings) -> list[str]:
        """Return the files that the settings put into every request."""
        given = _listed(settings, self.loads.patterns_key)
        wanted = valid_patterns(f"/{each.removeprefix('./')}" for each in given)
        return (
            [p for p in project.paths if wanted.match_file(p) and project.file_at(p)]
            if given
            else []
        )

    def files_named_in_settings(self, project: Project) -> list[str]:
        settings = self.settings_of(project)
        names = _listed(settings, self.loads.names_key)
        named = [path for path in project.paths if posixpath.basename(path) in names]
        return [*named, *self.patterned(project, settings)]

    def stand_ins(self, project: Project, harness: Collection[str]) -> Iterator[StandIn]:
        settings = self.settings_of(project)
        own = self.manual_names(settings)[0]
        if own in project.paths or _Loader(project, self, settings).load().manuals:
            return
        if other := next(filter(project.file_at, _OTHERS_MANUALS), None):
            note = f"{self.title} does not read {other}, so its arm gets {own} as a link."
            yield StandIn(own, other, note)

    def unwanted_settings(self, settings: Settings) -> Mapping[str, str]:
        return dict.fromkeys(self.loads.left_out, SAME_IN_EVERY_ARM)

    def read_servers(self, text: str) -> tuple[object, Mapping[str, str]]:
        listed = as_object(as_json(text).get(self.servers_key))
        return {name: _as_server(as_object(given)) for name, given in listed.items()}, {}

    def without_servers(self, text: str) -> str | None:
        if self.servers != self.hooks:
            return None
        # Always as plain JSON, which the parts that are hooks are cut from.
        return f"{json.dumps(self.read_hooks(text), indent=2)}\n"

    def _entry(self, kind: Offered, name: str, path: str, text: str, settings: Settings) -> str:
        if kind == "skill" and self.loads.skill_entry:
            fields = {
                "NAME": name,
                "DESCRIPTION": description_of(text),
                "PATH": f"{WORKSPACE}/{path}",
            }
            return Template(self.loads.skill_entry).safe_substitute(fields)
        return super()._entry(kind, name, path, text, settings) if kind != "command" else ""


def expected_texts(project: Path, agent: RecipeConventions) -> dict[str, str]:
    """Return a line of each instruction file at the root, which shows that the model got it."""
    settings = agent.settings_in(project_text(project, agent.hooks) or "")
    texts = ((name, project_text(project, name)) for name in agent.manual_names(settings))
    present = [(name, text) for name, text in texts if text is not None]
    expected = {}
    for name, text in present[:1] if agent.loads.first_only else present:
        # An agent may drop a header and comments, and replaces an import.
        body = re.sub(r"(?s)<!--.*?(-->|\Z)", "\n", front_matter(text.lstrip("\ufeff"))[1])
        lines = (" ".join(line.split()) for line in body.split("\n"))
        plain = [line for line in lines if line.isprintable() and not {*"@\ufffd"} & {*line}]
        if line := max(plain[:50], key=len, default=""):
            expected[name] = line
    return expected


def _listed(settings: Settings, keys: str | None) -> list[str]:
    """Return a setting that is a text or a list of them. `keys` has dots between its levels."""
    start: object = dict(settings)
    value = (
        reduce(lambda each, key: as_object(each).get(key), keys.split("."), start) if keys else []
    )
    return [value] if isinstance(value, str) else strings(value)


def _as_server(fields: dict[str, Any]) -> dict[str, Any]:
    """Put an MCP server's entry in the form of .mcp.json."""
    fields = json_object(re.sub(r"\{env:(\w+)\}|\$(\w+)", r"${\1\2}", json.dumps(fields)))
    if "httpUrl" in fields:
        return {"url": fields["httpUrl"]}
    if words := strings(fields.get("command")):
        return fields | {"command": words[0], "args": words[1:], "env": fields.get("environment")}
    return fields
