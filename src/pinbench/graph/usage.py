"""The main commands and their NAME=VALUE variables: their help, parsing and error messages.

`pinbench` and ./doit share all of it. In the code, such a command is called a goal.
"""

import re
import shlex
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError
from pinbench.pinning.provisioner import KINDS
from pinbench.spec.campaign import SandboxKind
from pinbench.spec.problems import nearest

GOALS = {
    "pin": "Write the lock, and say what changed and what that will cost.",
    "check": "Check the files, the lock, the controls and the hidden tests.",
    "plan": "Say what would run, why, and at what cost.",
    "rehearse": "Run each scenario and arm once with the scripted model.",
    "campaign": "Make the missing runs, score them and write the report.",
    "score": "Score the stored runs, and write the results.",
    "report": "Score the stored runs, and show the comparison.",
    "verify": "Check every stored file, and recompute every score and page.",
    "publish": "Write the site and the evidence, for others to read and verify.",
}

RUNNING_GOALS = frozenset({"campaign", "rehearse"})
SCORING_GOALS = RUNNING_GOALS | {"score", "report", "publish"}
WRITING_GOALS = SCORING_GOALS | {"check"}
"""The goals that write to outputs/, and so must hold its lock."""


@dataclass(frozen=True)
class Variable:
    """A NAME=VALUE setting that may follow a command."""

    value: str
    meaning: str
    goals: Collection[str] = tuple(GOALS)
    """The commands whose help shows it."""


VARIABLES = {
    "pins": Variable("NAME", "The campaign in pins/NAME.yaml. By default the only one, or demo."),
    "spend": Variable(
        "yes", "Start paid runs without asking. Needed where there is no terminal.", {"campaign"}
    ),
    "fresh": Variable(
        "yes", "Start another execution, which reuses no run.", RUNNING_GOALS | {"plan"}
    ),
    "holdout": Variable("DIR", "Add the private tests in DIR/SCENARIO/SUITE/."),
    "cluster": Variable(
        "ADDRESS", "Run and score on this Dask scheduler's workers.", WRITING_GOALS
    ),
    "repeats": Variable(
        "N",
        "How often `check` scores a reference solution (by default 5), or `verify` repeats a suite "
        "that differs from its stored result (10).",
        {"check", "verify"},
    ),
    "strict": Variable(
        "yes", "Make verify fail if it could check only part of the results.", {"verify"}
    ),
    "transcripts": Variable(
        "yes", "Make the published site show transcripts and failed tests' output.", {"publish"}
    ),
    "update": Variable(
        "yes",
        "Make pin look up every version again. Runs that depend on a changed one are repeated.",
        {"pin"},
    ),
    "sandbox": Variable(
        "KIND",
        "What `sandbox: auto` means: bubblewrap or docker. By default the first that works.",
        WRITING_GOALS | {"verify"},
    ),
}


Rows = Iterable[tuple[str, str]]

WIDTH = 80
HELP_FLAGS = ("-h", "--help")
GOALS_HEADING = "Main commands, of which only campaign makes paid runs"
WORKERS = "How many things to work on at once."
WORKERS_BY_DEFAULT = "By default free work uses up to four cores, and paid runs go one at a time."
EXIT_CODES = {
    "0": "The work is done. A run in which the agent failed is a result, not an error.",
    "1": "It could not finish, or it found a problem.",
    "2": "It refused before running anything.",
    "130": "It was interrupted.",
}

RESULTS = "For scripts, outputs/NAME/latest/ has summary.json and results.jsonl."
_ABOUT = {
    "pin": (
        "Every other command refuses while the files differ from pins/NAME.lock.json. This one "
        "accepts the changes, and installs the kits. It starts no agent.",
        "pin plan pins=demo",
    ),
    "check": (
        "Each reference solution must pass every time, and each wrong one must be caught. It "
        "starts no agent, and exits with 1 if it finds a problem.",
        "check repeats=2",
    ),
    "plan": (
        "It also gives the smallest effect that the campaign could detect. It starts no agent, "
        "and works while a build is running.",
        "plan fresh=yes",
    ),
    "rehearse": (
        "It is free, and keeps its runs apart, in outputs/NAME/rehearsal/. It exits with 1 on "
        "what would waste a paid run.",
        "rehearse pins=demo",
    ),
    "campaign": (
        "Any model but `scripted` may cost money, so it shows the estimate and asks first. Stop "
        f"it at any time: the same command goes on from the last finished step. {RESULTS}",
        "campaign pins=demo spend=yes -n 4",
    ),
    "score": (
        f"It computes only the scores that are missing, and starts no agent. {RESULTS}",
        "score holdout=../private",
    ),
    "report": (
        "It starts no agent. `pinbench report DIR` does the same for the --out of `pinbench run`, "
        f"and `pinbench report --rehearsal` shows the last rehearsal. {RESULTS}",
        "report pins=demo",
    ),
    "verify": (
        "It starts no agent, needs no key and changes nothing. It exits with 1 and names each "
        "difference, or exits with 0.",
        "verify strict=yes",
    ),
    "publish": (
        "They go into outputs/NAME/latest/published/. It starts no agent, and uploads nothing.",
        "publish pins=demo",
    ),
}
_NEXT_COMMAND = re.compile(
    rf"(?:(?<=: )|(?<=:\n  ))(?:doit|pinbench)(?= (?:{'|'.join(GOALS)}|review|study|trim)\b)"
)
_WIDEST_TERM = 26


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _definitions(rows: Rows, indent: str = "  ", width: int = 0) -> str:
    """Lay out terms with their meanings in a second column. A long term gets its own line."""
    rows, lines = list(rows), []
    width = width or max((len(term) for term, _ in rows if len(term) <= _WIDEST_TERM), default=0)
    for term, meaning in rows:
        text, start = _paragraph(meaning, indent + " " * (width + 2)), indent + term
        lines.append(start + text[len(start) :] if len(term) <= width else f"{start}\n{text}")
    return "\n".join(lines)


