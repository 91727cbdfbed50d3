"""The host's end of a test process's channel: numbered, signed lines."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from typing import NamedTuple

LINE_BYTES = 2**20


class Record(NamedTuple):
    """One thing that happened in the test process."""

    event: str
    name: str = ""
    detail: str = ""


FORGED = Record("tampered", detail="the project's code tampered with the test report")


class Channel:
    """Reads one process's records. A line that the key did not sign, in its turn, is a forgery."""

    def __init__(self) -> None:
        self.key = secrets.token_hex(32)
        self._number = 0
        self._partial = b""

    def read(self, data: bytes) -> Iterator[Record]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in filter(None, lines):
            yield self._open(line)
        if len(self._partial) > LINE_BYTES:
            self._partial = b""
            yield FORGED

    def _open(self, line: bytes) -> Record:
        signature, _, body = line.partition(b" ")
        signed = b"%d %b %b" % (self._number, body, self.key.encode())
        if signature != hashlib.sha256(signed).hexdigest().encode():
            return FORGED
        self._number += 1
        try:
            fields = json.loads(body)
            return Record(*(_encodable(fields[field]) for field in Record._fields))
        except (ValueError, LookupError, TypeError, AttributeError):
            return FORGED


def _encodable(text: str) -> str:
    # A name or a message may hold half a surrogate pair, which no file can store.
    return text.encode(errors="backslashreplace").decode()
