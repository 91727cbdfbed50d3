"""The `project` runner: a project's own tests, run in place by its own framework."""

import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pinbench.sandbox.protocol import TOOLCHAIN, WORKSPACE, Mount
from pinbench.scoring.runners import junit, native
from pinbench.scoring.runners.junit import MOST_BYTES
from pinbench.scoring.runners.protocol import (
    DETAIL_CHARACTERS,
    SCORER,
    SuiteJob,
    SuiteRun,
    Verdict,
    plain_files,
    planted_for_pytest,
    require_scorer,
    run_to_end,
)
from pinbench.spec.folder import Folder, read_folder
from pinbench.spec.scenario import ProjectTests, steers_tests
from pinbench.store.git.folders import empty
from pinbench.store.records import digest, remove_tree

_REPORT = "verdicts.json"

_SCRIPTS = "/opt/scorer-scripts"
"""The mount of scripts/. It is apart from scoring/project, whose hash is in users' locks."""

_LONGEST_ID = 500
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "timed-out", "skipped", "passed")
_MODES = {"file": stat.S_IFREG | 0o644, "executable": stat.S_IFREG | 0o755}

_VARIABLES = {
    # Keeps the frameworks from watching, and from writing the snapshots that they should compare.
    "CI": "true",
    "NO_COLOR": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PINBENCH_REPORT": f"{junit.REPORTS}/{_REPORT}",
}


class ProjectRunner:
    """Builds a project and runs its own tests. The build and the tests each get `test_seconds`."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        tests = job.suite.project or ProjectTests()
        require_scorer(job, "project")
        may_be_pytest = tests.framework in ("pytest", "unittest", None)
        flags = sorted(planted_for_pytest(job.workspace)) if may_be_pytest else []
        oracle, variables = read_folder(job.oracle), {**_VARIABLES, **tests.env}
        faults, log = _make_ready(job, tests, oracle, variables)
        seen = _run_tests(job, tests, variables)
        return replace(seen, faults=[*faults, *seen.faults], flags=flags, log=log + seen.log)


def _make_ready(
    job: SuiteJob, tests: ProjectTests, oracle: Folder, variables: Mapping[str, str]
) -> tuple[list[str], str]:
    """Put the suite's files in place and build the project. Return the faults and the log."""
    if job.kept_build and job.kept_build.is_dir():
        empty(job.workspace)
        shutil.copytree(job.kept_build, job.workspace, symlinks=True, dirs_exist_ok=True)
        return [], ""
    _lay_over(job, oracle, tests.removes)
    if not tests.build:
        return [], ""
    built, log = run_to_end(job, tests.build, variables=variables)
    # The build's script is the agent's to change.
    _lay_over(job, oracle, ())
    if built.succeeded and job.kept_build:
        _keep(job.workspace, job.kept_build)
    # A compiler may complain and still write its output, so the tests decide.
    return [] if built.succeeded else ["the build failed"], log


def _keep(workspace: Path, kept: Path) -> None:
    """Copy a built project, unless it holds something that cannot be copied, such as a pipe."""
    try:
        shutil.copytree(workspace, kept, symlinks=True)
    except OSError:
        remove_tree(kept)


def _lay_over(job: SuiteJob, oracle: Folder, removes: Sequence[str]) -> None:
    """Take `removes` and the frameworks' settings out of the workspace, and copy the suite in.

    Most hidden tests are there already, and reading a file costs far less than replacing it.
    """
    files = dict(plain_files(job.workspace, links=True))
    same = {
        path for path in files.keys() & oracle.entries.keys() if _is_copy(files[path], oracle, path)
    }
    holding = {folder for path in same for folder in _folders_above(path)}
    unwanted = [p for p in files if steers_tests(p) and "node_modules" not in p.split("/")]
    waiting = [path for path in map(posixpath.normpath, removes) if path != "."]
    while waiting:
        if (path := waiting.pop()) in holding:
            (job.workspace / path).chmod(0o755)
            waiting += [f"{path}/{name}" for name in os.listdir(job.workspace / path)]
        else:
            unwanted.append(path)
    Folder(job.oracle, {}).removing(set(unwanted) - same).copy_to(job.workspace)
    lacking = {path: entry for path, entry in oracle.entries.items() if path not in same}
    replace(oracle, entries=lacking).copy_to(job.workspace)


