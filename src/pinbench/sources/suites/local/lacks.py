"""Telling from a grader's output on the fixture that no agent's work could pass it."""

import re
from collections.abc import Iterable

_TOOLS = "pytest|nose2|tox|coverage|mypy|ruff|flake8|pylint|black"

_MISSING_LIBRARY = re.compile(
    r"(?:ModuleNotFound|Import)Error: No module named '(?P<python>\w+)[\w.]*'"
    r"|Cannot find (?:module|package) '(?P<node>(?:@\w[\w.-]*/)?\w[\w.-]*)(?:/[^']*)?'"
)

_SIGNS = (
    # What the line says, and how the command must have ended for that to be its cause.
    (r"The sandbox has no program \S+", ""),
    (r"\S*sh: (\S+ ){0,2}(\S*node_modules/\.bin/)?\w[\w.+-]*: (command )?not found", "127"),
    (r"\S*env: .\w[\w.+-]*.: No such file or directory", "127"),
    (r"The command \S*node_modules/\.bin/\S+ could not be started.*", ""),
    (rf"\S+: No module named '?({_TOOLS})'?", ""),
    (r"npm (error|ERR!) code (EAI_AGAIN|ENOTFOUND|ENETUNREACH)", ""),
    (r"(fatal|warning): [Nn]ot a git repository.*", "12[89]"),
)


def lack_in(log: str, prompt: str, paths: Iterable[str]) -> str | None:
    """The line which shows that the grader needs a program, a library, the network or git.

    `paths` are the fixture's files and those that the task's assertions name.
    """
    for line, code in _SIGNS:
        found = re.search(rf"^{line}$", log, re.MULTILINE)
        if found and (not code or re.search(rf"^The command .* exited with {code}\.$", log, re.M)):
            return found[0][:200]
    names = {re.sub(r"\.\w+$", "", name) for path in paths for name in path.split("/")}
    for found in _MISSING_LIBRARY.finditer(log):
        module = found["python"] or found["node"]
        if module not in names and not _is_asked_for(module, prompt):
            return found[0][:200]
    return None


def _is_asked_for(module: str, prompt: str) -> bool:
    """Whether the prompt names the module as one to write. "Use numpy" does not."""
    name = rf"[`'\"]?{re.escape(module)}\b[`'\"]?"
    as_file = rf"(?<![\w-]){re.escape(module)}(\.py\b|/)"
    verb = r"\b(create|write|implement|add|build) ((an?|the|new|python) )*"
    as_module = rf"{verb}((module|package),? (called |named )?{name}|{name} (module|package))"
    return bool(re.search(f"{as_file}|{as_module}", prompt, re.IGNORECASE))
