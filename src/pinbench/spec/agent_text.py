"""How much text an agent sends to the model for each part of a harness.

The inventory, the ablation and the report all take a part's size from here. What differs between
agents comes in as `Conventions`, which each adapter may subclass.
"""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import ceil
from typing import Any, Literal, NamedTuple

import yaml

from pinbench.spec.arm import HarnessPart, named_sections
from pinbench.spec.loaded import Arm
from pinbench.spec.outline import Span, outline_of
from pinbench.spec.read_arms import paths_of, real_path, source_of
from pinbench.spec.text import decoded, json_object, text_of

_DOCUMENTS = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".adoc", ".asciidoc", ".org")
DOCUMENTS = (*_DOCUMENTS, ".MD", ".TXT")

Settings = Mapping[str, Any]
"""The content of the project's settings file."""
Offered = Literal["skill", "command", "subagent"]

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z_-]+):[ \t]+(\S.*?)[ \t]*$", re.MULTILINE)
_NEEDS_QUOTES = re.compile(r"[][{}*&#!|>%@`]|: ")
_READS_AS_MEANT = re.compile(r"""".*"|'.*'|[|>][+-]?""")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_OFFERED = re.compile(r"(?:^|/)(agents|commands)/.+\.md$")


class Conventions:
    """How an agent treats a harness's files. The defaults suit one of which nothing is known."""

    settings_file: str | None = None
    """The path of the agent's settings in a project."""
    finds_nested_skills = True
    """Whether the agent looks for a skill inside another skill's folder."""
    folder_instructions: tuple[str, ...] = ("CLAUDE.md", "AGENTS.md")
    """The instruction files that come with the first file that the agent touches in a folder."""
    session_events: tuple[str, ...] = ()
    """The events whose hooks fire in every session."""
    tool_events: tuple[str, ...] = ()
    """The events whose hooks fire around each tool call that they match."""
    subagent_events: tuple[str, ...] = ()
    """The events whose hooks fire for each subagent."""

    def parse(self, text: str) -> Settings:
        """Parse a settings file. Raises ValueError or RecursionError if it is not valid."""
        return json_object(text)

    def settings_in(self, text: str) -> Settings:
        """Return the settings in a file's text, or none if it is not valid."""
        try:
            return self.parse(text)
        except (ValueError, RecursionError):
            return {}

    def instruction_text(self, text: str) -> str:
        """Return the part of an instruction file or a rule that the model gets."""
        return text

    def instruction_limit(self, settings: Settings) -> int | None:
        """Return the number of bytes at which the agent cuts an instruction file, if it does."""
        return None

    def offered_name(self, kind: Offered, path: str, text: str) -> str:
        """Return the name under which the agent offers the skill, command or subagent at `path`."""
        place = path.removesuffix("/SKILL.md" if path.endswith("/SKILL.md") else ".md")
        if kind == "command":
            return place.partition("commands/")[2].replace("/", ":")
        return " ".join(str(front_matter(text)[0].get("name") or posixpath.basename(place)).split())

    def why_hidden(self, kind: Offered, name: str, text: str, settings: Settings) -> str | None:
        """Return the reason, if any, why the model is not told of a skill, command or subagent."""
        return None

    def list_entry(self, kind: Offered, path: str, text: str, settings: Settings) -> str:
        """Return the line that every request carries for a skill, command or subagent."""
        name = self.offered_name(kind, path, text)
        if self.why_hidden(kind, name, text, settings):
            return ""
        return self._entry(kind, name, path, text, settings)

    def _entry(self, kind: Offered, name: str, path: str, text: str, settings: Settings) -> str:
        return f"- {name}: {description_of(text)}"


class PartTokens(NamedTuple):
    """A part's size in tokens of 4 bytes: what every request carries, and what may be read."""

    always: int
    on_demand: int


def part_tokens(arm: Arm, part: HarnessPart, agent: Conventions) -> PartTokens | None:
    """Return a part's size, or None for an MCP server or a hook, whose text no file holds."""
    if part.mcp or part.hook:
        return None
    settings, texts = _settings_of(arm, agent), texts_of(arm, part)
    if part.paths and part.loaded == "on-demand":
        return tokens_on_demand(texts, _list_entries(texts, agent, settings))
    if part.section:
        outline = outline_of(source_of(arm, part) or "")
        whole = span_tokens(outline.text, outline.spans_of(part), agent, settings)
    else:
        whole = tokens_in("".join(agent.instruction_text(text) for text in texts.values()))
    return PartTokens(0, whole) if part.loaded == "on-demand" else PartTokens(whole, 0)


def tokens_in(text: str) -> int:
    return ceil(len(text.encode()) / 4)


