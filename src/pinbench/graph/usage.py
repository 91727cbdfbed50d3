"""How the tasks are called: their help, which `pinbench` and ./doit share, and their spelling."""

import re
import shlex
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from pinbench.graph.names import GOALS, VARIABLES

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
