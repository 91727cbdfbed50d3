"""Finding the commands that a harness tells the agent to run, and not those that it forbids."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SHELLS = {"sh", "bash", "shell", "zsh", "console", "shell-session", "terminal"}
_SPAN = "\0"
"""Stands for a code span in a paragraph's text. markdown-it lets no NUL through."""
_NEARBY = 400
"""How many characters around a code span can belong to its sentence."""

_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?;]\s")
_AGAINST = re.compile(
    r"\b(?:never|avoid\w*|(?:do|must|should|may|shall|can|need) ?not"
    r"|(?:do|must|should|ca)n['\u2019]t"
    r"|instead of|rather than|no longer|no need|forbidden|prohibited|banned|deprecated"
    r"|not allowed|used to(?= run| use|\s*\0)|previously|formerly|(?:migrated|moved) (?:away )?from"
    r"|(?:CI|pipeline|workflow|bot|maintainers?|humans?)(?: \w+)? (?:runs|calls|uses|will run))\b"
    r"|\b(?:not|no|nor)(?: with| via)?\s*(?=\0|$)|^\W*(?:bad|wrong|incorrect)\b|[❌🚫✗⛔]",
    re.IGNORECASE,
)
_AFTER_ALL = re.compile(
    r"\b(?:without|unless|until|before|forget|skip|omit|but|always|in favou?r of|instead(?! of))\b"
    r"|(?:[,:(\u2013\u2014→]|\s-+>?)\s*(?:just |then |so |please )?(?:use|run|prefer)\b"
    r"(?!.*\bor\b)|[✅✓]",
    re.IGNORECASE,
)
_RULED_OUT = re.compile(
    r"(?:\W|\b(?:and|or)\b)*(?:(?:is|are) (?:\w+ly )?(?:forbidden|prohibited|banned|deprecated|not "
    r"(?:allowed|used|supported|needed|available)|no longer|(?:run|called) (?:by|in CI|only))"
    r"|(?:does not|doesn't|will not|won't) work|(?:must|should) (?:not|never)"
    r"|runs (?:only )?in CI)",
    re.IGNORECASE,
)
_FORBIDDING_TITLE = re.compile(
    r"\W*(?:don['\u2019]?ts?|do not|never|avoid|forbidden|prohibited|banned|anti-?patterns?)\b"
    r"|.*\b(?:not to (?:do|run|use)|to avoid)\W*$|\W*[❌🚫⛔]",
    re.IGNORECASE,
)
_ORDER = re.compile(r"(?:\b(?:run|running|execute|executing|rerun):?\s*|!)$", re.IGNORECASE)
_INVITATION = re.compile(r"(?:\b(?:with|via|using)\s*|:\s*)$", re.IGNORECASE)
_PROMPT = re.compile(r"(?m)^[ \t]*[$%] +")


@dataclass(frozen=True)
class Prescription:
    """Shell text that a document tells the agent to run."""

    file: str
    line: int
    text: str
    is_surely_shell: bool
    """Whether it is surely shell. Other code counts only if it starts with a known program."""
    folder: str = "."
    """The folder that a `cd` on an earlier line of its block has changed to."""


def prescriptions_in(file: str, text: str) -> Iterator[Prescription]:
    """Yield the commands that a Markdown text tells the agent to run.

    A heading, or a sentence that leads into a list or a block, may forbid all that is in it.
    """
    if not re.search(r"`|~~~|(?m:^(?: {4}|\t))", text):
        return
    forbidden_under, led_in, lists, line = "", False, [False], 1
    tokens = MarkdownIt().enable("table").parse(text.removeprefix("\ufeff"))
    for before, token in zip([None, *tokens], tokens, strict=False):
        line = token.map[0] + 1 if token.map else line
        is_forbidden = bool(forbidden_under) or lists[-1]
        if token.type.endswith("list_open"):
            lists.append(lists[-1] or led_in)
        elif token.type.endswith("list_close"):
            lists.pop()
            led_in = False
        elif token.type == "list_item_open":
            led_in = False
        elif token.type in ("fence", "code_block"):
            if not (is_forbidden or led_in):
                yield from _in_block(file, line + (token.type == "fence"), token)
            led_in = False
        elif token.type == "inline" and before and before.type == "heading_open":
            if not forbidden_under or before.tag <= forbidden_under:
                forbidden_under = before.tag if _FORBIDDING_TITLE.match(token.content) else ""
            led_in = False
        elif token.type == "inline":
            prose, spans = _prose(token)
            yield from _in_prose(file, line, prose, spans, is_forbidden)
            is_lead = prose.rstrip().endswith(":") or len(prose.split()) <= 3
            led_in = is_lead and _forbids(_SENTENCE_END.split(prose.rstrip(": "))[-1])


