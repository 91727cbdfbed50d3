"""The changes that a session leaves in a project, from its edit tools and its shell commands.

A log has no final files, so a command counts only where its own words name the file.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pinbench.agents.logs import Edit, Patch
from pinbench.rules.activity import (
    Act,
    edited_by,
    folder_of,
    git_verb,
    is_in_project,
    may_write,
    operands,
)
from pinbench.rules.shell import Command
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.checks import Change

_NOT_PLAIN = re.compile(r"[$`*?{}|;\\\n]|/~|/\.git(?:/|$)")
_TYPISTS = frozenset({"cat", "echo", "printf"})
"""Programs whose redirected output is the agent's own text, and not a tool's report."""
_FORCED = re.compile(r"-[a-zA-Z]*f|--force")


class Changes(NamedTuple):
    """What became of the files that a session touched."""

    edits: dict[str, list[Edit]]
    """Each changed file's edits in order, without those that were undone."""
    former: set[str]
    """The new files that are gone, but were renamed or committed first."""


def changes_of(acts: Sequence[Act], by_tools: Iterable[Edit]) -> Changes:
    """Replay a session's calls, given the edits that its tools made."""
    edits = list(by_tools)
    files = _Files(acts, edits)
    steps: list[tuple[int, Edit | Act]] = [(edit.event, edit) for edit in edits]
    steps += [(act.line, act) for act in acts if not act.was_refused]
    for _, step in sorted(steps, key=lambda each: each[0]):
        if isinstance(step, Edit):
            files.add(step)
        else:
            files.follow(step)
    return Changes(files.edits, files.former - {*files.edits})


def net_change(edits: Sequence[Edit]) -> Change:
    """Return what became of a file, as a diff would call it."""
    if edits[-1].change == "deleted":
        return "deleted"
    return "added" if edits[0].change == "added" else "changed"


