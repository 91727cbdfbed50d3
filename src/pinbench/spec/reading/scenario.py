"""Reading a scenario's folder."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from pinbench.spec.fields import NAME_PATTERN
from pinbench.spec.folder import Folder
from pinbench.spec.home import Home
from pinbench.spec.loaded import Scenario
from pinbench.spec.part import Part
from pinbench.spec.programs import check_command, check_script
from pinbench.spec.prompt_book import booked_prompt
from pinbench.spec.reading.checks import check_against_files
from pinbench.spec.reading.rubric import check_rubric_paths
from pinbench.spec.reading.services import read_attachments, read_services
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_TEST_FILES = {
    "node-test": (("*.test.*",), "words.test.ts"),
    "pytest": (("test_*.py", "*_test.py"), "test_words.py"),
    "harbor": (("test.sh",), "test.sh"),
}


def read_scenario(name: str, home: Home, spec: Part) -> Scenario | None:
    """Read what a scenario file names. The result is whole only if no problem was recorded."""
    # A mined or imported task is a copy of someone's repository, where every file may matter.
    home = replace(home, skip_litter=spec["origin"].value not in ("mined", "imported"))
    exclude = spec["exclude"].value if spec["exclude"].ok else DEFAULT_EXCLUSIONS
    moves = [move for step in spec["steps"] for move in step["script"]]

    seed = home.optional_folder("seed", exclude)
    booked = booked_prompt(name, home, spec)
    prompts = {
        n: _prompt(home, step["prompt"]) if booked is None else booked
        for n, step in enumerate(spec["steps"], 1)
    }
    rules = _rules(home)
    oracles = {suite["name"].value: _oracle(home, suite) for suite in spec["suites"]}
    reference = _reference(home, spec, exclude)
    written = [move["write"] for move in moves if move["write"].value]
    folders = {path.value: home.folder(path.value, path) for path in written}
    told = [move["unless_told"] for move in moves if move["unless_told"].value]
    texts = {path.value: _text(home, path) for path in told}
    wrong = _wrong(home, exclude)
    attachments, services = read_attachments(home, spec), read_services(home, spec)
    notice = home.text("NOTICE.md") if "NOTICE.md" in home.names() else None
    check_against_files(spec["checks"], seed, prompts)
    check_rubric_paths(spec, seed)
    if not spec.ok or seed is None:
        return None
    return Scenario(
        name=name,
        spec=spec.value,
        seed=seed,
        prompts=tuple(_present(prompts).values()),
        rules=_present(rules),
        oracles=_present(oracles),
        reference=tuple(_present(reference).values()),
        script_folders=_present(folders),
        script_texts=_present(texts),
        wrong=_present(wrong),
        notice=notice,
        attachments=attachments,
        services=services,
    )


def lacks_tests(runner: str, folder: Folder) -> str | None:
    """What to say of a suite's folder in which its runner would find no test."""
    if runner not in _TEST_FILES:
        return None
    patterns, example = _TEST_FILES[runner]
    files = (path for path, entry in folder.entries.items() if entry.kind != "empty-folder")
    if any(fnmatchcase(file.rpartition("/")[2], each) for file in files for each in patterns):
        return None
    return (
        f"has no test. Name its test files {' or '.join(patterns)}, in lower case, like {example}."
    )


def _present(found: Mapping[_Key, _Value | None]) -> dict[_Key, _Value]:
    return {key: value for key, value in found.items() if value is not None}


def _text(home: Home, path: Part) -> str | None:
    text = home.text(path.value, path)
    if text is not None and not text.strip():
        path.complain(f"{home.prefix}{path.value} is empty. Write its text.")
    return text


def _prompt(home: Home, path: Part) -> str | None:
    if not path.ok:
        return None
    _check_hidden(home, path.value, path)
    return _text(home, path)


