"""Schedules the stages of a build as doit tasks, and handles its signals and its exit code.

The store decides what is done, so doit's own database is never written.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doit import create_after, get_var
from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain
from doit.exceptions import TaskFailed
from doit.reporter import ZeroReporter

from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph import goals, usage
from pinbench.graph.build import Build, Invocation, Nodes, open_build
from pinbench.graph.runs import Runs, refusal
from pinbench.graph.stages import run_stages
from pinbench.graph.usage import GOALS, VARIABLES
from pinbench.report.screen import Screen, StageProgress
from pinbench.running.preflight import models_of
from pinbench.spec.campaign import is_scripted

if TYPE_CHECKING:
    from pinbench.graph.verification import Verification

Task = dict[str, Any]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DOIT_MISUSED = 3
_MOST_WORKERS = 4


class Driver:
    """Takes one build through doit, and keeps the errors that decide its exit code."""

    def __init__(self, call: Invocation) -> None:
        self.call = call
        self.goals: frozenset[str] = frozenset()
        self.variables: dict[str, str] = {}
        self.workers_were_chosen = True
        self.build: Build | None = None
        self.errors: list[PinbenchError] = []
        self.failed = False

    def run(self, arguments: Sequence[str]) -> int:
        """Do what `doit ARGUMENTS` does in the workspace, with no dodo.py. Return the exit code."""
        return run_doit(_namespace(self), arguments)

    def read_options(self) -> usage.Options:
        options = usage.read_options(self.variables, self.call.workspace)
        if problems := usage.misfits(options, self.goals):
            raise refusal(problems)
        return options

    def open(self) -> None:
        self.build = open_build(self.call, self.goals, self.read_options())

    @property
    def opened(self) -> Build:
        assert self.build, "every stage comes after the doit task _pins"
        return self.build

    @cached_property
    def verification(self) -> "Verification":
        # Imported here, since it brings jsonschema, which no other command needs.
        from pinbench.graph.verification import Verification

        return Verification(self.call, self.read_options())

    @property
    def runs(self) -> Runs | None:
        return self.build.made.runs if self.build else None

    @property
    def runs_one_at_a_time(self) -> bool:
        """Whether runs must not overlap. Without -n, only scripted runs go in parallel."""
        all_scripted = all(map(is_scripted, models_of(self.opened.context.campaign.spec)))
        return not (all_scripted or self.workers_were_chosen)

    def guarded(self, work: Callable[[], object]) -> TaskFailed | None:
        """Do some work, and keep its error for the end of the build."""
        try:
            work()
        except StoppedError as error:
            # The runs that are left return at once, and the report is still written.
            self.errors.append(error)
        except PinbenchError as error:
            return self.failure(error)
        except OSError as error:
            return self.failure(PinbenchError.from_system(error))
        return None

    def failure(self, error: PinbenchError) -> TaskFailed:
        self.errors.append(error)
        self.failed = True
        return TaskFailed(str(error), report=False)

    @property
    def exit_code(self) -> int:
        if self.call.stop.is_set():
            return StoppedError.exit_code
        if self.errors and self.runs:
            return PinbenchError.exit_code
        return min((error.exit_code for error in self.errors), default=0)

    def begin(self, selected: Sequence[str]) -> None:
        """Note the goals and variables that doit was given, and take over the signals."""
        self.goals, resources = frozenset(selected).intersection(GOALS), self.call.resources
        self.variables |= {
            name: value for name in VARIABLES if (value := get_var(name)) is not None
        }
        resources.enter_context(self.call.screen.ticking())
        if self.goals and threading.current_thread() is threading.main_thread():
            handlers = dict.fromkeys(_SIGNALS, self._on_signal) | {
                signal.SIGTSTP: _refuse_suspension
            }
            for number, handler in handlers.items():
                # nohup asks for SIGHUP to stay ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    resources.callback(signal.signal, number, signal.signal(number, handler))

    def close(self) -> None:
        self.call.screen.close()
        self.call.resources.close()
        stops = [error for error in self.errors if isinstance(error, StoppedError)]
        others = [error for error in self.errors if error not in stops]
        for message in dict.fromkeys(map(str, [*others, *stops[-1:]])):
            self.call.screen.say(message)

    def _on_signal(self, *_: object) -> None:
        """Let the agents end cleanly, which records their cost. With none running, just quit."""
        stop = self.call.stop
        if self.runs and not stop.is_set():
            stop.set()
            os.write(2, b"\nStopping the agents. Press Ctrl-C again to quit without waiting.\n")
        elif "verify" in self.goals and not stop.is_set():
            # Quitting at once would leave its copy of the snapshots in the temporary folder.
            stop.set()
        else:
            # The store is safe against a kill at any moment, and sandboxes end with their parent.
            show_cursor = b"\x1b[?25h" if os.isatty(2) else b""
            os.write(2, show_cursor + b"\nStopped.\n")
            os._exit(StoppedError.exit_code)


def _refuse_suspension(*_: object) -> None:
    os.write(2, b"\nA suspended build would run its agents and tests out of time. Use Ctrl-C.\n")


def driver_for(workspace: Path, screen: Screen | None = None, **more: Any) -> Driver:
    """Return a driver whose messages suggest `pinbench` commands, and not `doit` ones."""
    screen = screen or Screen()
    screen.respell = partial(usage.respelled, program=usage.program_for(workspace))
    return Driver(Invocation(workspace.absolute(), screen=screen, **more))


def dodo(workspace: Path) -> dict[str, Any]:
    """Return the doit tasks and the configuration for a workspace's dodo.py."""
    return _namespace(Driver(Invocation(workspace.absolute())))


