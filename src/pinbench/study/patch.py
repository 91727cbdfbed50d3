"""The patch that takes a candidate's parts out of the user's repository, and changes nothing else.

`init` may have rewritten, moved or added the arm's files. So each part is looked for in the
repository's own bytes, and no file of the arm is copied.
"""

import codecs
import json
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption, FileMode

from pinbench.agents.registry import agent_for, repo_agents
from pinbench.drafts.draft import File, files_of
from pinbench.drafts.repository import Repository
from pinbench.errors import RefusedError, some
from pinbench.harness.arms import MOVED
from pinbench.harness.inventory_file import read_ledger
from pinbench.harness.trees import Tree, file_at, text_of
from pinbench.spec.ablation import without
from pinbench.spec.arm import HarnessPart, named_hooks
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.read_arms import file_of, paths_of, source_of
from pinbench.spec.text import as_object, decoded

_BOM = "\ufeff"
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MODES = {"executable": FileMode.BLOB_EXECUTABLE, "link": FileMode.LINK}


@dataclass(frozen=True)
class Patch:
    """A patch in git's format, and what its user must know."""

    content: bytes
    files: list[str]
    revision: str | None
    """The commit that it applies to. None if it was made from the arm's own files."""
    notes: list[str]


def patch_for(campaign: Campaign, arm: Arm, names: Collection[str], path: Path | None) -> Patch:
    """Return the patch that removes these parts. `path` is the repository, if the user named it."""
    agent = campaign.spec.agent
    manual = agent.manual_name or agent_for(agent).manual_name
    tree, revision = _original(campaign.workspace, arm, manual, path)
    edits = _Edits(tree, revision)
    parts = [part for part in arm.spec.parts if part.name in names]
    edits.remove_text(arm, [part for part in parts if part.section], manual)
    for part in parts:
        if part.hook:
            edits.remove_hook(arm, part)
        elif part.mcp:
            edits.remove_server(part.mcp, agent.kind)
    edits.remove_files(arm, [path for part in parts for path in paths_of(arm, part)])
    changed = edits.changed()
    notes = [*edits.notes, *_still_named(arm, tree, changed)]
    return Patch(_diff(tree, changed), sorted(changed), revision, notes)


def _original(workspace: Path, arm: Arm, manual: str, path: Path | None) -> tuple[Tree, str | None]:
    """Return the files that the patch is for, and their commit if they are a repository's."""
    ledger = read_ledger(workspace)
    commit = ledger.revision if arm.name in ledger.arms else None
    if commit and path is None:
        path = workspace / ledger.repository if ledger.repository else None
        if path is None or not path.is_dir():
            raise RefusedError(
                "The patch is made from your repository, and this workspace does not know where "
                "that is now. Name it with --repo."
            )
    if path is None:
        files = files_of(arm.overlay) if arm.overlay else {}
        if arm.spec.manual and arm.manual is not None:
            written = file_at(own := files_of(arm.files), arm.spec.manual)
            files[manual] = own[written] if written else File(arm.manual.encode())
        return files, None
    repository = Repository(path)
    if commit and not repository.has(commit):
        raise RefusedError(
            f"The harness is from the commit {commit[:9]}, which {repository.path} lacks. "
            "Fetch it there, or name another clone with --repo."
        )
    return repository.tree(commit or repository.head), commit or repository.head


