"""The start and the end of a build: signals, clean-up, messages and the exit code."""

import os
import signal
import threading
from collections.abc import Collection, Sequence
from typing import Any

from doit import get_var
from doit.exceptions import TaskFailed
from doit.reporter import ZeroReporter

from pinbench.errors import PinbenchError, StoppedError
from pinbench.graph.build import Build
from pinbench.graph.names import VARIABLES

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
