"""The text that an agent sends to the model for a manual, a skill or a subagent.

The rules are those of the bundled versions, and a test compares them with the real requests.
"""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any, Literal

import yaml

CLAUDE_CODE, CODEX = "claude-code", "codex"
SETTINGS_FILE = {CLAUDE_CODE: ".claude/settings.json", CODEX: ".codex/config.toml"}

Settings = Mapping[str, Any]
"""The content of the project's settings file."""
Offered = Literal["skill", "command", "subagent"]

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z_-]+):[ \t]+(\S.*?)[ \t]*$", re.MULTILINE)
_NEEDS_QUOTES = re.compile(r"[][{}*&#!|>%@`]|: ")
_READS_AS_MEANT = re.compile(r"""".*"|'.*'|[|>][+-]?""")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_LONGEST_DESCRIPTION = 1536
_CODEX_MANUAL_BYTES = 32_768


def front_matter(text: str, *, strict: bool = False) -> tuple[dict[str, Any], str]:
    """A file's YAML header and its body. A header that cannot be read has no fields.

    Both agents try a header that is not valid again, with its doubtful values in quotes.
    """
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    fields = _yaml_fields(match[1])
    if fields is None and not strict:
        spaced = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), match[1])
        fields = _yaml_fields(_FIELD.sub(_quoted, spaced))
    return fields or {}, text[match.end() :]


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def scope_of(fields: Mapping[str, Any]) -> list[str]:
    """The `paths` that limit a rule or a skill to some files. Empty if it applies to all."""
    given = fields.get("paths")
    patterns = [each for each in (given if isinstance(given, list) else [given]) if each]
    patterns = [each for each in patterns if isinstance(each, str) and each not in ("null", "~")]
    pieces = (piece.strip().removesuffix("/**") for each in patterns for piece in each.split(","))
    return patterns if any(piece not in ("", "**") for piece in pieces) else []


def manual_text(text: str, agent: str) -> str:
    """What the model gets of a manual or a rule. Claude Code drops its header and comments."""
    return without_comments(front_matter(text)[1]) if agent == CLAUDE_CODE else text


def manual_limit(agent: str, settings: Settings) -> int | None:
    """The number of bytes at which the agent cuts its manual, if it does."""
    if agent != CODEX:
        return None
    limit = settings.get("project_doc_max_bytes")
    return limit if isinstance(limit, int) and limit >= 0 else _CODEX_MANUAL_BYTES


def without_comments(text: str) -> str:
    """The text less the HTML comments that start a block, outside any list, quote or code."""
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


def denied(settings: Settings, *tools: str) -> list[str]:
    """The arguments of Claude Code's deny rules for these tools. A whole tool counts as `*`."""
    permissions = settings.get("permissions")
    rules = permissions.get("deny") if isinstance(permissions, dict) else None
    pattern = re.compile(rf"(?:{'|'.join(tools)})(?:\((.*)\))?")
    matches = (pattern.fullmatch(str(rule)) for rule in (rules if isinstance(rules, list) else ()))
    return [match[1] or "*" for match in matches if match]


def why_hidden(kind: Offered, name: str, text: str, agent: str, settings: Settings) -> str | None:
    """Why the agent does not tell the model of this skill, command or subagent, if it does not."""
    if agent == CODEX and _setting(settings, "skills", "include_instructions") is False:
        return f"{SETTINGS_FILE[agent]} turns the list of skills off"
    if agent != CLAUDE_CODE:
        return None
    tools = ("Agent", "Task") if kind == "subagent" else ("Skill",)
    rules = denied(settings, *tools)
    if "*" in rules or (kind == "subagent" and name in rules):
        return f"a deny rule in {SETTINGS_FILE[agent]} forbids it"
    if kind == "subagent":
        return None
    override = _setting(settings, "skillOverrides", name)
    if override == "off":
        return f"skillOverrides in {SETTINGS_FILE[agent]} turns it off"
    is_manual = is_true(front_matter(text)[0].get("disable-model-invocation"))
    if is_manual or override == "user-invocable-only":
        return "only a person can start it"
    return None


def description_of(text: str) -> str:
    """What a skill or command is for. Its first line stands in for a missing description."""
    fields, body = front_matter(text)
    first_line = body.strip().partition("\n")[0].lstrip("# ")
    return " ".join(str(fields.get("description") or first_line).split())


def list_entry(kind: Offered, path: str, text: str, agent: str, settings: Settings) -> str:
    """The line that every request carries for the skill, command or subagent at `path`."""
    fields, name = front_matter(text)[0], offered_name(kind, path, text, agent)
    if why_hidden(kind, name, text, agent, settings):
        return ""
    if agent == CODEX:
        inside = path.partition("skills/")[2] or path
        return f"- {name}: (file: r0/{inside})" if kind == "skill" else ""
    description = description_of(text)
    if agent != CLAUDE_CODE:
        return f"- {name}: {description}"
    if kind == "subagent":
        tools = fields.get("tools") or "All tools"
        tools = ", ".join(map(str, tools)) if isinstance(tools, list) else tools
        return f"- {name}: {description} (Tools: {tools})"
    # These two are listed only once the agent has touched a file that they apply to.
    if "/.claude/" in path or (kind == "skill" and scope_of(fields)):
        return ""
    if _setting(settings, "skillOverrides", name) == "name-only":
        return f"- {name}"
    if when := fields.get("when_to_use"):
        description = f"{description} - {when}"
    longest = settings.get("skillListingMaxDescChars")
    longest = longest if isinstance(longest, int) and longest > 0 else _LONGEST_DESCRIPTION
    label = name
    if kind == "skill" and fields.get("name") not in (None, "", name):
        label = f"{name} ({fields['name']})"
    return f"- {label}: {description[:longest]}"


def offered_name(kind: Offered, path: str, text: str, agent: str) -> str:
    """Claude Code names a skill or command after its place, and all else has a `name` field."""
    place = posixpath.dirname(path) if path.endswith("/SKILL.md") else path.removesuffix(".md")
    if kind == "command":
        return place.partition("commands/")[2].replace("/", ":")
    if kind == "skill" and agent == CLAUDE_CODE:
        return posixpath.basename(place)
    return " ".join(str(front_matter(text)[0].get("name") or posixpath.basename(place)).split())


def _setting(settings: Settings, table: str, key: str) -> object:
    values = settings.get(table)
    return values.get(key) if isinstance(values, dict) else None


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
