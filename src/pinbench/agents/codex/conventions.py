"""Which files of a project Codex loads, and what it sends to the model for each."""

import codecs
import posixpath
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from pinbench.agents.loading import (
    SAME_IN_EVERY_ARM,
    LoadedText,
    Loader,
    Loading,
    Offer,
    Project,
    RepoConventions,
    StandIn,
    strings,
)
from pinbench.agents.stream import as_object
from pinbench.spec.agent_text import Offered, Settings, front_matter
from pinbench.spec.text import as_toml

CONFIG = ".codex/config.toml"
HOOKS = ".codex/hooks.json"

_INSTRUCTION_BYTES = 32_768
_CAMPAIGN_KEYS = ("model", "model_reasoning_effort", "service_tier")
_SKILL_DEPTH = 6
_LONGEST_NAME = 64
_PLUGIN_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json")


class _Loader(Loader):
    def load(self) -> Loading:
        self._load_manuals()
        self._load_settings()
        for folder in self._agent.skills:
            for path, inside, real in self._project.files_in(folder, "/SKILL.md"):
                self._load_skill(path, inside, real)
        for _, inside, real in self._project.files_in(".codex/agents", ".toml"):
            role = self._agent.settings_in(self._project.text(real))
            if role.get("name") and role.get("description"):
                name, summary = inside.removesuffix(".toml"), str(role["description"])
                self._add(Offer("subagent", name, real, " ".join(summary.split()), ""))
        return self._found

    def _load_manuals(self) -> None:
        """Load the first instruction file that each folder has, even if that one is empty."""
        names = ["AGENTS.override.md", "AGENTS.md", *_fallback_names(self._settings)]
        folders = {
            posixpath.dirname(p) for p in self._project.paths if posixpath.basename(p) in names
        }
        for folder in sorted(folders):
            paths = (posixpath.join(folder, name) for name in names)
            present = {path: real for path in paths if (real := self._project.file_at(path))}
            for number, (path, real) in enumerate(present.items()):
                text = self._project.text(real)
                if number:
                    self._found.skipped[real] = f"it finds {next(iter(present))}"
                elif text.strip() and folder and real not in self._found.always:
                    self._found.scoped[real] = LoadedText("manual", text, folder)
                elif text.strip() and not folder:
                    limit = self._agent.instruction_limit(self._settings)
                    sent = text.encode()[:limit].decode(errors="ignore")
                    self._found.manuals = [path]
                    self._found.always[real] = LoadedText("manual", sent)

    def _load_settings(self) -> None:
        keys = ["developer_instructions"]
        if path := _instructions_file(self._project, self._settings):
            real = self._project.file_at(path) or path
            self._found.always.setdefault(real, LoadedText("settings", self._project.text(real)))
        else:
            keys.append("instructions")
        texts = [str(self._settings[key]) for key in keys if self._settings.get(key)]
        if texts and (config := self._project.file_at(CONFIG)):
            self._found.always[config] = LoadedText("settings", "\n\n".join(texts))

    def _load_skill(self, path: str, inside: str, real: str) -> None:
        folders = inside.split("/")[:-1]
        offer = self._offer("skill", path, "/".join(folders) or "skills", real)
        fields = front_matter(self._project.text(real))[0]
        why = None
        if len(folders) > _SKILL_DEPTH or any(name.startswith(".") for name in folders):
            why = f"it looks {_SKILL_DEPTH} folders deep, and in no hidden one"
        elif real != f"{self._project.real_path(posixpath.dirname(path))}/SKILL.md":
            why = "it follows a link to a skill's folder, but not one to a SKILL.md"
        elif self._project.content(real).startswith(codecs.BOM_UTF8):
            why = "it takes no SKILL.md that starts with a byte-order mark"
        elif not fields.get("description") or len(fields.get("name", "")) > _LONGEST_NAME:
            why = (
                "a skill needs a valid YAML header with a description, "
                f"and a name of at most {_LONGEST_NAME} characters"
            )
        if why:
            self._found.skipped[real] = why
        elif problem := self._policy_problem(real):
            self._add(replace(offer, listed="", reported_as=None, problem=problem))
        else:
            self._add(replace(offer, reported_as=None) if self._in_plugin(real) else offer)

    def _policy_problem(self, skill: str) -> str | None:
        path = self._project.file_at(f"{posixpath.dirname(skill)}/agents/openai.yaml")
        text = self._project.text(path).strip().removeprefix("---") if path else ""
        policy = as_object(front_matter(f"---\n{text}\n---\n", strict=True)[0].get("policy"))
        if str(policy.get("allow_implicit_invocation")).lower() == "false":
            return "only a person can start it"
        if policy.get("products") and "codex" not in str(policy["products"]).lower():
            return "its agents/openai.yaml is for other products"
        return None

    def _in_plugin(self, skill: str) -> bool:
        """Whether a skill lies in a plugin's folder. Codex then puts the plugin's name first."""
        names = skill.split("/")
        places = (posixpath.join("", *names[:depth]) for depth in range(len(names)))
        return any(
            posixpath.join(p, m) in self._project.paths for p in places for m in _PLUGIN_MANIFESTS
        )


