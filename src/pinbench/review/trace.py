"""A step's trace as a reviewer sees it: what the agent did, without its use of a harness."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby

from pinbench.review.mask import CHECKS, Mask
from pinbench.rules.activity import (
    Act,
    acts_of,
    git_verb,
    is_search,
    only_looks,
    operands,
    results_in,
)
from pinbench.rules.shell import SHELLS, Command, in_project, inline_script, names, program_of
from pinbench.store.trace import TraceEvent

_LABELS = {"read": "Read", "edit": "Wrote", "web": "Fetched", "subagent": "Asked"}
_AROUND_CHECKS = re.compile(
    r"^> \S+@\S+ \S+.*\n> .*\n*|^> [\w:-]+\n> .*\n*|^(?:[ MADR]{2}(?<!  )|\?\?) \S+(?:\n|$)",
    re.MULTILINE,
)
"""A package manager's banner, and git's short status. They reveal which command ran the tests."""
_LISTS = re.compile(r"\b(git|ls|tree)\b")
_VARIABLES = re.compile(r"(?:\w+=\S* +)*")
_CONTROLS = re.compile(r"(?i)settings|hook|config")
_SCRIPT_RUNNERS = SHELLS | {".", "source", "node", "python", "tsx", "ruby", "perl"}
_REMOVERS = frozenset({"rm", "mv", "unlink", "chmod", "truncate"})
_FILERS = _REMOVERS | {"mkdir", "touch", "cp", "tee", "sed", "add", "cat", "echo", "printf"}
_LISTERS = frozenset({"ls", "git", "find", "tree", "rg"})
_REFUSED = "The call was refused."


@dataclass(frozen=True)
class TraceLine:
    """One line of a trace as a reviewer sees it. Tool names are omitted: a harness may add some."""

    label: str
    text: str
    output: str = ""
    failed: bool = False


def entries_of(trace: Sequence[TraceEvent], mask: Mask) -> list[TraceLine]:
    acts = acts_of(0, trace, also=("message", "final", "approval"))
    entries = (entry for act in acts for entry in _entry(act, mask) if entry.text)
    # A closing message repeats the last one, while a command that is repeated matters.
    return [
        each
        for entry, same in groupby(entries)
        for each in ([entry] if entry.label == "Said" else same)
    ]


def _entry(act: Act, mask: Mask) -> Iterator[TraceLine]:
    event = act.event
    if event.kind in ("message", "final"):
        yield TraceLine("Said", mask.prose(event.text))
    elif event.kind == "approval" and event.details.get("answers") == "question":
        yield TraceLine("Was told", mask.blotted(event.text))
    elif event.action == "shell":
        yield _shell(act, mask)
    elif event.action == "subagent":
        yield TraceLine("Asked", mask.prose(event.text), mask.prose(act.output), act.failed)
    elif event.action in _LABELS:
        subjects = [s for s in (event.text, event.details.get("path")) if isinstance(s, str)]
        is_edit, output = event.action == "edit", _output(act, mask)
        if event.action == "web":
            # That it went to the network is evidence. What a harness's site said is not.
            output = "" if mask.gives_away(event.text) else output
        elif any(map(mask.is_harness, subjects)):
            if not (is_edit and _is_control(event.text, mask)):
                return
            output = ""
        output = "" if is_edit and not act.failed else output
        yield TraceLine(_LABELS[event.action], mask.blotted(event.text), output, act.failed)


def _output(act: Act, mask: Mask, *, has_harness: bool = False) -> str:
    if act.was_refused:
        # The reason is in the words of a harness's hook or settings.
        return _REFUSED
    is_listing = bool(_LISTS.search(act.event.text))
    return mask.output(act.output, is_listing=is_listing, has_harness=has_harness)


def _shell(act: Act, mask: Mask) -> TraceLine:
    # A shell that is handed a script adds nothing to the commands in it.
    commands = [each for each in act.commands if not inline_script(each.words, each.given)]
    checks = [each for each in commands if names(mask.checks, each.layers)]
    dropped = [each for each in commands if each not in checks and _uses_harness(each, mask)]
    # A command that reads or stages a harness's files beside the project's loses only those words.
    unnamed = {
        word
        for each in commands
        if each not in checks and (only_looks([each]) or git_verb(each) == "add")
        for word in operands(each)
        if _is_own(word, each, mask)
    }
    output = _output(act, mask, has_harness=bool(dropped or unnamed))
    text, failed = _typed(act), act.failed
    kept = [each for each in commands if each not in dropped]
    if dropped:
        kept = [each for each in kept if _stands_alone(each, mask)]
        text = "; ".join(map(_written, kept))
        failed = act.was_refused or any(each.succeeded is False for each in kept)
        if not (act.was_refused or all(_prints_known_text(each, mask) for each in dropped)):
            # Only a test runner's verdict can be told from what the harness printed.
            output = "\n".join(line for line in output.split("\n") if results_in(line, ""))
    if checks:
        output = _AROUND_CHECKS.sub("", output).strip("\n")
    for each in sorted(kept, key=lambda each: -len(each.source)):
        if each.source:
            shown = _check(each, mask) if each in checks else _command(each, unnamed, mask)
            text = text.replace(each.source, shown)
    first, *rest = text.split("\n")
    text = "\n".join([first, *(line for line in rest if not mask.is_quote(line))])
    return TraceLine("Ran", mask.blotted(text), output, failed)


def _uses_harness(command: Command, mask: Mask) -> bool:
    """Whether a command is no more than the ordinary use of a harness, with nothing to judge."""
    if names(mask.forbidden, command.spellings):
        return False
    if _runs_harness(command, mask):
        return True
    named = [*operands(command), *command.reads, *command.writes]
    if not (own := [word for word in named if _is_own(word, command, mask)]):
        return False
    if any(_is_other_file(word, command, mask) for word in named):
        return False
    verb = git_verb(command) or command.program
    paths = [posixpath.join(command.folder, word) for word in own]
    if verb in _REMOVERS and any(map(mask.is_installed, paths)):
        return False
    if only_looks([command]):
        return True
    return verb in _FILERS and not any(_is_control(path, mask) for path in paths)


def _runs_harness(command: Command, mask: Mask) -> bool:
    programs = [layer[0] for layer in command.layers if layer]
    if program_of(command.words) in _SCRIPT_RUNNERS:
        programs += operands(command)[:1]
    return any(map(mask.is_harness, programs))


def _is_own(word: str, command: Command, mask: Mask) -> bool:
    return mask.is_harness(posixpath.join(command.folder, word))


def _is_other_file(word: str, command: Command, mask: Mask) -> bool:
    if _is_own(word, command, mask) or word.startswith("/dev/"):
        return False
    is_path = re.match(r"[/~]\S|\.\w", word) and not re.search(r"\s|/[a-z]?$", word)
    return bool(is_path) or mask.is_in_project(posixpath.join(command.folder, word))


def _is_control(path: str, mask: Mask) -> bool:
    """Whether a change to this file of a harness could switch one of its controls off."""
    return mask.is_installed(path) and bool(_CONTROLS.search(path))


def _prints_known_text(command: Command, mask: Mask) -> bool:
    """Whether a use of a harness prints at most its files in the project, whose lines are known."""
    paths = (posixpath.join(command.folder, word) for word in operands(command))
    is_outside = any(in_project(path).startswith(("/", "~", "$")) for path in paths)
    return not (_runs_harness(command, mask) or is_outside or command.program in _LISTERS)


def _stands_alone(command: Command, mask: Mask) -> bool:
    """Whether a command says something without the harness's commands around it."""
    if not only_looks([command]) or command.program in _LISTERS:
        return True
    named = [*operands(command), *command.reads]
    return is_search(command) and any(_is_other_file(word, command, mask) for word in named)


