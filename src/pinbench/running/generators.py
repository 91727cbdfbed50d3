"""The generators, which turn a harness's files into the PROJECT_RULES.md of its control.

Each is a pure function. The Markdown and YAML helpers that they share come first.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from posixpath import basename
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from pinbench.errors import RefusedError
from pinbench.spec.text import as_object

TITLE = "# Project rules"

_PARSER = MarkdownIt("commonmark").disable("inline")
_FRONT_MATTER = re.compile(r"---[ \t]*+\n(.*?)^---[ \t]*+$", re.DOTALL | re.MULTILINE)
_RAW_ELEMENT = re.compile(r"<(pre|script|style|textarea)", re.IGNORECASE)
_HTML_ENDS = {"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>", "<!": ">"}


def nested(text: str, levels: int) -> str:
    """Return Markdown with its headings moved down by `levels`, and any open block closed."""
    head, body = _front_matter(text)
    lines = body.strip("\n").rstrip().split("\n")
    moved: list[str | None] = [*lines]
    # A block that takes in the extra heading would also take in whatever we put after it.
    tokens = _PARSER.parse("\n".join([*lines, "", "#", ""]))
    for index, token in enumerate(tokens):
        if token.map is None or token.map[0] >= len(lines):
            continue
        first, after = token.map
        if token.type == "heading_open":
            level = min(6, int(token.tag[1]) + levels)
            if token.markup.startswith("#"):
                moved[first] = lines[first].replace(token.markup, "#" * level, 1)
            elif token.level == 0:
                underlined = heading(level, tokens[index + 1].content)
                moved[first:after] = [underlined, *[None] * (after - first - 1)]
        elif after > len(lines) + 1 and token.type in ("fence", "html_block"):
            moved.append(_end_of(token))
    body = "\n".join(line for line in moved if line is not None)
    return "\n\n".join(filter(None, [head.strip() and _fenced(head), body]))


def _front_matter(text: str) -> tuple[str, str]:
    """Split a Markdown file into its YAML front matter and the rest."""
    text = _with_lf(text)
    match = _FRONT_MATTER.match(text)
    return (match[1], text[match.end() :]) if match else ("", text)


def _fenced(text: str) -> str:
    """Wrap a text in a code fence that is longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{_with_lf(text).rstrip()}\n{fence}"


def heading(level: int, title: str) -> str:
    return " ".join(["#" * level, *title.split()])


def _bullets(items: Iterable[str], *, numbered: bool = False) -> str:
    """Return a Markdown list of the items that are not blank. Each may have many lines."""
    lines = []
    for number, item in enumerate(filter(str.strip, items), 1):
        mark = f"{number}. " if numbered else "- "
        lines.append(mark + textwrap.indent(nested(item, 3), " " * len(mark)).lstrip())
    return "\n".join(lines)


def _document(blocks: Iterable[str]) -> str:
    """Join paragraphs and headings into a whole PROJECT_RULES.md, under its title."""
    return "\n\n".join([TITLE, *filter(None, blocks)]) + "\n"


def words(text: str) -> str:
    """Reduce a text to its words, so that it can be found in another whatever its markup."""
    return "".join(f" {word} " for word in re.findall(r"\w+", text))


def _with_lf(text: str) -> str:
    return re.sub("\r\n?", "\n", text)


def _end_of(block: Token) -> str:
    if block.type == "fence":
        return block.markup
    html = block.content.lstrip()
    if element := _RAW_ELEMENT.match(html):
        return f"</{element[1]}>"
    return next((end for start, end in _HTML_ENDS.items() if html.startswith(start)), "")


