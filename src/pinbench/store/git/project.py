"""Writing the parts of a project's `.git` folder. It must hold no link outside `hooks`."""

import hashlib
import os
import re
import struct
from collections.abc import Collection, Mapping
from pathlib import Path

from pinbench.spec.activity import activity
from pinbench.spec.arm import GitIdentity
from pinbench.store.files import write_new
from pinbench.store.git.database import Database
from pinbench.store.git.folders import is_folder, remove
from pinbench.store.git.objects import FOLDER, Entry, Stream, identify
from pinbench.store.git.packs import PackWriter

_NEUTRAL = GitIdentity(name="Developer", email="developer@example.invalid")
_SIGNATURE = f"{_NEUTRAL.name} <{_NEUTRAL.email}> 1767225600 +0000"

# A collection in the background could be cut off by the end of a step.
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tbare = false
\tlogallrefupdates = true
[gc]
\tautodetach = false
[maintenance]
\tautodetach = false
"""

# The commit holds the files' own bytes, so any conversion would show up as a change.
_NO_CONVERSION = b"* -text -filter -ident -working-tree-encoding"


def write(git: Path, name: str, content: bytes) -> None:
    try:
        write_new(f"{git}/{name}", content)
    except FileExistsError:
        remove(git / name)
        write_new(f"{git}/{name}", content)


def write_config(
    git: Path, identity: GitIdentity | None, existing: bytes = b"", settings: Collection[str] = ()
) -> None:
    """Write a new config, or add to an existing one whichever of name and address it lacks."""
    identity = identity or _NEUTRAL
    lines = [
        f"\t{key} = {_quoted(value)}\n"
        for key, value in (("name", identity.name), ("email", identity.email))
        if f"user.{key}" not in settings
    ]
    if lines:
        start = existing + b"\n" if existing else _CONFIG.encode()
        write(git, "config", start + "".join(["[user]\n", *lines]).encode())


def write_commit(
    git: Path, database: Database, tree: str, message: str, parent: str | None = None
) -> str:
    """Add a commit and all its objects as one pack, the same bytes every time. Gives its id."""
    lines = [f"tree {tree}", *([f"parent {parent}"] if parent else [])]
    lines += [f"author {_SIGNATURE}", f"committer {_SIGNATURE}", "", message, ""]
    content = "\n".join(lines).encode()
    commit = identify("commit", content)
    kinds = {tree: "tree"}
    for _, (mode, object_id) in database.walk(tree):
        kinds[object_id] = "tree" if mode == FOLDER else "blob"

    partial = git / "objects/pack/tmp_pack"
    write(git, "objects/pack/tmp_pack", b"")
    packed = database.in_bulk(kinds)
    with (
        partial.open("r+b", buffering=2**16) as file,
        activity("Making the project's commit", len(kinds)) as counter,
    ):
        writer = PackWriter(file)
        writer.add(commit, Stream.of("commit", content))
        for object_id, kind in kinds.items():
            if entry := packed(object_id, kind):
                writer.copy(object_id, entry)
            else:
                writer.add(object_id, database.open(object_id, kind))
            counter.done += 1
        name, index = writer.finish()
    partial.replace(partial.with_name(f"{name}.pack"))
    write(git, f"objects/pack/{name}.idx", index)
    return commit


def write_clean_status(git: Path, database: Database, tree: str) -> None:
    """Make `git status` find nothing, given that HEAD and the workspace both hold the tree."""
    entries = dict(database.walk(tree))
    files = {path: entry for path, entry in entries.items() if entry[0] != FOLDER}
    write(git, "index", _index(files))
    remove(git / "index.lock")
    if any(path.rpartition("/")[2] == ".gitattributes" for path in files):
        _add_lines(git, "info/attributes", [_NO_CONVERSION])
    _add_lines(git, "info/exclude", _left_out(git.parent, entries))


def _index(files: Mapping[str, Entry]) -> bytes:
    # Times, sizes and owners stay zero, as after `git read-tree`: inside a sandbox they would not
    # match anyway, and without them equal trees give equal bytes.
    rows = [struct.pack(">4sII", b"DIRC", 2, len(files))]
    for path, (mode, blob) in sorted((os.fsencode(path), entry) for path, entry in files.items()):
        row = struct.pack(">24xI12x20sH", mode, bytes.fromhex(blob), min(len(path), 0xFFF)) + path
        rows.append(row + bytes(8 - len(row) % 8))
    content = b"".join(rows)
    return content + hashlib.sha1(content).digest()


def _left_out(workspace: Path, entries: Mapping[str, Entry]) -> list[bytes]:
    """Patterns for what the workspace holds beyond the tree, such as `node_modules`."""
    patterns, pending = [], [""]
    while pending:
        prefix = pending.pop()
        try:
            names = os.listdir(workspace / prefix)
            folders = {
                name
                for name in names
                if entries.get(prefix + name, (0,))[0] == FOLDER
                and is_folder(workspace / prefix / name)
            }
        except OSError:
            # Too deep or closed to us, and so to git too.
            continue
        pending += [f"{prefix}{name}/" for name in folders]
        for name in names:
            if name != ".git" and prefix + name not in entries:
                escaped = re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(prefix + name))
                patterns.append(b"/" + re.sub(rb"[\r\n]", b"?", escaped))
    return sorted(patterns)


def _add_lines(git: Path, name: str, lines: list[bytes]) -> None:
    existing = (git / name).read_bytes().splitlines() if (git / name).is_file() else []
    present = set(existing)
    if missing := [line for line in lines if line not in present]:
        write(git, name, b"".join(line + b"\n" for line in existing + missing))


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
