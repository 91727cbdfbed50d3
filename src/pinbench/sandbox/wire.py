"""The frames that carry everything between pinbench and a supervisor, over one byte stream.

Each stream and connection is a channel with its own window, so one that nobody reads holds up no
other, and neither side buffers more than a window of it.

This module also runs inside the sandbox: see `supervisor` for what it may import.
"""

import _socket
import os
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

COMMAND = 1  # to the supervisor: what to run
SIGNAL = 2  # to the supervisor: the frame's number is the signal
STARTED = 3  # to pinbench
EXITED = 4  # to pinbench: "CODE SIGNALLED SECONDS", after all output
OPEN = 5  # to pinbench: a new connection to the model
DATA = 6
TAKEN = 7  # so many bytes were passed on, and as many more may come
END = 8  # no more data will come
REFUSE = 9  # no more data can be passed on
LIMIT = 10  # to the supervisor, before COMMAND: the largest file or 0, and the folders in memory
USED = 11  # to pinbench, after LIMIT: "BYTES_IN_MEMORY BYTES_UNLINKED MEMORY_IS_FULL"

STDIN, STDOUT, STDERR = 0, 1, 2

HEADER = 9
CHUNK = 64 * 1024
WINDOW = 4 * CHUNK
MAX_FRAME = 16 * 2**20
MAX_CHANNELS = 128


class WireError(Exception):
    """The other end of the connection sent data that breaks the protocol."""


class Wire:
    """One end of the byte stream between pinbench and a supervisor. Only `turn` blocks."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.outbox = bytearray()
        self.channels: dict[int, Channel] = {}
        self._inbox = bytearray()

    def send(self, kind: int, number: int = 0, payload: bytes = b"") -> None:
        self.outbox += (kind << 64 | number << 32 | len(payload)).to_bytes(HEADER, "big")
        self.outbox += payload

    def acknowledge(self, number: int, size: int) -> None:
        self.send(TAKEN, number, size.to_bytes(4, "big"))

    def receive(self, data: bytes) -> "Iterator[tuple[int, int, bytes]]":
        """Hand whole frames to their channels, and yield those that have none.

        One at a time, because a frame may open the channel that the next one is for.
        """
        self._inbox += data
        while len(self._inbox) >= HEADER:
            header = int.from_bytes(self._inbox[:HEADER], "big")
            kind, number, size = header >> 64, header >> 32 & 0xFFFFFFFF, header & 0xFFFFFFFF
            if not COMMAND <= kind <= USED or size > MAX_FRAME:
                raise WireError(f"{bytes(self._inbox[:80])!r} is not a frame")
            if len(self._inbox) < HEADER + size:
                break
            payload = bytes(self._inbox[HEADER : HEADER + size])
            del self._inbox[: HEADER + size]
            if DATA <= kind <= REFUSE and number in self.channels:
                self.channels[number].receive(kind, payload)
            else:
                yield kind, number, payload

    def turn(self, readers: "dict[int, Callable[[], object]]", seconds: "float | None") -> None:
        """Wait up to `seconds` for a descriptor to be ready, then do the reads and writes due."""
        readers = dict(readers)
        writers = {self.descriptor: self._flush} if self.outbox else {}
        for channel in self.channels.values():
            if channel.reading and channel.credit:
                readers[channel.descriptor] = channel.read
            if channel.backlog:
                writers[channel.descriptor] = channel.write
        poll = select.poll()
        for descriptor in {*readers, *writers}:
            wanted = select.POLLIN if descriptor in readers else 0
            poll.register(descriptor, wanted | (select.POLLOUT if descriptor in writers else 0))
        for descriptor, events in poll.poll(None if seconds is None else seconds * 1000):
            if descriptor in writers and events & ~select.POLLIN:
                writers[descriptor]()
            if descriptor in readers and events & ~select.POLLOUT:
                readers[descriptor]()

    def _flush(self) -> None:
        try:
            del self.outbox[: os.write(self.descriptor, self.outbox)]
        except BlockingIOError:
            pass
        except OSError:
            # The other side is gone, which reading will show.
            self.outbox.clear()


class Channel:
    """A pipe or socket whose data is forwarded over the wire. It closes its own descriptor."""

    def __init__(
        self, wire: Wire, number: int, descriptor: int, reading: bool = True, writing: bool = True
    ) -> None:
        os.set_blocking(descriptor, False)
        self.wire, self.number, self.descriptor = wire, number, descriptor
        self.reading, self.writing = reading, writing
        self.credit = WINDOW
        self.backlog = bytearray()
        self._ended = False
        wire.channels[number] = self

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA and self.writing:
            self.backlog += payload
            if len(self.backlog) > WINDOW:
                raise WireError(f"channel {self.number} overran its window")
        elif kind == TAKEN:
            self.credit = min(WINDOW, self.credit + int.from_bytes(payload, "big"))
        elif kind == END:
            self._ended = True
        elif kind == REFUSE:
            self.reading = False
        self._settle()

    def read(self) -> None:
        if not self.reading:
            return
        try:
            data = os.read(self.descriptor, min(CHUNK, self.credit))
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.credit -= len(data)
        self.reading = bool(data)
        self.wire.send(DATA if data else END, self.number, data)
        self._settle()

    def write(self) -> None:
        if not self.writing:
            return
        try:
            written = os.write(self.descriptor, self.backlog)
        except BlockingIOError:
            return
        except OSError:
            self.writing = False
            self.backlog.clear()
            self.wire.send(REFUSE, self.number)
        else:
            del self.backlog[:written]
            self.wire.acknowledge(self.number, written)
        self._settle()

    def close(self) -> None:
        self.reading = self.writing = False
        del self.wire.channels[self.number]
        os.close(self.descriptor)

    def _settle(self) -> None:
        if self.writing and self._ended and not self.backlog:
            self.writing = False
            if self.reading:
                self._half_close()
        if not self.reading and not self.writing:
            self.close()

    def _half_close(self) -> None:
        connection = _socket.socket(fileno=self.descriptor)
        try:
            connection.shutdown(_socket.SHUT_WR)
        except OSError:
            pass
        finally:
            connection.detach()
