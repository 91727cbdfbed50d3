"""Running doit, with pinbench's exit codes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain

from pinbench.errors import RefusedError
from pinbench.graph import usage
from pinbench.graph.build import Build
from pinbench.graph.names import GOALS
from pinbench.graph.reporter import Outcome
from pinbench.graph.slips import refuse_doit_slips
from pinbench.graph.tasks import task_namespace

_DOIT_MISUSED = 3
_MOST_WORKERS = 4


def dodo(workspace: Path) -> dict[str, Any]:
    """The tasks and the configuration for a workspace's dodo.py."""
    return task_namespace(Build(workspace))


def run_tasks(build: Build, arguments: Sequence[str]) -> int:
    """Do what `doit ARGUMENTS` does in the build's workspace, with no dodo.py."""
    return run_doit(task_namespace(build), arguments)


def run_doit(namespace: Mapping[str, Any], arguments: Sequence[str]) -> int:
    outcome: Outcome = namespace["OUTCOME"]
    arguments = [word for word in arguments if word]
    own, commands = _own_tasks(namespace), [each.get_name() for each in DoitMain.DOIT_CMDS]
    if text := usage.doit_help(arguments, own, commands):
        outcome.build.screen.result(text)
        return 0
    try:
        refuse_doit_slips(arguments, [*own, *commands])
    except RefusedError as error:
        outcome.build.screen.say(str(error))
        return error.exit_code
    if any(word in GOALS for word in arguments[:3]) and arguments[0] not in ("help", "info"):
        arguments = _workers_first(arguments)
        build = outcome.build
        pairs = (word.partition("=") for word in arguments if not word.startswith("-"))
        build.variables = {name: value for name, sign, value in pairs if sign}
        if not any(word.startswith(("-n", "--process")) for word in arguments):
            address = build.variables.get("cluster")
            build.workers_were_chosen = bool(address)
            workers = build.cluster.threads(address) if address else min(_cores(), _MOST_WORKERS)
            config = namespace["DOIT_CONFIG"] | {"num_process": workers}
            namespace = {**namespace, "DOIT_CONFIG": config}
    code: int = DoitMain(ModuleTaskLoader(dict(namespace)), config_filenames=()).run(arguments)
    return outcome.exit_code or (RefusedError.exit_code if code == _DOIT_MISUSED else min(code, 1))


def _own_tasks(namespace: Mapping[str, Any]) -> dict[str, str]:
    """Those that a dodo.py adds, with the first line of their help."""
    return {
        name: (creator.__doc__ or "").strip().partition("\n")[0]
        for key, creator in namespace.items()
        if (name := key.removeprefix("task_")) != key and name not in GOALS
        if callable(creator) and not name.startswith("_")
    }


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _workers_first(arguments: list[str]) -> list[str]:
    """doit reads an option after a task's name as that task's own."""
    for place, word in enumerate(arguments):
        if word.startswith("-n") and arguments[0] != "run":
            end = place + (2 if word == "-n" else 1)
            return [*arguments[place:end], *arguments[:place], *arguments[end:]]
    return arguments