def _rules(home: Home) -> dict[str, str | None]:
    folder = home.optional_folder("rules")
    if folder is None or not folder.entries:
        return {}
    _check_hidden(home, "rules", among=("seed",))
    files = [path for path, entry in folder.entries.items() if entry.kind != "empty-folder"]
    return {path: home.text(f"rules/{path}") for path in files}


def _oracle(home: Home, suite: Part) -> Folder | None:
    path = suite["path"]
    if not path.ok:
        return None
    _check_hidden(home, path.value, path)
    folder = home.folder(path.value, path)
    if folder is None:
        return None
    if suite["runner"].value in ("command", "junit"):
        check_command(suite["run"], "/opt/oracle", home, path.value)
    elif suite["runner"].value == "harbor" and "test.sh" in folder.entries:
        check_script(home, f"{path.value}/test.sh", path)
    check_command(suite["prepare"], "/opt/oracle", home, path.value)
    if fault := lacks_tests(suite["runner"].value, folder):
        path.complain(f"{home.prefix}{path.value} {fault}")
    return folder


def _reference(home: Home, spec: Part, exclude: Collection[str]) -> dict[str, Folder | None]:
    removed = {str(n): step["removes"].value or () for n, step in enumerate(spec["steps"], 1)}
    if not home.has("reference") and (spec["origin"].value == "imported" or any(removed.values())):
        folders: dict[str, Folder | None] = dict.fromkeys(removed, Folder(home.root, {}))
        for suite in () if any(removed.values()) else spec["suites"]:
            if suite.ok and suite["runner"].value != "command" and not suite["tests"].given:
                suite["tests"].complain("is needed, since no reference solution shows which count.")
    else:
        folders = _solutions(home, len(removed), exclude)
    return {n: folder and folder.removing(removed[n]) for n, folder in folders.items()}


def _solutions(home: Home, steps: int, exclude: Collection[str]) -> dict[str, Folder | None]:
    if not home.has("reference"):
        home.complain(
            "reference",
            "does not exist. Put the files that a right solution writes in step N in reference/N/.",
        )
        return {}
    # With no steps that could be read, every folder would look misplaced.
    if (root := home.find("reference", "folder")) is None or not steps:
        return {}
    numbers = [str(number + 1) for number in range(steps)]
    names = home.names("reference")
    has_steps = any(name in numbers for name in names)
    for name in (name for name in names if name not in numbers):
        if os.path.isdir(root / name) or not (has_steps or name.startswith("README")):
            home.complain(
                f"reference/{name}",
                f"is no step's number. Keep the solution in reference/N/, N from 1 to {steps}.",
            )
    for number in set(numbers).intersection(names):
        _check_hidden(home, f"reference/{number}")
    return {number: home.optional_folder(f"reference/{number}", exclude) for number in numbers}


def _wrong(home: Home, exclude: Collection[str]) -> dict[str, Folder | None]:
    if not home.has("wrong") or (root := home.find("wrong", "folder")) is None:
        return {}
    found = {}
    for name in home.names("wrong"):
        path = f"wrong/{name}"
        if name.startswith("README") and not os.path.isdir(root / name):
            continue
        if not re.fullmatch(NAME_PATTERN, name):
            home.complain(path, "is not a name. Use letters, digits, `.`, `_` and `-`.")
            continue
        _check_hidden(home, path)
        found[name] = folder = home.folder(path, skip=exclude)
        if folder and not folder.entries:
            home.complain(path, "is empty. Put the files there that differ from the reference.")
    return found


def _check_hidden(
    home: Home, path: str, named: Part | None = None, among: tuple[str, ...] = ("seed", "rules")
) -> None:
    real = Path(os.path.realpath(home.root / path))
    for shown in among:
        if real.is_relative_to(os.path.realpath(home.root / shown)):
            fault = f"lies inside {shown}/, so the agent would see it. Move it out."
            if named:
                named.complain(f"{home.prefix}{path} {fault}")
            else:
                home.complain(path, fault)
