"""How one file of a tree leads to another: imports, Markdown links and symbolic links."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

from pinbench.sources import repository
from pinbench.sources.draft import File
from pinbench.spec import text as texts

Tree = Mapping[str, File]
"""A commit's files, by their paths in the repository."""

_MOST_LINKS = 40
_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*$")
_COMMENT = re.compile(r"^ {0,3}<!--.*?(?:(-->)|\Z)", re.DOTALL | re.MULTILINE)
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:[^\s\\]|\\ )+)")
_LINK = re.compile(r"\]\(\s*(?:<([^>\n]+)>|([^)\s]+))|^ {0,3}\[[^\]^][^\]]*\]:\s+(\S+)\s*$")


class Layered(Mapping[str, File]):
    """One tree over another. Unlike a merged copy, it reads no file until it is asked for."""

    def __init__(self, upper: Tree, lower: Tree) -> None:
        self.upper, self.lower = upper, lower
        self._paths = dict.fromkeys([*lower, *upper])

    def __getitem__(self, path: str) -> File:
        return (self.upper if path in self.upper else self.lower)[path]

    def __contains__(self, path: object) -> bool:
        return path in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def folders(self) -> set[str]:
        holders = {posixpath.dirname(path) for path in self._paths}
        return holders | {str(above) for each in holders for above in PurePosixPath(each).parents}


def text_of(file: File) -> str:
    """A file's text with LF line ends. A binary file or a link has none."""
    return "" if file.kind == "link" else texts.text_of(file.content) or ""


def is_link(tree: Tree, path: str) -> bool:
    """Of a repository's tree, this reads no file."""
    if isinstance(tree, Layered):
        return is_link(tree.upper if path in tree.upper else tree.lower, path)
    if isinstance(tree, repository.Tree):
        return path in tree and tree.entries[path][1] == "link"
    return path in tree and tree[path].kind == "link"


def beside(source: str, target: str) -> str | None:
    """The path that `target` means in the file `source`, unless it leaves the repository."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return None if path == ".." or path.startswith(("/", "../")) else path


def real_path(tree: Tree, path: str) -> str | None:
    """A path with its symbolic links followed. None if they loop or leave the repository."""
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
    """The file at a path, or the files of the folder there."""
    if isinstance(tree, Layered) and path not in tree and path not in tree.folders:
        return []
    folder = f"{path}/"
    return [path] if path in tree else sorted([p for p in tree if p.startswith(folder)])


def lines_of(text: str) -> Iterator[tuple[int, str, str | None]]:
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


def without_comments(text: str) -> str:
    """Less the HTML comments that stand on lines of their own, which Claude Code drops."""
    return _COMMENT.sub(lambda comment: comment[0] if not comment[1] else "", text)


def spans(line: str) -> list[str]:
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
    return [line for _, line, language in lines_of(text) if language is None]


def _found(tree: Tree, path: str | None) -> str | None:
    real = real_path(tree, path) if path else None
    return real if real and under(tree, real) else None
