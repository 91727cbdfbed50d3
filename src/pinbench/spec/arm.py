"""The models of arms/NAME/arm.yaml, which says what one arm adds to the plain agent.

It also reads the Markdown and the hooks that an arm's parts name.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pydantic import Field

from pinbench.spec.fields import Argv, Inside, Name, Pattern, Strict, Variable, matching
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import Rehearsal
from pinbench.spec.text import as_object, parse_json

OPENING = "(opening)"
"""The title given to the text before an instruction file's first section."""
SETTINGS = ".claude/settings.json"

LISTS = ("bullet_list", "ordered_list")
FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?^---[ \t]*$", re.DOTALL | re.MULTILINE)

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TOO_DEEP = re.compile(r"(?m)^([ \t>*+\d.)-]{60})[ \t>*+\d.)-]+")
"""markdown-it skips the rest of a file once blocks are nested 100 deep."""

Hook = Annotated[
    str,
    matching(r"[A-Za-z]+(/[1-9][0-9]{0,3})?", "a hook", "Write one like Stop, or PostToolUse/2."),
]


class HarnessPart(Strict):
    """A piece of a harness that can be left out: one `section`, `paths`, `mcp` or `hook`."""

    name: Name
    section: str | None = None
    """The title of a heading, in `file` or else in the instruction file."""
    subsections: bool = True
    """Whether the part has the section's subsections too, or only its own text."""
    items: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    """The part has only these list items or paragraphs of the section, by their opening words."""
    paths: list[Pattern] = Field(default_factory=list)
    """Patterns of files among the arm's `files`."""
    mcp: Name | None = None
    """One of the arm's MCP servers."""
    hook: Hook | None = None
    """An event's hooks in `file`, or with `/N` its Nth entry."""
    file: Inside | None = None
    """Which of the arm's `files` holds the section or the hook, by its path in the project."""
    loaded: Literal["always", "on-demand"] = "always"
    """Whether the part is in every request to the model, or only when the agent asks for it."""
    group: Name | None = None
    """Parts of one group stay together when there are too few tasks to test each."""
    needs: list[Name] = Field(default_factory=list)
    """Parts that this one cannot work without. The mirror design keeps them together."""

    @property
    def is_whole_section(self) -> bool:
        return bool(self.section) and self.subsections and not self.items


class McpServer(Strict):
    """An MCP server that the agent starts in its sandbox and talks to over standard input."""

    run: Argv
    env: dict[Variable, str] = Field(default_factory=dict)


class GitIdentity(Strict):
    """The author's name and email for commits that are made in the project."""

    name: str = Field(min_length=1)
    email: str = Field(min_length=1)


class ArmSpec(Strict):
    """The settings of one arm: the baseline, a harness, or a plain-text control for a harness."""

    format: Literal[1]
    role: Literal["baseline", "control", "harness"]
    manual: Inside | None = None
    """The instruction file. It is copied into the project under the name that the agent reads."""
    files: Inside | None = None
    """A folder of the arm that is copied over the seed, links included."""
    parts: list[HarnessPart] = Field(default_factory=list)
    """The parts that `ablate` can leave out."""
    harness: KitRequest | None = None
    """Packages to install. Their programs are on PATH for the set-up and for the agent."""
    setup: Argv | None = None
    """Runs in /workspace, with this folder at /opt/arm and the scenario's rules at /opt/rules."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Variables for the set-up and the agent."""
    mcp: dict[Name, McpServer] = Field(default_factory=dict)
    skills: list[str] = Field(default_factory=list)
    """Skills or commands that the agent must list. If one is missing, the harness did not load."""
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
    """The capabilities that a scenario's `needs` may ask for. Unlisted ones are not provided."""
    rehearsal: Rehearsal = Rehearsal()

    @property
    def generated_from(self) -> str | None:
        """The harness arm that this control's text is generated from, unless it has `files`."""
        return None if self.files else self.controls


class TextSection(NamedTuple):
    """A Markdown heading and the text under it."""

    title: str
    """The heading's text. A repeated title gets ` (2)`, ` (3)` and so on."""
    level: int
    """The heading's level, or 0 for the text before the first section."""
    start: int
    end: int
    """The offset at which the section ends: `text` is the file's `[start:end]`."""
    line: int
    text: str


def split_sections(text: str) -> list[TextSection]:
    """Split Markdown into consecutive sections. Blank text before the first one is dropped.

    It splits at the highest heading level that occurs twice. A single title above those headings
    stays with the opening text.
    """
    headings = headings_in(text)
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
    """Return every section and subsection of a Markdown text, by title."""
    headings = headings_in(text)
    found = {}
    for index, heading in enumerate(headings):
        later = (other.start for other in headings[index + 1 :] if other.level <= heading.level)
        found[heading.title] = _until(heading, next(later, len(text)), text)
    return found | {section.title: section for section in split_sections(text)}


def blocks_in(text: str) -> list[SyntaxTreeNode]:
    """Parse an instruction file, without its YAML header, its comments and lines of one tag."""
    hidden = r"(?ms)^ {0,3}<!--.*?(?:-->|\Z)|^ {0,3}</?[A-Za-z][^<>\n]*>[ \t]*$"
    body = re.sub(hidden, lambda found: "\n" * found[0].count("\n"), _body(text))
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")
    # Without HTML, the text inside tags such as <rules> is still Markdown.
    tokens = parser.disable(["inline", "html_block"]).parse(_TOO_DEEP.sub(r"\1 ", body))
    return SyntaxTreeNode(tokens).children


def line_starts(text: str) -> list[int]:
    """Return the offset of each line, and then that of the text's end."""
    return [*(line.start() for line in _LINE.finditer(text)), len(text)]


def named_hooks(settings: str) -> dict[str, list[Any]]:
    """Return a settings file's hooks by name, like `Stop` and `Stop/1`. Bad JSON is an error."""
    found = {}
    for event, entries in _events(parse_json(settings, last_wins=True)).items():
        found[event] = entries
        found |= {f"{event}/{n}": [entry] for n, entry in enumerate(entries, 1)}
    return found


def without_hooks(settings: str, hooks: Iterable[str]) -> str:
    """Return the JSON of a settings file with these hooks removed."""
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


def _body(text: str) -> str:
    body = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if front := FRONT_MATTER.match(body):
        # Its closing dashes would make a heading of its last line.
        body = "\n" * front[0].count("\n") + body[front.end() :]
    return body


@lru_cache(maxsize=64)
def headings_in(text: str) -> Sequence[TextSection]:
    """Return the headings of a Markdown text, without the text under them."""
    offsets = line_starts(text)
    tokens = MarkdownIt("commonmark").disable("inline").parse(_body(text))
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
