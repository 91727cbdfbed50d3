"""Which of a commit's tests to run, with which framework and which settings."""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from pinbench.drafts.draft import File
from pinbench.errors import RefusedError
from pinbench.mining.change import CODE, SCRIPTS, Change, text_in
from pinbench.spec.scenario import Framework, ProjectTests
from pinbench.spec.text import names_at, object_or_empty, value_at

Files = Mapping[str, File]

_CASE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py|.*[._-](test|spec)\.[cm]?[jt]sx?")
_DECLARES_TESTS = re.compile(r"(?m)^\s*(await )?(test|it|describe|suite)(\.\w+)*\(")
_NOT_CASES = re.compile(r"(^|/)(node_modules|_*fixtures?_*|testdata|test[-_]data|__mocks__)/")
_PYTEST_SETTINGS = {
    **dict.fromkeys(["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"], ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
"""In pytest's own order, each with the heading that it must hold."""
_ENDINGS = ("ts", "mts", "cts", "js", "mjs", "cjs", "json")
_CONFIGS = {
    "vitest": [f"{tool}.config.{end}" for tool in ("vitest", "vite") for end in _ENDINGS],
    "jest": [f"jest.config.{end}" for end in _ENDINGS],
}
_NODE_OPTION = re.compile(
    r"(?:^|\s)(?:(--import|--loader|--require|--conditions|-r|-C)[ =]['\"]?([^\s'\"]+)"
    r"|(--experimental-(?!test-coverage)[\w-]+))"
)
_KNOWN_COMMAND = re.compile(
    r"(?:(?:uv run|poetry run|npx|pnpm(?: exec)?|yarn|python3? -m) )*"
    r"(?P<tool>pytest|vitest|jest)(?: run)?(?P<options> [^$`;&|<>]*)?"
)


@dataclass(frozen=True)
class Plan:
    """One suite of a task."""

    tests: ProjectTests
    run: list[str] | None = None
    files: Files = field(default_factory=dict)
    """What the suite's folder needs besides the commit's tests."""


@dataclass(frozen=True)
class OwnCommand:
    """What the user gave as --test. A plain call of a known framework only adds options."""

    text: str
    framework: str | None = None
    options: Sequence[str] = ()

    @classmethod
    def read(cls, text: str) -> "OwnCommand":
        if not text.strip():
            raise RefusedError("--test is empty. Give a command, or leave it out.")
        known = _KNOWN_COMMAND.fullmatch(text.strip())
        try:
            return (
                cls(text, known["tool"], shlex.split(known["options"] or ""))
                if known
                else cls(text)
            )
        except ValueError as error:
            raise RefusedError(f"--test cannot be read: {error}. Mend its quotes.") from None


def plans_of(change: Change, command: OwnCommand | None) -> list[Plan]:
    """A suite for each framework and folder that the commit's tests need."""
    tree, files = change.after, _chosen(change)
    if command and not command.framework:
        others = [path for path in change.tests if re.search(r"_test\.\w+$", path)]
        run = ["sh", "-c", command.text, "sh"]
        return [Plan(ProjectTests(files=sorted({*files, *others})), run, _recipes(tree))]
    groups: defaultdict[tuple[Framework, str], list[str]] = defaultdict(list)
    for path in files:
        framework = _framework(tree, path, command.framework if command else None)
        if framework and (command is None or framework == command.framework):
            groups[framework, _start(tree, framework, path)].append(path)
    options = list(command.options) if command else []
    return [_plan(tree, *key, paths, options) for key, paths in sorted(groups.items())]


def _chosen(change: Change) -> list[str]:
    """The test files that changed, and those that probably read the fixtures that changed."""
    tree = change.after
    cases = [path for path in tree if _is_case(tree, path)]
    chosen = set(change.tests).intersection(cases)
    helpers_decide = not chosen
    for path in set(change.tests).difference(cases):
        words = set(re.split(r"[/.]", path))
        for folder in _above(path):
            near = [case for case in cases if case.startswith(folder)]
            named = [case for case in near if posixpath.basename(case).partition(".")[0] in words]
            if named or (near and (helpers_decide or not path.endswith(CODE))):
                chosen.update(named or near)
            if near:
                break
    return sorted(chosen)


def _is_case(tree: Files, path: str) -> bool:
    if not path.endswith(CODE) or _NOT_CASES.search(path):
        return False
    in_folder = path.endswith(SCRIPTS) and re.search(r"(^|/)(tests?|__tests__)/", path)
    return bool(
        _CASE.fullmatch(path) or (in_folder and _DECLARES_TESTS.search(text_in(tree, path)))
    )


def _above(path: str) -> list[str]:
    """The folders that hold a path, the nearest first, each as a prefix."""
    return ["" if each.name == "" else f"{each}/" for each in PurePosixPath(path).parents]


def _framework(tree: Files, path: str, wanted: str | None) -> Framework | None:
    if path.endswith(".py"):
        return "pytest"
    imported = re.findall(r"""["'](node:test|vitest|@jest/globals)["']""", text_in(tree, path))
    manifests = [_manifest(tree, folder) for folder in _above(path)]
    keys = ("devDependencies", "dependencies")
    signs = [
        *imported,
        wanted or "",
        *(_test_script(each) for each in manifests),
        *(name for each in manifests for key in keys for name in names_at(each, key)),
    ]
    for sign in signs:
        if found := re.search(r"(?<![\w-])(?:(vitest)|(jest)|node:test|--test)(?![\w-])", sign):
            return "vitest" if found[1] else "jest" if found[2] else "node-test"
    return None


def _start(tree: Files, framework: Framework, path: str) -> str:
    """The folder in which the project's people would run this file."""
    folders = _above(path)
    configured = [folder for folder in folders if _settings(tree, framework, folder)]
    if framework == "pytest":
        marks = ["pyproject.toml", "setup.py"]
    else:
        marks = ["package.json"]
        for folder in reversed(folders):
            settings = text_in(tree, _settings(tree, framework, folder) or "")
            listed = any(f"{folder}{framework}.workspace.{end}" in tree for end in _ENDINGS)
            if listed or re.search(r"""\b(projects|workspace)["']?\s*:""", settings):
                return folder
    marked = (folder for folder in folders if any(folder + mark in tree for mark in marks))
    return next(iter([*configured, *marked]), "")


def _settings(tree: Files, framework: Framework, folder: str) -> str | None:
    names = _PYTEST_SETTINGS if framework == "pytest" else _CONFIGS.get(framework, [])
    for name in names:
        path = folder + name
        if path in tree and _PYTEST_SETTINGS.get(name, "") in text_in(tree, path):
            return path
    in_manifest = framework == "jest" and "jest" in _manifest(tree, folder)
    return f"{folder}package.json" if in_manifest else None


def _plan(
    tree: Files, framework: Framework, folder: str, files: list[str], more: list[str]
) -> Plan:
    settings, extra = _settings(tree, framework, folder), {}
    name = posixpath.basename(settings or "")
    # These files also describe the product, so the agent's must stay where they are.
    if settings and _PYTEST_SETTINGS.get(name):
        content = tree[settings].content
        settings = f"{folder}pinbench-pytest{posixpath.splitext(name)[1]}"
        extra[settings] = File(content)
    elif name == "package.json":
        settings = f"{folder}pinbench-jest.json"
        extra[settings] = File(json.dumps(_manifest(tree, folder)["jest"], indent=1).encode())
    script = "" if framework == "pytest" else _test_script(_manifest(tree, folder))
    env = dict(_variables(script))
    if framework == "jest" and "--experimental-vm-modules" in script:
        env["NODE_OPTIONS"] = "--experimental-vm-modules"
    tests = ProjectTests(
        framework=framework,
        files=files,
        under=folder.rstrip("/") or ".",
        settings=settings,
        options=[*(_node_options(script) if framework == "node-test" else ()), *more],
        env=env,
    )
    return Plan(tests, files=extra)


def _node_options(script: str) -> Iterator[str]:
    call = next((part for part in re.split(r"&&|;", script) if "--test" in part), "")
    if re.search(r"\btsx .*--test", call) and "--import" not in call:
        yield "--import=tsx"
    for option, value, switch in _NODE_OPTION.findall(call):
        yield from [switch] if switch else [option, value]


def _variables(script: str) -> Iterator[tuple[str, str]]:
    for name, value in re.findall(r"""(?:^|\s)([A-Z_]+)=("[^"$]*"|'[^']*'|[^\s"'$]+)\s""", script):
        yield name, value.strip("\"'")


def _recipes(tree: Files) -> Files:
    """A command such as `npm test` obeys these, so they must be the commit's."""
    names = {"package.json", "Makefile", "justfile", "Justfile", *_PYTEST_SETTINGS}
    return {path: tree[path] for path in tree if posixpath.basename(path) in names}


def _manifest(tree: Files, folder: str) -> Mapping[str, Any]:
    return object_or_empty(text_in(tree, f"{folder}package.json"))


def _test_script(manifest: Mapping[str, Any]) -> str:
    return str(value_at(manifest, "scripts.test") or "")