def _prose(token: Token) -> tuple[str, list[str]]:
    """Return a paragraph's text with a mark in place of each code span, and those spans."""
    marks = {"code_inline": _SPAN, "softbreak": "\n", "hardbreak": "\n"}
    children = token.children or []
    prose = "".join(marks.get(child.type, child.content) for child in children)
    return prose, [child.content.strip() for child in children if child.type == "code_inline"]


def _in_prose(
    file: str, line: int, prose: str, spans: list[str], is_forbidden: bool
) -> Iterator[Prescription]:
    counted = 0
    for span, mark in zip(spans, re.finditer(_SPAN, prose), strict=False):
        line, counted = line + prose.count("\n", counted, mark.start()), mark.start()
        lead = _SENTENCE_END.split(prose[max(0, mark.start() - _NEARBY) : mark.start()])[-1]
        tail = _SENTENCE_END.split(prose[mark.end() : mark.end() + _NEARBY])[0]
        lead, tail = lead.replace("\n", " "), tail.replace("\n", " ")
        if _forbids(f"never: {lead}" if is_forbidden and not _ORDER.match(lead) else lead):
            continue
        if (is_forbidden and _ORDER.match(lead)) or _RULED_OUT.match(tail):
            continue
        is_ordered, has_arguments = bool(_ORDER.search(lead)), " " in span
        # One word, as in "we use `black`", names a tool and is no command.
        if has_arguments or is_ordered or _INVITATION.search(lead):
            yield Prescription(file, line, _PROMPT.sub("", span), is_ordered and has_arguments)


def _in_block(file: str, first: int, token: Token) -> Iterator[Prescription]:
    """Yield the commands in a code block. A comment may forbid the lines that follow it."""
    language = token.info.strip().partition(" ")[0].lower()
    if language and language not in _SHELLS:
        return
    functions = set(re.findall(r"(?m)^[ \t]*([\w-]+)[ \t]*\(\)", token.content))
    is_forbidden, has_prompts, folder = False, False, "."
    for number, text in _statements(token.content):
        code, _, comment = f" {text}".partition(" #")
        has_prompts |= bool(_PROMPT.match(text))
        if not code.strip():
            is_forbidden = bool(comment) and _forbids(comment)
        elif has_prompts and not _PROMPT.match(text):
            continue  # It is a command's output.
        elif not (is_forbidden or _FORBIDDING_TITLE.match(comment) or _forbids(comment[:12])):
            is_shell, command = bool(language) or has_prompts, _PROMPT.sub("", text).strip()
            if code.split()[0] not in functions:
                yield Prescription(file, first + number, command, is_shell, folder)
            if moved := re.match(r"cd +([\w./-]+)\s*(?:$|#|&&|;)", command):
                folder = posixpath.normpath(posixpath.join(folder, moved[1]))


def _statements(block: str) -> Iterator[tuple[int, str]]:
    """Yield a block's lines, joining those that a backslash, a quote or `<<` continues."""
    lines = enumerate(block.split("\n"))
    for number, text in lines:
        opener = re.search(r"""(?<!<)<<-?\s*["']?(\w+)""", text)
        end = opener[1] if opener else None
        while end or _is_open(text):
            if (more := next(lines, None)) is None or len(text) > 20 * _NEARBY:
                break
            text += f"\n{more[1]}"
            end = None if more[1].strip() == end else end
        yield number, text


def _is_open(text: str) -> bool:
    rest = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?:^|\s)#[^\n]*""", "", text, flags=re.DOTALL)
    return rest.endswith("\\") or bool(re.search(r"""(?:^|[\s=(])["']""", rest))


def _forbids(lead: str) -> bool:
    """Whether these words rule out what comes next: "never run", but not "never commit without"."""
    last = [*_AGAINST.finditer(lead)][-1:]
    return bool(last) and not _AFTER_ALL.search(lead, last[0].end())


_REASONS = {
    r"gh": "it needs GitHub",
    r"glab": "it needs GitLab",
    r"git (?:push|pull|fetch|clone)": "the project has no remote",
    r"curl|wget": "it needs the network",
    r"uv (?:add|remove|lock|build|publish|python|tool install)": "the dependencies are fixed",
    r"p?npm (?:add|update|publish|audit)": "it needs the registry",
}
_BEFORE = re.compile(r"^(?:\$ |sudo |\w+=\S* |uvx |uv run (?:--\S+ )*)*")


def unavailable_tools(text: str) -> list[str]:
    """List the prescribed commands that cannot work in a sandbox, like "gh (it needs GitHub)"."""
    code, found = [each.text for each in prescriptions_in("", text)], set()
    for part in re.split(r"\n|&&|[|;]|\$\(", "\n".join(code)):
        command = _BEFORE.sub("", " ".join(part.split()))
        for pattern, reason in _REASONS.items():
            if match := re.match(rf"({pattern})( |$)", command):
                found.add(f"{match[1]} ({reason})")
    return sorted(found)
