"""Parsing a shell script into the commands that it starts, and matching them against patterns.

A trace holds one exit status for a whole script, from which each command's status is inferred.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from pinbench.sandbox.protocol import WORKSPACE

Words = tuple[str, ...]

SHELLS = frozenset({"sh", "bash", "dash", "zsh"})

_CONTAINERS = ("docker exec", "docker-compose exec", "docker-compose run", "podman exec")
_WRAPPERS = {
    **dict.fromkeys(("command", "exec", "nohup", "setsid", "source", ".", "time"), ""),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx"), "-p --package"),
    **dict.fromkeys(("yarn exec", "yarn dlx", "bundle exec", "pipx run", "pipenv run"), ""),
    **dict.fromkeys(
        ("uv run", "uvx", "poetry run", "pdm run", "hatch run"),
        "--with --with-requirements --from --project --directory --package --group --only-group "
        "--extra --python -p --env-file --resolution",
    ),
    **dict.fromkeys(SHELLS, "-o"),
    **dict.fromkeys(("mise exec", "mise x"), ""),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), "-n -p --name --prefix"),
    **dict.fromkeys(_CONTAINERS, "-e -u -w -v -p --env --user --workdir --volume --name"),
    "coverage run": "--source --include --omit --rcfile",
    "direnv exec": "",
    "env": "-u -C",
    "nice": "-n",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g",
    "timeout": "-k -s",
    "xargs": "-I -n -P -d",
    "xvfb-run": "-s -n",
}
"""Programs that start another, each with its options that take a value."""

_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})
_ALIASES = {"t": "test", "i": "install"}
_OWN_COMMANDS = frozenset({"env", "install", "link", "ls", "patch", "rm", "test", "unlink"})
"""The commands of pnpm and Yarn that share their name with a program."""
_TAKE_TARGETS = frozenset({"make", "gradle", "gradlew", "mvn", "mvnw", "rake", "just", "task"})
"""Programs that take several targets, in any order."""
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_MOST_LAYERS = 12
_VERSIONED = re.compile(r"^(python|pip)[\d.]+$|(?<=.)@[\w.^~-]+$")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_LONGEST_VALUE = 2000


def program_of(words: Words) -> str:
    """Return a command's program without its folder or version, as in `pip3` or `tsc@5`."""
    return _program_in(words[0]) if words else ""


@lru_cache(maxsize=4096)
def _program_in(word: str) -> str:
    return _VERSIONED.sub(r"\1", posixpath.basename(word))


def _layers_of(words: Words) -> list[Words]:
    """Return a command as written, then with each wrapper (such as `sudo`) removed in turn."""
    layers = [words]
    while len(layers) < _MOST_LAYERS and (inner := _unwrapped(layers[-1])):
        layers.append(inner)
    return layers


def inline_script(words: Words, given: str) -> str | None:
    """Return the script that a command passes to a shell, as `bash -c` does, or else None."""
    program = program_of(words)
    if program == "eval":
        return " ".join(words[1:])
    if program == "find" and (starts := [n for n, w in enumerate(words) if w.startswith("-exec")]):
        return shlex.join(word for word in words[starts[0] + 1 :] if word not in (";", "+"))
    if program not in SHELLS or _has_flag(words, "n"):
        return None
    if not _has_flag(words, "c"):
        return given
    return next(iter(_after_options(words[1:], "-o")), None)


def names(patterns: Iterable[str], layers: Sequence[Words]) -> bool:
    """Whether any pattern matches the command, with or without its wrappers."""
    return any(_matches(_words_of(each), layer) for each in patterns for layer in layers if layer)


@lru_cache(maxsize=4096)
def may_name(pattern: str, programs: frozenset[str]) -> bool:
    """Whether a pattern is about one of these programs. It is much quicker than `names`."""
    wanted = program_of(_words_of(pattern))
    return any(fnmatchcase(each, wanted) for each in programs)


def in_project(path: str) -> str:
    """Make a path relative to the project's root, if it plainly lies inside the project."""
    return path.removeprefix(f"{WORKSPACE}/").removeprefix("./")


