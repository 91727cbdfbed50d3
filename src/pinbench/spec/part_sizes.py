"""What each part of a harness puts before the model, for the inventory and the report alike."""

import re
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from pinbench.spec.agent_text import (
    CLAUDE_CODE,
    CODEX,
    SETTINGS_FILE,
    Offered,
    Settings,
    list_entry,
    manual_limit,
    manual_text,
)
from pinbench.spec.documents import json_object
from pinbench.spec.loaded import Arm
from pinbench.spec.parts import HarnessPart, named_sections
from pinbench.spec.reading.parts import paths_of, real_path, source_of
from pinbench.spec.text import decoded, text_of

_DOCUMENTS = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".adoc", ".asciidoc", ".org")
DOCUMENTS = (*_DOCUMENTS, ".MD", ".TXT")

_OFFERED = re.compile(r"(?:^|/)(agents|commands)/.+\.md$")


class Tokens(NamedTuple):
    """Bytes divided by 4, as for a manual."""

    always: int
    on_demand: int


def texts_of(arm: Arm, part: HarnessPart) -> dict[str, str]:
    """A section's text, or each of a part's text files by its path."""
    if part.section:
        return {part.file or "": named_sections(source_of(arm, part) or "")[part.section].text}
    if not arm.overlay:
        return {}
    entries = arm.overlay.entries
    files = (path for path in paths_of(arm, part) if entries[path].kind in ("file", "executable"))
    return {path: text for path in files if (text := text_of(arm.overlay.read(path)))}


def tokens_of(arm: Arm, part: HarnessPart, agent: str) -> Tokens | None:
    """None for a server or a hook, whose text no file holds."""
    if part.mcp or part.hook:
        return None
    settings, texts = _settings_of(arm, agent), texts_of(arm, part)
    if part.paths and part.loaded == "on-demand":
        return tokens_on_demand(texts, _list_entries(texts, agent, settings))
    if part.section:
        whole = section_tokens(source_of(arm, part) or "", agent, settings)[part.section]
    else:
        whole = tokens_in("".join(manual_text(text, agent) for text in texts.values()))
    return Tokens(0, whole) if part.loaded == "on-demand" else Tokens(whole, 0)


def tokens_in(text: str) -> int:
    return ceil(len(text.encode()) / 4)


def section_tokens(manual: str, agent: str, settings: Settings) -> Mapping[str, int]:
    """The tokens that the model gets of each section of a manual, by title."""
    return _section_tokens(manual, agent, manual_limit(agent, settings))


@lru_cache(maxsize=64)
def _section_tokens(manual: str, agent: str, limit: int | None) -> Mapping[str, int]:
    if limit is not None:
        sent = manual.encode()[:limit].decode(errors="ignore")
        return {t: tokens_in(sent[s.start : s.end]) for t, s in named_sections(manual).items()}
    return {t: tokens_in(manual_text(s.text, agent)) for t, s in named_sections(manual).items()}


def tokens_on_demand(texts: Mapping[str, str], listed: str) -> Tokens:
    """The size of files that the agent may ask for. A skill's scripts are run, not read.

    `listed` is what every request says of them, such as a skill's description.
    """
    skills = _skill_folders(texts)
    read = (
        t for path, t in texts.items() if path.endswith(DOCUMENTS) or not path.startswith(skills)
    )
    always = tokens_in(listed)
    return Tokens(always, max(0, tokens_in("".join(read)) - always))


def parse_settings(text: str, agent: str) -> Settings:
    """An agent's settings file. One that cannot be read has no settings."""
    try:
        return tomllib.loads(text) if agent == CODEX else json_object(text)
    except (ValueError, RecursionError):
        return {}


def _settings_of(arm: Arm, agent: str) -> Settings:
    if arm.overlay is None or agent not in SETTINGS_FILE:
        return {}
    path = real_path(arm.overlay, SETTINGS_FILE[agent])
    is_file = path in arm.overlay.entries and arm.overlay.entries[path].kind != "empty-folder"
    return parse_settings(decoded(arm.overlay.read(path)), agent) if is_file else {}


def _skill_folders(texts: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(p.removesuffix("SKILL.md") for p in texts if p.rpartition("/")[2] == "SKILL.md")


def _list_entries(texts: Mapping[str, str], agent: str, settings: Settings) -> str:
    skills, entries = _skill_folders(texts), []
    for path, text in texts.items():
        holders = [folder for folder in skills if path.startswith(folder)]
        kind: Offered
        # Claude Code does not look for a skill inside another.
        if path.endswith("SKILL.md") and holders and (len(holders) == 1 or agent != CLAUDE_CODE):
            kind = "skill"
        elif not holders and (place := _OFFERED.search(path)):
            kind = "subagent" if place[1] == "agents" else "command"
        else:
            continue
        entries.append(list_entry(kind, path, text, agent, settings))
    return "".join(entries)