def _is_copy(file: Path, oracle: Folder, path: str) -> bool:
    """Whether a file is just what copying the suite's would give. A hard link to another is not."""
    (kind, sha256), status = oracle.entries[path], file.lstat()
    return (
        (status.st_mode, status.st_nlink) == (_MODES.get(kind), 1)
        and status.st_size == os.lstat(f"{oracle.root}/{path}").st_size
        and hashlib.sha256(file.read_bytes()).hexdigest() == sha256
    )


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _run_tests(job: SuiteJob, tests: ProjectTests, variables: Mapping[str, str]) -> SuiteRun:
    # Old releases of the frameworks take their folder from nowhere but the process.
    start = ["sh", "-c", 'cd -- "$0" && exec "$@"', _whole(tests.under)]
    if tests.framework in native.SCRIPTS:
        job = native.with_scripts(job)
    if tests.framework in ("unittest", "mocha"):
        copy = job.scratch / "scripts"
        shutil.copytree(Path(__file__).with_name("scripts"), copy)
        job = replace(job, mounts=[*job.mounts, Mount(copy, _SCRIPTS)])
    if job.suite.run:
        any_pytest = f"--junitxml={junit.VARIABLES['PINBENCH_JUNIT_FILE']}"
        variables = {"PYTEST_ADDOPTS": any_pytest, **variables, **junit.VARIABLES}
    ended, log, reports = junit.run_with_reports(job, [*start, *_command(job, tests)], variables)
    if job.suite.run or ended.ended_by != "itself":
        return replace(junit.judge(ended, reports, job.suite.test_seconds), log=log)
    return replace(_read_verdicts(reports, ended.code), log=log)


def _command(job: SuiteJob, tests: ProjectTests) -> list[str]:
    files = [_whole(path) for path in tests.files]
    settings = tests.settings and _whole(tests.settings)
    match tests.framework:
        case "pytest":
            script = [f"{TOOLCHAIN}/bin/python", f"{SCORER}/run_pytest.py"]
            return [*script, "-c", settings or f"{SCORER}/empty.ini", *tests.options, *files]
        case "unittest":
            script = [f"{TOOLCHAIN}/bin/python", f"{_SCRIPTS}/run_unittest.py"]
            return [*script, *files, "--", *tests.options]
        case "mocha":
            config = ["--config", settings] if settings else []
            return ["node", f"{_SCRIPTS}/run-mocha.cjs", *files, "--", *config, *tests.options]
        case "node-test":
            reporter = f"--test-reporter={SCORER}/node-reporter.mjs"
            # Node reads a file's name as a pattern.
            literal = [path.replace("[", "[[]") for path in files]
            return ["node", *tests.options, "--test", reporter, *literal]
        case "vitest":
            config = ["--config", settings] if settings else []
            return ["node", f"{SCORER}/run-vitest.mjs", *files, "--", *config, *tests.options]
        case "jest":
            chosen = ["--runTestsByPath", *files] if files else []
            script = ["node", f"{SCORER}/run-jest.cjs", "--config", settings or "{}"]
            return [*script, *tests.options, *chosen]
        case "go-test" | "cargo-test":
            return native.command(tests.framework, files, tests.options)
    relative = [posixpath.relpath(path, _whole(tests.under)) for path in files]
    return [*(job.suite.run or ()), *tests.options, *relative]


def _whole(path: str) -> str:
    return posixpath.normpath(f"{WORKSPACE}/{path}")


class _Report(BaseModel):
    """The report that a script of scoring/project writes when the test framework has ended."""

    tests: list[tuple[str, Verdict, str]]
    """Each test's id, its verdict, and why it failed."""
    unloaded: list[tuple[str, str]]
    """The files that did not load, and why."""


def _read_verdicts(reports: Path, exit_code: int) -> SuiteRun:
    """Read the verdicts from the report. An id that several tests share passes only if all do."""
    path = reports / _REPORT
    if path.is_symlink() or not path.is_file():
        return SuiteRun(faults=[f"the tests ended with status {exit_code} and wrote no report"])
    if path.stat().st_size > MOST_BYTES:
        return SuiteRun(faults=[f"the report is larger than {MOST_BYTES // 2**20} MiB"])
    try:
        report = _Report.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        return SuiteRun(faults=["the report cannot be read"])
    found = SuiteRun()
    for name, verdict, detail in sorted(report.tests, key=lambda t: _WORST_FIRST.index(t[1])):
        if (test := _shortened(name)) not in found.verdicts:
            found.settle(test, verdict, detail)
    for file, why in report.unloaded:
        found.faults.append(f"{_shortened(file)}: did not load")
        found.details[_shortened(file)] = why[-DETAIL_CHARACTERS:]
    if not found.verdicts and not found.faults:
        found.faults.append("the report holds no test")
    return found


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_ID else f"{name[: _LONGEST_ID - 17]}~{digest(name)[:16]}"
