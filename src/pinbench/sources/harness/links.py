"""Reading a harness's Markdown: its prose, its code, and the files that it imports or links to."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from pinbench.sandbox.protocol import WORKSPACE
from pinbench.sources.draft import File
from pinbench.sources.harness.trees import Tree, beside, file_at, real_path, text_of, under
from pinbench.spec.agent_text import front_matter, without_comments

_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*$")
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:[^\s\\]|\\ )+)")
_IMPORTABLE = re.compile(r"[A-Za-z0-9._-]|~/|/.")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
# Claude Code reads plain CommonMark, and leaves entities such as &#64; as they are.
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join"])
_INLINE = MarkdownIt("commonmark").disable(["entity", "text_join"])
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


@lru_cache(maxsize=4096)
def imports_in(text: str) -> tuple[str, ...]:
    """The paths that a Markdown text imports with `@path`, as Claude Code reads it."""
    if "@" not in text:
        return ()
    written = (name for run in _runs(front_matter(text)[1]) for name in _IMPORT.findall(run))
    names = (name.partition("#")[0].replace("\\ ", " ").rstrip(".,;:!?)]}") for name in written)
    return tuple(dict.fromkeys(filter(_IMPORTABLE.match, names)))


def only_imports(text: str) -> bool:
    """Whether a text says nothing besides its imports."""
    return all(re.fullmatch(r"[-*+]|[*_]*@\S+", word) for word in text.replace("\\ ", "").split())


def links_in(line: str) -> list[str]:
    """Where a line's Markdown links point, without those to the web or within the page."""
    found = ("".join(groups) for groups in _LINK.findall(_SPAN.sub(" ", line)))
    targets = (unquote(re.split(r"[#?]", target)[0]) for target in found)
    return [t for t in targets if t and not re.match(r"[A-Za-z][\w+.-]*:|//", t)]


def import_path(source: str, name: str) -> str | None:
    """The path that `@name` means in the file `source`, unless it leaves the repository."""
    if name.startswith(f"{WORKSPACE}/"):
        return beside("", name.removeprefix(f"{WORKSPACE}/"))
    return beside(source, name)


def mentioned(tree: Tree, path: str) -> list[str]:
    """The files that a file names with `@path`, from itself or else from the root.

    A manual's import starts at the manual, and one in a skill or a command starts at the root.
    """
    found = []
    for name in imports_in(text_of(tree[path])):
        places = (_found(tree, import_path(path, name)), _found(tree, import_path("", name)))
        found += [place for place in places if place and place in tree][:1]
    return list(dict.fromkeys(found))


def linked(tree: Tree, path: str) -> list[str]:
    """The files and folders that a file's Markdown links reach, from itself or from the root."""
    reached = []
    for target in (target for line in _prose(tree[path]) for target in links_in(line)):
        places = (_found(tree, beside(path, target)), _found(tree, beside("", target.lstrip("/"))))
        reached += [place for place in places if place][:1]
    return list(dict.fromkeys(reached))


def _runs(text: str) -> Iterator[str]:
    """The stretches of a Markdown text in which Claude Code looks for imports."""
    references: dict[str, Any] = {}
    holders: list[str] = []
    for token in _BLOCKS.parse(text, references):
        if token.nesting > 0:
            holders.append(token.type)
        elif token.nesting < 0:
            holders.pop()
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            yield _COMMENT.sub("", token.content) if "-->" in token.content else ""
        elif token.type == "inline" and "@" in token.content:
            # It also searches the source of a list item, with its code spans and comments.
            if holders[-2:] == ["list_item_open", "paragraph_open"]:
                yield token.content
            yield from _plain_runs(_INLINE.parseInline(token.content, references)[0].children or ())


def _plain_runs(tokens: Sequence[Token]) -> Iterator[str]:
    def is_plain(token: Token) -> bool:
        # A backslash that escapes nothing is text, as in `@my\ notes.md`.
        return token.type == "text" or (
            token.type == "text_special" and token.content == token.markup
        )

    for plain, run in groupby(tokens, is_plain):
        if plain:
            yield "".join(token.content for token in run)


def _prose(file: File) -> list[str]:
    text = without_comments(text_of(file))
    return [line for _, line, language in markdown_lines(text) if language is None]


def _found(tree: Tree, path: str | None) -> str | None:
    """The real file or folder at a path. A symbolic link to a file stands for itself."""
    if path and path in tree and file_at(tree, path):
        return path
    real = real_path(tree, path) if path else None
    return real if real and under(tree, real) else None