def _unwrapped(words: Words) -> Words:
    program, rest = program_of(words), words[1:]
    if program == "python" and "-m" in rest[:3]:
        return rest[rest.index("-m") + 1 :]
    if program == "node" and rest[:1] == ("--run",):
        return ("npm", *rest[1:])
    if program == "docker" and rest[:1] == ("compose",):
        return ("docker-compose", *_after_options(rest[1:], "-f -p --file --profile"))
    if rest and f"{program} {rest[0]}" in _WRAPPERS:
        program, rest = f"{program} {rest[0]}", rest[1:]
    if program not in _WRAPPERS:
        return ()
    if program in SHELLS and (_has_flag(words, "c") or _has_flag(words, "n")):
        return ()
    if program == "command" and _has_flag(words, "v"):
        return ()
    if program.startswith("mise ") and "--" in rest:
        return rest[rest.index("--") + 1 :]
    rest = _after_options(rest, _WRAPPERS[program])
    return rest[1:] if program in ("timeout", "direnv exec", *_CONTAINERS) else rest


def _after_options(words: Words, with_values: str) -> Words:
    place = 0
    while place < len(words) and (words[place][:1] == "-" or _ASSIGNMENT.match(words[place])):
        place += 1 + (words[place] in with_values.split())
    return words[place:]


def _has_flag(words: Words, letter: str) -> bool:
    """Whether a one-letter flag is among the options before the command's first operand."""
    leading = words[1 : len(words) - len(_after_options(words[1:], "-o"))]
    return any(re.fullmatch(rf"-[a-z]*{letter}[a-z]*", word) for word in leading)


@cache
def _words_of(pattern: str) -> Words:
    return tuple(shlex.split(pattern))


def _matches(pattern: Words, words: Words) -> bool:
    if not fnmatchcase(program_of(words), program_of(pattern)):
        return False
    options = [word for word in words[1:] if word.startswith("-")]
    if not all(_has_option(want, options) for want in pattern[1:] if want.startswith("-")):
        return False
    # Only the program knows which options take a value, so an operand after one may be skipped.
    places, operands = {0}, _operands(words)
    for wanted, _ in _operands(pattern):
        for place, (_, may_be_value) in enumerate(operands):
            if place in places and (may_be_value or wanted == "**"):
                places.add(place + 1)
        if wanted != "**":
            left = (place for place in places if place < len(operands))
            places = {place + 1 for place in left if fnmatchcase(operands[place][0], wanted)}
    return bool(places)


def _operands(words: Words) -> list[tuple[str, bool]]:
    """Return a command's operands, each with whether a pattern may pass over it."""
    program, found = program_of(words), []
    for before, word in zip(("", *words[1:]), words[1:], strict=False):
        if program in _PACKAGE_MANAGERS:
            word = _ALIASES.get(word, word)
            if word in ("run", "run-script"):
                continue
        if not word.startswith("-"):
            may_be_value = bool(re.fullmatch(r"-(?!-no-|-$)[\w-]+", before))
            is_toolchain = program == "cargo" and word.startswith("+")
            path = in_project(word.rstrip("/") or word)
            found.append((path, may_be_value or is_toolchain or program in _TAKE_TARGETS))
    return found


def _has_option(wanted: str, options: Sequence[str]) -> bool:
    if any(fnmatchcase(form, wanted) for each in options for form in (each, each.split("=")[0])):
        return True
    letters = "".join(each[1:] for each in options if re.fullmatch(r"-[A-Za-z]+", each))
    return bool(re.fullmatch(r"-[A-Za-z]+", wanted)) and set(wanted[1:]) <= set(letters)


_BASH = Language(tree_sitter_bash.language())
_DEEPEST = 150
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";", "&": "&"}
_SEQUENCES = ("program", "list", "pipeline", "redirected_statement", "heredoc_redirect")
_FILE = re.compile(r"(?!-)[\w./-]*\.\w+$")
_GROUPS = ("subshell", "compound_statement")
_SURE = frozenset({"cd", "echo", "printf", "true", ":", "set", "mkdir", "sleep", "pwd", "export"})
"""Commands assumed never to fail, so that a failure of `cd app && npm test` is the tests'."""