class _Files:
    """The project's files, while a session is replayed."""

    def __init__(self, acts: Sequence[Act], edits: Sequence[Edit]) -> None:
        self.edits: dict[str, list[Edit]] = {}
        self.former: set[str] = set()
        self._known: set[str] = set()
        """The files that the agent has read or written so far."""
        opened = [act.event.text for act in acts if act.event.action == "read"]
        self._suffixes = {*map(_suffix, [*opened, *(edit.path for edit in edits)])} - {""}
        """The kinds of file that it works on. Others may be output that git ignores."""
        self._saved = 0
        """The event of the last commit or stash."""
        self._now = 0

    def add(self, edit: Edit) -> None:
        earlier = self.edits.setdefault(edit.path, [])
        earlier.append(edit)
        if edit.change != "deleted":
            self._known.add(edit.path)
            return
        self._known.discard(edit.path)
        if earlier[0].change == "added":
            del self.edits[edit.path]
            if earlier[0].event <= self._saved:
                self.former.add(edit.path)

    def follow(self, act: Act) -> None:
        self._now = act.line
        if act.event.action == "read" and not act.failed and "pattern" not in act.event.details:
            self._known.update(_inside([act.event.text], WORKSPACE))
        for command in act.commands:
            if command.succeeded is not False and not command.may_be_skipped:
                self._run(command)

    def _run(self, command: Command) -> None:
        verb = git_verb(command)
        if verb and not is_in_project(command):
            return
        if verb in ("commit", "stash"):
            self._saved = self._now
        elif verb in ("checkout", "restore", "reset"):
            self._restore(command, verb)
        elif command.program in ("cat", "sed", "head", "nl") and not may_write(command):
            self._known.update(filter(_suffix, _inside(operands(command), folder_of(command))))
        elif may_write(command) and not {"--cached", "--dry-run"} & {*command.words}:
            words = _arguments(command)
            match verb or command.program:
                case "rm" | "unlink":
                    self._remove(command, words)
                case "mv" | "cp" if words:
                    self._move(command, words[:-1], words[-1])
                case _:
                    self._write(command)

    def _write(self, command: Command) -> None:
        for path in filter(_suffix, _inside(edited_by(command), folder_of(command))):
            self.add(Edit(path, "changed", [], self._now))
        typed = command.writes if command.program in _TYPISTS else []
        appends = command.appends
        if command.program == "tee" and command.given:
            typed, appends = operands(command), bool({"-a", "--append"} & {*command.words})
        lines = command.given.splitlines()
        for path in _inside(typed, folder_of(command)):
            # Text that replaces a file may repeat lines which were there already.
            is_new = not appends and path not in self._known
            patches = [Patch([f"+{line}" for line in lines])] if is_new or appends else []
            self.add(Edit(path, "added" if is_new else "changed", patches, self._now))

    def _remove(self, command: Command, words: Sequence[str]) -> None:
        is_forced = any(map(_FORCED.match, command.words[1:]))
        for path in _inside(words, folder_of(command)):
            if command.program == "git":
                files = _below(path, self._known) or [path]
            elif path.startswith(".") and not path.startswith(".github/"):
                # Tools keep their own state in hidden folders.
                files = _below(path, {*self._known} & {*self.edits})
            else:
                is_source = self._is_source(path) and not is_forced
                files = _below(path, self._known) or ([path] if is_source else [])
            for each in files:
                self.add(Edit(each, "deleted", [], self._now))

    def _move(self, command: Command, sources: Sequence[str], into: str) -> None:
        for source in sources:
            is_folder = into.endswith(("/", ".")) or sources[1:]
            if is_folder or (_suffix(source) and not _suffix(into) and into not in self._known):
                target = posixpath.join(into, posixpath.basename(source.rstrip("/")))
            else:
                target = into
            old, new = (next(_inside([each], folder_of(command)), "") for each in (source, target))
            is_source = command.program == "git" or self._is_source(target)
            for path in (old and _below(old, self._known)) or ([old] if is_source else []):
                if new:
                    self._arrive(new + path.removeprefix(old), self.edits.get(path, []))
                    self.former.update({path} & {*self.edits})
                if path and command.program != "cp":
                    self.add(Edit(path, "deleted", [], self._now))

    def _arrive(self, path: str, edits: Sequence[Edit]) -> None:
        """Put a moved or copied file in place, with the lines that the agent wrote in it."""
        self.add(Edit(path, "changed" if path in self._known else "added", [], self._now))
        self.edits[path] += [edit._replace(path=path, change="changed") for edit in edits]

    def _restore(self, command: Command, verb: str) -> None:
        """Drop the edits since the last commit that git takes back. It leaves a new file alone."""
        named = [word for word in _arguments(command) if word != "HEAD"]
        options = {word for word in command.words if word.startswith("-")}
        places = [*_inside(named, folder_of(command), root=True)]
        # A branch before the files gives them its own content.
        has_branch = verb == "checkout" and not any(
            word == "." or self._is_source(word) or _below(word.rstrip("/"), self.edits)
            for word in named[:1]
        )
        if verb == "reset":
            places = [""] if "--hard" in options else []
        elif has_branch or options - {"--", "-q", "-C", "--worktree"}:
            return
        for path in {each for place in places for each in _below(place, self.edits)}:
            edits = self.edits[path]
            if kept := [edit for edit in edits if edit.event <= self._saved]:
                self.edits[path] = kept
            elif edits[0].change != "added":
                del self.edits[path]

    def _is_source(self, path: str) -> bool:
        return _suffix(path) in self._suffixes


def _arguments(command: Command) -> list[str]:
    """Return a command's operands, which for git start after its subcommand."""
    words, verb = operands(command), git_verb(command)
    return words[words.index(verb) + 1 :] if verb in words else words


def _below(place: str, files: Iterable[str]) -> list[str]:
    """Return the files that a path names, itself or as their folder."""
    return sorted(each for each in files if not place or f"{each}/".startswith(f"{place}/"))


def _inside(words: Iterable[str], folder: str, *, root: bool = False) -> Iterator[str]:
    """Yield the path from the project's root of each word that plainly names a place in it."""
    for word in filter(None, words):
        whole = posixpath.join(folder, word)
        path = posixpath.normpath(whole)
        is_inside = path.startswith(f"{WORKSPACE}/") or (root and path == WORKSPACE)
        if is_inside and not _NOT_PLAIN.search(whole):
            yield path[len(WORKSPACE) + 1 :]


def _suffix(path: str) -> str:
    suffix = posixpath.splitext(path)[1]
    return suffix if suffix[1:].isalnum() else ""
