"""What a command really starts, and whether a scenario's pattern names it."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from pinbench.sandbox.protocol import WORKSPACE

Words = tuple[str, ...]

SHELLS = frozenset({"sh", "bash", "dash", "zsh"})

_WRAPPERS = {
    **dict.fromkeys(("command", "exec", "nohup", "setsid", "source", ".", "time"), ""),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx"), "-p --package"),
    **dict.fromkeys(("uv run", "uvx", "poetry run", "bundle exec"), "--with --project"),
    **dict.fromkeys(SHELLS, "-o"),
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
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_MOST_LAYERS = 12


def program_of(words: Words) -> str:
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", posixpath.basename(words[0])) if words else ""


def layers_of(words: Words) -> list[Words]:
    """The command as written, then without each of its wrappers."""
    layers = [words]
    while len(layers) < _MOST_LAYERS and (inner := _unwrapped(layers[-1])):
        layers.append(inner)
    return layers


def inline_script(words: Words, given: str) -> str | None:
    """The script that a shell is handed, if this command is one."""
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
    """Whether some pattern names the command, or what it wraps."""
    return any(_matches(_words_of(each), layer) for each in patterns for layer in layers if layer)


def in_project(path: str) -> str:
    """A path from the project's root, if it is plain that it lies there."""
    return path.removeprefix(f"{WORKSPACE}/").removeprefix("./")


def _unwrapped(words: Words) -> Words:
    program, rest = program_of(words), words[1:]
    if program == "python" and "-m" in rest[:3]:
        return rest[rest.index("-m") + 1 :]
    if program == "node" and rest[:1] == ("--run",):
        return ("npm", *rest[1:])
    if rest and f"{program} {rest[0]}" in _WRAPPERS:
        program, rest = f"{program} {rest[0]}", rest[1:]
    if program not in _WRAPPERS:
        return ()
    if program in SHELLS and (_has_flag(words, "c") or _has_flag(words, "n")):
        return ()
    if program == "command" and _has_flag(words, "v"):
        return ()
    rest = _after_options(rest, _WRAPPERS[program])
    return rest[1:] if program == "timeout" else rest


def _after_options(words: Words, with_values: str) -> Words:
    place = 0
    while place < len(words) and (words[place][:1] == "-" or _ASSIGNMENT.match(words[place])):
        place += 1 + (words[place] in with_values.split())
    return words[place:]


def _has_flag(words: Words, letter: str) -> bool:
    """Among the options that come before the first operand."""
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
    found = [
        (in_project(word), bool(re.fullmatch(r"-(?!-no-|-$)[\w-]+", before)))
        for before, word in zip(("", *words[1:]), words[1:], strict=False)
        if not word.startswith("-")
    ]
    if program_of(words) not in _PACKAGE_MANAGERS:
        return found
    return [
        ("test" if word == "t" else word, may_be_value)
        for word, may_be_value in found
        if word not in ("run", "run-script")
    ]


def _has_option(wanted: str, options: Sequence[str]) -> bool:
    if any(fnmatchcase(form, wanted) for each in options for form in (each, each.split("=")[0])):
        return True
    letters = "".join(each[1:] for each in options if re.fullmatch(r"-[A-Za-z]+", each))
    return bool(re.fullmatch(r"-[A-Za-z]+", wanted)) and set(wanted[1:]) <= set(letters)