class CodexConventions(RepoConventions):
    """Where Codex looks in a project, and how it presents what it finds."""

    kind = "codex"
    title = "Codex"
    version = "0.177.3"
    model = "gpt-5.5"
    loader = _Loader
    instruction_files = ("AGENTS.md", "AGENTS.override.md")
    folders = (".codex", ".agents")
    skills = (".agents/skills", ".codex/skills")
    settings_file = servers = CONFIG
    hooks = HOOKS

    def parse(self, text: str) -> Settings:
        return tomllib.loads(text)

    def instruction_limit(self, settings: Settings) -> int | None:
        limit = settings.get("project_doc_max_bytes")
        return limit if isinstance(limit, int) and limit >= 0 else _INSTRUCTION_BYTES

    def why_hidden(self, kind: Offered, name: str, text: str, settings: Settings) -> str | None:
        is_off = as_object(settings.get("skills")).get("include_instructions") is False
        return f"{CONFIG} turns the list of skills off" if is_off else None

    def _entry(self, kind: Offered, name: str, path: str, text: str, settings: Settings) -> str:
        inside = path.partition("skills/")[2] or path
        return f"- {name}: (file: r0/{inside})" if kind == "skill" else ""

    def files_named_in_settings(self, project: Project) -> list[str]:
        settings = self.settings_of(project)
        names = _fallback_names(settings)
        named = [path for path in project.paths if posixpath.basename(path) in names]
        return [*named, *filter(None, [_instructions_file(project, settings)])]

    def stand_ins(self, project: Project, harness: Collection[str]) -> Iterator[StandIn]:
        only_claude_md = project.file_at("CLAUDE.md") and "AGENTS.md" not in project.paths
        if only_claude_md and not _Loader(project, self, self.settings_of(project)).load().manuals:
            note = "Codex does not read CLAUDE.md, so its arm gets AGENTS.md as a link."
            yield StandIn("AGENTS.md", "CLAUDE.md", note)

    def read_servers(self, text: str) -> tuple[object, Mapping[str, str]]:
        config = self.parse(text)
        dropped = {key: SAME_IN_EVERY_ARM for key in _CAMPAIGN_KEYS if key in config}
        return config.get("mcp_servers"), dropped

    def without_servers(self, text: str) -> str | None:
        config, dropped = self.parse(text), ("mcp_servers", *_CAMPAIGN_KEYS)
        kept = {key: value for key, value in config.items() if key not in dropped}
        return text if kept == config else as_toml(kept)


def _fallback_names(settings: Settings) -> list[str]:
    names = (name.strip() for name in strings(settings.get("project_doc_fallback_filenames")))
    return [name for name in names if name and "/" not in name]


def _instructions_file(project: Project, settings: Settings) -> str | None:
    """Return the project's file that replaces Codex's own system prompt, if there is one."""
    given = settings.get("model_instructions_file")
    if not isinstance(given, str):
        return None
    path = posixpath.normpath(posixpath.join(posixpath.dirname(CONFIG), given))
    return path if path in project.paths and project.file_at(path) else None
