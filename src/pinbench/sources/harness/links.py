"""How one file of a tree leads to another: imports, Markdown links and symbolic links."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from pinbench.sources.draft import File

Tree = Mapping[str, File]
"""A commit's files, by their paths in the repository."""

_MOST_LINKS = 40
_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*$")
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.+?)(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:[^\s\\]|\\ )+)")
_LINK = re.compile(r"\]\(\s*(?:<([^>\n]+)>|([^)\s]+))|^ {0,3}\[[^\]^][^\]]*\]:\s+(\S+)\s*$")


def text_of(file: File) -> str:
    """A file's text with LF line ends. A binary file or a link has none."""
    if file.kind == "link":
        return ""
    if file.content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return file.content.decode("utf-16", "replace").replace("\r\n", "\n")
    if b"\0" in file.content:
        return ""
    return file.content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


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
            if link in tree and tree[link].kind == "link":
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
    return [path] if path in tree else sorted(p for p in tree if p.startswith(f"{path}/"))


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


def spans(line: str) -> list[str]:
    """What a line of prose sets as code."""
    return [match[2].strip() for match in _SPAN.finditer(line)]


def imports_in(line: str) -> list[str]:
    """What a line of prose may import with `@path`. Claude Code skips what is set as code."""
    found = (name.replace("\\ ", " ") for name in _IMPORT.findall(_SPAN.sub(" ", line)))
    return [name for name in (name.partition("#")[0] for name in found) if name]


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
    return [line for _, line, language in lines_of(text_of(file)) if language is None]


def _found(tree: Tree, path: str | None) -> str | None:
    real = real_path(tree, path) if path else None
    return real if real and under(tree, real) else None