def _read_yaml(path: str, text: str) -> dict[str, object]:
    """Parse a YAML mapping. Every scalar stays as it was typed, so that 1.10 is not 1.1."""
    try:
        return as_object(yaml.load(text, Loader=yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise RefusedError(
            f"The set-up left {path} unreadable: {error}\nFix the arm's set-up, or the seed."
        ) from None


def _as_list(value: object) -> list[object]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def _scalar(value: object) -> str:
    return value if isinstance(value, str) and value not in ("null", "~") else ""


def _write_each_file(files: Mapping[str, str]) -> str:
    """Generate the control of any harness: each file's whole text, under its name."""
    texts = {path: text for path, text in files.items() if text.strip() and "\0" not in text}
    uses = Counter(map(basename, texts))
    blocks = []
    for path, text in sorted(texts.items()):
        name = basename(path)
        # The top folder is the harness's own, which the control does not have.
        title = name if uses[name] == 1 else path.split("/", 1)[-1]
        is_prose = name.lower().endswith((".md", ".mdc", ".markdown", ".txt")) or "." not in name
        blocks += [heading(2, title), nested(text, 2) if is_prose else _fenced(text)]
    return _document(blocks)


CONFIG = "openspec/config.yaml"


def _write_openspec(files: Mapping[str, str]) -> str:
    """Generate OpenSpec's control: the context and rules of its config, then the specifications.

    The schema's name and the file's comments are the tool's mechanics, and are left out.
    """
    config = _read_yaml(CONFIG, files.get(CONFIG, ""))
    blocks = [nested(_scalar(config.get("context")), 1)]
    for artifact, items in sorted(as_object(config.get("rules")).items()):
        if listed := _bullets(map(_scalar, _as_list(items))):
            blocks += [heading(2, f"Rules for writing: {artifact}"), listed]
    for path, text in sorted(files.items()):
        if path != CONFIG and text.strip():
            name = path.removeprefix("openspec/specs/").removesuffix("/spec.md")
            blocks += [heading(2, f"Specification: {name}"), nested(text, 2)]
    return _document(blocks)


DNA = ".wingfoil/dna.yaml"
ROLES = ".wingfoil/roles.yaml"

_DIRECTIVE = re.compile(r"\.wingfoil/directives/(built-in|custom)/[^/]+\.md")
_DECISION = re.compile(r"docs/memory/(adr|decision-log)/[^/]+\.md")
_WORKFLOW = re.compile(r"\.wingfoil/workflows/(built-in|custom)/[^/]+\.ya?ml")


class _Record(NamedTuple):
    id: str
    title: str
    status: str
    body: str


def _write_wingfoil(files: Mapping[str, str]) -> str:
    """Generate WingFoil's control: the project, developer's rules, decisions and workflows.

    The team, the paths, other roles' rules and unapproved records mean something only inside
    WingFoil's own process, and the harness arm's instruction file sends the agent to none of them.
    """
    sections = {"Project": _project, "Rules": _rules, "Decisions": _decisions, "Process": _process}
    blocks = []
    for title, section in sections.items():
        if content := list(filter(None, section(files))):
            blocks += [heading(2, title), *content]
    return _document(blocks)


def _project(files: Mapping[str, str]) -> Iterator[str]:
    dna = _read_yaml(DNA, files.get(DNA, ""))
    project, stacks = as_object(dna.get("project")), as_object(dna.get("stacks"))
    yield _bullets(
        f"{key.capitalize()}: {text}"
        for key in ("name", "description", "methodology")
        if (text := _scalar(project.get(key)))
    )
    lists = {
        "Technologies": stacks.get("technologies"),
        "Methodologies": stacks.get("methodologies"),
        "Modules": dna.get("modules"),
    }
    for title, entries in lists.items():
        if listed := _bullets(map(_described, _as_list(entries))):
            yield from (heading(3, title), listed)


def _rules(files: Mapping[str, str]) -> Iterator[str]:
    roles = _read_yaml(ROLES, files.get(ROLES, ""))
    developers = as_object(roles.get("assignments")).get("developer")
    bound = {_scalar(name) for name in (*_as_list(developers), *_as_list(roles.get("global")))}
    # custom/ sorts after built-in/, so its directive wins, as it does in WingFoil.
    directives = {record.id: record for record in _records(files, _DIRECTIVE)}
    for name in sorted(bound & directives.keys()):
        yield from _shown(directives[name])


def _decisions(files: Mapping[str, str]) -> Iterator[str]:
    for record in sorted(_records(files, _DECISION)):
        if record.status == "approved":
            yield from _shown(record)


def _process(files: Mapping[str, str]) -> Iterator[str]:
    read = (_read_yaml(path, files[path]) for path in sorted(files) if _WORKFLOW.fullmatch(path))
    workflows = {_scalar(workflow.get("name")): workflow for workflow in read}
    for name in sorted(filter(None, workflows)):
        yield heading(3, name)
        yield nested(_scalar(workflows[name].get("description")), 3)
        yield _bullets(map(_described, _as_list(workflows[name].get("phases"))), numbered=True)


def _records(files: Mapping[str, str], place: re.Pattern[str]) -> Iterator[_Record]:
    for path in sorted(filter(place.fullmatch, files)):
        head, body = _front_matter(files[path])
        fields = _read_yaml(path, head)
        name = _scalar(fields.get("id")) or path.rpartition("/")[2].removesuffix(".md")
        title = _scalar(fields.get("title")) or name
        yield _Record(name, title, _scalar(fields.get("status")), body)


def _shown(record: _Record) -> tuple[str, str]:
    return heading(3, record.title), nested(record.body, 3)


def _described(entry: object) -> str:
    """Describe in one line a YAML entry that is either a name or a mapping with a name."""
    fields = as_object(entry) or {"name": entry}
    name, version, category, description, notes = (
        _scalar(fields.get(key)) for key in ("name", "version", "category", "description", "notes")
    )
    label = " ".join(filter(None, [name, version, category and f"({category})"]))
    return ": ".join(filter(None, [label, description, notes]))


class Generator(NamedTuple):
    """A control's generator and its version, to be raised whenever its output would change."""

    version: int
    write: Callable[[Mapping[str, str]], str]


GENERATORS = {
    "files": Generator(2, _write_each_file),
    "openspec": Generator(2, _write_openspec),
    "wingfoil": Generator(1, _write_wingfoil),
}
