"""What pinbench needs to know of an instance's patches, which it never applies."""

import codecs
import re
from collections.abc import Iterator, Mapping

from pinbench.sources.draft import File

_NAME = r'"(?:\\.|[^"\\])*"|[^\t\r\n]+'
_HUNK = re.compile(r"(?m)^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*\n")


def paths_in(diff: str) -> list[str]:
    """Every file that it adds, changes, renames or removes."""
    return sorted({path for paths, _ in _sections(diff) for path in paths})


def is_applied(diff: str, files: Mapping[str, File]) -> bool:
    """Whether all that it adds is there already, each piece between the lines around it."""
    found = []
    for paths, hunks in _sections(diff):
        content = files[paths[-1]].content if paths and paths[-1] in files else b""
        for lines in (hunk.split("\n") for hunk in hunks):
            if any(line.startswith("+") for line in lines):
                after = "\n".join(line[1:] for line in lines if line.startswith((" ", "+")))
                found.append(bool(content) and after.encode(errors="replace") in content)
    return bool(found) and all(found)


def _sections(diff: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each file's old and new paths, and its hunks."""
    for section in re.split(r"(?m)^(?=diff --git |--- .*\n\+\+\+ .*\n@@ )", diff):
        head, *hunks = _HUNK.split(section)
        sided = re.findall(rf"(?m)^(?:---|\+\+\+) ({_NAME})", head)
        # A binary or empty file is named only here.
        if same := re.match(r'diff --git ("?a/(.*)) "?b/\2\r?\n', head):
            sided.append(same[1])
        moved = re.findall(rf"(?m)^(?:rename from|rename to|copy to) ({_NAME})", head)
        paths = [_unquoted(name)[2:] for name in sided if name != "/dev/null"]
        yield [*map(_unquoted, moved), *paths], hunks


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    escaped = codecs.decode(name[1:-1].encode(errors="replace"), "unicode_escape", "replace")
    return escaped.encode("latin-1", "replace").decode(errors="replace")