def section_tokens(manual: str, agent: Conventions, settings: Settings) -> Mapping[str, int]:
    """Return the tokens that the model gets of each section of an instruction file, by title."""
    sections = named_sections(manual).items()
    return {t: span_tokens(manual, [(s.start, s.end)], agent, settings) for t, s in sections}


def span_tokens(manual: str, spans: Sequence[Span], agent: Conventions, settings: Settings) -> int:
    """Return the tokens that the model gets of some pieces of an instruction file."""
    if (limit := agent.instruction_limit(settings)) is not None:
        sent = manual.encode()[:limit].decode(errors="ignore")
        return tokens_in("".join(sent[start:end] for start, end in spans))
    return tokens_in(agent.instruction_text("".join(manual[start:end] for start, end in spans)))


def tokens_on_demand(texts: Mapping[str, str], listed: str) -> PartTokens:
    """Return the size of files that the agent may ask for. A skill's scripts are run, not read.

    `listed` is what every request says of them, such as a skill's description.
    """
    skills = _skill_folders(texts)
    read = (
        t for path, t in texts.items() if path.endswith(DOCUMENTS) or not path.startswith(skills)
    )
    always = tokens_in(listed)
    return PartTokens(always, max(0, tokens_in("".join(read)) - always))


def texts_of(arm: Arm, part: HarnessPart) -> dict[str, str]:
    """Return a part's text by file: that of its section, or of each of its text files."""
    if part.section:
        outline = outline_of(source_of(arm, part) or "")
        return {part.file or "": outline.text_of(outline.spans_of(part))}
    if not arm.overlay:
        return {}
    entries = arm.overlay.entries
    files = (path for path in paths_of(arm, part) if entries[path].kind in ("file", "executable"))
    return {path: text for path in files if (text := text_of(arm.overlay.read(path)))}


def _settings_of(arm: Arm, agent: Conventions) -> Settings:
    if arm.overlay is None or agent.settings_file is None:
        return {}
    path = real_path(arm.overlay, agent.settings_file)
    is_file = path in arm.overlay.entries and arm.overlay.entries[path].kind != "empty-folder"
    return agent.settings_in(decoded(arm.overlay.read(path))) if is_file else {}


def _skill_folders(texts: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(p.removesuffix("SKILL.md") for p in texts if p.rpartition("/")[2] == "SKILL.md")


def _list_entries(texts: Mapping[str, str], agent: Conventions, settings: Settings) -> str:
    skills, entries = _skill_folders(texts), []
    for path, text in texts.items():
        holders = [folder for folder in skills if path.startswith(folder)]
        kind: Offered
        if (
            path.endswith("SKILL.md")
            and holders
            and (len(holders) == 1 or agent.finds_nested_skills)
        ):
            kind = "skill"
        elif not holders and (place := _OFFERED.search(path)):
            kind = "subagent" if place[1] == "agents" else "command"
        else:
            continue
        entries.append(agent.list_entry(kind, path, text, settings))
    return "".join(entries)


def front_matter(text: str, *, strict: bool = False) -> tuple[dict[str, Any], str]:
    """Split a file into its YAML header and body. A header that cannot be read has no fields.

    Unless `strict`, an invalid header is tried again with its doubtful values in quotes, as Claude
    Code and Codex do.
    """
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    fields = _yaml_fields(match[1])
    if fields is None and not strict:
        spaced = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), match[1])
        fields = _yaml_fields(_FIELD.sub(_quoted, spaced))
    return fields or {}, text[match.end() :]


def without_comments(text: str) -> str:
    """Remove the HTML comments that start a block, outside any list, quote or code."""
    if "<!--" not in text:
        return text
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    for token in reversed(MarkdownIt("commonmark").disable("inline").parse(text)):
        is_comment = token.type == "html_block" and token.content.lstrip().startswith("<!--")
        if is_comment and token.level == 0 and token.map:
            start, end = token.map
            lines[start:end] = [_COMMENT.sub("", "\n".join(lines[start:end]))]
    return "\n".join(lines)


def description_of(text: str) -> str:
    """Return the description of a skill or command, or its first line if it has none."""
    fields, body = front_matter(text)
    first_line = body.strip().partition("\n")[0].lstrip("# ")
    return " ".join(str(fields.get("description") or first_line).split())


@lru_cache(maxsize=4096)
def _yaml_fields(header: str) -> dict[str, Any] | None:
    try:
        # An alias can stand for a value of any size.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(header)):
            return None
        fields = yaml.load(header, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    return fields if isinstance(fields, dict) else {}


def _quoted(field: re.Match[str]) -> str:
    key, value = field.groups()
    if _NEEDS_QUOTES.search(value) and not _READS_AS_MEANT.fullmatch(value):
        return f"{key}: {json.dumps(value, ensure_ascii=False)}"
    return field[0]
