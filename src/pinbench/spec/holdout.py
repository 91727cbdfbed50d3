"""Hold-out suites: private tests, kept outside the workspace in DIR/SCENARIO/SUITE/."""

import os
from collections.abc import Mapping
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.spec.folder import Folder
from pinbench.spec.home import Home
from pinbench.spec.loaded import Scenario
from pinbench.spec.part import Part
from pinbench.spec.problems import Problems, shown, suggest
from pinbench.spec.programs import check_command, check_script
from pinbench.spec.reading.scenario import lacks_tests
from pinbench.spec.scenario import SuiteSpec
from pinbench.spec.walk import printable


def load_holdout(folder: Path, scenario: Scenario) -> Mapping[str, Folder]:
    """A scenario's hold-out suites, by the public suite whose runner and steps each shares."""
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        raise RefusedError(
            f"The hold-out {printable(str(folder))} is not a folder that can be read. "
            "Name the one that holds SCENARIO/SUITE/."
        )
    problems = Problems()
    shelf = Home(Path(os.path.realpath(folder)), f"{folder}/", problems)
    home = shelf.enter(scenario.name) if shelf.has(scenario.name) else None
    found = _suites(home, scenario) if home else {}
    problems.refuse_if_any(f"The hold-out of {shown(scenario.name)}")
    return found


def _suites(home: Home, scenario: Scenario) -> dict[str, Folder]:
    if not os.access(home.root, os.R_OK | os.X_OK):
        home.complain(".", "cannot be listed. Make it readable.")
    public = {suite.name: suite for suite in scenario.spec.suites}
    found = {}
    for name in home.names():
        if name not in public:
            # A file beside the suites, such as an answer key, is its owner's business.
            if os.path.isdir(home.root / name):
                home.complain(name, f"is named after no public suite. {suggest(name, public)}")
        elif tests := home.folder(name):
            if fault := lacks_tests(public[name].runner, tests):
                home.complain(name, fault)
            command = _command(public[name], home)
            check_command(command, "/opt/oracle", home, name)
            if public[name].runner == "harbor" and "test.sh" in tests.entries:
                check_script(home, f"{name}/test.sh", command)
            found[name] = tests
    return found


def _command(suite: SuiteSpec, home: Home) -> Part:
    """The public suite's command, whose files the hold-out needs too."""
    command = Part(home.problems, home.prefix + suite.name, keys=("run",))
    for index, word in enumerate(suite.run or ()):
        part = command.add(index, 0)
        part.ok, part.value = True, word
    return command
