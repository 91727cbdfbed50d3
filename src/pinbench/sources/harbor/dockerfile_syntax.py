"""A Dockerfile's syntax: its instructions, here-documents, quotes, escapes and variables.

It follows BuildKit. Text that Docker would reject raises ValueError.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(.+?)\s*", re.IGNORECASE)
_FLAG = re.compile(r"""(--(?:[^\s"']|"[^"]*"|'[^']*')*)\s*""")
_OPENER = re.compile(r"\d*<<(-?)\s*([^<\s][^<]*)")
_NAME = re.compile(r"\d+|[@*#?$!-]|\w+")
_OPERATOR = re.compile(r":?[-+?]|##?|%%?|//?")
_LONGEST_VALUE = 1 << 20
_MOST_WILDCARDS = 3


class LineError(ValueError):
    """A mistake in how the file is split into instructions."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class HereDocument:
    """The lines that follow an instruction with `<<NAME`."""

    opener: str
    """The word that announces it, as it is written."""
    name: str
    written: str
    """Its lines as they stand in the file, without the closing one."""
    strips_tabs: bool
    expands: bool
    """False if the name is in quotes."""

    @property
    def text(self) -> str:
        return re.sub(r"(?m)^\t+", "", self.written) if self.strips_tabs else self.written


@dataclass(frozen=True)
class Instruction:
    """One instruction, with its continuation lines joined."""

    line: int
    verb: str
    flags: list[str]
    rest: str
    escape: str
    documents: list[HereDocument]

    @property
    def listed(self) -> list[str] | None:
        """The arguments, if they are written as a JSON list."""
        try:
            found = json.loads(self.rest)
        except (ValueError, RecursionError):
            return None
        is_list = isinstance(found, list) and all(isinstance(word, str) for word in found)
        return found if is_list else None

    @property
    def words(self) -> list[str]:
        """The arguments, split at white space outside quotes. They keep their quotes."""
        return _split(self.rest, self.escape)

    def expand(self, word: str, variables: Mapping[str, str]) -> str:
        """A word without its quotes and escapes, and with its variables replaced."""
        return expand(word, variables, self.escape)


def instructions_of(text: str) -> Iterator[Instruction]:
    written = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    escape, lines = _escape_of(written), enumerate(written, 1)
    continues = re.compile(rf"(?<!{re.escape(escape)}){re.escape(escape)}[ \t]*\Z")
    for number, line in lines:
        if _is_blank(line):
            continue
        pieces = []
        while mark := continues.search(line):
            pieces.append(line[: mark.start()])
            line = next((each for _, each in lines if not _is_blank(each)), "")
        verb, rest = [*"".join([*pieces, line]).strip().split(None, 1), "", ""][:2]
        verb, flags = verb.upper(), []
        while flag := _FLAG.match(rest):
            flags.append(re.sub("[\"']", "", flag[1]))
            rest = rest[flag.end() :]
        instruction = Instruction(number, verb, flags, rest, escape, [])
        if verb in ("RUN", "COPY", "ADD") and instruction.listed is None:
            for word in _split(rest, "\\", joined="<<"):
                if opener := _OPENER.fullmatch(word):
                    instruction.documents.append(_document(opener, lines, number))
        yield instruction


def expand(text: str, variables: Mapping[str, str], escape: str, *, quotes: bool = True) -> str:
    """In a here-document, `quotes` is False: they are ordinary characters there."""
    try:
        return _Expansion(text, variables, escape, quotes).until("")
    except RecursionError:
        raise ValueError("its variables are nested too deeply") from None


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _escape_of(lines: list[str]) -> str:
    """The escape character, which a directive at the top of the file may change."""
    for number, line in enumerate(lines, 1):
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        if directive[1].lower() == "escape":
            if directive[2] not in ("\\", "`"):
                raise LineError(number, "`escape` must be a backslash or a backtick")
            return directive[2]
    return "\\"


def _split(text: str, escape: str, joined: str = "") -> list[str]:
    """White space after `joined` does not end a word."""
    mark = re.escape(escape)
    pieces = [rf"{mark}.", r"'[^']*'?", rf'"(?:{mark}.|[^"])*"?', r"\S"]
    if joined:
        pieces.insert(0, rf"{joined}-?\s*")
    return re.findall(rf"(?:{'|'.join(pieces)})+", text)


def _document(opener: re.Match[str], lines: Iterator[tuple[int, str]], line: int) -> HereDocument:
    name, strips_tabs, written = re.sub(r"""["'\\]""", "", opener[2]), bool(opener[1]), list[str]()
    for _, each in lines:
        if (each.lstrip("\t") if strips_tabs else each) == name:
            is_quoted = re.search("[\"']", opener[2])
            return HereDocument(opener[0], name, "".join(written), strips_tabs, not is_quoted)
        written.append(f"{each}\n")
    raise LineError(line, f"no line closes the here-document {name[:40]}")


class _Expansion:
    """Reads one word from left to right."""

    def __init__(self, text: str, variables: Mapping[str, str], escape: str, quotes: bool) -> None:
        self._text, self._variables, self._escape, self._quotes = text, variables, escape, quotes
        self._place = 0

    def until(self, end: str, *, is_pattern: bool = False) -> str:
        """The value of the text before `end`. A pattern keeps its escapes."""
        pieces, size = [], 0
        while (char := self._take()) != end:
            if not char:
                raise ValueError(f"a closing {end} is missing")
            if char == "$":
                char = self._variable()
            elif char == self._escape:
                char = self._escaped(in_quotes=end == '"', is_pattern=is_pattern)
            elif char == '"' and self._quotes:
                char = self.until('"')
            elif char == "'" and self._quotes and end != '"':
                char = self._single_quoted()
            pieces.append(char)
            if (size := size + len(char)) > _LONGEST_VALUE:
                raise ValueError("a value is longer than 1 MiB")
        return "".join(pieces)

    def _take(self) -> str:
        self._place += 1
        return self._text[self._place - 1 : self._place]

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._place)
        self._place = found.end() if found else self._place
        return found[0] if found else ""

    def _single_quoted(self) -> str:
        start, self._place = self._place, self._text.find("'", self._place) + 1
        if not self._place:
            raise ValueError("a closing ' is missing")
        return self._text[start : self._place - 1]

    def _escaped(self, *, in_quotes: bool, is_pattern: bool) -> str:
        if in_quotes and not self._text.startswith(('"', "$", self._escape), self._place):
            return self._escape
        return f"\\{self._take()}" if is_pattern else self._take()

    def _variable(self) -> str:
        if not self._text.startswith("{", self._place):
            name = self._match(_NAME)
            return self._variables.get(name, "") if name else "$"
        self._take()
        name, operator = self._match(_NAME), self._match(_OPERATOR)
        if not name or not (operator or self._take() == "}"):
            raise ValueError(f"${{{name}...}} is no form of variable that Docker knows")
        value = self._variables.get(name, "")
        if not operator:
            return value
        if operator[0] == "/":
            pattern = _regex(self.until("/", is_pattern=True))
            new = self.until("}")
            return pattern.sub(lambda _: new, value, count=0 if operator == "//" else 1)
        if operator[0] in "#%":
            return _trimmed(value, operator, _regex(self.until("}", is_pattern=True)))
        word = self.until("}")
        is_set = bool(value) if operator[0] == ":" else name in self._variables
        if operator[-1] == "+":
            return word if is_set else ""
        if operator[-1] == "?" and not is_set:
            raise ValueError(f"{name} must be set")
        return value if is_set else word


def _regex(pattern: str) -> re.Pattern[str]:
    """Docker's patterns have `*` and `?`, and no brackets."""
    tokens, wild = re.findall(r"\\?.", pattern, re.DOTALL), {"*": ".*", "?": "."}
    if tokens.count("*") > _MOST_WILDCARDS:
        raise ValueError(f"a pattern has more than {_MOST_WILDCARDS} wildcards")
    return re.compile("".join(wild.get(each) or re.escape(each[-1]) for each in tokens))


def _trimmed(value: str, operator: str, pattern: re.Pattern[str]) -> str:
    """Without the shortest start (#) or end (%) that matches, or the longest (## and %%)."""
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        if operator[0] == "#" and pattern.fullmatch(value, 0, size):
            return value[size:]
        if operator[0] == "%" and pattern.fullmatch(value, len(value) - size):
            return value[: len(value) - size]
    return value
