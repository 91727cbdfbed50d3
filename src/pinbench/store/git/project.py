"""Reading and writing the `.git` folder of the project that an agent works in.

What an agent or a set-up wrote there is untrusted, so only regular files are read. libgit2 sees
nothing but copies of packs and of a config without includes, so links, alternates, hooks, grafts
and replacements have no effect. A folder that is written to must hold no link outside `hooks`.
"""

import hashlib
import os
import re
import stat
import struct
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pygit2

from pinbench.spec.arm import GitIdentity
from pinbench.spec.folder import activity
from pinbench.store.git.folders import remove
from pinbench.store.git.objects import (
    EXECUTABLE,
    FILE,
    FOLDER,
    OBJECT_ID,
    Database,
    Entry,
    PackReader,
    PackWriter,
    Stream,
    libgit2_errors,
    parse_loose,
    read_chunks,
)

Files = Mapping[str, Callable[[], Iterable[bytes]]]
"""The regular files in a `.git` folder: each one's path, and a way to read it."""

_MOST_COMMITS = 20_000
_LARGEST_RECORD = 16 * 2**20
_DEEPEST = 64
_PACK = re.compile(r"objects/pack/[^/]+\.pack")
_REF = re.compile(r"refs(/(?!\.)[^\x00-\x20\x7f~^:?*\[\\/]+(?<!\.lock))+")


def files_on_disk(git: Path) -> tuple[Files, list[str]]:
    """Return a folder's regular files and its links' paths. Raise ValueError if it is too deep."""
    files, links, pending = {}, [], [""]
    while pending:
        prefix = pending.pop()
        if prefix.count("/") > _DEEPEST:
            raise ValueError("it is nested too deeply")
        for name in os.listdir(git / prefix):
            path = git / prefix / name
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                pending.append(f"{prefix}{name}/")
            elif stat.S_ISREG(mode):
                files[prefix + name] = partial(_read_file, path)
            elif stat.S_ISLNK(mode):
                links.append(prefix + name)
    return files, links


def files_in_tree(database: Database, tree: str) -> Files:
    return {
        path: partial(_read_blob, database, blob)
        for path, (mode, blob) in database.walk(tree)
        if mode in (FILE, EXECUTABLE)
    }


@dataclass(frozen=True)
class Commit:
    tree: str
    parents: tuple[str, ...]
    time: int
    message: bytes


class UntrustedRepository:
    """Reads the refs, commits and settings of an agent's `.git`. Invalid data raises ValueError."""

    def __init__(self, files: Files, scratch: Path) -> None:
        self._files = files
        self._scratch = scratch

    @cached_property
    def head(self) -> str:
        """The name of the current branch's ref, or a commit's id if there is no current branch."""
        head = os.fsdecode(self.content("HEAD")).strip()
        branch = head.removeprefix("ref:").strip()
        if not (_REF.fullmatch(branch) if head.startswith("ref:") else OBJECT_ID.fullmatch(head)):
            raise ValueError("HEAD names neither a branch nor a commit")
        return branch

    @cached_property
    def refs(self) -> dict[str, str]:
        """The object id of each ref, including `HEAD` if it is detached."""
        refs = {} if self.head.startswith("refs/") else {"HEAD": self.head}
        for line in self.content("packed-refs").splitlines():
            target, _, name = os.fsdecode(line).partition(" ")
            if _REF.fullmatch(name):
                refs[name] = target
        for name in filter(_REF.fullmatch, self._files):
            refs[name] = os.fsdecode(self.content(name)).strip()
        return {name: target for name, target in refs.items() if OBJECT_ID.fullmatch(target)}

    def settings(self) -> set[str]:
        """Return the names of the settings in the config file, ignoring included files."""
        copy = self._scratch / "config"
        copy.write_bytes(re.sub(rb"(?i)include", b"ignored", self.content("config")))
        with libgit2_errors():
            return {entry.name for entry in pygit2.Config(str(copy))}

    def content(self, name: str) -> bytes:
        """Return the content of a small file in `.git`, or empty bytes if it is absent."""
        return _gather(self._files[name]()) if name in self._files else b""

    def read(self, object_id: str) -> tuple[str, bytes]:
        """Return the kind and the content of a small git object."""
        if loose := self._files.get(f"objects/{object_id[:2]}/{object_id[2:]}"):
            stream = parse_loose(loose())
        else:
            stream = self._packs.open(object_id, _LARGEST_RECORD)
        return stream.kind, _gather(stream.checked(object_id).chunks)

    def commit(self, object_id: str, longest_message: int = 0) -> tuple[str, Commit]:
        """Return the id and the content of the commit that an id names, following any tags."""
        kind, content = self.read(object_id)
        while kind == "tag" and (target := re.match(rb"object ([0-9a-f]{40})\n", content)):
            object_id = target[1].decode()
            kind, content = self.read(object_id)
        header, _, message = content.partition(b"\n\n")
        tree = re.match(rb"tree ([0-9a-f]{40})\n", header)
        if kind != "commit" or not tree:
            raise ValueError(f"{object_id} is not a commit")
        parents = re.findall(rb"(?m)^parent ([0-9a-f]{40})$", header)
        time = re.search(rb"(?m)^committer [^>\n]*> (\d{1,18})", header)
        return object_id, Commit(
            tree[1].decode(),
            tuple(parent.decode() for parent in parents),
            int(time[1]) if time else 0,
            message[:longest_message],
        )

    def commits(self, known: Collection[str] = (), longest_message: int = 0) -> dict[str, Commit]:
        """Return the readable commits reachable from the refs, stopping at those in `known`."""
        found: dict[str, Commit] = {}
        pending, tried = sorted(self.refs.values()), set(known)
        for _ in range(_MOST_COMMITS):
            while pending and pending[-1] in tried:
                pending.pop()
            if not pending:
                break
            tried.add(target := pending.pop())
            with suppress(ValueError):
                object_id, commit = self.commit(target, longest_message)
                if object_id not in known:
                    found[object_id] = commit
                    pending += commit.parents
        return found

    def unpack(self, pack: str, largest: int) -> Iterator[Stream]:
        """Yield every object in one pack file."""
        count = int.from_bytes(next(iter(self._files[pack]()), b"")[8:12])
        reader = self._copy_packs([pack])
        object_ids = set(reader)
        if len(object_ids) != count:
            raise ValueError("the pack's index does not list all its objects")
        for object_id in object_ids:
            yield reader.open(object_id, largest).checked(object_id)

    @cached_property
    def _packs(self) -> PackReader:
        return self._copy_packs(filter(_PACK.fullmatch, self._files))

    def _copy_packs(self, packs: Iterable[str]) -> PackReader:
        objects = Path(tempfile.mkdtemp(dir=self._scratch))
        (objects / "pack").mkdir()
        for number, pack in enumerate(packs):
            if (index := pack.removesuffix(".pack") + ".idx") in self._files:
                for name, suffix in ((pack, "pack"), (index, "idx")):
                    with (objects / "pack" / f"pack-{number}.{suffix}").open("wb") as copy:
                        copy.writelines(self._files[name]())
        return PackReader(objects)