def _section(heading: str, rows: Rows, width: int = 0) -> str:
    return f"{heading}:\n{_definitions(rows, width=width)}"


def _variables_of(command: str | None = None) -> Rows:
    return [
        (f"{name}={each.value}", each.meaning)
        for name, each in VARIABLES.items()
        if command is None or command in each.goals
    ]


def goal_help(command: str, program: str) -> str:
    about, example = _ABOUT[command]
    options = [("-n N", f"{WORKERS} {WORKERS_BY_DEFAULT}"), ("-h, --help", "Show this help.")]
    return "\n\n".join(
        [
            f"Usage: {program} {command} [COMMAND ...] [NAME=VALUE ...] [-n N]",
            _paragraph(GOALS[command], "  "),
            _paragraph(about, "  "),
            _section("Variables", _variables_of(command), 15),
            _section("Options", options, 15),
            f"Example:\n  {program} {example}",
        ]
    )


def doit_help(
    words: Sequence[str], others: Mapping[str, str], commands: Collection[str]
) -> str | None:
    """Return the help that ./doit's arguments ask for, or None to leave them to doit.

    `others` are the doit tasks that the dodo.py adds, with their help. `commands` are doit's own.
    """
    if list(words) == ["list"]:
        return _definitions((GOALS | dict(others)).items(), indent="")
    names = [word for word in _positional(words) if "=" not in word]
    if names[:1] == ["help"]:
        names = names[1:]
    elif not any(word in HELP_FLAGS for word in words):
        return None
    if names and names[0] in GOALS:
        return goal_help(names[0], "./doit")
    if names:
        return None
    own = [_section("In this clone", others.items(), 8)] if others else []
    closing = (
        "`./doit help COMMAND` explains one command. The commands that make a workspace and read "
        "results are listed by `pinbench --help`, which a clone has in .venv/bin. doit's own "
        f"commands work too: {', '.join(sorted(commands))}."
    )
    return "\n\n".join(
        [
            "Usage: ./doit [COMMAND ...] [NAME=VALUE ...] [-n N]",
            "  With no command, it runs `plan`.",
            _section(GOALS_HEADING, GOALS.items()),
            *own,
            _section("Variables", _variables_of()),
            _section("Exit codes", EXIT_CODES.items()),
            _paragraph(closing),
        ]
    )


def program_for(workspace: Path) -> str:
    """Return the command line that runs `pinbench` on a workspace from the current folder."""
    here = Path.cwd()
    if (folder := workspace.absolute()) == here:
        return "pinbench"
    shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
    return f"pinbench -C {shlex.quote(str(shown))}"


def respelled(message: str, program: str) -> str:
    """Rewrite the commands that a message suggests, so that they start with `program`."""
    return _NEXT_COMMAND.sub(lambda _: program, message)


