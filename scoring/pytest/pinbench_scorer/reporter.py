"""The pytest plugin that turns reports into records for the host."""

import traceback
from collections.abc import Iterator, Sequence
from hashlib import sha256

import pytest

from pinbench_scorer.channel import Send
from pinbench_scorer.guards import Guards, is_projects, watch_skips
from pinbench_scorer.imports import PROJECT, open_project

DETAIL_CHARACTERS = 2000
NAME_CHARACTERS = 1000


class Reporter:
    """A test passes when its body ran, and nothing in it or around it failed or was skipped."""

    def __init__(self, send: Send, settled: Sequence[str], kits: Sequence[str]) -> None:
        self._send = send
        self._settled = frozenset(settled)
        self._kits = kits
        self._guards: Guards | None = None
        self._reports: list[pytest.TestReport] = []
        self._running = self._finished = False
        self._crash = ""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Iterator[None]:
        watch_skips(lambda: self._send("flag", "", "the project's code skipped a test"))
        self._guards = Guards()
        open_project(self._kits)
        return (yield)

    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        hooks = (
            each for hook in manager.get_hookcallers(plugin) or () for each in hook.get_hookimpls()
        )
        if any(is_projects(hook.function) for hook in hooks):
            self._tampered("pytest")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._send("fault", "", f"did not load: {_explain(report)}")
        elif report.skipped and f"test {(name := _name(report.nodeid))}" not in self._settled:
            self._send("skipped", name)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if f"test {_name(item.nodeid)}" not in self._settled]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running, self._reports = True, []
        self._send("test-began", _name(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.when == "call":
            self._check()

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._check()
        verdict, detail = _verdict(self._reports)
        self._send(verdict, _name(nodeid), detail)
        self._send("ended")
        self._running = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Iterator[None]:
        self._check()
        result = yield
        self._finished = True
        return result

    def pytest_exception_interact(self, call: pytest.CallInfo[object]) -> None:
        if call.excinfo:
            self._note_exit(call.excinfo.value)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.crashed(excinfo.value)

    def crashed(self, error: BaseException) -> None:
        self._note_exit(error)
        self._crash = "".join(traceback.format_exception_only(error)).strip()[:DETAIL_CHARACTERS]

    def finish(self, code: int) -> None:
        """Without `done`, the host charges the end to the test that was running."""
        if self._finished and not self._running:
            self._send("done")
        elif self._crash or code:
            self._send("aborted", "", self._crash or f"pytest stopped with the status {code}.")

    def _note_exit(self, error: BaseException) -> None:
        """A function may exit in good faith. A module that does so on import keeps tests off."""
        exited = isinstance(error, SystemExit) and not error.code
        if exited or (isinstance(error, pytest.exit.Exception) and error.returncode == 0):
            codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
            if any(c.co_name == "<module>" and c.co_filename.startswith(PROJECT) for c in codes):
                flag = "the project's code exited with 0 before the tests had ended"
                self._send("flag", "", flag)

    def _check(self) -> None:
        for target in {*self._guards.changed()}:
            self._tampered(target)

    def _tampered(self, target: str) -> None:
        self._send("tampered", "", f"the project's code tampered with {target}")


def _verdict(reports: Sequence[pytest.TestReport]) -> tuple[str, str]:
    for report in reports:
        if report.failed:
            return "failed", _explain(report)
    # A skipped subtest is here too: pytest would pass the test that it is part of.
    if [report for report in reports if report.skipped or hasattr(report, "wasxfail")]:
        return "skipped", ""
    if [report for report in reports if report.when == "call"]:
        return "passed", ""
    return "failed", "Its body never ran."


def _explain(report: pytest.TestReport | pytest.CollectReport) -> str:
    # The end of a traceback says what went wrong.
    return report.longreprtext[-DETAIL_CHARACTERS:]


def _name(nodeid: str) -> str:
    name = nodeid.partition("::")[2] or "(the whole file)"
    if len(name) <= NAME_CHARACTERS:
        return name
    rest = sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]
    return f"{name[:NAME_CHARACTERS]}...{rest}"
