"""Which files of a project an agent loads, when, and why not the others.

The rules are those of the bundled versions, and a test compares them with the real requests.

The agents that `init --from-repo` knows, and their folders in a project.
"""

import codecs
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pathspec import GitIgnoreSpec

from pinbench.errors import RefusedError
from pinbench.harness.trees import (
    Tree,
    beside,
    file_at,
    import_path,
    imports_in,
    real_path,
    seen_under,
    text_of,
)
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.ablation import DOCUMENTS, parse_settings
from pinbench.spec.agent_text import (
    SETTINGS_FILE,
    Offered,
    Settings,
    denied,
    description_of,
    front_matter,
    is_true,
    list_entry,
    manual_limit,
    manual_text,
    offered_name,
    scope_of,
    why_hidden,
)
from pinbench.spec.problems import shown, suggest


@dataclass(frozen=True)
class Habits:
    """Where one version of an agent looks. `loading.py` has the rules by which it loads."""

    kind: str
    title: str
    version: str
    model: str
    skills: tuple[str, ...]
    hooks: str
    servers: str
    rules: str | None = None


CLAUDE_CODE = Habits(
    "claude-code",
    "Claude Code",
    "2.1.358",
    "claude-sonnet-5-6",
    skills=(".claude/skills",),
    hooks=".claude/settings.json",
    servers=".mcp.json",
    rules=".claude/rules",
)
CODEX = Habits(
    "codex",
    "Codex",
    "0.177.3",
    "gpt-5.5",
    skills=(".agents/skills", ".codex/skills"),
    hooks=".codex/hooks.json",
    servers=".codex/config.toml",
)


def habits_of(kind: str) -> Habits:
    known = {habits.kind: habits for habits in (CLAUDE_CODE, CODEX)}
    if kind not in known:
        raise RefusedError(
            f"--agent: what {shown(kind)} loads from a repository is not known. "
            f"{suggest(kind, known)}"
        )
    return known[kind]


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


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
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_CODEX_SKILL_DEPTH = 6
_CODEX_LONGEST_NAME = 64
_PLUGIN_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json")

Role = Literal["manual", "rule", "import", "style", "settings"]


class Text(NamedTuple):
    """What the model gets of one file."""

    role: Role
    text: str
    scope: str = ""
    """For a text that is loaded on demand: a manual's folder, or a rule's patterns."""


@dataclass(frozen=True)
class Offer:
    """A skill, command or subagent that the agent finds."""

    kind: Offered
    name: str
    """Its path within the agent's folder for such files, less the ending."""
    file: str
    """The real file."""
    summary: str
    listed: str
    """What every request says of it."""
    reported_as: str | None = None
    """The name under which the agent is sure to report it as loaded."""
    fault: str | None = None
    """Why the model cannot use it."""


@dataclass
class Loading:
    """What an agent makes of a project. Each key is a real file, with links followed."""

    settings: Settings
    manuals: list[str] = field(default_factory=list)
    """The manuals at the root, by the paths that the agent opens."""
    always: dict[str, Text] = field(default_factory=dict)
    """What every request carries, in order."""
    scoped: dict[str, Text] = field(default_factory=dict)
    """The rules and manuals that apply to some files only."""
    offers: list[Offer] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that look as if they were loaded and are not, each with the reason."""


def loading_of(tree: Tree, habits: Habits, *, with_settings: bool = True) -> Loading:
    settings = _settings(tree, habits) if with_settings else {}
    loading = (_Codex if habits is CODEX else _ClaudeCode)(tree, habits, settings).load()
    used = {*loading.always, *loading.scoped, *(offer.file for offer in loading.offers)}
    loading.skipped = {path: why for path, why in loading.skipped.items() if path not in used}
    return loading


def named_by_codex(tree: Tree) -> list[str]:
    """The files that are instructions only because Codex's settings name them."""
    settings = _settings(tree, CODEX)
    names = _fallback_names(settings)
    manuals = [path for path in tree if posixpath.basename(path) in names] if names else []
    return [*manuals, *filter(None, [_instructions_file(tree, settings)])]


