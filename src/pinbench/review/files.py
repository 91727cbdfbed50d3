"""The files that a reviewer can open: a prompt's attachments, the seed's, and those of a change."""

import codecs
from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from pinbench.pinning.inputs import pin_inputs
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import RunRecord
from pinbench.store.records import digest

LARGEST_SHOWN = 16 * 2**20

# A browser runs no script of an SVG in an <img>, and loads nothing for it.
_PICTURES = {kind: kind for kind in ("avif", "bmp", "gif", "jpeg", "png", "webp")}
_PICTURES |= {"ico": "x-icon", "jpg": "jpeg", "svg": "svg+xml"}


@dataclass(frozen=True)
class File:
    """A file's path and content, and the ways in which a page can show it."""

    path: str
    content: bytes

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def is_picture(self) -> bool:
        return _suffix(self.path) in _PICTURES and len(self.content) <= LARGEST_SHOWN

    @property
    def picture(self) -> str:
        """The image as a data: URL, so that it has no address in the review's origin."""
        kind = _PICTURES[_suffix(self.path)]
        return f"data:image/{kind};base64,{b64encode(self.content).decode()}"

    @cached_property
    def encoding(self) -> str | None:
        """The encoding that the file is read in, or None if it is not shown as text."""
        content = self.content
        if len(content) > LARGEST_SHOWN or content.startswith(b"%PDF-"):
            return None
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "UTF-16"
        if b"\0" in content:
            return None
        readable = content.decode(errors="ignore")
        # A log that is cut inside one character is still UTF-8.
        is_utf8 = len(readable.encode()) == len(content) or not readable.isascii()
        return "UTF-8" if is_utf8 else "Windows-1252"

    @cached_property
    def text(self) -> str | None:
        if self.encoding is None:
            return None
        return self.content.decode(self.encoding, errors="replace").removeprefix("\ufeff")


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix[1:].lower()


def attachments_of(campaign: Campaign, run: RunRecord) -> list[list[File]] | None:
    """Return each step's attachments, or None if they may have changed since the run."""
    scenario = campaign.scenarios[run.scenario]
    if not scenario.attachments:
        return [[] for _ in range(run.steps)]
    seen = pin_inputs(campaign, {}).scenarios[run.scenario].seen
    if run.pins.get("seed and prompts") != digest(seen):
        return None
    return [
        [File(path, scenario.attachments[path]) for path in step.attachments]
        for step in scenario.spec.steps
    ]