class _Edits:
    """Collects the removal of parts from a tree."""

    def __init__(self, tree: Tree, revision: str | None) -> None:
        self.notes: list[str] = []
        self._tree, self._revision = tree, revision
        self._texts: dict[str, str] = {}
        self._deleted: set[str] = set()

    def changed(self) -> dict[str, File | None]:
        """Return each file that differs from the tree's. None stands for a deleted one."""
        files = {
            path: self._tree[path]._replace(content=text.encode(*_codec(self._tree[path])))
            for path, text in self._texts.items()
        }
        edited = {path: file for path, file in files.items() if file != self._tree[path]}
        return {**edited, **dict.fromkeys(self._deleted)}

    def remove_text(self, arm: Arm, parts: Sequence[HarnessPart], manual: str) -> None:
        """Make the very changes by which the candidate's instruction files differ."""
        candidate = without(arm, arm.name, [part.name for part in parts])
        for own, part in {file_of(arm, part): part for part in parts}.items():
            before, path = _keys(source_of(arm, part) or ""), self._find(own or manual)
            after = (candidate.rewritten[own] if own else candidate.manual) or ""
            places, changes = _places(before, _keys(self._text(path))), dict[int, str]()
            for number, new in _changes(before, after):
                if "\ufffd" in new or (number not in places and (new or before[number].strip())):
                    raise self._differs(path)
                changes |= {places[number]: new} if number in places else {}
            self._replace_lines(path, changes)

    def remove_files(self, arm: Arm, paths: Collection[str]) -> None:
        files = files_of(arm.overlay) if arm.overlay and paths else {}
        for path in sorted({path for path in paths if files[path].kind != "empty-folder"}):
            if path in self._tree:
                if text_of(self._tree[path]) != text_of(files[path]):
                    raise self._differs(path)
                self._deleted.add(path)
            elif path.startswith(f"{MOVED}/"):
                self._remove_moved(path, files)
            elif files[path].kind != "link":
                # Links are the only other files that `init` adds.
                raise self._differs(path)

    def _remove_moved(self, moved: str, files: Tree) -> None:
        """Delete a section that the arm has in a file of its own, from where it came."""
        section = _keys(text_of(files[moved]))
        for path in (p for p in files if p in self._tree and f"{moved})" in text_of(files[p])):
            lines = _keys(self._text(path))
            for start in range(len(lines)):
                if lines[start : start + len(section)] == section:
                    gone = range(start, start + len(section))
                    return self._replace_lines(path, dict.fromkeys(gone, ""))
        raise self._differs(moved)

    def remove_hook(self, arm: Arm, part: HarnessPart) -> None:
        """Delete a hook by its content, since the arm may number it otherwise."""
        path, key = self._find(file_of(arm, part) or ""), part.hook or ""
        event = key.partition("/")[0]
        for entry in named_hooks(source_of(arm, part) or "")[key]:
            try:
                if entry not in named_hooks(text_of(self._tree[path])).get(event, []):
                    raise self._differs(path)
            except ValueError:
                raise self._differs(path) from None
            text = self._text(path)
            # Another part may have taken it already, with all of its event.
            if entry in (entries := named_hooks(text).get(event, [])):
                within = [entries.index(entry)] if entries[1:] else []
                self._texts[path] = _without_member(text, ["hooks", event, *within])

    def remove_server(self, name: str, kind: str) -> None:
        agent = repo_agents().get(kind) or repo_agents()["claude-code"]
        if path := file_at(self._tree, agent.servers):
            with suppress(ValueError, LookupError):
                text = self._text(path)
                if path.endswith(".toml"):
                    edited = _without_tables(text, name)
                else:
                    edited = _without_member(text, [agent.servers_key, name])
                before, after = (
                    as_object(agent.read_servers(each.removeprefix(_BOM))[0])
                    for each in (text, edited)
                )
                before.pop(name)
                if after == before:
                    self._texts[path] = edited
                    return
        self.notes.append(f"The patch cannot remove the MCP server {name}. Remove it by hand.")

    def _find(self, path: str) -> str:
        if found := file_at(self._tree, path):
            return found
        raise self._differs(path)

    def _text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = self._tree[path].content.decode(*_codec(self._tree[path]))
        return self._texts[path]

    def _replace_lines(self, path: str, changes: Mapping[int, str]) -> None:
        """Replace lines by their numbers. A new text gets the file's own line ends."""
        text = self._text(path)
        mark, end = _BOM if text.startswith(_BOM) else "", "\r\n" if "\r\n" in text else "\n"
        lines = _LINE.findall(text.removeprefix(mark))
        for number, new in changes.items():
            lines[number] = re.sub(r"\r\n?|\n", end, new)
        self._texts[path] = mark + "".join(lines)

    def _differs(self, path: str) -> RefusedError:
        where = f"the commit {self._revision[:9]}" if self._revision else "the arm's files"
        return RefusedError(
            f"No patch can be made: {path} in {where} does not hold what the runs had. "
            "Name the repository that the arm is from with --repo, or delete the parts by hand."
        )


def _codec(file: File) -> tuple[str, str]:
    """Return the encoding and the error handler with which a file's bytes survive decoding."""
    wide = _ENCODINGS.get(file.content[:2])
    return (wide, "surrogatepass") if wide else ("utf-8", "surrogateescape")


def _keys(text: str) -> list[str]:
    """Return a text's lines in a form that does not depend on its encoding or its line ends."""
    lines = _LINE.findall(text.removeprefix(_BOM))
    return [re.sub("[\ud800-\udfff\ufffd\r\n]", "", line) for line in lines]