class _Agent:
    def __init__(self, tree: Tree, habits: Habits, settings: Settings) -> None:
        self._tree, self._habits, self._settings = tree, habits, settings
        self._found = Loading(settings)

    def _text(self, real: str) -> str:
        return text_of(self._tree[real])

    def _files_in(
        self, folder: str, ending: str | tuple[str, ...]
    ) -> Iterator[tuple[str, str, str]]:
        """Each file's path, its path within the folder, and the real file."""
        for path, real in seen_under(self._tree, folder).items():
            if path.endswith(ending):
                yield path, path[len(folder) + 1 :], real

    def _offer(self, kind: Offered, path: str, name: str, real: str) -> Offer:
        text, agent = self._text(real), self._habits.kind
        known_as = offered_name(kind, path, text, agent)
        fault = why_hidden(kind, known_as, text, agent, self._settings)
        listed = list_entry(kind, path, text, agent, self._settings)
        fields = front_matter(text, strict=True)[0]
        # A run has no result if the agent does not report a skill, so a doubtful one is not asked
        # for. Ablation knows a skill by its real folder.
        is_sure = (
            kind == "skill"
            and bool(listed and fields.get("description") and _PLAIN_NAME.fullmatch(known_as))
            and fields.get("name") == known_as
            and real.endswith(f"/{known_as}/SKILL.md")
        )
        summary = description_of(text)
        return Offer(kind, name, real, summary, listed, known_as if is_sure else None, fault)

    def _add(self, offer: Offer) -> None:
        """A file that two links lead to is offered once, under either name."""
        for index, other in enumerate(self._found.offers):
            if other.file == offer.file:
                if other.name != offer.name:
                    self._found.offers[index] = replace(other, reported_as=None)
                return
        self._found.offers.append(offer)


class _ClaudeCode(_Agent):
    def load(self) -> Loading:
        self._visited: set[str] = set()
        self._exclusion = _exclusions(self._settings)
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
        paths = (path for path in self._tree if ".claude" in path or path.endswith(".md"))
        return sorted({match[1] for path in paths if (match := own.fullmatch(path))} - {""})

    def _load_manuals(self, folder: str, *, uses_agents_md: bool) -> bool:
        """Load a folder's CLAUDE.md, or else its AGENTS.md. Returns whether it fell back."""
        claude, agents = (
            [posixpath.join(folder, place, name) for place in ("", ".claude")]
            for name in ("CLAUDE.md", "AGENTS.md")
        )
        opened = [path for path in claude if self._load_manual(path, folder)]
        local = posixpath.join(folder, "CLAUDE.local.md")
        rivals = [*opened, *([local] if file_at(self._tree, local) else [])]
        falls_back = uses_agents_md and not rivals
        if falls_back:
            opened = [path for path in agents if self._load_manual(path, folder)]
        else:
            rival = rivals[0] if rivals else "a CLAUDE.md at the root"
            for real in filter(None, (file_at(self._tree, path) for path in agents)):
                cure = "the line @AGENTS.md in a CLAUDE.md beside it would load it"
                self._found.skipped.setdefault(real, f"it finds {rival}; {cure}")
        if not folder:
            self._found.manuals = opened
        return falls_back

    def _load_manual(self, path: str, folder: str) -> bool:
        for real, role, text in self._read(path, "manual"):
            if not folder:
                self._found.always[real] = Text(role, text)
            elif role == "manual" or real == f"{folder}/AGENTS.md":
                self._found.scoped[real] = Text("manual", text, folder)
            else:
                self._found.scoped[real] = Text(role, text, folder)
        loaded = file_at(self._tree, path) or ""
        return loaded in self._found.always or loaded in self._found.scoped

    def _load_rules(self, folder: str) -> None:
        for path, _, file in self._files_in(posixpath.join(folder, ".claude/rules"), DOCUMENTS):
            if not path.endswith(".md"):
                self._found.skipped[file] = "a rule's name must end in .md"
                continue
            # Each file has a scope of its own: a rule does not pass its `paths` on to its imports.
            for real, role, text in self._read(path, "rule"):
                patterns = scope_of(front_matter(self._text(real))[0])
                if patterns:
                    self._found.scoped[real] = Text("rule", text, ", ".join(patterns))
                elif folder:
                    self._found.scoped[real] = Text(role, text, f"{folder}/")
                else:
                    self._found.always[real] = Text(role, text)

    def _read(self, path: str, role: Role, hops: int = 0) -> Iterator[tuple[str, Role, str]]:
        """A file and what it imports. A file is read once, however it is reached first."""
        real = file_at(self._tree, path)
        if real is None or real in self._visited:
            return
        if why := self._exclusion(path, real) or self._unreadable(path, real, hops):
            self._found.skipped[real] = why
            return
        self._visited.add(real)
        text = manual_text(self._text(real), self._habits.kind)
        if text.strip():
            yield real, role, text
            for name in imports_in(self._text(real)):
                if target := import_path(real, name):
                    yield from self._read(target, "import", hops + 1)

    def _unreadable(self, path: str, real: str, hops: int) -> str | None:
        ending = posixpath.splitext(path)[1]
        if hops > _IMPORT_HOPS:
            return f"it follows imports for only {_IMPORT_HOPS} hops"
        if not _IMPORTED_TYPES.fullmatch(ending):
            return f"it imports no {ending} file"
        if len(self._tree[real].content) > _LARGEST_FILE:
            return f"it reads no file over {_LARGEST_FILE >> 20} MiB"
        return None

    def _load_skills(self, folder: str) -> None:
        found = list(self._files_in(posixpath.join(folder, ".claude/skills"), "SKILL.md"))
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
        found = list(self._files_in(".claude/commands", ".md"))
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
        """The offer, with what the deny rules and `user-invocable` mean for it."""
        for rule in (rule.removeprefix("/") for rule in denied(self._settings, "Skill")):
            if rule == name or (rule.endswith((" *", ":*")) and name.startswith(rule[:-2])):
                fault = f"a deny rule in {SETTINGS_FILE[self._habits.kind]} forbids it"
                return replace(offer, fault=fault, reported_as=None)
        # Claude Code reports only the skills that a person can start.
        shown = front_matter(self._text(offer.file))[0].get("user-invocable", "true")
        return offer if is_true(shown) else replace(offer, reported_as=None)

    def _load_subagents(self) -> None:
        by_name: dict[str, Offer] = {}
        for path, inside, real in self._files_in(".claude/agents", ".md"):
            fields = front_matter(self._text(real))[0]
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
                text = front_matter(self._text(offer.file))[1]
                self._found.always[offer.file] = Text("settings", text)
            else:
                self._add(offer)

    def _load_output_style(self) -> None:
        for _, inside, real in self._files_in(".claude/output-styles", ".md"):
            fields, body = front_matter(self._text(real))
            name = fields.get("name") or posixpath.basename(inside).removesuffix(".md")
            if name == self._settings.get("outputStyle"):
                self._found.always[real] = Text("style", body)


