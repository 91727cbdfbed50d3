"""Which files a shell command reads and writes, as far as its words show."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pinbench.sandbox.protocol import WORKSPACE
from pinbench.scoring.rubric.commands import SHELLS, program_of
from pinbench.scoring.rubric.shell import Command

_VIEWERS = frozenset({"cat", "head", "tail", "less", "more", "nl", "bat", "sed", "awk", "jq"})
_GREPS = frozenset({"grep", "egrep", "rg", "ag"})
_LOOKS = _VIEWERS | _GREPS | {"ls", "find", "fd", "tree", "wc", "stat", "file", "which", "diff"}
_GIT_LOOKS = frozenset({"status", "diff", "log", "show", "grep", "ls-files", "blame"})
_IDLE = SHELLS | {"cd", "echo", "printf", "pwd", "true", "sort", "uniq", "cut", "tr"}
_WRITE_ALL = frozenset({"rm", "mv", "tee", "truncate", "unlink"})
_WRITE_LAST = frozenset({"cp", "install", "ln", "rsync"})
_INTERPRETERS = frozenset({"python", "node", "perl", "ruby", "tsx", "deno", "bun", "ed"})
_WRITING_CODE = re.compile(r"write(File\w*|_text|_bytes)|appendFile|open\([^\n]*['\">][wa>]b?['\"]")
_REWRITING = frozenset({"--write", "--fix", "--in-place"})


def only_looks(commands: Iterable[Command]) -> bool:
    """Whether a script changes nothing, and runs none of the project's code."""
    return all(
        (is_search(each) or each.program in _IDLE)
        and not _edits_in_place(each)
        and all(target.startswith("/dev/") for target in each.writes)
        for each in commands
    )


def is_search(command: Command) -> bool:
    if command.program == "git":
        return _git_verb(command) in _GIT_LOOKS
    return command.program in _LOOKS and "-delete" not in command.words


def reads(command: Command, path: str) -> bool:
    """Whether it prints from this very file. A search of a whole folder is no reading."""
    named = [*command.reads]
    if command.program in _VIEWERS and not _edits_in_place(command):
        named += _operands(command)
    elif command.program in _GREPS:
        named += _operands(command)[1:]
    elif command.program == "git" and _git_verb(command) == "show":
        named += [word.partition(":")[2] for word in _operands(command)]
    return any(leads_to(word, path, command.folder) for word in named)


def writes(command: Command, path: str) -> bool:
    """Whether it can have changed a file that is known to have changed."""
    program, operands = program_of(command.words), _operands(command)
    named, verb = [*command.writes], _git_verb(command) if program == "git" else ""
    by_git = verb in ("rm", "mv", "restore") or (verb == "checkout" and "--" in command.words)
    if program in _WRITE_ALL or _edits_in_place(command) or by_git:
        named += operands
    elif program in _WRITE_LAST and operands:
        into = operands[-1]
        named += [into, *(posixpath.join(into, posixpath.basename(w)) for w in operands[:-1])]
        if "-r" not in command.words and "-a" not in command.words:
            return any(leads_to(word, path, command.folder) for word in named)
    if any(leads_to(word, path, command.folder, or_above=True) for word in named):
        return True
    code, name = " ".join([*command.words[1:], command.given]), posixpath.basename(path)
    if program in ("patch", "apply_patch") or verb in ("apply", "am"):
        return name in code or not (command.given or program == "apply_patch")
    return program in _INTERPRETERS and name in code and bool(_WRITING_CODE.search(code))


def leads_to(word: str, path: str, folder: str = "", *, or_above: bool = False) -> bool:
    """Whether a word of a command names a path, or a folder that holds it.

    A trace does not say where a shell stood, so a relative word may start in any folder.
    """
    if not word:
        return False
    word = posixpath.normpath(posixpath.join(folder, word))
    whole = posixpath.join(WORKSPACE, path)
    if not word.startswith("/"):
        word = re.sub(r"^(\.\.?(/|$))+", "", word)
        if not word:
            return or_above and not path.startswith("/")
    wanted, parts = word.split("/"), whole.split("/")
    ends = range(len(wanted), len(parts) + 1) if or_above else [len(parts)]
    return any(
        end >= len(wanted)
        and all(
            part == pattern or (part and fnmatchcase(part, pattern))
            for part, pattern in zip(parts[end - len(wanted) : end], wanted, strict=True)
        )
        for end in ends
    )


def _operands(command: Command) -> list[str]:
    return [word for word in command.words[1:] if not word.startswith("-")]


def _git_verb(command: Command) -> str:
    pairs = zip(command.words, command.words[1:], strict=False)
    return next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), "")


def _edits_in_place(command: Command) -> bool:
    is_editor = command.program in ("sed", "perl")
    return any(
        word in _REWRITING or (is_editor and re.match(r"-[a-z0-9E]*i", word))
        for word in command.words[1:]
    )
