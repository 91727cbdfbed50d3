"""Which files of a project Claude Code loads, and what it sends to the model for each."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pathspec import GitIgnoreSpec

from pinbench.agents.loading import (
    SAME_IN_EVERY_ARM,
    LoadedText,
    Loader,
    Loading,
    Offer,
    Project,
    RepoConventions,
    Role,
    StandIn,
    strings,
    valid_patterns,
)
from pinbench.agents.stream import as_object
from pinbench.errors import some
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.agent_text import (
    DOCUMENTS,
    Offered,
    Settings,
    description_of,
    front_matter,
    without_comments,
)

SETTINGS = ".claude/settings.json"
SERVERS = ".mcp.json"

_LONGEST_DESCRIPTION = 1536
_IMPORT_HOPS = 4
_LARGEST_FILE = 4 << 20
_IMPORTED_TYPES = re.compile(
    r"|\.(?:md|txt|text|rst|adoc|asciidoc|org|tex|latex|json|ya?ml|toml|xml|csv|ini|cfg|conf|config"
    r"|properties|env|lock|log|diff|patch|html?|css|s[ac]ss|less|[cm]?[jt]s|[jt]sx|vue|svelte|astro"
    r"|ejs|hbs|pug|jade|py[iw]?|rb|erb|rake|go|rs|java|kts?|scala|sbt|gradle|c|cc|cpp|cxx|h|hpp|hxx"
    r"|cs|swift|dart|php|p[lm]|lua|r|exs?|[eh]rl|clj[cs]?|edn|l?hs|elm|mli?|f|f9[05]|for|sh|bash"
    r"|zsh|fish|ps1|bat|cmd|sql|graphql|gql|proto|cmake|make|makefile)",
    re.IGNORECASE,
)
_RESERVED_SKILLS = ("synced", "anthropic-skills")
_OVERRIDES = ("on", "off", "name-only", "user-invocable-only")
_CAMPAIGN_KEYS = (
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "otelHeadersHelper",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "model",
    "modelOverrides",
    "effortLevel",
    "sandbox",
)
_DROPPED = {
    **dict.fromkeys(_CAMPAIGN_KEYS, SAME_IN_EVERY_ARM),
    **dict.fromkeys(("enabledPlugins", "extraKnownMarketplaces"), "plugins need the network"),
    **dict.fromkeys(
        ("permissions.ask", "permissions.disableBypassPermissionsMode"),
        "nobody is there to give permission",
    ),
}
_ACCESS = re.compile(
    r"ANTHROPIC_|OTEL_|CLAUDE_CODE_(?:USE_|OAUTH|ENABLE_TELEMETRY|EFFORT_LEVEL|EXTRA_BODY)"
    r"|(?i:\w+_proxy$)"
)


class _Loader(Loader):
    def load(self) -> Loading:
        self._visited: set[str] = set()
        self._denied_reads = _read_denials(self._settings)
        uses_agents_md = self._load_manuals("", uses_agents_md=True)
        self._load_rules("")
        for folder in self._nested_folders():
            self._load_manuals(folder, uses_agents_md=uses_agents_md)
            self._load_rules(folder)
        self._load_subagents()
        self._load_output_style()
        for folder in ("", *self._nested_folders()):
            self._load_skills(folder)
        self._load_commands()
        self._found.offers.sort(key=lambda o: ("skill", "command", "subagent").index(o.kind))
        return self._found

    def _nested_folders(self) -> list[str]:
        own = re.compile(r"(.*?)(?:^|/)(?:\.claude(?:/.*)?|CLAUDE\.md|AGENTS\.md)")
        paths = (path for path in self._project.paths if ".claude" in path or path.endswith(".md"))
        return sorted({match[1] for path in paths if (match := own.fullmatch(path))} - {""})

    def _load_manuals(self, folder: str, *, uses_agents_md: bool) -> bool:
        """Load a folder's CLAUDE.md, or else its AGENTS.md. Return whether it fell back."""
        claude, agents = (
            [posixpath.join(folder, place, name) for place in ("", ".claude")]
            for name in ("CLAUDE.md", "AGENTS.md")
        )
        opened = [path for path in claude if self._load_manual(path, folder)]
        local = posixpath.join(folder, "CLAUDE.local.md")
        rivals = [*opened, *([local] if self._project.file_at(local) else [])]
        falls_back = uses_agents_md and not rivals
        if falls_back:
            opened = [path for path in agents if self._load_manual(path, folder)]
        else:
            rival = rivals[0] if rivals else "a CLAUDE.md at the root"
            for real in filter(None, (self._project.file_at(path) for path in agents)):
                fix = "the line @AGENTS.md in a CLAUDE.md beside it would load it"
                self._found.skipped.setdefault(real, f"it finds {rival}; {fix}")
        if not folder:
            self._found.manuals = opened
        return falls_back

    def _load_manual(self, path: str, folder: str) -> bool:
        for real, role, text in self._read(path, "manual"):
            if not folder:
                self._found.always[real] = LoadedText(role, text)
            elif real == f"{folder}/AGENTS.md":
                self._found.scoped[real] = LoadedText("manual", text, folder)
            else:
                self._found.scoped[real] = LoadedText(role, text, folder)
        loaded = self._project.file_at(path) or ""
        return loaded in self._found.always or loaded in self._found.scoped

    def _load_rules(self, folder: str) -> None:
        for path, _, file in self._project.files_in(
            posixpath.join(folder, ".claude/rules"), DOCUMENTS
        ):
            if not path.endswith(".md"):
                self._found.skipped[file] = "a rule's name must end in .md"
                continue
            # Each file has a scope of its own: a rule does not pass its `paths` on to its imports.
            for real, role, text in self._read(path, "rule"):
                patterns = _scope_of(front_matter(self._project.text(real))[0])
                if patterns:
                    self._found.scoped[real] = LoadedText("rule", text, ", ".join(patterns))
                elif folder:
                    self._found.scoped[real] = LoadedText(role, text, f"{folder}/")
                else:
                    self._found.always[real] = LoadedText(role, text)

    def _read(self, path: str, role: Role, hops: int = 0) -> Iterator[tuple[str, Role, str]]:
        """Yield a file and its imports. A file is read once, however it is reached first."""
        real = self._project.file_at(path)
        if real is None or real in self._visited:
            return
        if why := self._exclusion(path, real) or self._unreadable(path, real, hops):
            self._found.skipped[real] = why
            return
        self._visited.add(real)
        text = self._agent.instruction_text(self._project.text(real))
        if text.strip():
            yield real, role, text
            for target in self._project.imports(real):
                yield from self._read(target, "import", hops + 1)

    def _exclusion(self, *paths: str) -> str | None:
        """Say why the settings exclude a file, given its path and its real path."""
        if _is_true(as_object(self._settings.get("env")).get("CLAUDE_CODE_DISABLE_CLAUDE_MDS")):
            return f"CLAUDE_CODE_DISABLE_CLAUDE_MDS in {SETTINGS} turns it off"
        excludes = strings(self._settings.get("claudeMdExcludes"))
        if any(_is_excluded(f"{WORKSPACE}/{p}", each) for p in paths for each in excludes):
            return f"claudeMdExcludes in {SETTINGS} names it"
        if any(self._denied_reads.match_file(path.lower()) for path in paths):
            return f"a deny rule in {SETTINGS} forbids reading it"
        return None

    def _unreadable(self, path: str, real: str, hops: int) -> str | None:
        ending = posixpath.splitext(path)[1]
        if hops > _IMPORT_HOPS:
            return f"it follows imports for only {_IMPORT_HOPS} hops"
        if not _IMPORTED_TYPES.fullmatch(ending):
            return f"it imports no {ending} file"
        if len(self._project.content(real)) > _LARGEST_FILE:
            return f"it reads no file over {_LARGEST_FILE >> 20} MiB"
        return None

    def _load_skills(self, folder: str) -> None:
        found = list(self._project.files_in(posixpath.join(folder, ".claude/skills"), "SKILL.md"))
        names = {inside.removesuffix("/SKILL.md") for _, inside, _ in found}
        for path, inside, real in found:
            name, _, rest = inside.partition("/")
            if rest == "SKILL.md" and name in _RESERVED_SKILLS:
                self._found.skipped[real] = "it keeps that name for itself"
            elif rest == "SKILL.md":
                self._add(self._callable(self._offer("skill", path, name, real), name))
            elif name not in names or not rest:
                self._found.skipped[real] = "a skill must be at .claude/skills/NAME/SKILL.md"

    def _load_commands(self) -> None:
        found = list(self._project.files_in(".claude/commands", ".md"))
        folders = {posixpath.dirname(path) for path, _, _ in found if path.endswith("/SKILL.md")}
        skills = {offer.name for offer in self._found.offers if offer.kind == "skill"}
        for path, inside, real in found:
            name = inside.removesuffix("/SKILL.md").removesuffix(".md")
            if name in skills:
                self._found.skipped[real] = "a skill has the same name"
            elif path.endswith("/SKILL.md") or posixpath.dirname(path) not in folders:
                offer = self._offer("command", path, name, real)
                self._add(self._callable(offer, name.replace("/", ":")))

    def _callable(self, offer: Offer, name: str) -> Offer:
        """Apply the deny rules and the `user-invocable` field to a skill or command."""
        for rule in (rule.removeprefix("/") for rule in _denied(self._settings, "Skill")):
            if rule == name or (rule.endswith((" *", ":*")) and name.startswith(rule[:-2])):
                problem = f"a deny rule in {SETTINGS} forbids it"
                return replace(offer, problem=problem, reported_as=None)
        # Claude Code reports only the skills that a person can start.
        shown = front_matter(self._project.text(offer.file))[0].get("user-invocable", "true")
        return offer if _is_true(shown) else replace(offer, reported_as=None)

    def _load_subagents(self) -> None:
        by_name: dict[str, Offer] = {}
        for path, inside, real in self._project.files_in(".claude/agents", ".md"):
            fields = front_matter(self._project.text(real))[0]
            name = str(fields.get("name") or "")
            if not name or ":" in name or not fields.get("description"):
                why = "a subagent needs a valid YAML header with a name and a description"
                self._found.skipped[real] = why
                continue
            if name in by_name:
                self._found.skipped[by_name[name].file] = "another subagent has the same name"
            by_name[name] = self._offer("subagent", path, inside.removesuffix(".md"), real)
        for name, offer in by_name.items():
            if name == self._settings.get("agent"):
                text = front_matter(self._project.text(offer.file))[1]
                self._found.always[offer.file] = LoadedText("settings", text)
            else:
                self._add(offer)

    def _load_output_style(self) -> None:
        for _, inside, real in self._project.files_in(".claude/output-styles", ".md"):
            fields, body = front_matter(self._project.text(real))
            name = fields.get("name") or posixpath.basename(inside).removesuffix(".md")
            if name == self._settings.get("outputStyle"):
                self._found.always[real] = LoadedText("style", body)


