"""Reading a text the same way whichever editor saved it."""

import codecs
import re
from pathlib import Path

from pinbench.spec.problems import MistakeError

MAX_TEXT_BYTES = 4 << 20
"""For a prompt, a manual or a rule."""

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def encoding_of(start: bytes) -> str:
    """The codec for a file that starts so. Either one drops the byte-order mark."""
    return "utf-16" if start.startswith(UTF16_MARKS) else "utf-8-sig"


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8 or UTF-16 file, with no byte-order mark and with LF for line ends."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise MistakeError(f"cannot be read ({error.strerror}). Make it readable.") from error
    if len(content) > limit:
        raise MistakeError(f"is larger than the limit of {limit >> 10:,} KiB. Shorten it.")
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding_of(content)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MistakeError("is not UTF-8 text. Save the file as UTF-8.", line) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MistakeError("holds a NUL, so it is not UTF-8 text. Save the file as UTF-8.", line)
    return text


def decoded(content: bytes) -> str:
    """A project file as text, with LF for line ends. Unlike `read_text`, it refuses nothing."""
    text = content.decode(encoding_of(content), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_of(content: bytes) -> str | None:
    """A project file's text, or None if it is binary by git's test: a NUL near its start."""
    text = decoded(content)
    return None if "\0" in text[:8000] else text


def lines_of(text: str) -> list[str]:
    """A text's lines as an editor numbers them: `splitlines` also breaks at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []
