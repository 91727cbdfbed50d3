"""Reading an agent's SQLite database, even while the agent runs, with no write in its folder."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

MAGIC = b"SQLite format 3\0"


class Database:
    """A database file that belongs to another program."""

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that sees one state, with texts as bytes. Any failure is OSError."""
        try:
            with closing(sqlite3.connect(self._address(), uri=True)) as connection:
                connection.text_factory = bytes
                connection.execute("BEGIN")
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise OSError(str(error)) from error

    def _address(self) -> str:
        # With `mode=ro` alone, SQLite makes a write-ahead log and its index, and leaves them.
        log, index = Path(f"{self._file}-wal"), Path(f"{self._file}-shm")
        if not log.is_file():
            return f"{self._file.as_uri()}?immutable=1"
        if index.is_file():
            return f"{self._file.as_uri()}?mode=ro&readonly_shm=1"
        # The log holds the latest rows, and cannot be read until an index is made for it.
        folder = Path(tempfile.mkdtemp(prefix="pinbench-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        shutil.copyfile(log, folder / log.name)
        self._file = Path(shutil.copyfile(self._file, folder / self._file.name))
        return f"{self._file.as_uri()}?mode=ro"