class ClaudeCodeConventions(RepoConventions):
    """Where Claude Code looks in a project, and how it presents what it finds."""

    kind = "claude-code"
    title = "Claude Code"
    version = "2.1.358"
    model = "claude-sonnet-5-6"
    loader = _Loader
    instruction_files = ("CLAUDE.md", "CLAUDE.local.md")
    folders = (".claude",)
    skills = (".claude/skills",)
    settings_file = hooks = SETTINGS
    servers = SERVERS
    rules = ".claude/rules"
    finds_nested_skills = False
    session_events = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")
    tool_events = ("PreToolUse", "PostToolUse")
    subagent_events = ("SubagentStop",)

    def instruction_text(self, text: str) -> str:
        return without_comments(front_matter(text)[1])

    def offered_name(self, kind: Offered, path: str, text: str) -> str:
        # A skill is named after its folder, whatever its `name` field says.
        return super().offered_name(kind, path, "" if kind == "skill" else text)

    def why_hidden(self, kind: Offered, name: str, text: str, settings: Settings) -> str | None:
        tools = ("Agent", "Task") if kind == "subagent" else ("Skill",)
        rules = _denied(settings, *tools)
        if "*" in rules or (kind == "subagent" and name in rules):
            return f"a deny rule in {SETTINGS} forbids it"
        if kind == "subagent":
            return None
        override = as_object(settings.get("skillOverrides")).get(name)
        if override == "off":
            return f"skillOverrides in {SETTINGS} turns it off"
        is_manual = _is_true(front_matter(text)[0].get("disable-model-invocation"))
        if is_manual or override == "user-invocable-only":
            return "only a person can start it"
        return None

    def _entry(self, kind: Offered, name: str, path: str, text: str, settings: Settings) -> str:
        fields, description = front_matter(text)[0], description_of(text)
        if kind == "subagent":
            tools = fields.get("tools") or "All tools"
            tools = ", ".join(map(str, tools)) if isinstance(tools, list) else tools
            return f"- {name}: {description} (Tools: {tools})"
        # These two are listed only once the agent has touched a file that they apply to.
        if "/.claude/" in path or (kind == "skill" and _scope_of(fields)):
            return ""
        if as_object(settings.get("skillOverrides")).get(name) == "name-only":
            return f"- {name}"
        if when := fields.get("when_to_use"):
            description = f"{description} - {when}"
        longest = settings.get("skillListingMaxDescChars")
        longest = longest if isinstance(longest, int) and longest > 0 else _LONGEST_DESCRIPTION
        label = name
        if kind == "skill" and fields.get("name") not in (None, "", name):
            label = f"{name} ({fields['name']})"
        return f"- {label}: {description[:longest]}"

    def settings_of(self, project: Project) -> Settings:
        settings = super().settings_of(project)
        excludes = settings.get("claudeMdExcludes", [])
        overrides = settings.get("skillOverrides", {})
        # Claude Code ignores the whole file if one value has the wrong type.
        is_valid = (
            excludes == strings(excludes)
            and isinstance(overrides, dict)
            and all(value in _OVERRIDES for value in overrides.values())
        )
        return settings if is_valid else {}

    def stand_ins(self, project: Project, harness: Collection[str]) -> Iterator[StandIn]:
        # Runs read no personal files, and a committed one is the whole team's.
        for path in harness:
            if posixpath.basename(path) == "CLAUDE.local.md":
                rule = posixpath.join(posixpath.dirname(path), ".claude/rules/claude-local.md")
                note = f"{path} is committed, so the arm loads it, through the link {{link}}."
                yield StandIn(rule, path, note)

    def relocate(self, settings: dict[str, Any], folder: str) -> str | None:
        if not (moved := _moved_excludes(settings, folder)):
            return None
        settings["claudeMdExcludes"] += moved
        return f"claudeMdExcludes names your folder, so the arm adds {some(moved)}"

    def unwanted_settings(self, settings: Settings) -> Mapping[str, str]:
        variables = filter(_ACCESS.match, as_object(settings.get("env")))
        return _DROPPED | {f"env.{name}": SAME_IN_EVERY_ARM for name in variables}


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def _scope_of(fields: Mapping[str, Any]) -> list[str]:
    """Return the `paths` that limit a rule or skill to some files, or [] if it applies to all."""
    given = fields.get("paths")
    patterns = [each for each in (given if isinstance(given, list) else [given]) if each]
    patterns = [each for each in patterns if isinstance(each, str) and each not in ("null", "~")]
    pieces = (piece.strip().removesuffix("/**") for each in patterns for piece in each.split(","))
    return patterns if any(piece not in ("", "**") for piece in pieces) else []


