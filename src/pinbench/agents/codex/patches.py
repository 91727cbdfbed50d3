"""Reading the changes to files that Codex logs: as the model asked for them, or as it made them."""

import posixpath
import re

from pinbench.agents.logs import FileChange, Patch
from pinbench.spec.checks import Change
from pinbench.spec.text import as_object, as_text

_CHANGES: dict[str, Change] = {"add": "added", "update": "changed", "delete": "deleted"}
_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)
_HUNK = re.compile(r"@@(?: -\d+(?:,\d+)? \+(\d{1,9}))?")
_IN_SHELL = re.compile(
    r"""(?:\bcd ['"]?([^\s'";&]+)['"]? *&& *|^ *|[;&|] *)apply_?patch\b[^*]{0,40}"""
    r"(?=\*\*\* Begin Patch)",
    re.MULTILINE,
)


def in_patch(text: str, folder: str = "") -> list[FileChange]:
    """Return the changes in the input of `apply_patch`."""
    parts = _FILE.split(text.partition("\n*** End Patch")[0])
    changes = []
    for verb, path, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        paths = [posixpath.join(folder, each.strip()) for each in (path, *_MOVE.findall(body))]
        changes += _changes(paths[0], paths[-1], _CHANGES[verb.lower()], body)
    return changes


def in_command(command: str) -> list[FileChange]:
    """Return the changes of each `apply_patch` that a shell command runs."""
    if "*** Begin Patch" not in command:
        return []
    runs = _IN_SHELL.finditer(command)
    return [change for run in runs for change in in_patch(command[run.end() :], run[1] or "")]


def in_event(changes: object) -> list[FileChange]:
    """Return the changes that Codex reports having made, whose hunks have line numbers."""
    found = []
    for path, each in as_object(changes).items():
        made = as_object(each)
        change = _CHANGES.get(as_text(made.get("type")), "changed")
        sign = "+" if change == "added" else "-"
        whole = "\n".join(sign + line for line in as_text(made.get("content")).splitlines())
        diff = as_text(made.get("unified_diff")) or whole
        found += _changes(path, as_text(made.get("move_path")) or path, change, diff)
    return found


def _changes(path: str, moved_to: str, change: Change, diff: str) -> list[FileChange]:
    hunks: list[tuple[list[str], int]] = [([], 1)]
    for line in diff.replace("\r\n", "\n").strip("\n").split("\n"):
        if header := _HUNK.match(line):
            hunks.append(([], int(header[1] or 1) or 1))
        elif line[:1] in "+- ":
            hunks[-1][0].append(line or " ")
    patches = [Patch(lines, start) for lines, start in hunks if "".join(lines).strip()]
    left = [] if moved_to == path else [FileChange(path, "deleted")]
    return [*left, FileChange(moved_to, change, patches)]
