"""What each part of a harness puts before the model."""

import re
from math import ceil
from typing import NamedTuple

from pinbench.spec.loaded import Arm
from pinbench.spec.parts import HarnessPart, named_sections
from pinbench.spec.reading.parts import paths_of, source_of
from pinbench.spec.text import text_of

_OFFERED = re.compile(r"(?:^|/)(?:SKILL|(?:agents|commands)/.+)\.md$")
_DESCRIPTION = re.compile(r"^(?:name|description):.*(?:\n[ \t].*)*", re.MULTILINE)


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


def tokens_of(arm: Arm, part: HarnessPart) -> Tokens | None:
    """None for a server or a hook, whose text no file holds."""
    if part.mcp or part.hook:
        return None
    texts = texts_of(arm, part)
    whole = sum(len(text.encode()) for text in texts.values())
    always = whole
    if part.loaded == "on-demand":
        offered = (text for path, text in texts.items() if part.paths and _OFFERED.search(path))
        always = sum(map(_offer_bytes, offered))
    return Tokens(ceil(always / 4), ceil((whole - always) / 4))


def _offer_bytes(text: str) -> int:
    """A skill's name and description are in every request, whether or not it is loaded."""
    front = text.partition("\n---")[0] if text.startswith("---\n") else ""
    return sum(len(found.encode()) for found in _DESCRIPTION.findall(front))
