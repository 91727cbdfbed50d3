"""The one way to the host: numbered, signed lines on descriptor 3."""

from collections.abc import Callable
from hashlib import sha256
from json.encoder import encode_basestring_ascii as quote
from os import _exit, getpid, set_inheritable, write

Send = Callable[..., None]


def open_channel(key: str) -> Send:
    """Returns `send(event, name, detail)`. It uses nothing that a test is likely to mock."""
    set_inheritable(3, False)
    process, number = getpid(), 0

    def send(event: str, name: str = "", detail: str = "") -> None:
        nonlocal number
        if getpid() != process:
            _exit(1)  # A fork that ran on into pytest would report every test again.
        record = f'{{"event":{quote(event)},"name":{quote(name)},"detail":{quote(detail)}}}'
        signature = sha256(f"{number} {record} {key}".encode()).hexdigest()
        number += 1
        line = f"\n{signature} {record}\n".encode()
        try:
            while line:
                line = line[write(3, line) :]
        except OSError:
            _exit(1)

    return send
