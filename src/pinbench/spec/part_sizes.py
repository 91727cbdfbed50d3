"""What each part of a harness puts before the model, for the inventory and the report alike."""

import re
from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from pinbench.spec.loaded import Arm
from pinbench.spec.parts import HarnessPart, named_sections
from pinbench.spec.reading.parts import paths_of, source_of
from pinbench.spec.text import text_of

DOCUMENTS = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst")

_CLAUDE_CODE = "claude-code"
_OFFERED = re.compile(r"(?:^|/)(?:agents|commands)/.+\.md$")
_DESCRIPTION = re.compile(r"^(?:name|description):.*(?:\n[ \t].*)*", re.MULTILINE)
_HIDDEN = re.compile(r"""(?im)^disable-model-invocation:[ \t]*["']?true\b""")
_COMMENT = re.compile(r"^ {0,3}<!--.*?(?:(-->)|\Z)", re.DOTALL | re.MULTILINE)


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
    texts = texts_of(arm, part)
    if part.paths and part.loaded == "on-demand":
        return tokens_on_demand(texts, agent)
    text = "".join(texts.values())
    whole = section_tokens(text, agent) if part.section else tokens_in(text)
    return Tokens(0, whole) if part.loaded == "on-demand" else Tokens(whole, 0)


def tokens_in(text: str) -> int:
    return ceil(len(text.encode()) / 4)


def section_tokens(text: str, agent: str) -> int:
    return tokens_in(without_comments(text) if agent == _CLAUDE_CODE else text)


def tokens_on_demand(texts: Mapping[str, str], agent: str) -> Tokens:
    """Of files that the agent may ask for, by path. A skill's scripts are run, not read."""
    mains = {path for path in texts if path.rpartition("/")[2] == "SKILL.md"}
    skills = tuple(path.removesuffix("SKILL.md") for path in mains)
    whole = always = 0
    for path, text in texts.items():
        in_skill = path.startswith(skills)
        if path.endswith(DOCUMENTS) or not in_skill:
            whole += len(text.encode())
        if path in mains or (_OFFERED.search(path) and not in_skill):
            always += len(_offer(path, text, agent).encode())
    return Tokens(ceil(always / 4), ceil((whole - always) / 4))


def without_comments(text: str) -> str:
    """Less the HTML comments that stand on lines of their own, which Claude Code drops."""
    return _COMMENT.sub(lambda comment: "" if comment[1] else comment[0], text)


def _offer(path: str, text: str, agent: str) -> str:
    """A skill's name and description are in every request, whether or not it is loaded."""
    front, body = "", text
    if text.startswith("---\n"):
        front, _, body = text.partition("\n---")
    if agent == _CLAUDE_CODE and _HIDDEN.search(front):
        return ""
    offer = "".join(_DESCRIPTION.findall(front))
    if agent == _CLAUDE_CODE and ".claude/" in path and "description:" not in offer:
        # Its first line stands in for the description.
        offer += body.strip().partition("\n")[0]
    return offer