class _Codex(_Agent):
    def load(self) -> Loading:
        self._load_manuals()
        self._load_settings()
        for folder in self._habits.skills:
            for path, inside, real in self._files_in(folder, "/SKILL.md"):
                self._load_skill(path, inside, real)
        for _, inside, real in self._files_in(".codex/agents", ".toml"):
            role = parse_settings(self._text(real), self._habits.kind)
            if role.get("name") and role.get("description"):
                name, summary = inside.removesuffix(".toml"), str(role["description"])
                self._add(Offer("subagent", name, real, " ".join(summary.split()), ""))
        return self._found

    def _load_manuals(self) -> None:
        """Each folder's manual is the first of these names that it has, even if that is empty."""
        names = ["AGENTS.override.md", "AGENTS.md", *_fallback_names(self._settings)]
        folders = {posixpath.dirname(p) for p in self._tree if posixpath.basename(p) in names}
        for folder in sorted(folders):
            paths = (posixpath.join(folder, name) for name in names)
            present = {path: real for path in paths if (real := file_at(self._tree, path))}
            for number, (path, real) in enumerate(present.items()):
                text = self._text(real)
                if number:
                    self._found.skipped[real] = f"it finds {next(iter(present))}"
                elif text.strip() and folder and real not in self._found.always:
                    self._found.scoped[real] = Text("manual", text, folder)
                elif text.strip() and not folder:
                    limit = manual_limit(self._habits.kind, self._settings)
                    sent = text.encode()[:limit].decode(errors="ignore")
                    self._found.manuals, self._found.always[real] = [path], Text("manual", sent)

    def _load_settings(self) -> None:
        keys = ["developer_instructions"]
        if path := _instructions_file(self._tree, self._settings):
            real = file_at(self._tree, path) or path
            self._found.always.setdefault(real, Text("settings", self._text(real)))
        else:
            keys.append("instructions")
        texts = [str(self._settings[key]) for key in keys if self._settings.get(key)]
        if texts and (config := file_at(self._tree, SETTINGS_FILE[self._habits.kind])):
            self._found.always[config] = Text("settings", "\n\n".join(texts))

    def _load_skill(self, path: str, inside: str, real: str) -> None:
        folders = inside.split("/")[:-1]
        offer = self._offer("skill", path, "/".join(folders) or "skills", real)
        fields = front_matter(self._text(real))[0]
        why = None
        if len(folders) > _CODEX_SKILL_DEPTH or any(name.startswith(".") for name in folders):
            why = f"it looks {_CODEX_SKILL_DEPTH} folders deep, and in no hidden one"
        elif real != f"{real_path(self._tree, posixpath.dirname(path))}/SKILL.md":
            why = "it follows a link to a skill's folder, but not one to a SKILL.md"
        elif self._tree[real].content.startswith(codecs.BOM_UTF8):
            why = "it takes no SKILL.md that starts with a byte-order mark"
        elif not fields.get("description") or len(fields.get("name", "")) > _CODEX_LONGEST_NAME:
            why = (
                "a skill needs a valid YAML header with a description, "
                f"and a name of at most {_CODEX_LONGEST_NAME} characters"
            )
        if why:
            self._found.skipped[real] = why
        elif fault := self._policy_fault(real):
            self._add(replace(offer, listed="", reported_as=None, fault=fault))
        else:
            self._add(replace(offer, reported_as=None) if self._in_plugin(real) else offer)

    def _policy_fault(self, skill: str) -> str | None:
        path = file_at(self._tree, f"{posixpath.dirname(skill)}/agents/openai.yaml")
        text = self._text(path).strip().removeprefix("---") if path else ""
        policy = front_matter(f"---\n{text}\n---\n", strict=True)[0].get("policy")
        policy = policy if isinstance(policy, dict) else {}
        if str(policy.get("allow_implicit_invocation")).lower() == "false":
            return "only a person can start it"
        if policy.get("products") and "codex" not in str(policy["products"]).lower():
            return "its agents/openai.yaml is for other products"
        return None

    def _in_plugin(self, skill: str) -> bool:
        """Codex puts a plugin's name before that of any skill in or below the plugin's folder."""
        names = skill.split("/")
        places = (posixpath.join("", *names[:depth]) for depth in range(len(names)))
        return any(posixpath.join(p, m) in self._tree for p in places for m in _PLUGIN_MANIFESTS)