def _namespace(driver: Driver) -> dict[str, Any]:
    """Return what a dodo.py must define: the task creators and doit's configuration."""

    class Reporter(ZeroReporter):  # type: ignore[misc]
        """doit tells only its reporter which tasks were asked for, and when the last has ended."""

        def initialize(self, _: object, selected: Sequence[str]) -> None:
            driver.begin(selected)

        def add_failure(self, task: Any, failure: Any) -> None:
            if failure.report and type(failure).__name__ != "UnmetDependency":
                driver.failure(PinbenchError(f"{task.name} failed: {failure.get_msg().strip()}"))

        def complete_run(self) -> None:
            driver.close()

    def action(work: Callable[[], object]) -> Task:
        # Without this, doit swaps sys.stdout for each action, which threads cannot share.
        return {"actions": [lambda: driver.guarded(work)], "io": {"capture": False}, "verbosity": 0}

    def single(after: str | None, work: Callable[[], object], doc: str = "") -> Callable[[], Task]:
        return lambda: {**action(work), "task_dep": [after] if after else [], "doc": doc}

    def parallel(
        after: str, nodes: Callable[[], Nodes], doing: str = "", *, paid: bool = False
    ) -> Any:
        # Made only once the stage before is done: so there is no task for finished work, and no
        # shared dependency, which would scramble the seeded order of the runs.
        def creator() -> Iterator[Task]:
            found: list[tuple[str, Callable[[], object]]] = []
            if driver.goals and not driver.failed:
                driver.guarded(lambda: found.extend(nodes()))
            if driver.failed:
                yield {"name": "failed", "actions": [lambda: TaskFailed("", report=False)]}
            else:
                earlier: list[str] = []
                progress = StageProgress(driver.call.screen, doing, len(found))
                for name, work in found:
                    shown = progress.counted(work) if doing else work
                    yield {"name": name, **action(shown), "task_dep": earlier}
                    if paid and driver.runs_one_at_a_time:
                        earlier = [f"_run:{name}"]

        return create_after(executed=after)(creator)

    def stages(task: str) -> Callable[[], Nodes]:
        return lambda: run_stages(driver.opened, task)

    def finish(goal: Callable[[Build], object]) -> None:
        goal(driver.opened)

    creators = {
        "_pins": single(None, driver.open),
        "_recover": single("_pins", stages("_recover")),
        "_kit": parallel("_recover", stages("_kit")),
        "_prepare": single("_kit", stages("_prepare")),
        "_derive": parallel("_prepare", stages("_derive"), "Controls and calibration"),
        "_calibrated": single("_derive", stages("_calibrated")),
        "_approve": single("_calibrated", stages("_approve")),
        "_score": parallel("_approve", stages("_score"), "Scoring runs"),
        "_run": parallel("_score", stages("_run"), paid=True),
        "_prove": parallel("_approve", stages("_prove"), "Proofs"),
        "_inspect": single(None, lambda: driver.verification.inspect()),
        "_rescore": parallel(
            "_inspect", lambda: driver.verification.scores(), "Snapshots and scores"
        ),
        "_recount": parallel("_rescore", lambda: driver.verification.rows(), "Rows"),
    }
    for name, (after, goal) in goals.ENDINGS.items():
        creators[name] = single(after, partial(finish, goal), GOALS[name])
    creators["verify"] = single("_recount", lambda: driver.verification.conclude(), GOALS["verify"])
    return {
        **{f"task_{name}": creator for name, creator in creators.items()},
        "DRIVER": driver,
        "DOIT_CONFIG": {
            "default_tasks": ["plan"],
            "par_type": "thread",
            "backend": "sqlite3",
            "dep_file": ":memory:",
            "reporter": Reporter,
        },
    }


