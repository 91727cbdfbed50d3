"""Refusing a mistyped task, with what was probably meant."""

from collections.abc import Collection, Sequence

from pinbench.errors import RefusedError
from pinbench.graph.names import GOALS, VARIABLES
from pinbench.graph.usage import RESULTS, positional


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