@dataclass
class Command:
    """One program that a script starts."""

    layers: list[Words]
    """The command as written, then without each wrapper: `timeout 9 npx tsc`, `npx tsc`, `tsc`."""
    source: str = ""
    writes: list[str] = field(default_factory=list)
    """The targets of its redirections."""
    appends: bool = False
    """Whether one of them is `>>`."""
    reads: list[str] = field(default_factory=list)
    given: str = ""
    """The text of its here-document or here-string."""
    folder: str = ""
    """The folder that it runs in, after the script's own `cd` commands."""
    loops: dict[str, Words] = field(default_factory=dict)
    """The words that the variable of each `for` around it stands for."""
    succeeded: bool | None = None
    """Whether it exited with 0. None if the script's exit status does not tell."""
    may_be_skipped: bool = False
    """Whether it comes after `&&` in a list that failed, perhaps before it began."""

    @property
    def words(self) -> Words:
        return self.layers[-1]

    @cached_property
    def programs(self) -> frozenset[str]:
        """Its program and those of its wrappers."""
        return frozenset(map(program_of, self.spellings))

    @cached_property
    def spellings(self) -> list[Words]:
        """The forms to match: its layers, and other ways to write the same command."""
        words, first, forms = self.words, self.layers[0], [*self.layers]
        if self.folder and words:
            whole = (
                posixpath.normpath(posixpath.join(self.folder, word)) if _FILE.match(word) else word
                for word in words[1:]
            )
            forms.append((words[0], *whole))
        if self.program in ("pnpm", "yarn") and words[1:] and words[1] not in _OWN_COMMANDS:
            forms.append(words[1:])
        # `uv run python -m pytest` is also `uv run pytest`.
        for n in range(1, len(first) - 2):
            if first[n + 1] == "-m" and program_of(first[n:]) == "python":
                forms += _layers_of(first[:n] + first[n + 2 :])
        return forms

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


@dataclass
class Script:
    """A parsed shell script: its commands, in the order that they are written."""

    commands: list[Command]
    is_whole: bool
    """Whether all of it could be parsed. A part that could not may hold any command."""


@dataclass
class _Item:
    """A command or a group of commands, with the operator that joins it to the item before."""

    operator: str
    command: Command | None = None
    inner: list["_Item"] = field(default_factory=list)
    """The group's own items, which decide its status."""
    aside: list["_Item"] = field(default_factory=list)
    """Substitutions, and the bodies of loops and conditions."""
    negated: bool = False


def read_script(text: str, succeeded: bool | None = None, folder: str = "") -> Script:
    """Parse a script that starts in `folder`, and infer its commands' success from its own."""
    reader = _Reader()
    items = reader.script(text, 0)
    _settle(items, succeeded)
    return Script([*_placed(items, [folder])], reader.is_whole)


class _Reader:
    """Turns tree-sitter's parse tree of a shell script into flat lists of items.

    The lists are flat because the grammar binds pipes and redirections differently from a shell.
    """

    def __init__(self) -> None:
        self.is_whole = True
        self._variables: dict[str, str] = {}

    def script(self, text: str, depth: int) -> list[_Item]:
        root = Parser(_BASH).parse(text.encode(errors="replace")).root_node
        self.is_whole &= not root.has_error
        return self._items(root, depth)

    def _items(self, node: Node, depth: int) -> list[_Item]:
        items = [_Item(";")]
        for child in node.children:
            self._add(child, items, depth + 1)
        for item in items:
            if (own := item.command) and (text := inline_script(own.words, own.given)):
                item.inner = self.script(text, depth + 10)
        return items

    def _add(self, node: Node, items: list[_Item], depth: int) -> None:
        """Add a node to `items`, whose last item is always empty and holds the next operator."""
        kind = node.type
        if depth > _DEEPEST:
            self.is_whole = False
        elif kind in _OPERATORS:
            items[-1].operator = _OPERATORS[kind]
        elif kind in _SEQUENCES or kind == "negated_command":
            items[-1].negated ^= kind == "negated_command"
            if kind == "heredoc_redirect":
                _redirect(node, items[:-1])
            for child in node.children:
                self._add(child, items, depth + 1)
        elif kind in ("file_redirect", "herestring_redirect"):
            _redirect(node, items[:-1])
        elif kind == "heredoc_body" and items[:-1]:
            items[-2].aside += self._inside(node, depth)
        elif node.is_named and kind != "comment" and not kind.startswith("heredoc_"):
            self._fill(items[-1], node, depth)
            items.append(_Item(";"))

    def _fill(self, item: _Item, node: Node, depth: int) -> None:
        if node.type in _GROUPS:
            item.inner = self._items(node, depth)
            return
        if variable := node.child_by_field_name("variable"):
            self._variables.pop(_text(variable), None)
        item.aside = self._inside(node, depth)
        if node.type == "for_statement" and variable:
            values = tuple(map(_word, node.children_by_field_name("value")))
            for each in _placed(item.aside, [""]):
                each.loops.setdefault(_text(variable), values)
        if node.type == "command":
            named = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
            words = tuple(word for each in named if each for word in self._expanded(each))
            item.command = Command(_layers_of(words), _text(node))
            for child in node.children_by_field_name("redirect"):
                _redirect(child, [item])
        else:
            is_sure = node.type.startswith(("declaration_", "variable_assignment", "function_"))
            item.command = Command([("export",) if is_sure else ()])
            for child in (node, *node.named_children):
                if child.type == "variable_assignment":
                    self._assign(child)

    def _assign(self, node: Node) -> None:
        name, value = _text(node).partition("=")[0], node.child_by_field_name("value")
        text = " ".join(self._expanded(value)) if value else ""
        if text and len(text) <= _LONGEST_VALUE and not re.search(r"[$`(]", text):
            self._variables[name] = text
        else:
            self._variables.pop(name.removesuffix("+"), None)

    def _expanded(self, node: Node) -> list[str]:
        """Return the words that a node gives, with the values of the script's own variables."""
        if "$" not in (word := _word(node)):
            return [word]
        written = _text(node)
        if "'" in written[:2] or "\\$" in written:
            return [word]
        value = _VARIABLE.sub(
            lambda found: self._variables.get(found[1] or found[2], found[0]), word
        )
        return value.split() if _VARIABLE.fullmatch(written) else [value]

    def _inside(self, node: Node, depth: int) -> list[_Item]:
        found = [_Item(";")]
        pending = [*reversed(node.named_children)]
        while pending:
            child = pending.pop()
            if child.type in ("command", *_SEQUENCES, *_GROUPS):
                self._add(child, found, depth + 1)
            elif child.child_count:
                pending += reversed(child.named_children)
        return found


