"""The variables that a task takes on the command line.

Refusing a mistyped task, with what was probably meant.

How the tasks are called: their help, which `pinbench` and ./doit share, and their spelling.

The tasks and variables that a user can name.
"""

import re
import shlex
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.pinning.provisioner import KINDS
from pinbench.spec.campaign import SandboxKind
from pinbench.spec.problems import nearest

GOALS = {
    "pin": "Write the lock, and say what changed and what that will cost.",
    "check": "Prove the files, the pins, the controls and the hidden tests.",
    "plan": "Say what would run, why, and at what cost.",
    "rehearse": "Run each scenario and arm once with the scripted model.",
    "campaign": "Make the missing runs, score them and write the report.",
    "score": "Score the stored runs, and write the results.",
    "report": "Score the stored runs, and show the comparison.",
    "verify": "Check every stored file, and recompute every score and page.",
    "publish": "Write the site and the evidence, labelled by the gate.",
}

RUNNING_GOALS = frozenset({"campaign", "rehearse"})
SCORING_GOALS = RUNNING_GOALS | {"score", "report", "publish"}


@dataclass(frozen=True)
class Variable:
    """NAME=VALUE after a task."""

    value: str
    meaning: str
    goals: Collection[str] = tuple(GOALS)
    """The tasks whose help shows it."""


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
        "ADDRESS", "Run and score on this Dask scheduler's workers.", SCORING_GOALS | {"check"}
    ),
    "repeats": Variable(
        "N",
        "How often check scores a reference solution (by default 5), or verify a suite that "
        "disagrees (10).",
        {"check", "verify"},
    ),
    "strict": Variable("yes", "Make verify fail if the results verify only in part.", {"verify"}),
    "update": Variable(
        "yes", "Make pin resolve every version anew. Runs that this changes run again.", {"pin"}
    ),
    "sandbox": Variable(
        "KIND",
        "What `sandbox: auto` means: bubblewrap or docker. By default the first that works.",
        SCORING_GOALS | {"check", "verify"},
    ),
}


Rows = Iterable[tuple[str, str]]

WIDTH = 80
HELP_FLAGS = ("-h", "--help")
TASKS_HEADING = "Tasks, of which only campaign makes paid runs"
WORKERS = "How many things to work on at once."
WORKERS_BY_DEFAULT = "By default free work uses up to four cores, and paid runs go one at a time."
EXIT_CODES = {
    "0": "The work is done. An agent's losses are results.",
    "1": "It could not finish, or it found a fault.",
    "2": "It refused before running anything.",
    "130": "It was interrupted.",
}

