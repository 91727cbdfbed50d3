"""Reading a harness's Markdown: its prose, its code, and the files that it imports or links to."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from pinbench.sources.draft import File
from pinbench.sources.harness.trees import Tree, beside, real_path, text_of, under
from pinbench.spec.part_sizes import without_comments

_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*$")
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:[^\s\\]|\\ )+)")
_LINK = re.compile(r"\]\(\s*(?:<([^>\n]+)>|([^)\s]+))|^ {0,3}\[[^\]^][^\]]*\]:\s+(\S+)\s*$")


def markdown_lines(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Each line's number and text, and in a code block the block's language, which may be ""."""
    fence = language = ""
    for number, line in enumerate(text.split("\n"), 1):
        match = _FENCE.match(line)
        if match and not fence:
            fence, language = match[1], match[2].lower()
        elif match and match[1].startswith(fence) and not match[2]:
            fence = ""
        else:
            yield number, line, language if fence else None


def code_spans(line: str) -> list[str]:
    """What a line of prose sets as code."""
    return [match[2].strip() for match in _SPAN.finditer(line)]


def imports_in(line: str) -> list[str]:
    """What a line of prose may import with `@path`. Claude Code skips what is set as code."""
    found = (name.replace("\\ ", " ") for name in _IMPORT.findall(_SPAN.sub(" ", line)))
    return [name for name in (name.partition("#")[0].rstrip(".,;:!?)") for name in found) if name]


def links_in(line: str) -> list[str]:
    """Where a line's Markdown links point, without those to the web or within the page."""
    found = ("".join(groups) for groups in _LINK.findall(_SPAN.sub(" ", line)))
    targets = (unquote(re.split(r"[#?]", target)[0]) for target in found)
    return [t for t in targets if t and not re.match(r"[A-Za-z][\w+.-]*:|//", t)]


def imported(tree: Tree, path: str) -> list[str]:
    """The files that a file imports, in order."""
    names = (name for line in _prose(tree[path]) for name in imports_in(line))
    found = (_found(tree, beside(path, name)) for name in names)
    return list(dict.fromkeys(p for p in found if p in tree and p is not None))


def linked(tree: Tree, path: str) -> list[str]:
    """The files and folders that a file's Markdown links reach, from itself or from the root."""
    reached = []
    for target in (target for line in _prose(tree[path]) for target in links_in(line)):
        places = (_found(tree, beside(path, target)), _found(tree, beside("", target.lstrip("/"))))
        reached += [place for place in places if place][:1]
    return list(dict.fromkeys(reached))


def _prose(file: File) -> list[str]:
    text = without_comments(text_of(file))
    return [line for _, line, language in markdown_lines(text) if language is None]


def _found(tree: Tree, path: str | None) -> str | None:
    real = real_path(tree, path) if path else None
    return real if real and under(tree, real) else None