def _redirect(node: Node, items: list[_Item]) -> None:
    if not items:
        return
    own = items[-1].command = items[-1].command or Command([()])
    targets = [_word(each) for each in node.children_by_field_name("destination")]
    sign = next((each.type for each in node.children if not each.is_named), "")
    if node.type == "heredoc_redirect":
        own.given = "".join(_text(each) for each in node.children if each.type == "heredoc_body")
    elif node.type == "herestring_redirect":
        own.given = _word(node.children[-1])
    elif targets and not sign.endswith(("&", "&-")):
        (own.reads if sign == "<" else own.writes).append(targets[0])
        own.appends |= sign.endswith(">>")
    if targets[1:] and own.words:
        own.layers = _layers_of((*own.layers[0], *targets[1:]))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: Node) -> str:
    """Return a shell word without its quotes. Expansions stay as they are written."""
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_word, node.children))
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return text[2:-1].replace("\\n", "\n").replace("\\'", "'")
        case "string":
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        case "word" if "\\" in text:
            return re.sub(r"\\(.)", r"\1", text)
    return text


def _settle(items: list[_Item], status: bool | None) -> None:
    """Infer each command's success from the list's exit status, working back from the last."""
    if items[-1].operator == "&":
        return
    pipelines: list[list[_Item]] = []
    for item in items[:-1]:
        if item.operator in (";", "&"):
            pipelines = []
        if item.operator == "|" and pipelines:
            pipelines[-1].append(item)
        else:
            pipelines.append([item])
    if status is False and all(each[0].operator == "&&" for each in pipelines[1:]):
        unsure = [n for n, each in enumerate(pipelines) if not _is_sure(each[-1])]
        for each in pipelines[unsure[0] + 1 :] if unsure else ():
            for command in _placed(each, [""]):
                command.may_be_skipped = True
    while pipelines and status is not None:
        last = pipelines.pop()
        own: bool | None = status
        if pipelines and last[0].operator == "&&" and not status:
            if all(_is_sure(each[-1]) for each in pipelines):
                status = True
            else:
                own, status = None, False if _is_sure(last[-1]) else None
        elif pipelines and last[0].operator == "||" and status:
            own = status = None
        if own is not None:
            own ^= last[0].negated
            if last[-1].command:
                last[-1].command.succeeded = own
            if last[-1].inner:
                _settle(last[-1].inner, own)


def _is_sure(item: _Item) -> bool:
    return bool(item.command and item.command.program in _SURE and not item.negated)


def _placed(items: list[_Item], folder: list[str]) -> Iterator[Command]:
    for item in items:
        yield from _placed(item.aside, [*folder])
        if (own := item.command) and (own.source or own.writes):
            own.folder = folder[0]
            if own.program == "cd":
                folder[0] = posixpath.join(folder[0], own.words[-1] if own.words[1:] else "/")
            yield own
        yield from _placed(item.inner, [*folder])