def _denied(settings: Settings, *tools: str) -> list[str]:
    """Return the arguments of the deny rules for these tools. A whole tool counts as `*`."""
    rules = strings(as_object(settings.get("permissions")).get("deny"))
    pattern = re.compile(rf"(?:{'|'.join(tools)})(?:\((.*)\))?")
    matches = map(pattern.fullmatch, rules)
    return [match[1] or "*" for match in matches if match]


def _moved_excludes(settings: Settings, folder: str) -> list[str]:
    """Translate the `claudeMdExcludes` that name the user's `folder` to patterns for /workspace."""
    excludes, moved = strings(settings.get("claudeMdExcludes")), []
    for names in (pattern.split("/") for pattern in excludes if not pattern.startswith("!")):
        for depth in range(1, len(names) + 1):
            head = "/".join(names[:depth])
            # A head that ends in ** may also cover folders inside the project.
            rest = names[depth - 1 :] if names[depth - 1] == "**" else names[depth:]
            if rest and _is_excluded(folder, head) and not _is_excluded(WORKSPACE, head):
                moved.append("/".join([WORKSPACE, *rest]))
    return [pattern for pattern in dict.fromkeys(moved) if pattern not in excludes]


def _is_excluded(path: str, pattern: str) -> bool:
    """Whether a pattern of `claudeMdExcludes`, which is a glob, matches an absolute path."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.FORCEUNIX
    try:
        return glob.globmatch(path, pattern, flags=flags | glob.NEGATE | glob.NEGATEALL)
    except (PatternLimitException, re.error, RecursionError):
        return False


def _read_denials(settings: Settings) -> GitIgnoreSpec:
    """Compile the deny rules for Read, which work like a .gitignore in any letter case."""
    lines = []
    for rule in _denied(settings, "Read"):
        if rule.startswith(("//", "~")) and not rule.startswith((f"/{WORKSPACE}/", "//**/")):
            continue
        line = re.sub(rf"^/{WORKSPACE}(?=/)|^/(?=/)|^\./|/\*\*$", "", rule).lower()
        lines.append(line or "*")
    return valid_patterns(lines)
