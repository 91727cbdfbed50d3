"""Finding files in a commit's tree through symbolic links, and what its Markdown refers to."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from pinbench.drafts import repository
from pinbench.drafts.draft import File, LazyFiles
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec import text as texts
from pinbench.spec.agent_text import front_matter, without_comments

Tree = Mapping[str, File]
"""A commit's files, by their paths in the repository."""

_MOST_LINKS = 40
_DEEPEST_LINKS = 8


class Layered(LazyFiles):
    """One tree laid over another. Unlike a merged copy, it reads a file only when asked for it."""

    def __init__(self, upper: Tree, lower: Tree, hidden: Collection[str] = ()) -> None:
        """Lay `upper` over `lower`, leaving out the `hidden` files of `lower`."""
        self.upper, self.lower = upper, lower
        paths = dict.fromkeys([*(path for path in lower if path not in hidden), *upper])
        super().__init__(paths, lambda path: (upper if path in upper else lower)[path])

    @cached_property
    def folders(self) -> set[str]:
        holders = {posixpath.dirname(path) for path in self}
        return holders | {str(above) for each in holders for above in PurePosixPath(each).parents}


def text_of(file: File) -> str:
    """Return a file's text with LF line ends, or "" for a binary file or a link."""
    return "" if file.kind == "link" else texts.text_of(file.content) or ""


def is_link(tree: Tree, path: str) -> bool:
    """Whether a path is a symbolic link. This reads no file's content from a repository."""
    if isinstance(tree, Layered):
        return path in tree and is_link(tree.upper if path in tree.upper else tree.lower, path)
    if isinstance(tree, repository.Tree):
        return path in tree and tree.entries[path][1] == "link"
    return path in tree and tree[path].kind == "link"


def beside(source: str, target: str) -> str | None:
    """Resolve `target` relative to the file `source`. Return None if it leaves the repository."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return None if path == ".." or path.startswith(("/", "../")) else path


def real_path(tree: Tree, path: str) -> str | None:
    """Follow the symbolic links in a path. Return None if they loop or leave the repository."""
    for _ in range(_MOST_LINKS):
        names = path.split("/")
        for depth in range(1, len(names) + 1):
            link = "/".join(names[:depth])
            if is_link(tree, link):
                target = beside(link, tree[link].content.decode("utf-8", "replace"))
                if target is None:
                    return None
                path = posixpath.normpath(posixpath.join(target, *names[depth:]))
                break
        else:
            return path
    return None


def under(tree: Tree, path: str) -> list[str]:
    """List the file at a path, or all the files in the folder at that path."""
    if isinstance(tree, Layered) and path not in tree and path not in tree.folders:
        return []
    folder = f"{path}/"
    return [path] if path in tree else sorted([p for p in tree if p.startswith(folder)])


def file_at(tree: Tree, path: str) -> str | None:
    """Return the file that a path leads to through any symbolic links, if there is one."""
    real = real_path(tree, path)
    return real if real is not None and real in tree else None


def seen_under(tree: Tree, folder: str, depth: int = 0) -> dict[str, str]:
    """Map each path in a folder to its real file, following symbolic links to files and folders."""
    real = real_path(tree, folder)
    found: dict[str, str] = {}
    for path in under(tree, real) if real and depth < _DEEPEST_LINKS else ():
        seen = folder + path[len(real or "") :]
        found |= seen_under(tree, seen, depth + 1) if is_link(tree, path) else {seen: path}
    return found


def link_to(tree: Tree, path: str, target: str) -> tuple[str, File]:
    """Make a symbolic link from `path` to `target`. Return the link's real path, and its file."""
    link = posixpath.join(real_path(tree, posixpath.dirname(path)) or "", posixpath.basename(path))
    relative = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(link)}")
    return link, File(relative.encode(), "link")


def within(path: str, places: Collection[str]) -> bool:
    """Whether a path is one of the places, or lies in one."""
    return any(path == place or path.startswith(f"{place}/") for place in places)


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
    """Yield each line's number, its text, and its code block's language (None outside a block)."""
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
    """Return the text of each inline code span in a line of Markdown."""
    return [match[2].strip() for match in _SPAN.finditer(line)]


@lru_cache(maxsize=4096)
def imports_in(text: str) -> tuple[str, ...]:
    """Return the paths that a Markdown text imports with `@path`, as Claude Code reads it."""
    if "@" not in text:
        return ()
    written = (name for run in _runs(front_matter(text)[1]) for name in _IMPORT.findall(run))
    names = (name.partition("#")[0].replace("\\ ", " ").rstrip(".,;:!?)]}") for name in written)
    return tuple(dict.fromkeys(filter(_IMPORTABLE.match, names)))


def only_imports(text: str) -> bool:
    """Whether a text says nothing besides its imports."""
    return all(re.fullmatch(r"[-*+]|[*_]*@\S+", word) for word in text.replace("\\ ", "").split())


def links_in(line: str) -> list[str]:
    """Return the targets of a line's Markdown links, except those to the web or within the page."""
    found = ("".join(groups) for groups in _LINK.findall(_SPAN.sub(" ", line)))
    targets = (unquote(re.split(r"[#?]", target)[0]) for target in found)
    return [t for t in targets if t and not re.match(r"[A-Za-z][\w+.-]*:|//", t)]


def import_path(source: str, name: str) -> str | None:
    """Resolve the import `@name` in the file `source`. Return None if it leaves the repository."""
    if name.startswith(f"{WORKSPACE}/"):
        return beside("", name.removeprefix(f"{WORKSPACE}/"))
    return beside(source, name)


def mentioned(tree: Tree, path: str) -> list[str]:
    """Return the files that a file names with `@path`, relative to itself or else to the root.

    An instruction file's imports start at its folder, and a skill's or a command's at the root.
    """
    found = []
    for name in imports_in(text_of(tree[path])):
        places = (_found(tree, import_path(path, name)), _found(tree, import_path("", name)))
        found += [place for place in places if place and place in tree][:1]
    return list(dict.fromkeys(found))


def linked(tree: Tree, path: str) -> list[str]:
    """Return the files and folders that a Markdown file links to, from itself or from the root."""
    lines = markdown_lines(without_comments(text_of(tree[path])))
    prose, reached = (line for _, line, language in lines if language is None), []
    for target in (target for line in prose for target in links_in(line)):
        places = (_found(tree, beside(path, target)), _found(tree, beside("", target.lstrip("/"))))
        reached += [place for place in places if place][:1]
    return list(dict.fromkeys(reached))


def _runs(text: str) -> Iterator[str]:
    """Yield the pieces of a Markdown text in which Claude Code looks for imports."""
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


def _found(tree: Tree, path: str | None) -> str | None:
    """Return `path` if it is a file or a link to one, or else the real folder that it names."""
    if path and path in tree and file_at(tree, path):
        return path
    real = real_path(tree, path) if path else None
    return real if real and under(tree, real) else None
