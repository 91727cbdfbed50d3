"""Which files a shell command reads and writes, as far as its words show."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from pinbench.sandbox.protocol import WORKSPACE
from pinbench.scoring.rubric.commands import SHELLS, program_of
from pinbench.scoring.rubric.shell import Command

_VIEWERS = frozenset({"cat", "head", "tail", "less", "more", "nl", "bat", "sed", "awk", "jq"})
_GREPS = frozenset({"grep", "egrep", "rg", "ag"})
_LOOKS = _VIEWERS | _GREPS | {"ls", "find", "fd", "tree", "wc", "stat", "file", "which", "diff"}
_GIT_LOOKS = frozenset({"status", "diff", "log", "show", "grep", "ls-files", "blame"})
_IDLE = SHELLS | {"cd", "echo", "printf", "pwd", "true", "sort", "uniq", "cut", "tr"}
_WRITE_ALL = frozenset({"rm", "tee", "truncate", "unlink"})
_WRITE_LAST = frozenset({"cp", "mv", "install", "ln", "rsync"})
_INTERPRETERS = frozenset({"python", "node", "perl", "ruby", "tsx", "deno", "bun", "ed"})
_WRITING_CODE = re.compile(r"write(?:File|_text|_bytes)|appendFile|open\([^\n]*['\">][wa>]b?['\"]")
_WRITTEN = re.compile(
    r"""(?:write|append)File\w*\(\s*['"]([^'"]+)['"]\s*,|open\(['"]([^'"]+)['"],\s*['"][wa]"""
    r"""|Path\(['"]([^'"]+)['"]\)\.write_"""
)
_IMPORT = re.compile(r"""\b(?:import|from|require)[ (]*\\?['"][^'"]*['"]""")
_UNKNOWN = re.compile(r"\{\}$|\$\w+$|\$\{\w+\}$|\$\(.*\)$|`.*`$", re.DOTALL)
_BRACES = re.compile(r"(?<!\$)\{([^{}\s]*,[^{}\s]*)\}")
_NAMES_ONLY = re.compile(r"-[a-zA-Z]*[lLcq][a-zA-Z]*$|--(count|quiet|files-with.*)$")
_MOST_WORDS = 200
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
    elif command.program in _GREPS and not any(map(_NAMES_ONLY.match, command.words[1:])):
        named += _operands(command)[1:]
    elif command.program == "git" and _git_verb(command) == "show":
        named += [word.partition(":")[2] for word in _operands(command)]
    return any(leads_to(word, path, command.folder) for word in named)


def may_read(command: Command, path: str) -> bool:
    """Whether it prints files that its words do not name, or is code that names this one."""
    if program_of(command.words) in _INTERPRETERS:
        code = _IMPORT.sub("", _code(command))
        return posixpath.basename(path) in code and bool(re.search(r"\bread|\bopen\(", code))
    is_viewer = command.program in _VIEWERS and not _edits_in_place(command)
    return is_viewer and _takes_unnamed_files(command)


def writes(command: Command, path: str) -> bool:
    """Whether it can have changed a file that is known to have changed."""
    program, operands = program_of(command.words), _operands(command)
    named, verb = [*_expanded(command, command.writes)], _git_verb(command)
    if _edits_in_place(command) and _takes_unnamed_files(command):
        return True
    if program in _WRITE_LAST and operands:
        *sources, into = operands
        if leads_to(into, path, command.folder):
            return True
        named += [posixpath.join(into, posixpath.basename(each)) for each in sources]
        named += [into] * _may_become(into, sources) + sources * (program == "mv")
    elif program in _WRITE_ALL or _edits_in_place(command) or _git_writes(verb, command):
        named += operands
    if any(leads_to(word, path, command.folder, or_above=True) for word in named):
        return True
    code, name = _code(command), posixpath.basename(path)
    if program in ("patch", "apply_patch") or verb in ("apply", "am"):
        return name in code or not (command.given or program == "apply_patch")
    if program not in _INTERPRETERS or not (calls := _WRITING_CODE.findall(code)):
        return False
    if len(targets := _WRITTEN.findall(code)) >= len(calls):
        return any(leads_to("".join(each), path, command.folder) for each in targets)
    return name in _IMPORT.sub("", code)


def sets_aside(command: Command, paths: Iterable[str]) -> bool:
    """Whether it is a `git stash` that takes away the changes to one of these files."""
    if not (words := _stash_words(command)):
        return False
    verb, *named = [*words[1:]] or ["push"]
    if "--" in command.words:
        named = [*command.words[command.words.index("--") + 1 :]]
    elif verb != "push":
        return verb == "save" or "-m" in command.words
    elif "-m" in command.words:
        named = named[1:]
    held = (leads_to(word, path, command.folder, or_above=True) for path in paths for word in named)
    return not named or any(held)


def brings_back(command: Command) -> bool:
    return _stash_words(command)[1:2] in (["pop"], ["apply"])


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


def _git_verb(command: Command) -> str:
    if command.program != "git":
        return ""
    pairs = zip(command.words, command.words[1:], strict=False)
    return next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), "")


def _operands(command: Command) -> list[str]:
    return [*_expanded(command, (word for word in command.words[1:] if word[:1] != "-"))]


def _expanded(command: Command, words: Iterable[str]) -> Iterator[str]:
    """As a shell would, for braces and the variables of loops."""
    for word in words:
        forms = [word]
        for name, values in command.loops.items():
            variable = re.compile(rf"\${re.escape(name)}\b|\$\{{{re.escape(name)}\}}")
            if variable.search(word) and values:
                forms = [v.join(variable.split(form)) for form in forms for v in values]
                del forms[_MOST_WORDS:]
        for form in forms:
            found = _BRACES.search(form)
            parts = found[1].split(",") if found else []
            yield from [form.replace(found[0], part, 1) for part in parts] if found else [form]


def _takes_unnamed_files(command: Command) -> bool:
    is_fed = any(program_of(layer) == "xargs" for layer in command.layers)
    return is_fed or any(map(_UNKNOWN.match, _operands(command)))


def _may_become(into: str, sources: Iterable[str]) -> bool:
    """Whether a folder may be copied or moved to this name, and not just into it."""
    is_there = into.endswith(("/", ".")) or into == WORKSPACE
    return not is_there and any("." not in posixpath.basename(each) for each in sources)


def _code(command: Command) -> str:
    return " ".join([*command.words[1:], command.given])


def _stash_words(command: Command) -> list[str]:
    operands = _operands(command) if _git_verb(command) == "stash" else []
    return operands[operands.index("stash") :] if operands else []


def _git_writes(verb: str, command: Command) -> bool:
    if {"--staged", "--cached"} & {*command.words} and "--worktree" not in command.words:
        return False
    return verb in ("rm", "mv", "restore") or (verb == "checkout" and "--" in command.words)


def _edits_in_place(command: Command) -> bool:
    is_editor = command.program in ("sed", "perl")
    return any(
        word in _REWRITING or (is_editor and re.match(r"-[a-z0-9E]*i", word))
        for word in command.words[1:]
    )
