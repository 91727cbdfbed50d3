"""Reading the objects of our own repository, each checked against its id."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.store.git.objects import (
    FOLDER,
    OBJECT_ID,
    Entry,
    Stream,
    parse_loose,
    parse_tree,
    read_chunks,
)
from pinbench.store.git.packs import PackFile, PackReader

_CURE = "Put that folder back from a backup, or start a new execution with fresh=yes."
_MANY = 500
_SAMPLE = 8
_LARGE_INDEX = 14 * _MANY


class Database:
    """The objects of a bare repository. Several threads may use one at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._objects = os.path.join(path, "objects")
        self._packs: tuple[frozenset[str], PackReader | None] = (frozenset(), None)

    def __contains__(self, object_id: str) -> bool:
        """Whether an object is there. Packs count as of the last `refresh`."""
        if (packs := self._packs[1]) and object_id in packs:
            return True
        try:
            return os.stat(self.loose_path(object_id)).st_size > 0
        except FileNotFoundError:
            return False

    def loose_path(self, object_id: str) -> str:
        return f"{self._objects}/{object_id[:2]}/{object_id[2:]}"

    def refresh(self) -> PackReader | None:
        """Notice packs that have come or gone."""
        try:
            names = os.listdir(f"{self._objects}/pack")
        except FileNotFoundError:
            names = []
        present = frozenset(name for name in names if name.endswith(".idx"))
        known, packs = self._packs
        if present != known:
            try:
                packs = PackReader(Path(self._objects)) if present else None
            except ValueError as error:
                raise self._damaged("A pack", error) from error
            self._packs = (present, packs)
        return packs

    def open(self, object_id: str, kind: str) -> Stream:
        """An object. If it is missing or damaged, this or reading it raises a PinbenchError."""
        try:
            stream = self._find(object_id).checked(object_id)
            if stream.kind != kind:
                raise ValueError(f"it is a {stream.kind}, not a {kind}")
        except ValueError as error:
            raise self._damaged(f"Object {object_id}", error) from error
        return Stream(kind, stream.size, self._reporting(object_id, stream.chunks))

    def in_bulk(self, object_ids: Collection[str]) -> Callable[[str, str], bytes | None]:
        """A quick way to read many objects: `PackFile.entry` of the packs that hold most of them.

        Where it gives None, use `open`.
        """
        wanted = list(object_ids)
        sample = wanted[:: max(1, len(wanted) // _SAMPLE)] if len(wanted) >= _MANY else []
        packs = []
        for index in self._indexes_with(sample):
            with suppress(OSError, ValueError):
                packs.append(PackFile(index))

        def entry(object_id: str, kind: str) -> bytes | None:
            for pack in packs:
                if found := pack.entry(object_id, kind):
                    return found
            return None

        return entry

    def _indexes_with(self, sample: list[str]) -> Iterator[Path]:
        """The indexes of large packs that hold some of these objects."""
        missing = [bytes.fromhex(object_id) for object_id in sample]
        for index in Path(self._objects).glob("pack/*.idx") if sample else ():
            with suppress(OSError):
                if missing and index.stat().st_size > _LARGE_INDEX:
                    content = index.read_bytes()
                    elsewhere = [each for each in missing if each not in content]
                    if elsewhere != missing:
                        missing = elsewhere
                        yield index

    def blob(self, object_id: str) -> bytes:
        return b"".join(self.open(object_id, "blob").chunks)

    def tree(self, object_id: str) -> dict[str, Entry]:
        try:
            return parse_tree(b"".join(self.open(object_id, "tree").chunks))
        except ValueError as error:
            raise self._damaged(f"Object {object_id}", error) from error

    def walk(self, tree: str) -> Iterator[tuple[str, Entry]]:
        """Every path in a tree, folders included, always in the same order."""
        pending = [("", tree)]
        while pending:
            prefix, folder = pending.pop()
            for name, entry in self.tree(folder).items():
                yield prefix + name, entry
                if entry[0] == FOLDER:
                    pending.append((f"{prefix}{name}/", entry[1]))

    def _find(self, object_id: str) -> Stream:
        if not OBJECT_ID.fullmatch(object_id):
            raise PinbenchError(f"{object_id!r} is not the id of a snapshot in {self.path}.")
        try:
            return parse_loose(read_chunks(open(self.loose_path(object_id), "rb", buffering=0)))
        except FileNotFoundError:
            pass
        packs = self._packs[1]
        if not (packs and object_id in packs):
            packs = self.refresh()
        if not (packs and object_id in packs):
            raise PinbenchError(f"Object {object_id} is missing from {self.path}. {_CURE}")
        return packs.open(object_id)

    def _reporting(self, object_id: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            yield from chunks
        except ValueError as error:
            raise self._damaged(f"Object {object_id}", error) from error

    def _damaged(self, what: str, error: ValueError) -> PinbenchError:
        return PinbenchError(f"{what} in {self.path} is damaged: {error}. {_CURE}")
