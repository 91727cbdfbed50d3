"""Laying out an exercise to be graded, and reporting its tests."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ORACLE = Path("/opt/oracle")
PREPARED = Path("/opt/prepared")
WORKSPACE = Path("/workspace")
SCRATCH = Path("/tmp/grading")

_DETAIL_CHARACTERS = 4000


class Case(NamedTuple):
    """A test that ran to its end. One that did not is left out, and so has not passed."""

    name: str
    passed: bool
    detail: str = ""


def assemble() -> Path:
    """Enter a new folder that has the agent's source files, and the rest of the exercise as it was.

    Nothing else of the snapshot gets there, so no test or setting of the agent's has a say.
    """
    exercise = json.loads((ORACLE / "exercise.json").read_text())
    project: Path = SCRATCH / exercise["name"]
    shutil.copytree(ORACLE / "project", project, copy_function=shutil.copyfile)
    for path in sorted(WORKSPACE.rglob("*")):
        name = path.relative_to(WORKSPACE).as_posix()
        places = [project / name, *(project / name).parents]
        is_free = not places[0].exists() and not any(map(Path.is_file, places))
        if is_free and path.is_file() and re.fullmatch(exercise["sources"], name):
            places[1].mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, places[0])
    os.chdir(project)
    return project


def run(argv: Sequence[str | Path]) -> "subprocess.CompletedProcess[str]":
    """Run a program, and pass what it printed on to the suite's log."""
    ended = subprocess.run(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    print(ended.stdout[-30_000:], flush=True)
    return ended


def build(argv: Sequence[str | Path]) -> str:
    """Run a compiler. If it fails, that is the whole report."""
    ended = run(argv)
    if ended.returncode:
        report([Case("it compiles", False, ended.stdout)])
    return ended.stdout


def report(cases: Iterable[Case]) -> None:
    """Write the JUnit file, and exit."""
    suite, seen = ElementTree.Element("testsuite"), dict[str, int]()
    for case in cases:
        seen[case.name] = times = seen.get(case.name, 0) + 1
        name = case.name if times == 1 else f"{case.name} ({times})"
        element = ElementTree.SubElement(suite, "testcase", name=name)
        if not case.passed:
            ElementTree.SubElement(element, "failure").text = case.detail[:_DETAIL_CHARACTERS]
    ElementTree.ElementTree(suite).write(os.environ["PINBENCH_JUNIT_FILE"], encoding="utf-8")
    sys.exit(0)
