"""The files that came with a prompt. Every arm gets the same, so nothing in them is masked."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import PurePosixPath

from pinbench.pinning.inputs import pin_inputs
from pinbench.spec.loaded import Campaign
from pinbench.store.keys import digest
from pinbench.store.observations import RunRecord

_LONGEST_TEXT = 200_000
# A browser runs no script of an SVG in an <img>, and loads nothing for it.
_PICTURES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}
_PICTURES |= {"svg": "svg+xml"}


@dataclass(frozen=True)
class Attached:
    """One file, by its path in the scenario."""

    path: str
    content: bytes

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def picture(self) -> str | None:
        """An address that holds it, since a page loads no other file."""
        kind = _PICTURES.get(PurePosixPath(self.path).suffix[1:].lower())
        return kind and f"data:image/{kind};base64,{b64encode(self.content).decode()}"

    @property
    def text(self) -> str | None:
        if len(self.content) > _LONGEST_TEXT or b"\0" in self.content:
            return None
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            return None


def attachments_of(campaign: Campaign, run: RunRecord) -> list[list[Attached]] | None:
    """By step. None if today's may not be those that the run was given."""
    scenario = campaign.scenarios[run.scenario]
    if not scenario.attachments:
        return [[] for _ in range(run.steps)]
    seen = pin_inputs(campaign, {}).scenarios[run.scenario].seen
    if run.pins.get("seed and prompts") != digest(seen):
        return None
    return [
        [Attached(path, scenario.attachments[path]) for path in step.attachments]
        for step in scenario.spec.steps
    ]
