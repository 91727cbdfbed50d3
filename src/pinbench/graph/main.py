"""Running doit, with pinbench's exit codes.

The doit tasks. The store decides what is done, so doit's own database is never written.

The start and the end of a build: signals, clean-up, messages and the exit code.
"""

import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from doit import create_after, get_var
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain
from doit.exceptions import TaskFailed
from doit.reporter import ZeroReporter

from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph import goals, usage
from pinbench.graph.build import Build, Nodes
from pinbench.graph.usage import GOALS, VARIABLES, refuse_doit_slips
from pinbench.graph.verification import Verification
from pinbench.report.screen import StageProgress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Outcome:
    """What went wrong in a build."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self.errors: list[PinbenchError] = []
        self.failed = False

    def failure(self, error: PinbenchError) -> TaskFailed:
        self.errors.append(error)
        self.failed = True
        return TaskFailed(str(error), report=False)

    @property
    def exit_code(self) -> int:
        if self.build.stop.is_set():
            return StoppedError.exit_code
        if self.errors and self.build.runs:
            return PinbenchError.exit_code
        return min((error.exit_code for error in self.errors), default=0)

    def close(self) -> None:
        self.build.screen.close()
        self.build.resources.close()
        stops = [error for error in self.errors if isinstance(error, StoppedError)]
        others = [error for error in self.errors if error not in stops]
        for message in dict.fromkeys(map(str, [*others, *stops[-1:]])):
            self.build.screen.say(message)

    def on_signal(self, *_: object) -> None:
        """Let the agents end cleanly, which records their cost. With none running, just quit."""
        build = self.build
        if build.runs and not build.stop.is_set():
            build.stop.set()
            os.write(2, b"\nStopping the agents. Press Ctrl-C again to quit without waiting.\n")
            return
        if "verify" in build.goals and not build.stop.is_set():
            # Quitting at once would leave its copy of the snapshots in the temporary folder.
            build.stop.set()
            return
        # The store is safe against a kill at any moment, and the sandboxes end with their parent.
        os.write(2, b"\x1b[?25h" * os.isatty(2) + b"\nStopped.\n")
        os._exit(StoppedError.exit_code)


def _refuse_suspension(*_: object) -> None:
    os.write(2, b"\nA suspended build would run its agents and tests out of time. Use Ctrl-C.\n")


def reporter_for(outcome: Outcome, goals: Collection[str]) -> type:
    """doit tells only its reporter which tasks were asked for, and when the last has ended."""
    build = outcome.build

    class Reporter(ZeroReporter):  # type: ignore[misc]
        def initialize(self, _: object, selected: Sequence[str]) -> None:
            build.goals = [name for name in selected if name in goals]
            given = {name: value for name in VARIABLES if (value := get_var(name)) is not None}
            build.variables = {**build.variables, **given}
            build.resources.enter_context(build.screen.ticking())
            if build.goals and threading.current_thread() is threading.main_thread():
                for number in _SIGNALS:
                    # nohup asks for SIGHUP to stay ignored.
                    if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                        before = signal.signal(number, outcome.on_signal)
                        build.resources.callback(signal.signal, number, before)
                before = signal.signal(signal.SIGTSTP, _refuse_suspension)
                build.resources.callback(signal.signal, signal.SIGTSTP, before)

        def add_failure(self, task: Any, failure: Any) -> None:
            if failure.report and type(failure).__name__ != "UnmetDependency":
                outcome.failure(PinbenchError(f"{task.name} failed: {failure.get_msg().strip()}"))

        def complete_run(self) -> None:
            outcome.close()

    return Reporter


Task = dict[str, Any]


def task_namespace(build: Build) -> dict[str, Any]:
    """What a dodo.py holds: the task creators and doit's configuration."""
    outcome, faults = Outcome(build), list[str]()
    verification = Verification(build)

    def guarded(work: Callable[[], object]) -> TaskFailed | None:
        try:
            work()
        except StoppedError as error:
            # The runs that are left return at once, and the report is still written.
            outcome.errors.append(error)
        except PinbenchError as error:
            return outcome.failure(error)
        except OSError as error:
            return outcome.failure(PinbenchError.from_system(error))
        return None

    def action(work: Callable[[], object]) -> Task:
        # Without this, doit swaps sys.stdout for each action, which threads cannot share.
        return {"actions": [lambda: guarded(work)], "io": {"capture": False}, "verbosity": 0}

    def single(after: str | None, work: Callable[[], object], doc: str = "") -> Callable[[], Task]:
        return lambda: {**action(work), "task_dep": [after] if after else [], "doc": doc}

    def stage(
        after: str, nodes: Callable[[], Nodes], doing: str = "", *, paid: bool = False
    ) -> Callable[[], Iterator[Task]]:
        # Made only once the stage before is done: so there is no task for finished work, and no
        # shared dependency, which would scramble the seeded order of the runs.
        def creator() -> Iterator[Task]:
            found: list[tuple[str, Callable[[], object]]] = []
            if build.goals and not outcome.failed:
                guarded(lambda: found.extend(nodes()))
            if outcome.failed:
                yield {"name": "failed", "actions": [lambda: TaskFailed("", report=False)]}
            else:
                earlier: list[str] = []
                progress = StageProgress(build.screen, doing, len(found))
                for name, work in found:
                    shown = progress.counted(work) if doing else work
                    yield {"name": name, **action(shown), "task_dep": earlier}
                    if paid and build.runs_one_at_a_time:
                        earlier = [f"_run:{name}"]

        decorated: Callable[[], Iterator[Task]] = create_after(executed=after)(creator)
        return decorated

    creators = {
        "_pins": single(None, build.open),
        "_kit": stage("_pins", build.kits),
        "_prepare": single("_kit", build.prepare),
        "_derive": stage("_prepare", build.derivations, "Controls and calibration"),
        "_approve": single("_derive", build.approve),
        "_score": stage("_approve", build.scores, "Scoring runs"),
        "_run": stage("_score", build.attempts, paid=True),
        "_prove": stage("_approve", partial(goals.proofs, build, faults), "Proofs"),
        "_inspect": single(None, verification.inspect),
        "_rescore": stage("_inspect", verification.scores, "Snapshots and scores"),
        "_recount": stage("_rescore", verification.rows, "Rows"),
    }
    last: dict[str, tuple[str, Callable[[], object]]] = {
        "pin": ("_prepare", lambda: None),
        "check": ("_prove", partial(goals.check, build, faults)),
        "plan": ("_approve", partial(goals.plan, build)),
        "rehearse": ("_run", partial(goals.rehearse, build)),
        "campaign": ("_run", partial(goals.campaign, build)),
        "score": ("_run", partial(goals.score, build)),
        "report": ("_run", partial(goals.report, build)),
        "verify": ("_recount", verification.conclude),
        "publish": ("_run", partial(goals.publish, build)),
    }
    creators |= {name: single(*last[name], doc) for name, doc in GOALS.items()}
    return {
        **{f"task_{name}": creator for name, creator in creators.items()},
        "OUTCOME": outcome,
        "DOIT_CONFIG": {
            "default_tasks": ["plan"],
            "par_type": "thread",
            "backend": "sqlite3",
            "dep_file": ":memory:",
            "reporter": reporter_for(outcome, GOALS),
        },
    }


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
