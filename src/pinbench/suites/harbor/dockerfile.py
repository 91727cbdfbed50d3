"""Reading a Dockerfile into the steps that make its working directory.

Instructions, here-documents, quotes, escapes and variables are parsed as BuildKit does. Text that
Docker would reject raises UnfitError with its line.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pinbench.pinning.tools import sandbox_platform
from pinbench.suites.harbor.task import UnfitError

_DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(.+?)\s*", re.IGNORECASE)
_FLAG = re.compile(r"""(--(?:[^\s"']|"[^"]*"|'[^']*')*)\s*""")
_OPENER = re.compile(r"\d*<<(-?)\s*([^<\s][^<]*)")
_NAME = r"\d+|[@*#?$!-]|\w+"
_OPERATOR = r":?[-+?]|##?|%%?|//?"
_LONGEST_VALUE = 1 << 20
_MOST_WILDCARDS = 3

_STOCK = re.compile(
    r"(docker\.io/|public\.ecr\.aws/docker/)?(library/)?(python|node|ubuntu|debian)([:@].*)?"
    r"|ghcr\.io/laude-institute/t-bench/(python|ubuntu)-[\d-]+(:.*)?"
)
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SET_BY_BASE = {"python": ("PYTHON_VERSION",), "node": ("NODE_VERSION", "YARN_VERSION")}
_PASSED_OVER = ("CMD", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL", "USER", "VOLUME")
_RUN_AS_FILE = 'f=$(mktemp) && printf %s "$0" > "$f" && chmod +x "$f" && "$f"'


def _error_at(line: int, message: str) -> UnfitError:
    return UnfitError(f"environment/Dockerfile:{line}: {message}")


@dataclass(frozen=True)
class _HereDocument:
    """The lines that follow a Dockerfile instruction with `<<NAME`."""

    opener: str
    """The word that announces it, as it is written."""
    name: str
    written: str
    """Its lines as they stand in the file, without the closing one."""
    text: str
    """The same lines, without their leading tabs after `<<-`."""
    expands: bool
    """Whether its variables are replaced, which they are unless the name is in quotes."""


@dataclass(frozen=True)
class Instruction:
    """One Dockerfile instruction, with its continuation lines joined."""

    line: int
    verb: str
    flags: list[str]
    rest: str
    escape: str
    documents: list[_HereDocument]

    @property
    def listed(self) -> list[str] | None:
        """The arguments if they are written as a JSON list, or else None."""
        try:
            found = json.loads(self.rest)
        except (ValueError, RecursionError):
            return None
        is_list = isinstance(found, list) and all(isinstance(word, str) for word in found)
        return found if is_list else None

    def expand(self, word: str, variables: Mapping[str, str], *, quotes: bool = True) -> str:
        """Return a word without its quotes and escapes, and with its variables replaced.

        In a here-document, `quotes` is False: they are ordinary characters there.
        """
        try:
            return _Expansion(word, variables, self.escape, quotes).until("")
        except RecursionError:
            raise ValueError("its variables are nested too deeply") from None


def _instructions_of(text: str) -> Iterator[Instruction]:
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


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _escape_of(lines: list[str]) -> str:
    """Return the escape character, which a directive at the top of the file may change."""
    for number, line in enumerate(lines, 1):
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        if directive[1].lower() == "escape":
            if directive[2] not in ("\\", "`"):
                raise _error_at(number, "`escape` must be a backslash or a backtick")
            return directive[2]
    return "\\"


def _split(text: str, escape: str, joined: str = "") -> list[str]:
    """Split at white space outside quotes, which are kept. Space after `joined` ends no word."""
    mark = re.escape(escape)
    pieces = [rf"{mark}.", r"'[^']*'?", rf'"(?:{mark}.|[^"])*"?', r"\S"]
    if joined:
        pieces.insert(0, rf"{joined}-?\s*")
    return re.findall(rf"(?:{'|'.join(pieces)})+", text)


def _document(opener: re.Match[str], lines: Iterator[tuple[int, str]], line: int) -> _HereDocument:
    name, strips_tabs, written = re.sub(r"""["'\\]""", "", opener[2]), bool(opener[1]), ""
    for _, each in lines:
        if (each.lstrip("\t") if strips_tabs else each) == name:
            is_quoted = re.search("[\"']", opener[2])
            text = re.sub(r"(?m)^\t+", "", written) if strips_tabs else written
            return _HereDocument(opener[0], name, written, text, not is_quoted)
        written += f"{each}\n"
    raise _error_at(line, f"no line closes the here-document {name[:40]}")


class _Expansion:
    """Replaces the quotes, escapes and variables of one word, reading from left to right."""

    def __init__(self, text: str, variables: Mapping[str, str], escape: str, quotes: bool) -> None:
        self._text, self._variables, self._escape, self._quotes = text, variables, escape, quotes
        self._place = 0

    def until(self, end: str, *, is_pattern: bool = False) -> str:
        """Read up to the character `end`, and return the expanded text. A pattern keeps escapes."""
        pieces, size = [], 0
        while (char := self._take()) != end:
            if not char:
                raise ValueError(f"a closing {end} is missing")
            if char == "$":
                char = self._variable()
            elif char == self._escape and end == '"':
                char = self._take(f'["${re.escape(char)}]') or char
            elif char == self._escape:
                char = f"\\{self._take()}" if is_pattern else self._take()
            elif char == '"' and self._quotes:
                char = self.until('"')
            elif char == "'" and self._quotes and end != '"':
                char = self._take("[^']*")
                if not self._take():
                    raise ValueError("a closing ' is missing")
            pieces.append(char)
            if (size := size + len(char)) > _LONGEST_VALUE:
                raise ValueError("a value is longer than 1 MiB")
        return "".join(pieces)

    def _take(self, pattern: str = "(?s).") -> str:
        """Read past what the pattern matches here, by default one character, and return it."""
        found = re.compile(pattern).match(self._text, self._place)
        self._place = found.end() if found else self._place
        return found[0] if found else ""

    def _variable(self) -> str:
        if not self._take("{"):
            name = self._take(_NAME)
            return self._variables.get(name, "") if name else "$"
        name, operator = self._take(_NAME), self._take(_OPERATOR)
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
    """Compile the pattern of `${NAME#pattern}` or the like. It has `*` and `?`, but no brackets."""
    tokens, wild = re.findall(r"\\?.", pattern, re.DOTALL), {"*": ".*", "?": "."}
    if tokens.count("*") > _MOST_WILDCARDS:
        raise ValueError(f"a pattern has more than {_MOST_WILDCARDS} wildcards")
    return re.compile("".join(wild.get(each) or re.escape(each[-1]) for each in tokens))


def _trimmed(value: str, operator: str, pattern: re.Pattern[str]) -> str:
    """Remove the shortest start (#) or end (%) that matches, or the longest (## and %%)."""
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        if operator[0] == "#" and pattern.fullmatch(value, 0, size):
            return value[size:]
        if operator[0] == "%" and pattern.fullmatch(value, len(value) - size):
            return value[: len(value) - size]
    return value


@dataclass(frozen=True)
class Copy:
    """A COPY instruction, or an ADD of plain files. A `target` that ends in a slash is a folder."""

    line: int
    sources: list[str]
    target: str
    executable: bool | None = None
    """Whether --chmod makes the files executable. None keeps each file's own mode."""
    documents: Mapping[str, str] = field(default_factory=dict)
    """The text of each here-document, by its name."""


@dataclass(frozen=True)
class RunInstruction:
    """A RUN instruction, with the working directory and variables in force at its line."""

    line: int
    argv: list[str]
    cwd: str
    env: Mapping[str, str]


@dataclass
class Recipe:
    """What a one-stage Dockerfile does: its base image, variables, and COPY and RUN steps."""

    base: str = ""
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)
    actions: list[Copy | RunInstruction] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """The instructions and flags that have no effect here, each with its line."""


def is_stock(image: str) -> bool:
    """Whether an image holds only a system and a language, so that the toolchain can replace it."""
    return _STOCK.fullmatch(image) is not None


def read_recipe(text: str) -> Recipe:
    """Parse a Dockerfile. If its base is no stock image, set only `base`: Docker builds it."""
    instructions = list(_instructions_of(text))
    starts = [place for place, each in enumerate(instructions) if each.verb == "FROM"]
    if not starts:
        raise UnfitError("environment/Dockerfile has no FROM")
    reader = _Reader()
    for instruction in [*instructions[: starts[0]], instructions[starts[-1]]]:
        reader.read(instruction)
    if not is_stock(reader.recipe.base):
        return Recipe(base=reader.recipe.base)
    if starts[1:]:
        raise only_docker(instructions[starts[1]].line, "a second stage")
    for instruction in instructions[starts[0] + 1 :]:
        reader.read(instruction)
    return reader.recipe


def usable(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as a sandbox gets them: without HOME and SHELL, as it has its own.

    In PATH, the entry `$PATH` takes the place of the image's system folders.
    """
    kept = {
        name: value
        for name, value in variables.items()
        if name not in ("HOME", "SHELL") and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    }
    if "PATH" in kept:
        system = ["${PATH}", *_SYSTEM_PATH.split(":")]
        folders = ["$PATH" if each in system else each for each in kept["PATH"].split(":")]
        kept["PATH"] = ":".join(dict.fromkeys([*folders, "$PATH"]))
    return kept


def only_docker(line: int, what: str) -> UnfitError:
    return _error_at(line, f"{what} needs Docker. Try --images")


class _Reader:
    """Builds a `Recipe` from instructions in order, tracking the variables and the shell."""

    def __init__(self) -> None:
        self.recipe = Recipe()
        self._before_from, self._arguments = _platform_arguments(), dict[str, str]()
        # Debian's /bin/sh is dash: its echo reads backslashes, and it expands no braces.
        self._shell = ["bash", "+B", "-O", "xpg_echo", "-c"]

    def read(self, instruction: Instruction) -> None:
        try:
            self._follow(instruction)
        except ValueError as error:
            message = f"{instruction.verb[:20]} cannot be read: {error}"
            raise _error_at(instruction.line, message) from None

    @property
    def _known(self) -> dict[str, str]:
        if not self.recipe.base:
            return self._before_from
        return {**self._arguments, "PATH": _SYSTEM_PATH, **self.recipe.env}

    def _follow(self, instruction: Instruction) -> None:
        recipe, verb, rest = self.recipe, instruction.verb, instruction.rest
        if not rest and verb not in _PASSED_OVER:
            raise ValueError("it has no argument")
        if not recipe.base and verb not in ("ARG", "FROM"):
            raise ValueError("it comes before FROM")
        self._check_variables(instruction)
        if verb == "FROM":
            self._from(instruction)
        elif verb == "ARG":
            self._declare(instruction)
        elif verb == "ENV":
            recipe.env |= dict(_assignments(instruction, self._known))
        elif verb == "WORKDIR":
            recipe.workdir = _absolute(recipe.workdir, instruction.expand(rest, self._known))
        elif verb == "SHELL":
            if not instruction.listed:
                raise ValueError('write a list, like ["bash", "-c"]')
            self._shell = instruction.listed
        elif verb == "RUN":
            self._pass_over_flags(instruction, r"--network=|--mount=(.*,)?type=cache(,|$)")
            argv = self._argv(instruction)
            recipe.actions.append(
                RunInstruction(instruction.line, argv, recipe.workdir, self._known)
            )
        elif verb in ("COPY", "ADD"):
            self._copy(instruction)
        elif verb in ("ENTRYPOINT", "HEALTHCHECK"):
            if instruction.listed != [] and rest.upper() != "NONE":
                raise UnfitError(f"it needs a running service (its Dockerfile's {verb})")
        elif verb in _PASSED_OVER:
            self._pass_over(instruction, verb)
        else:
            raise only_docker(instruction.line, verb[:20])

    def _from(self, instruction: Instruction) -> None:
        self._pass_over_flags(instruction, "--platform=")
        base = instruction.expand(instruction.rest.split()[0], self._known)
        if not base:
            raise ValueError("it names no image")
        if "alpine" in base:
            self._shell = ["bash", "+B", "-c"]
        self.recipe.base = base

    def _declare(self, instruction: Instruction) -> None:
        """Follow an ARG. One from before FROM counts in the stage only if declared again."""
        scope = self._arguments if self.recipe.base else self._before_from
        for word in _split(instruction.rest, instruction.escape):
            name, has_default, default = word.partition("=")
            if has_default:
                scope[name] = instruction.expand(default, self._known)
            elif name in self._before_from:
                scope[name] = self._before_from[name]

    def _check_variables(self, instruction: Instruction) -> None:
        """Refuse an instruction that uses a variable whose value only the base image knows."""
        image = re.split(r"[:@-]", self.recipe.base.rpartition("/")[2])[0]
        text = instruction.rest + "".join(each.written for each in instruction.documents)
        for name in _SET_BY_BASE.get(image, ()):
            if name not in self._known and re.search(rf"\$\{{?{name}\b", text):
                raise only_docker(instruction.line, f"the base image's ${name}")

    def _argv(self, instruction: Instruction) -> list[str]:
        documents = instruction.documents
        if documents and documents[0].opener == instruction.rest:
            script = documents[0].text
            runner = ["bash", "-c", _RUN_AS_FILE] if script.startswith("#!") else self._shell
            return [*runner, script]
        lines = [instruction.rest, *(each.written + each.name for each in documents)]
        return instruction.listed or [*self._shell, "\n".join(lines)]

    def _copy(self, instruction: Instruction) -> None:
        line, verb, known = instruction.line, instruction.verb, self._known
        if any(flag.startswith("--from=ghcr.io/astral-sh/uv") for flag in instruction.flags):
            self._pass_over(instruction, "COPY of uv, for which a stand-in answers")
            return
        self._pass_over_flags(instruction, "--chown=", followed=("--chmod=", "--link"))
        written = instruction.rest
        for document in instruction.documents:
            written = written.replace(document.opener, "", 1)
        # Unlike ENV, COPY is split at every space, in quotes too.
        words = [instruction.expand(word, known) for word in instruction.listed or written.split()]
        if not words or len(words) + len(instruction.documents) < 2:
            raise ValueError("it needs a source and a target")
        *sources, target = words
        remote_or_packed = r"://|^git@|\.(tar(\.\w+)?|t[gbx]z2?)$"
        if verb == "ADD" and any(re.search(remote_or_packed, each) for each in sources):
            raise only_docker(line, "ADD of an archive or an address")
        documents = {
            each.name: instruction.expand(each.text, known, quotes=False)
            if each.expands
            else each.text
            for each in instruction.documents
        }
        place = _absolute(self.recipe.workdir, target)
        if posixpath.basename(target) in ("", ".") or len(sources) + len(documents) > 1:
            place = f"{place.rstrip('/')}/"
        modes = [flag.partition("=")[2] for flag in instruction.flags if flag[:8] == "--chmod="]
        executable = _is_executable(instruction.expand(modes[0], known)) if modes else None
        self.recipe.actions.append(Copy(line, sources, place, executable, documents))

    def _pass_over_flags(
        self, instruction: Instruction, harmless: str, followed: tuple[str, ...] = ()
    ) -> None:
        for flag in instruction.flags:
            what = f"{instruction.verb} {flag[:60]}"
            if re.match(harmless, flag):
                self._pass_over(instruction, what)
            elif not flag.startswith(followed):
                raise only_docker(instruction.line, what)

    def _pass_over(self, instruction: Instruction, what: str) -> None:
        self.recipe.passed_over.append(f"{what} (line {instruction.line})")


def _platform_arguments() -> dict[str, str]:
    """Return the arguments that BuildKit declares before the first line, like TARGETARCH."""
    cpu = "amd64" if sandbox_platform() == "linux-64" else "arm64"
    values = {"PLATFORM": f"linux/{cpu}", "OS": "linux", "ARCH": cpu, "VARIANT": ""}
    return {side + name: value for side in ("BUILD", "TARGET") for name, value in values.items()}


def _assignments(instruction: Instruction, known: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the names and values of an ENV. Values see the variables as they were before it."""
    words = _split(instruction.rest, instruction.escape)
    if "=" in words[0]:
        pairs = [word.split("=", 1) for word in words]
    else:
        pairs = [instruction.rest.split(None, 1)]
    for pair in pairs:
        if len(pair) < 2 or not pair[0]:
            raise ValueError("write each variable as NAME=value")
        yield instruction.expand(pair[0], known), instruction.expand(pair[1], known)


def _is_executable(mode: str) -> bool | None:
    """Whether a --chmod mode lets the owner execute the file, or None if it leaves that alone."""
    if re.fullmatch(r"[0-7]+", mode):
        return bool(int(mode, 8) & 0o100)
    executable = None
    for who, sign, rights in re.findall(r"([ugoa]*)([-+=])([rwxXst]*)", mode):
        if (not who or {"u", "a"} & set(who)) and ("x" in rights or sign == "="):
            executable = None if "X" in rights else sign != "-" and "x" in rights
    return executable


def _absolute(cwd: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(cwd, path)).lstrip("/")