def _places(lines: Sequence[str], original: Sequence[str]) -> dict[int, int]:
    """Return where each line of an arm's file is in the original, if it is there."""
    blocks = SequenceMatcher(None, lines, original, autojunk=False).get_matching_blocks()
    places = {mine + n: theirs + n for mine, theirs, size in blocks for n in range(size)}
    for number, line in enumerate(lines):
        # Blank lines are all alike, and each belongs to the text above it.
        below = places.get(number - 1, len(original)) + 1
        if not line and original[below : below + 1] == [line]:
            places[number] = below
    return places


def _changes(before: Sequence[str], text: str) -> list[tuple[int, str]]:
    """Return the number of each line that `text` does not keep, with what it has in its place."""
    after, gone, kept = _keys(text), [], 0
    for number, line in enumerate(before):
        if after[kept : kept + 1] == [line]:
            kept += 1
        else:
            gone.append((number, ""))
    if kept == len(after):
        return gone
    # A part that is one sentence of a paragraph leaves a piece of a line.
    lines, changes = _LINE.findall(text.removeprefix(_BOM)), dict[int, str]()
    for kind, start, end, first, last in SequenceMatcher(None, before, after, False).get_opcodes():
        if kind == "insert":
            # No line is replaced, so the neighbour is written again with the new ones.
            start, first, last = (start - 1, first - 1, last) if start else (0, 0, last + 1)
        if kind != "equal":
            changes |= dict.fromkeys(range(start, end), "") | {start: "".join(lines[first:last])}
    return list(changes.items())


class _Member(NamedTuple):
    """An entry of a JSON object or list: its key or index, and its offsets in the text."""

    key: str | int
    start: int
    value: int
    end: int


def _members(text: str, opening: int) -> list[_Member]:
    def past(separators: str, at: int) -> int:
        return len(text) - len(text[at:].lstrip(f"{separators} \t\r\n"))

    read, found = json.JSONDecoder().raw_decode, list[_Member]()
    start = past("", opening + 1)
    while text[start] not in "]}":
        key, colon = read(text, start) if text[opening] == "{" else (len(found), start)
        value = past(":", colon)
        found.append(_Member(key, start, value, read(text, value)[1]))
        start = past(",", found[-1].end)
    return found


def _without_member(text: str, keys: Sequence[str | int]) -> str:
    """Delete one entry of a JSON text with its comma, and keep every other byte."""
    opening = text.index("{")
    for key in keys[:-1]:
        opening = {each.key: each.value for each in _members(text, opening)}[key]
    # Of a repeated key the last one counts, and an earlier one would take its place.
    while keys[-1] in (names := [each.key for each in _members(text, opening)]):
        members, at = _members(text, opening), names.index(keys[-1])
        if members[at + 1 :]:
            start, end = members[at].start, members[at + 1].start
        elif at:
            start, end = members[at - 1].end, members[at].end
        else:
            start, end = opening + 1, len(text) - len(text[members[at].end :].lstrip())
        text = text[:start] + text[end:]
        if isinstance(keys[-1], int):
            break
    return text


def _without_tables(text: str, server: str) -> str:
    """Delete a server's tables from a TOML text. Comments above the next table stay."""
    header = rf"""[ \t]*\[[ \t]*mcp_servers\.["']?{re.escape(server)}["']?[ \t]*[].]"""
    body = r"(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s#[].*\n?)*"
    return re.sub(rf"(?m)^{header}.*\n?{body}(?:[ \t]*\r?\n)*", "", text)


def _still_named(arm: Arm, tree: Tree, changed: Mapping[str, File | None]) -> Iterator[str]:
    """Yield a note for each file of the harness that names one which the patch deletes."""
    deleted = sorted(path for path, file in changed.items() if file is None)
    for path in arm.overlay.entries if arm.overlay and deleted else ():
        file = changed.get(path, tree.get(path))
        if file and (named := [each for each in deleted if each in decoded(file.content)]):
            yield f"{path} still names {some(named)}, which the patch deletes."


def _diff(tree: Tree, changed: Mapping[str, File | None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        git = pygit2.init_repository(folder, bare=True)
        # The user's own settings could change the prefixes that `git apply` expects.
        git.config["diff.noprefix"] = git.config["diff.mnemonicprefix"] = False

        def stored(files: Mapping[str, File | None]) -> pygit2.Tree:
            index = pygit2.Index()
            for path, file in files.items():
                if file:
                    mode = _MODES.get(file.kind, FileMode.BLOB)
                    index.add(pygit2.IndexEntry(path, git.create_blob(file.content), mode))
            return git[index.write_tree(git)].peel(pygit2.Tree)

        before = stored({path: tree[path] for path in changed})
        diff = before.diff_to_tree(stored(changed), DiffOption.SHOW_BINARY)
        return b"".join(each.data for each in diff if each)