def _positional(words: Sequence[str]) -> list[str]:
    """Return the words that are neither an option nor possibly an option's value."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-")
        if before in HELP_FLAGS or not re.fullmatch(r"-[A-Za-z]|--[a-z-]+", before)
    ]


def check_doit_words(words: Sequence[str], others: Collection[str]) -> None:
    """Refuse a mistyped command of ./doit. Words after one of `others` are left to doit."""
    names = [word for word in _positional(words) if "=" not in word]
    for name in names:
        if name in others or name.startswith("_") or "*" in name:
            return
        if name not in GOALS:
            _refuse_flags(words)
            raise _unknown_word(name, [*GOALS, *others], follows_command=name != names[0])
    _refuse_flags(words)


def check_words(words: Sequence[str]) -> None:
    """Refuse a mistyped word after a main command of `pinbench`, and suggest the right one."""
    _refuse_flags(words)
    for word in words:
        if word.startswith("-C"):
            raise RefusedError("-C goes before the command: pinbench -C WORKSPACE COMMAND")
        if word.startswith("-"):
            raise RefusedError(
                f"This command has no option {word}. It takes NAME=VALUE, -n and --help."
            )
        if "=" not in word and word not in GOALS:
            raise _unknown_word(word, GOALS, follows_command=True)


def _unknown_word(word: str, commands: Collection[str], *, follows_command: bool) -> RefusedError:
    if word in VARIABLES:
        fix = f"Did you mean {word}={VARIABLES[word].value}?"
    elif near := nearest(word, commands):
        fix = f"Did you mean {near}?" + (f" For a campaign: pins={word}" if follows_command else "")
    elif follows_command:
        fix = f"Try: pins={word}"
    else:
        fix = "`./doit help` lists the main commands, and `pinbench --help` all of them."
    return RefusedError(f"{word} is neither a command nor NAME=VALUE. {fix}")


def _refuse_flags(words: Sequence[str]) -> None:
    """Reject flags such as --json or --spend, and name this command's own spelling."""
    for word in words:
        name, _, value = word.partition("=")
        if name == "--json":
            raise RefusedError(f"This command has no --json. {RESULTS}")
        if name.startswith("--") and (variable := VARIABLES.get(name[2:])):
            raise RefusedError(
                f"This command has no {name}. Write {name[2:]}={value or variable.value}"
            )


@dataclass(frozen=True)
class Options:
    """The values of a command's NAME=VALUE variables, which VARIABLES describes."""

    pins: str | None = None
    spend: bool = False
    fresh: bool = False
    update: bool = False
    sandbox: SandboxKind | None = None
    holdout: Path | None = None
    repeats: int = 5
    strict: bool = False
    transcripts: bool = False
    cluster: str | None = None
    tries: int = 10
    """How often `verify` repeats a suite to see a stored verdict that its first run missed."""


def misfits(options: Options, goals: Collection[str]) -> list[str]:
    """List the variables and commands that cannot be used together."""
    asked, problems = set(goals), []
    if "rehearse" in asked and asked & (SCORING_GOALS - {"rehearse"} | {"plan"}):
        problems.append(
            "A rehearsal keeps its runs apart from the real ones, so run `rehearse` by itself."
        )
    if "verify" in asked and len(asked) > 1:
        problems.append("`verify` needs results that nothing is changing, so run it alone.")
    if options.fresh and not asked & (RUNNING_GOALS | {"plan"}):
        problems.append("fresh=yes goes with `campaign`, `rehearse` or `plan`.")
    if options.cluster and not asked & WRITING_GOALS:
        problems.append("cluster= goes with a command that runs or scores.")
    if options.strict and "verify" not in asked:
        problems.append("strict=yes goes with `verify`.")
    if options.repeats != Options.repeats and not asked & {"check", "verify"}:
        problems.append(
            "repeats= goes with `check` or `verify`. "
            "For more runs, raise `repetitions` in the campaign's file."
        )
    if options.transcripts and "publish" not in asked:
        problems.append("transcripts=yes goes with `publish`.")
    if options.update and "pin" not in asked:
        problems.append("update=yes goes with `pin`.")
    return problems


_SWITCHES = ("spend", "fresh", "update", "strict", "transcripts")
_VALID = {
    "sandbox": ("|".join(KINDS), f"must be {' or '.join(KINDS)}"),
    "repeats": ("[1-9][0-9]{0,2}", "must be a whole number from 1 to 999"),
    "holdout": ("(?s).+", "needs a folder"),
    "cluster": ("(?s).+", "needs a scheduler's address, like tls://scheduler:8786"),
    **dict.fromkeys(_SWITCHES, ("(?ai)yes|no|true|false", "must be yes or no")),
}
"""The pattern that each variable's value must match, and what to say if it does not."""


def read_options(given: Mapping[str, str], workspace: Path) -> Options:
    """Parse the variables. Refuse an unknown one: ignoring `frsh=yes` would give wrong results."""
    problems = [_unknown(name) for name in given if name not in VARIABLES]
    for name, (pattern, rule) in _VALID.items():
        if name in given and not re.fullmatch(pattern, given[name]):
            problems.append(f"{name}={given[name]} {rule}.")
    if problems:
        raise RefusedError("\n".join([*problems, _section("The variables", _variables_of())]))
    values: dict[str, Any] = dict(given)
    values |= {name: given.get(name, "no").lower() in ("yes", "true") for name in _SWITCHES}
    if "repeats" in given:
        values["repeats"] = values["tries"] = int(given["repeats"])
    if "holdout" in given:
        # A relative path starts in the workspace or, failing that, in the current folder.
        holdout = Path(given["holdout"]).expanduser()
        values["holdout"] = workspace / holdout if (workspace / holdout).exists() else holdout
    return Options(**values)


def _unknown(name: str) -> str:
    near = "-n N" if name in ("n", "workers") else (n := nearest(name, VARIABLES)) and f"{n}="
    hint = f" Did you mean {near}?" if near else ""
    return f"{name}= is not one of pinbench's variables.{hint}"
