"""arms/NAME/arm.yaml: what one condition adds to the plain agent.

The parts of a harness that can be left out one at a time, and where each lies in its file.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from markdown_it import MarkdownIt
from pydantic import Field

from pinbench.spec.fields import Argv, Inside, Name, Pattern, Strict, Variable, matching
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import Rehearsal
from pinbench.spec.text import as_object, parse_json

OPENING = "(opening)"
"""The title of what comes before a manual's first section."""
SETTINGS = ".claude/settings.json"

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?^---[ \t]*$", re.DOTALL | re.MULTILINE)

Hook = Annotated[
    str,
    matching(r"[A-Za-z]+(/[1-9][0-9]{0,3})?", "a hook", "Write one like Stop, or PostToolUse/2."),
]


class HarnessPart(Strict):
    """A part of a harness. It has exactly one of `section`, `paths`, `mcp` and `hook`."""

    name: Name
    section: str | None = None
    """The title of a heading, in `file` or else in the manual."""
    paths: list[Pattern] = Field(default_factory=list)
    """Patterns of files among the arm's `files`."""
    mcp: Name | None = None
    """One of the arm's MCP servers."""
    hook: Hook | None = None
    """An event's hooks in `file`, or with `/N` its Nth entry."""
    file: Inside | None = None
    """Which of the arm's `files` holds the section or the hook, by its path in the project."""
    loaded: Literal["always", "on-demand"] = "always"
    """Whether every request carries it, or the agent must ask for it."""
    group: Name | None = None
    """Parts of one group stay together when the budget cannot test each."""


class McpServer(Strict):
    """An MCP server that the agent starts in its sandbox and talks to on standard input."""

    run: Argv
    env: dict[Variable, str] = Field(default_factory=dict)


class GitIdentity(Strict):
    """Who the project's repository says is committing."""

    name: str = Field(min_length=1)
    email: str = Field(min_length=1)


class ArmSpec(Strict):
    """The baseline, a harness, or a control with a harness's information as plain text."""

    format: Literal[1]
    role: Literal["baseline", "control", "harness"]
    manual: Inside | None = None
    """Written into the project under the name that the agent reads."""
    files: Inside | None = None
    """A folder of the arm that is laid over the seed, with its links."""
    parts: list[HarnessPart] = Field(default_factory=list)
    """What `ablate` can leave out."""
    harness: KitRequest | None = None
    """Its programs are on PATH, for the set-up and for the agent."""
    setup: Argv | None = None
    """Runs in /workspace, with this folder at /opt/arm and the scenario's rules at /opt/rules."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Variables for the set-up and the agent."""
    mcp: dict[Name, McpServer] = Field(default_factory=dict)
    skills: list[str] = Field(default_factory=list)
    """Skills or commands that the agent must have loaded, or the harness was not loaded."""
    git_identity: GitIdentity | None = None
    strips: list[Pattern] = Field(default_factory=list)
    """Patterns of files to take out of the seed before the set-up."""
    owns: list[Pattern] = Field(default_factory=list)
    """Patterns of the harness's own files, which are not the agent's code."""
    information: list[Pattern] = Field(default_factory=list)
    """Patterns of the files that a control is generated from, read after the set-up."""
    generator: Literal["files", "openspec", "wingfoil"] = "files"
    """How those files become a control's PROJECT_RULES.md."""
    controls: Name | None = None
    """For a control: the harness arm whose information it gets."""
    provides: dict[Name, bool] = Field(default_factory=dict)
    """Capabilities. One that is not listed is not provided."""
    rehearsal: Rehearsal = Rehearsal()

    @property
    def generated_from(self) -> str | None:
        """For a control that brings no files of its own: the harness that its text comes from."""
        return None if self.files else self.controls


class TextSection(NamedTuple):
    """A heading and what stands under it."""

    title: str
    """A title's second use in a file ends in ` (2)`, and so on."""
    level: int
    """0 for the opening."""
    start: int
    end: int
    """`text` is the file's `[start:end]`."""
    line: int
    text: str


def split_sections(text: str) -> list[TextSection]:
    """A Markdown text in sections which, joined, give it back. A blank opening is left out.

    It is cut at the highest level that has two headings. A title above them joins the opening.
    """
    headings = _headings(text)
    levels = Counter(heading.level for heading in headings)
    level = min((each for each, n in levels.items() if n > 1), default=max(levels, default=0))
    cuts = [heading for heading in headings if heading.level <= level]
    if cuts and cuts[0].level < level:
        del cuts[0]
    starts = [TextSection(OPENING, 0, 0, 0, 1, ""), *cuts]
    ends = [*(cut.start for cut in cuts), len(text)]
    sections = [_until(start, end, text) for start, end in zip(starts, ends, strict=True)]
    return [section for section in sections if section.text.lstrip("\ufeff").strip()]


def named_sections(text: str) -> dict[str, TextSection]:
    """All that a part can name, by title: the sections, and each other heading with its own."""
    headings = _headings(text)
    found = {}
    for index, heading in enumerate(headings):
        later = (other.start for other in headings[index + 1 :] if other.level <= heading.level)
        found[heading.title] = _until(heading, next(later, len(text)), text)
    return found | {section.title: section for section in split_sections(text)}


def without_sections(text: str, titles: Iterable[str]) -> str:
    """The text less these sections, and otherwise the same to the byte."""
    sections, kept, at = named_sections(text), [], 0
    for start, end in sorted((sections[title].start, sections[title].end) for title in titles):
        kept.append(text[at:start])
        at = max(at, end)
    return "".join([*kept, text[at:]])


def named_hooks(settings: str) -> dict[str, list[Any]]:
    """The entries that each hook's name stands for. Raises MistakeError unless the text is JSON."""
    found = {}
    for event, entries in _events(parse_json(settings, last_wins=True)).items():
        found[event] = entries
        found |= {f"{event}/{n}": [entry] for n, entry in enumerate(entries, 1)}
    return found


def without_hooks(settings: str, hooks: Iterable[str]) -> str:
    """A settings file less these hooks."""
    document, gone = parse_json(settings, last_wins=True), set(hooks)
    for event, entries in _events(document).items():
        kept = [entry for n, entry in enumerate(entries, 1) if not {event, f"{event}/{n}"} & gone]
        if kept:
            document["hooks"][event] = kept
        else:
            del document["hooks"][event]
    return json.dumps(document, indent=2) + "\n"


def _events(document: Any) -> dict[str, list[Any]]:
    events = as_object(as_object(document).get("hooks")).items()
    return {event: entries for event, entries in events if isinstance(entries, list)}


def _until(heading: TextSection, end: int, text: str) -> TextSection:
    return heading._replace(end=end, text=text[heading.start : end])


def _headings(text: str) -> list[TextSection]:
    offsets = [line.start() for line in _LINE.finditer(text)]
    body = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if front := _FRONT_MATTER.match(body):
        # Its closing dashes would make a heading of its last line.
        body = "\n" * front[0].count("\n") + body[front.end() :]
    tokens = MarkdownIt("commonmark").disable("inline").parse(body)
    found, taken = [], {OPENING}
    uses: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            title = written = " ".join(tokens[index + 1].content.split()) or "(untitled)"
            while title in taken:
                uses[written] += 1
                title = f"{written} ({uses[written] + 1})"
            taken.add(title)
            line = token.map[0]
            found.append(TextSection(title, int(token.tag[1]), offsets[line], 0, line + 1, ""))
    return found
