"""Whether a text has reached the model, in whatever wrapping its tools put around it."""

import re
from collections.abc import Iterable

_LINE_NUMBER = re.compile(r"^[ \t]*\d+(?:\t|→|[:|] ?|$)", re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:U000[0-9a-fA-F]{5}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|\r?\n[ \t]*|.)")
_NAMED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "_": "\xa0"}
_DEEPEST_QUOTING = 3
"""YAML, in a command's JSON output, in an agent's JSON tool result."""


class Memory:
    """All that the agent has told the model."""

    def __init__(self) -> None:
        self._readings: dict[str, set[str] | None] = {}

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._readings.setdefault(text, None)

    def heard(self, text: str) -> bool:
        wanted = _squeeze(text.removeprefix("\ufeff"))
        return not wanted or any(
            wanted in reading for told in list(self._readings) for reading in self._read(told)
        )

    def _read(self, told: str) -> set[str]:
        readings = self._readings[told]
        if readings is None:
            layers = {told}
            for _ in range(_DEEPEST_QUOTING):
                layers |= {_LINE_NUMBER.sub("", layer) for layer in layers}
                layers |= {_unescape(layer) for layer in layers}
            layers |= {layer.replace("''", "'") for layer in layers}
            readings = self._readings[told] = {_squeeze(layer) for layer in layers}
        return readings


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def _unescape(text: str) -> str:
    def plain(match: re.Match[str]) -> str:
        code = match[0][1:]
        if code[0] in "\r\n":
            return ""
        return chr(int(code[1:], 16)) if len(code) > 1 else _NAMED.get(code, code)

    # JSON writes a character past U+FFFF as two escapes, which UTF-16 joins again.
    return _ESCAPE.sub(plain, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