def run_doit(namespace: Mapping[str, Any], arguments: Sequence[str]) -> int:
    """Run doit on the names that a dodo.py defines, and return pinbench's exit code."""
    driver: Driver = namespace["DRIVER"]
    arguments = [word for word in arguments if word]
    own, commands = _own_tasks(namespace), [each.get_name() for each in DoitMain.DOIT_CMDS]
    if text := usage.doit_help(arguments, own, commands):
        driver.call.screen.result(text)
        return 0
    try:
        usage.check_doit_words(arguments, [*own, *commands])
    except RefusedError as error:
        driver.call.screen.say(str(error))
        return error.exit_code
    if any(word in GOALS for word in arguments[:3]) and arguments[0] not in ("help", "info"):
        arguments = _workers_first(arguments)
        pairs = (word.partition("=") for word in arguments if not word.startswith("-"))
        driver.variables = {name: value for name, sign, value in pairs if sign}
        if not any(word.startswith(("-n", "--process")) for word in arguments):
            address, cluster = driver.variables.get("cluster"), driver.call.cluster
            driver.workers_were_chosen = bool(address)
            workers = cluster.threads(address) if address else min(_cores(), _MOST_WORKERS)
            config = namespace["DOIT_CONFIG"] | {"num_process": workers}
            namespace = {**namespace, "DOIT_CONFIG": config}
    code: int = DoitMain(ModuleTaskLoader(dict(namespace)), config_filenames=()).run(arguments)
    return driver.exit_code or (RefusedError.exit_code if code == _DOIT_MISUSED else min(code, 1))


def _own_tasks(namespace: Mapping[str, Any]) -> dict[str, str]:
    """Return the doit tasks that a dodo.py adds, each with the first line of its help."""
    return {
        name: (creator.__doc__ or "").strip().partition("\n")[0]
        for key, creator in namespace.items()
        if (name := key.removeprefix("task_")) != key and name not in GOALS
        if callable(creator) and not name.startswith("_")
    }


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _workers_first(arguments: list[str]) -> list[str]:
    """Move -n to the front, since doit reads an option after a task's name as that task's own."""
    for place, word in enumerate(arguments):
        if word.startswith("-n") and arguments[0] != "run":
            end = place + (2 if word == "-n" else 1)
            return [*arguments[place:end], *arguments[:place], *arguments[end:]]
    return arguments
