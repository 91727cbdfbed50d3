"""Telling from a grader's output on the fixture that no agent's work could pass it."""

import re

_TOOLS = "pytest|nose2|tox|coverage|mypy|ruff|flake8|pylint|black"
"""Any other module may be the one that the task asks for."""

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


def lack_in(log: str) -> str | None:
    """The line which shows that the grader needs a program, the network or a repository."""
    for line, code in _SIGNS:
        found = re.search(rf"^{line}$", log, re.MULTILINE)
        if found and (not code or re.search(rf"^The command .* exited with {code}\.$", log, re.M)):
            return found[0][:200]
    return None
