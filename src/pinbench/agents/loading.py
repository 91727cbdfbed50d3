"""What an adapter tells `init --from-repo`: which files of a project its agent loads, and when.

Each adapter's rules are those of its bundled version, and a test compares them with the real
requests.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from pathspec import GitIgnoreSpec

from pinbench.spec.agent_text import Conventions, Offered, Settings, description_of, front_matter
from pinbench.spec.text import json_object

SAME_IN_EVERY_ARM = "the campaign decides that, alike for every arm"
"""Why an arm goes without a setting such as the project's choice of model."""

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)

Role = Literal["manual", "rule", "import", "style", "settings"]


class Project(Protocol):
    """A project's files. A "real" path is one whose symbolic links have been followed."""

    @property
    def paths(self) -> Collection[str]: ...

    def content(self, real: str) -> bytes: ...

    def text(self, real: str) -> str: ...

    def real_path(self, path: str) -> str | None: ...

    def file_at(self, path: str) -> str | None:
        """Return the real file that a path leads to, if there is one."""

    def files_in(self, folder: str, ending: str | tuple[str, ...]) -> list[tuple[str, str, str]]:
        """List the files in a folder: each one's path, path within the folder, and real path."""

    def imports(self, real: str) -> list[str]:
        """Return the paths in the project that a Markdown file imports with `@path`."""


class LoadedText(NamedTuple):
    """The text that the model gets from one file, and the role of that file."""

    role: Role
    text: str
    scope: str = ""
    """For a text that is loaded on demand: an instruction file's folder, or a rule's patterns."""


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
    """The line that every request carries for it."""
    reported_as: str | None = None
    """The name under which the agent is sure to report it as loaded."""
    problem: str | None = None
    """Why the model cannot use it, if it cannot."""


@dataclass
class Loading:
    """The files that an agent loads from a project. Each key is a real path."""

    settings: Settings
    manuals: list[str] = field(default_factory=list)
    """The instruction files at the root, by the paths that the agent opens."""
    always: dict[str, LoadedText] = field(default_factory=dict)
    """What every request carries, in order."""
    scoped: dict[str, LoadedText] = field(default_factory=dict)
    """The rules and instruction files that apply to some files only."""
    offers: list[Offer] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that look as if they were loaded and are not, each with the reason."""


class Loader(ABC):
    """Works out what one agent loads from one project. A subclass has that agent's rules."""

    def __init__(self, project: Project, agent: "RepoConventions", settings: Settings) -> None:
        self._project, self._agent, self._settings = project, agent, settings
        self._found = Loading(settings)

    @abstractmethod
    def load(self) -> Loading:
        """Find the instructions, skills and subagents that the agent loads from the project."""

    def _offer(self, kind: Offered, path: str, name: str, real: str) -> Offer:
        text, agent = self._project.text(real), self._agent
        known_as = agent.offered_name(kind, path, text)
        problem = agent.why_hidden(kind, known_as, text, self._settings)
        listed = agent.list_entry(kind, path, text, self._settings)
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
        return Offer(kind, name, real, summary, listed, known_as if is_sure else None, problem)

    def _add(self, offer: Offer) -> None:
        """Record an offer. A file that two links lead to is offered once, under either name."""
        for index, other in enumerate(self._found.offers):
            if other.file == offer.file:
                if other.name != offer.name:
                    self._found.offers[index] = replace(other, reported_as=None)
                return
        self._found.offers.append(offer)


class StandIn(NamedTuple):
    """A symbolic link that the harness arm gets, with a note that tells the user why."""

    path: str
    target: str
    note: str
    """`{link}` stands for the real place of the link."""


class RepoConventions(Conventions):
    """Where an agent looks in a repository. `init --from-repo` accepts each agent that has these.

    Hooks are in the JSON format that Claude Code and Codex share. MCP servers are by default in the
    format of .mcp.json.
    """

    kind: str
    title: str
    version: str
    """The version that these rules describe, which `init` pins."""
    model: str
    """The model that `init` chooses by default."""
    loader: type[Loader]
    instruction_files: tuple[str, ...]
    folders: tuple[str, ...]
    """The agent's own folders, such as .claude."""
    skills: tuple[str, ...]
    hooks: str
    servers: str
    servers_key = "mcpServers"
    hook_events: tuple[str, ...] | None = None
    """The only events whose hooks fire in a run, if some do not."""
    rules: str | None = None
    """A folder whose Markdown files are loaded into every request."""

    def settings_of(self, project: Project) -> Settings:
        """Return the project's settings, or none if the agent would ignore their file."""
        path = self.settings_file and project.file_at(self.settings_file)
        return self.settings_in(project.text(path)) if path else {}

    def files_named_in_settings(self, project: Project) -> list[str]:
        """Return the files that are instructions only because the settings name them."""
        return []

    def stand_ins(self, project: Project, harness: Collection[str]) -> Iterator[StandIn]:
        """Yield the links without which the agent would miss instructions that are meant for it."""
        return iter(())

    def relocate(self, settings: dict[str, Any], folder: str) -> str | None:
        """Adapt settings that name the user's own `folder` to the sandbox. Say what was changed."""
        return None

    def unwanted_settings(self, settings: Settings) -> Mapping[str, str]:
        """Return each key of the `hooks` file that would break or bend a run, with the reason."""
        return {}

    def read_hooks(self, text: str) -> dict[str, Any]:
        """Parse the `hooks` file. Raises ValueError if it is not valid."""
        return json_object(text.rstrip() or "{}")

    def read_servers(self, text: str) -> tuple[object, Mapping[str, str]]:
        """Parse the `servers` file into its MCP servers and the reason for each key to drop."""
        return json_object(text.rstrip() or "{}").get("mcpServers"), {}

    def without_servers(self, text: str) -> str | None:
        """Return the `servers` file as the harness arm gets it, or None to leave the file out."""
        return None


def strings(value: object) -> list[str]:
    """Return the strings in a setting that should be a list of them."""
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def valid_patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    """Compile lines in the format of .gitignore, and skip those that are not valid."""
    valid = []
    for line in lines:
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)
