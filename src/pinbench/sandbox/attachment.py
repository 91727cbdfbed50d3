"""A container's attach stream, as the link to its supervisor."""

import os
import struct
from contextlib import closing
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from docker import APIClient

_HEADER = struct.Struct(">B3xI")
_STDOUT = 1
_MOST_WORDS = 4096


class Attachment:
    """What is written goes to standard input as it is. The two outputs come back in packets."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = bytearray()
        self._words = b""

    @classmethod
    def to(cls, client: "APIClient", container: str) -> "Attachment":
        """Attach before the start, so that the HTTP client cannot have buffered any output."""
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        stream: Any = client.attach_socket(container, streams)
        # The SDK's socket stays open for as long as the response that it came from.
        with closing(stream._response):
            return cls(os.dup(stream.fileno()))

    def fileno(self) -> int:
        return self._descriptor

    def unwrap(self, received: bytes) -> bytes:
        self._unread += received
        output = bytearray()
        while len(self._unread) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(self._unread)
            end = _HEADER.size + size
            if len(self._unread) < end:
                break
            if stream == _STDOUT:
                output += self._unread[_HEADER.size : end]
            else:
                self._words = (self._words + self._unread[_HEADER.size : end])[-_MOST_WORDS:]
            del self._unread[:end]
        return bytes(output)

    def last_words(self) -> str:
        return self._words.decode(errors="replace")

    def close(self) -> None:
        os.close(self._descriptor)