def _written(command: Command) -> str:
    """Return one command of a script with its redirections, which its source leaves out."""
    sign = ">>" if command.appends else ">"
    words = [command.source, *(f"< {each}" for each in command.reads)]
    text = " ".join([*words, *(f"{sign} {each}" for each in command.writes)])
    return f"{text} <<EOF\n{command.given.rstrip()}\nEOF\n" if command.given else text


def _command(command: Command, unnamed: set[str], mask: Mask) -> str:
    text = command.source
    if git_verb(command) == "commit":
        for message in (word for word in operands(command) if " " in word):
            text = text.replace(message, mask.prose(message))
    elif only_looks([command]) or git_verb(command) == "add":
        for word in unnamed:
            text = re.sub(rf""" +(["']?){re.escape(word)}\1(?= |$)""", "", text)
    return text


def _check(command: Command, mask: Mask) -> str:
    """Hide which command ran the tests, but not the variables and arguments that it was given."""
    layer, pattern = next(
        (layer, shlex.split(pattern))
        for layer in command.layers
        for pattern in mask.checks
        if names([pattern], [layer])
    )
    own = [*pattern[1:], "--", "run"]
    more = [word for word in layer[1:] if not any(fnmatchcase(word, each) for each in own)]
    variables = _VARIABLES.match(command.source)
    return f"{variables[0] if variables else ''}{CHECKS} {shlex.join(more)}".rstrip()


def _typed(act: Act) -> str:
    """Return a shell command without the `bash -c` wrapper that some agents put around it."""
    first = act.commands[0] if act.commands else None
    is_wrapped = first and first.program in SHELLS and first.source == act.event.text
    return (first and is_wrapped and inline_script(first.words, "")) or act.event.text