def _settings(tree: Tree, habits: Habits) -> Settings:
    path = file_at(tree, SETTINGS_FILE[habits.kind])
    settings = parse_settings(text_of(tree[path]), habits.kind) if path else {}
    excludes, overrides = settings.get("claudeMdExcludes", []), settings.get("skillOverrides", {})
    # Claude Code ignores the whole file if one value has the wrong type.
    is_valid = (
        excludes == _strings(excludes)
        and isinstance(overrides, dict)
        and all(value in _OVERRIDES for value in overrides.values())
    )
    return settings if is_valid else {}


def _strings(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _fallback_names(settings: Settings) -> list[str]:
    names = (name.strip() for name in _strings(settings.get("project_doc_fallback_filenames")))
    return [name for name in names if name and "/" not in name]


def _instructions_file(tree: Tree, settings: Settings) -> str | None:
    """The file that replaces Codex's own system prompt."""
    given = settings.get("model_instructions_file")
    path = beside(SETTINGS_FILE[CODEX.kind], given) if isinstance(given, str) else None
    return path if path and path in tree and file_at(tree, path) else None


def _exclusions(settings: Settings) -> Callable[[str, str], str | None]:
    """Why Claude Code's settings keep out a file, given the path opened and the real one."""
    variables = settings.get("env")
    is_off = isinstance(variables, dict) and is_true(
        variables.get("CLAUDE_CODE_DISABLE_CLAUDE_MDS")
    )
    excludes = _strings(settings.get("claudeMdExcludes"))
    unreadable = _read_denials(settings)

    def reason(*paths: str) -> str | None:
        if is_off:
            return "CLAUDE_CODE_DISABLE_CLAUDE_MDS in .claude/settings.json turns it off"
        if any(_is_excluded(f"{WORKSPACE}/{p}", each) for p in paths for each in excludes):
            return "claudeMdExcludes in .claude/settings.json names it"
        if any(unreadable.match_file(path.lower()) for path in paths):
            return "a deny rule in .claude/settings.json forbids reading it"
        return None

    return reason


def moved_excludes(settings: Settings, folder: str) -> list[str]:
    """Patterns that exclude at /workspace what `claudeMdExcludes` does in the user's `folder`."""
    excludes, moved = _strings(settings.get("claudeMdExcludes")), []
    for names in (pattern.split("/") for pattern in excludes if not pattern.startswith("!")):
        for depth in range(1, len(names) + 1):
            head = "/".join(names[:depth])
            # A head that ends in ** may also cover folders inside the project.
            rest = names[depth - 1 :] if names[depth - 1] == "**" else names[depth:]
            if rest and _is_excluded(folder, head) and not _is_excluded(WORKSPACE, head):
                moved.append("/".join([WORKSPACE, *rest]))
    return [pattern for pattern in dict.fromkeys(moved) if pattern not in excludes]


def _is_excluded(path: str, pattern: str) -> bool:
    """Patterns of `claudeMdExcludes` are globs for the absolute path."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.FORCEUNIX
    try:
        return glob.globmatch(path, pattern, flags=flags | glob.NEGATE | glob.NEGATEALL)
    except (PatternLimitException, re.error, RecursionError):
        return False


def _read_denials(settings: Settings) -> GitIgnoreSpec:
    """Deny rules for Read are like the lines of a .gitignore, in any letter case."""
    lines = []
    for rule in denied(settings, "Read"):
        if rule.startswith(("//", "~")) and not rule.startswith((f"/{WORKSPACE}/", "//**/")):
            continue
        line = re.sub(rf"^/{WORKSPACE}(?=/)|^/(?=/)|^\./|/\*\*$", "", rule).lower()
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            lines.append(line or "*")
    return GitIgnoreSpec.from_lines(lines)