@contextmanager
def inspect(files: Files) -> Iterator[UntrustedRepository]:
    with tempfile.TemporaryDirectory(prefix="pinbench-history-") as scratch:
        yield UntrustedRepository(files, Path(scratch))


def _read_file(path: Path) -> Iterator[bytes]:
    return read_chunks(path.open("rb"))


def _read_blob(database: Database, blob: str) -> Iterable[bytes]:
    return database.open(blob, "blob").chunks


def _gather(chunks: Iterable[bytes]) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > _LARGEST_RECORD:
            raise ValueError("it is too large")
    return bytes(content)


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
    """Write a file of a `.git` folder, replacing whatever is at its path."""
    remove(git / name)
    (git / name).parent.mkdir(parents=True, exist_ok=True)
    (git / name).write_bytes(content)


def write_config(
    git: Path, identity: GitIdentity | None, existing: bytes = b"", settings: Collection[str] = ()
) -> None:
    """Write a new git config, or add `user.name` and `user.email` to one that lacks them."""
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
    """Write a commit and all its objects as one reproducible pack, and return the commit's id."""
    lines = [f"tree {tree}", *([f"parent {parent}"] if parent else [])]
    lines += [f"author {_SIGNATURE}", f"committer {_SIGNATURE}", "", message, ""]
    content = "\n".join(lines).encode()
    commit = Stream.of("commit", content).identify()
    kinds = {tree: "tree"}
    for _, (mode, object_id) in database.walk(tree):
        kinds[object_id] = "tree" if mode == FOLDER else "blob"

    partial = git / "objects/pack/tmp_pack"
    write(git, "objects/pack/tmp_pack", b"")
    with (
        partial.open("r+b", buffering=2**16) as file,
        activity("Making the project's commit", len(kinds)) as counter,
    ):
        writer = PackWriter(file)
        writer.add(commit, Stream.of("commit", content))
        for object_id, kind in kinds.items():
            writer.add(object_id, database.open(object_id, kind))
            counter.done += 1
        name, index = writer.finish()
    partial.replace(partial.with_name(f"{name}.pack"))
    write(git, f"objects/pack/{name}.idx", index)
    return commit


def write_clean_status(git: Path, database: Database, tree: str) -> None:
    """Write the index and ignore rules that make `git status` clean for a checkout of `tree`."""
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
    """Return ignore patterns for what is in the workspace but not the tree, like `node_modules`."""
    patterns = []
    for prefix in ["", *(f"{path}/" for path, (mode, _) in entries.items() if mode == FOLDER)]:
        try:
            names = os.listdir(workspace / prefix)
        except OSError:
            # Too deep or closed to us, and so to git too.
            continue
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
