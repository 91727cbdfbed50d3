"""Mining Python projects: their tests, pytest's settings, signatures and lint commands."""

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator

from pinbench.drafts.draft import File
from pinbench.harness.trees import Tree
from pinbench.mining.languages.protocol import (
    Language,
    Plan,
    Signature,
    first_with,
    folders_above,
    text_in,
)
from pinbench.mining.languages.python.dependencies import python_dependencies
from pinbench.spec.checks import Check, CommandCheck
from pinbench.spec.scenario import ProjectTests

_PYTEST_SETTINGS = {
    **dict.fromkeys(["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"], ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
"""The files that configure pytest, in its own order, each with the heading that it must hold."""

_RECIPES = re.compile(r"(?i)justfile|makefile|tox\.ini|\.github/workflows/[^/]+\.ya?ml")
_CALL = re.compile(
    r"(?m)^[ \t-]*(?:run: *)?@?(?:(?:uv|poetry|pdm|hatch) run (?:--[\w-]+ )*|python3? -m )?"
    r"(?P<call>(?P<tool>ruff check|ruff format|black|isort|flake8|mypy|pylint)(?: [\w./=, -]*)?)$"
)
_CONFIGURED = {
    "ruff check": (r"\[tool\.ruff|\bid: ruff(-check)?\s", "ruff check --force-exclude {files}"),
    "ruff format": (
        r"\[tool\.ruff\.format|\bid: ruff-format",
        "ruff format --force-exclude {files}",
    ),
    "black": (r"\[tool\.black|\bid: black\b", "black {files}"),
    "mypy": (r"\[tool\.mypy|\[mypy\]|\bid: mypy\b", "mypy {files}"),
}
"""For tools that no recipe calls: what shows that the project uses one, and how to run it."""
_LINT_SETTINGS = ("pyproject.toml", "setup.cfg", "mypy.ini", ".pre-commit-config.yaml")


class Python(Language):
    """Python projects, whose tests pytest or unittest runs."""

    name = "Python"
    suffixes = (".py",)
    test_names = r"test_.*\.py|tests\.py|conftest\.py"
    test_paths = r"test\.py"
    frameworks = ("pytest", "unittest")
    launchers = ("uv run", "poetry run", "python3? -m")
    command_settings = tuple(_PYTEST_SETTINGS)
    built_folders = ("_build", "site-packages", ".venv")
    definition = r"(?:async )?(?:def|class) +([\w$]+)"
    import_line = r"import |from \S+ import "
    comment = "#"
    fence = "python"
    constructor = "__init__"
    literal = (
        r'"""(?:[^\\]|\\(?s:.))*?"""|"(?:[^"\\\n]|\\(?s:.))*+"'
        r"|'''(?:[^\\]|\\(?s:.))*?'''|'(?:[^'\\\n]|\\(?s:.))*+'"
    )
    dependencies = staticmethod(python_dependencies)

    def is_test(self, tree: Tree, path: str) -> bool:
        if re.fullmatch(r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py", path):
            return True
        # unittest also finds a name such as testparser.py.
        is_named = re.fullmatch(r"((.*/)?tests?/(.*/)?test[^/]*|test)\.py", path)
        return bool(is_named and re.search(r"def (test|load_tests)", text_in(tree, path)))

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> tuple[str, str]:
        folders = folders_above(path)
        configured = (folder for folder in folders if _pytest_settings(tree, folder))
        folder = next(configured, first_with(tree, folders, "pyproject.toml", "setup.py"))
        is_unittest = wanted == "unittest" or (not wanted and _needs_unittest(tree, path))
        return "unittest" if is_unittest else "pytest", folder

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        under = folder.rstrip("/") or "."
        if framework == "unittest":
            return Plan(
                ProjectTests(framework="unittest", files=files, under=under, options=options)
            )
        settings, extra = _pytest_settings(tree, folder), {}
        # These files also describe the product, so the agent's must stay where they are.
        if settings and _PYTEST_SETTINGS[posixpath.basename(settings)]:
            content = tree[settings].content
            settings = f"{folder}pinbench-pytest{posixpath.splitext(settings)[1]}"
            extra[settings] = File(content)
        tests = ProjectTests(
            framework="pytest", files=files, under=under, settings=settings, options=options
        )
        return Plan(tests, files=extra)

    def signatures(self, path: str, text: str) -> Iterable[Signature]:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_declared(ast.parse(text).body, "", path.endswith("__init__.py")))
        except (SyntaxError, ValueError, RecursionError):
            # The file is written for a newer Python than ours.
            pattern = r"(?m)^ *((?:async )?(?:def|class) (\w+)(?s:.*?):) *(?:#.*)?$"
            return [(name, "", " ".join(head.split())) for head, name in re.findall(pattern, text)]

    def checks(self, tree: Tree) -> Iterator[Check]:
        calls: dict[str, str] = {}
        for path in sorted(filter(_RECIPES.fullmatch, tree), key=lambda path: ("/" in path, path)):
            for match in _CALL.finditer(text_in(tree, path)):
                # A bare name is as likely to be a line in a list of dependencies.
                if match["call"].strip() != match["tool"] or " " in match["tool"]:
                    calls.setdefault(match["tool"], match["call"])
        settings = "\n".join(text_in(tree, path) for path in _LINT_SETTINGS)
        for tool, (sign, call) in _CONFIGURED.items():
            if re.search(sign, settings):
                calls.setdefault(tool, call)
        for tool, call in sorted(calls.items()):
            name = tool.replace(" ", "-")
            yield CommandCheck(
                name=name, kind="command", run=shlex.split(call), files=["*.py", "*.pyi"]
            )


def _needs_unittest(tree: Tree, path: str) -> bool:
    """Whether a test file relies on `load_tests`, the one part of unittest that pytest ignores."""
    text, folders = text_in(tree, path), folders_above(path)
    if "pytest" in text or any(f"{folder}conftest.py" in tree for folder in folders):
        return False
    texts = [text, text_in(tree, f"{folders[0]}__init__.py")]
    return any(re.search(r"(?m)^(def load_tests\(|load_tests *=)", each) for each in texts)


def _pytest_settings(tree: Tree, folder: str) -> str | None:
    """Return the path of the file in a folder that configures pytest, if there is one."""
    for name, heading in _PYTEST_SETTINGS.items():
        if folder + name in tree and heading in text_in(tree, folder + name):
            return folder + name
    return None


def _declared(body: list[ast.stmt], owner: str, is_package: bool) -> Iterator[Signature]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = (ast.unparse(mark) for mark in node.decorator_list)
            kinds = [f"@{m} " for m in marks if m in ("property", "classmethod", "staticmethod")]
            head = f"{'def' if isinstance(node, ast.FunctionDef) else 'async def'} {node.name}"
            result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            yield node.name, owner, f"{''.join(kinds)}{head}({ast.unparse(node.args)}){result}"
            for part in ast.walk(node) if node.name == "__init__" else ():
                if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store):
                    yield part.attr, owner, ast.unparse(part)
        elif isinstance(node, ast.ClassDef):
            bases = ", ".join(map(ast.unparse, node.bases))
            head = f"class {node.name}({bases}):" if bases else f"class {node.name}:"
            yield node.name, owner, head
            yield from _declared(node.body, head, False)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, owner, f"{node.target.id}: {ast.unparse(node.annotation)}"
        elif isinstance(node, ast.Assign):
            names = (target.id for target in node.targets if isinstance(target, ast.Name))
            yield from ((name, owner, f"{name} = ...") for name in names)
        elif isinstance(node, ast.ImportFrom) and is_package and node.level:
            source = "." * node.level + (node.module or "")
            for alias in node.names:
                yield alias.asname or alias.name, "", f"from {source} import {ast.unparse(alias)}"
        elif isinstance(node, ast.If | ast.Try):
            yield from _declared([*node.body, *node.orelse], owner, is_package)