RESULTS = "For scripts, outputs/NAME/latest/ has summary.json and results.jsonl."
_ABOUT = {
    "pin": (
        "Every other task refuses while the files differ from pins/NAME.lock.json. This one "
        "accepts the changes, and installs the kits. It starts no agent.",
        "pin plan pins=demo",
    ),
    "check": (
        "Each reference solution must pass every time, and each wrong one must be caught. It "
        "starts no agent, and exits with 1 if it finds a fault.",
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
        "It starts no agent. `pinbench report DIR` does the same for the --out of `pinbench run`. "
        f"{RESULTS}",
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
_CURE = re.compile(rf"(?<=: )(?:doit|pinbench)(?= (?:{'|'.join(GOALS)})\b)")
_WIDEST_TERM = 26


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def definitions(rows: Rows, indent: str = "  ", width: int = 0) -> str:
    """Terms, with their meanings in a second column. A long term has a line to itself."""
    rows, lines = list(rows), []
    width = width or max((len(term) for term, _ in rows if len(term) <= _WIDEST_TERM), default=0)
    for term, meaning in rows:
        text, start = paragraph(meaning, indent + " " * (width + 2)), indent + term
        lines.append(start + text[len(start) :] if len(term) <= width else f"{start}\n{text}")
    return "\n".join(lines)


def section(heading: str, rows: Rows, width: int = 0) -> str:
    return f"{heading}:\n{definitions(rows, width=width)}"


def variables_of(task: str | None = None) -> Rows:
    return [
        (f"{name}={each.value}", each.meaning)
        for name, each in VARIABLES.items()
        if task is None or task in each.goals
    ]


def task_help(task: str, program: str) -> str:
    about, example = _ABOUT[task]
    options = [("-n N", f"{WORKERS} {WORKERS_BY_DEFAULT}"), ("-h, --help", "Show this help.")]
    return "\n\n".join(
        [
            f"Usage: {program} {task} [TASK ...] [NAME=VALUE ...] [-n N]",
            paragraph(GOALS[task], "  "),
            paragraph(about, "  "),
            section("Variables", variables_of(task), 15),
            section("Options", options, 15),
            f"Example:\n  {program} {example}",
        ]
    )


def doit_help(
    words: Sequence[str], others: Mapping[str, str], commands: Collection[str]
) -> str | None:
    """The help that the arguments of ./doit ask for, if it is ours to give.

    `others` are the dodo.py's own tasks, with their help, and `commands` are doit's.
    """
    if list(words) == ["list"]:
        return definitions((GOALS | dict(others)).items(), indent="")
    names = [word for word in positional(words) if "=" not in word]
    if names[:1] == ["help"]:
        names = names[1:]
    elif not any(word in HELP_FLAGS for word in words):
        return None
    if names and names[0] in GOALS:
        return task_help(names[0], "./doit")
    if names:
        return None
    own = [section("In this clone", others.items(), 8)] if others else []
    closing = (
        "`./doit help TASK` explains one task. The commands that make a workspace and read "
        "results are those of `pinbench --help`, which a clone has in .venv/bin. doit's own work "
        f"too: {', '.join(sorted(commands))}."
    )
    return "\n\n".join(
        [
            "Usage: ./doit [TASK ...] [NAME=VALUE ...] [-n N]",
            "  With no task, it does plan.",
            section(TASKS_HEADING, GOALS.items()),
            *own,
            section("Variables", variables_of()),
            section("Exit codes", EXIT_CODES.items()),
            paragraph(closing),
        ]
    )


def program_for(workspace: Path) -> str:
    """How to call `pinbench` on a workspace from the current folder."""
    here = Path.cwd()
    if (folder := workspace.absolute()) == here:
        return "pinbench"
    shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
    return f"pinbench -C {shlex.quote(str(shown))}"


def respelled(message: str, program: str | None) -> str:
    """With the tasks that it tells the user to run next as `program` takes them."""
    return _CURE.sub(lambda _: program, message) if program else message


def positional(words: Sequence[str]) -> list[str]:
    """Less the options, and what may be an option's value."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-")
        if before in HELP_FLAGS or not re.fullmatch(r"-[A-Za-z]|--[a-z-]+", before)
    ]


def refuse_doit_slips(words: Sequence[str], others: Collection[str]) -> None:
    """All that follows one of `others`, which are further tasks and commands, is left to doit."""
    names = [word for word in positional(words) if "=" not in word]
    for name in names:
        if name in others or name.startswith("_") or "*" in name:
            return
        if name not in GOALS:
            _refuse_flags(words)
            raise _stray(name, [*GOALS, *others], follows_task=name != names[0])
    _refuse_flags(words)


def refuse_slips(words: Sequence[str]) -> None:
    """Of what follows a task of `pinbench`, once its options are taken out."""
    _refuse_flags(words)
    for word in words:
        if word.startswith("-C"):
            raise RefusedError("-C goes before the task: pinbench -C WORKSPACE TASK")
        if word.startswith("-"):
            raise RefusedError(f"A task has no option {word}. It takes NAME=VALUE, -n and --help.")
        if "=" not in word and word not in GOALS:
            raise _stray(word, GOALS, follows_task=True)


def _stray(word: str, tasks: Collection[str], *, follows_task: bool) -> RefusedError:
    from pinbench.spec.problems import nearest

    if word in VARIABLES:
        cure = f"Did you mean {word}={VARIABLES[word].value}?"
    elif near := nearest(word, tasks):
        cure = f"Did you mean {near}?" + f" For a campaign: pins={word}" * follows_task
    elif follows_task:
        cure = f"Try: pins={word}"
    else:
        cure = "`./doit help` lists the tasks, and `pinbench --help` the other commands."
    return RefusedError(f"{word} is neither a task nor NAME=VALUE. {cure}")


def _refuse_flags(words: Sequence[str]) -> None:
    """Those that the other commands have, where a task has something else."""
    for word in words:
        name, _, value = word.partition("=")
        if name == "--json":
            raise RefusedError(f"A task has no --json. {RESULTS}")
        if name.startswith("--") and (variable := VARIABLES.get(name[2:])):
            raise RefusedError(f"A task has no {name}. Write {name[2:]}={value or variable.value}")


@dataclass(frozen=True)
class Options:
    """See VARIABLES."""

    pins: str | None = None
    spend: bool = False
    fresh: bool = False
    update: bool = False
    sandbox: SandboxKind | None = None
    holdout: Path | None = None
    repeats: int = 5
    strict: bool = False
    cluster: str | None = None


def misfits(options: Options, goals: Collection[str]) -> list[str]:
    """What does not go with these tasks."""
    asked, problems = set(goals), []
    if "rehearse" in asked and asked & (SCORING_GOALS - {"rehearse"} | {"plan"}):
        problems.append("A rehearsal is kept apart, so run `rehearse` by itself.")
    if "verify" in asked and len(asked) > 1:
        problems.append("`verify` must see the execution at rest, so run it alone.")
    if options.fresh and not asked & (RUNNING_GOALS | {"plan"}):
        problems.append("fresh=yes goes with `campaign`, `rehearse` or `plan`.")
    if options.cluster and not asked & (SCORING_GOALS | {"check"}):
        problems.append("cluster= goes with a task that runs or scores.")
    if options.strict and "verify" not in asked:
        problems.append("strict=yes goes with `verify`.")
    if options.repeats != Options.repeats and not asked & {"check", "verify"}:
        problems.append(
            "repeats= goes with `check` or `verify`. "
            "For more runs, raise `repetitions` in the campaign's file."
        )
    if options.update and "pin" not in asked:
        problems.append("update=yes goes with `pin`.")
    return problems


def read_options(given: Mapping[str, str]) -> Options:
    """A mistyped variable is refused, since ignoring `frsh=yes` would give the wrong results."""
    problems = [_unknown(name) for name in given if name not in VARIABLES]

    def yes(name: str) -> bool:
        value = given.get(name, "no").lower()
        if value not in ("yes", "no", "true", "false"):
            problems.append(f"{name}={given[name]} must be yes or no.")
        return value in ("yes", "true")

    sandbox = next((kind for kind in KINDS if kind == given.get("sandbox")), None)
    if "sandbox" in given and sandbox is None:
        problems.append(f"sandbox={given['sandbox']} must be {' or '.join(KINDS)}.")
    repeats = given.get("repeats", str(Options.repeats))
    if not re.fullmatch(r"[1-9][0-9]{0,2}", repeats):
        problems.append(f"repeats={repeats} must be a whole number from 1 to 999.")
    if given.get("holdout") == "":
        problems.append("holdout= needs a folder.")
    if given.get("cluster") == "":
        problems.append("cluster= needs a scheduler's address, like tls://scheduler:8786.")
    holdout = Path(given["holdout"]).expanduser() if given.get("holdout") else None
    spend, fresh, update, strict = map(yes, ("spend", "fresh", "update", "strict"))
    if problems:
        raise RefusedError("\n".join([*problems, section("The variables", variables_of())]))
    pins, cluster = given.get("pins"), given.get("cluster")
    return Options(pins, spend, fresh, update, sandbox, holdout, int(repeats), strict, cluster)


def _unknown(name: str) -> str:
    near = "-n N" if name in ("n", "workers") else (n := nearest(name, VARIABLES)) and f"{n}="
    return f"{name}= is not one of pinbench's variables." + f" Did you mean {near}?" * bool(near)
