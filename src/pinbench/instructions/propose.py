"""Proposing checks for a rule of an instruction file, from fixed patterns of English."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

from pydantic import TypeAdapter

from pinbench.instructions.patterns import code, commands, files, git
from pinbench.instructions.patterns.clauses import Draft, clauses_of, edit_of
from pinbench.instructions.patterns.project import Project
from pinbench.instructions.split import WrittenRule
from pinbench.rules.judge import tells_examples_apart
from pinbench.spec.checks import ProjectRule, listed
from pinbench.spec.fields import command_fault

_PATTERNS = (
    *(commands.never_ran, commands.instead, commands.with_option, commands.ran, commands.ran_tests),
    *(commands.signed_off, git.forbidden_git, git.messages, code.forbidden_code, code.stock_code),
    *(code.forbidden_import, files.left_alone, files.read_first, files.skill_first),
    *(files.with_tests, files.with_changelog),
)
_KNOW_CONDITIONS = (files.with_changelog,)

_project = lru_cache(maxsize=1)(Project)


def propose(written: WrittenRule, paths: Collection[str] = ()) -> list[ProjectRule]:
    """Return the checks that fixed patterns give for a rule. Most rules get none.

    `paths` are the repository's files, which tell its languages and which paths exist. The checks'
    names differ from each other, but another rule may give the same name.
    """
    project = _project(written.rule.file, written.document, frozenset(paths))
    found: dict[str, ProjectRule] = {}
    for clause in clauses_of(written, project):
        for pattern in _KNOW_CONDITIONS if clause.condition else _PATTERNS:
            for draft in filter(_is_usable, pattern(clause)):
                check = _check_of(draft, written, project)
                if tells_examples_apart(check):
                    found.setdefault(check.name, check)
    return list(found.values())


def _is_usable(draft: Draft) -> bool:
    """Whether a rules file could hold the draft's commands."""
    given = [*listed(draft.get("command")), *listed(draft.get("instead_of"))]
    return not any(len(each) > 500 or command_fault(each) for each in given)


def _check_of(draft: Draft, written: WrittenRule, project: Project) -> ProjectRule:
    keys = {key: value for key, value in draft.items() if value}
    examples = {name: keys.pop(name) for name in ("follows", "breaks")}
    if project.scope and keys["kind"] in ("never-ran", "instead", "message"):
        keys["when"] = project.scope
        examples = {name: [edit_of(project.scope), *own] for name, own in examples.items()}
    for key in ("command", "instead_of"):
        if len(keys.get(key, ())) == 1:
            keys[key] = keys[key][0]
    name = "-".join(re.findall(r"[a-z0-9]+", keys["name"].lower()))[:56].rstrip("-")
    proposal = {"by": "pattern", **examples}
    return _checks().validate_python(
        keys | {"name": name, "rule": written.rule, "proposal": proposal}
    )


@cache
def _checks() -> TypeAdapter[ProjectRule]:
    return TypeAdapter(ProjectRule)
