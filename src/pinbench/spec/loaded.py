"""A campaign and its scenarios, arms and scorers, after their files have been read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec, Choice, is_half
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.text import UTF16_MARKS


@dataclass(frozen=True)
class Scenario:
    """A scenario and its files. Texts have no byte-order mark, and their lines end in LF."""

    name: str
    spec: ScenarioSpec
    seed: Folder
    prompts: tuple[str, ...]
    rules: Mapping[str, str]
    """The text of each file under rules/, by its path there."""
    oracles: Mapping[str, Folder]
    """The folders of hidden tests, by suite name."""
    reference: tuple[Folder, ...]
    """The reference solution's files for each step, which are empty if the step adds nothing."""
    script_folders: Mapping[str, Folder]
    """What the steps' scripts `write`, by the path that they give."""
    script_texts: Mapping[str, str]
    """What the steps' scripts name in `unless_told`, by the path that they give."""
    wrong: Mapping[str, Folder] = field(default_factory=dict)
    """Wrong solutions that must be caught, by name. Each is copied over the reference solution."""
    holdout: Mapping[str, Folder] = field(default_factory=dict)
    """Private tests, by the suite whose runner and steps they share. Empty unless one is given."""
    notice: str | None = None
    """NOTICE.md: the sources and licences of third-party material. Only the site reads it."""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    """The content of each attachment, by the path that the steps give."""
    services: Mapping[str, Folder] = field(default_factory=dict)
    """Each service's files, by its name."""

    @property
    def has_reference(self) -> bool:
        """Whether there is a reference solution. An imported task without one lists its tests."""
        return self.spec.origin != "imported" or any(step.entries for step in self.reference)


@dataclass(frozen=True)
class Arm:
    """An arm and its files."""

    name: str
    spec: ArmSpec
    manual: str | None
    files: Folder
    """The arm's folder without arm.yaml, which is what the set-up command sees."""
    copy_of: str | None = None
    """For a second baseline or an ablation, which has no folder: the arm that it was made from."""
    overlay: Folder | None = None
    """The folder that `files` names, to be laid over the seed."""
    rewritten: Mapping[str, str] = field(default_factory=dict)
    """For an ablation: the files of the overlay that get another text."""
    left_out: tuple[str, ...] = ()
    """For an ablation: the parts that it lacks."""

    @property
    def is_ablation(self) -> bool:
        """Whether the arm was derived from a harness, and so is compared with no baseline."""
        return self.copy_of is not None and self.spec.role == "harness"

    def rewritten_bytes(self, path: str) -> bytes:
        """Encode a file that an ablation rewrote, in the original file's encoding.

        UTF-16 stays UTF-16, so that an agent which cannot read it does not gain a file.
        """
        was_utf16 = self.overlay and self.overlay.read(path).startswith(UTF16_MARKS)
        return self.rewritten[path].encode("utf-16" if was_utf16 else "utf-8")


@dataclass(frozen=True)
class Scorer:
    """The files and tools that one scorer needs in the sandbox, from its folder in scoring/."""

    name: str
    files: Folder
    """The scorer's folder without tools.yaml."""
    tools: KitRequest | None
    """The packages that tools.yaml asks for."""


@dataclass(frozen=True)
class Campaign:
    """A campaign and its inputs."""

    name: str
    workspace: Path
    spec: CampaignSpec
    agent_files: Folder | None
    scenarios: Mapping[str, Scenario]
    arms: Mapping[str, Arm]
    """The listed arms, and the harness of any control whose harness is not listed."""
    scorers: Mapping[str, Scorer]
    """By name: those of static quality, and each runner in use that has a folder."""
    ablation: Choice | None = None
    further_files: Mapping[str, Folder] = field(default_factory=dict)
    """The `files` of each entry of `agents` that has them."""

    def with_agent(self, name: str) -> "Campaign":
        """Return the campaign as one of its further agents runs it."""
        spec = self.spec.model_copy(update={"agent": self.spec.agents[name]})
        return replace(self, spec=spec, agent_files=self.further_files.get(name))

    def stage_of(self, arm: str) -> Literal["comparison", "ablation", "trim"]:
        """Return the stage of a study that an arm's runs belong to."""
        if arm in self.spec.trim_arms:
            return "trim"
        return "ablation" if self.arms[arm].is_ablation else "comparison"

    def arms_for(self, scenario: str) -> list[str]:
        """Return the arms that run a scenario: all but the mirrored pairs of other scenarios."""
        if not (self.ablation and self.ablation.halves):
            return self.spec.arms
        own = self.ablation.arms_of(scenario)
        return [a for a in self.spec.arms if a in own or not (is_half(a) and self.arms[a].copy_of)]
