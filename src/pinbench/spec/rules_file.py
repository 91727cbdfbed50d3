"""The model of rules.yaml, which holds the checks for a project's rules, and reading that file."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from pinbench.spec.checks import ProjectRule, RuleText
from pinbench.spec.consistency import check_distinct, check_rules
from pinbench.spec.fields import Strict
from pinbench.spec.problems import Located, MistakeError, Problems
from pinbench.spec.text import read_text
from pinbench.spec.workspace_files import parse_document
from pinbench.spec.yaml_tree import MAX_YAML_BYTES

RULES = "rules.yaml"

ROOM = 16
"""How many times larger than other YAML files a rules file may be, since it quotes each rule."""
MAX_RULES_BYTES = ROOM * MAX_YAML_BYTES


class NotChecked(RuleText):
    """A rule that has no check, or a proposal for it that the user rejected."""

    why: Literal["no pattern fits", "needs a judge", "rejected"] = "no pattern fits"
    rejected: str | None = None
    """The checksum of the rejected proposal. Without it, `why: rejected` declines every one."""
    rule_is: Literal["gone"] | None = None
    """Set while the rule is in no instruction file. Its rejection holds if it comes back."""


class RulesFile(Strict):
    """A project's rules, each with its checks or with the reason that it has none."""

    format: Literal[1]
    checks: list[ProjectRule] = Field(default_factory=list)
    not_checked: list[NotChecked] = Field(default_factory=list)

    @property
    def without_check(self) -> list[NotChecked]:
        """The rules that are still written and that no check stands for, once each."""
        checked = {(c.rule.fingerprint, c.rule.file) for c in self.checks if c.rule}
        written = {(r.fingerprint, r.file): r for r in self.not_checked if r.rule_is != "gone"}
        return [rule for key, rule in written.items() if key not in checked]


def parse_rules(text: str, file: str, problems: Problems) -> Located:
    """Parse the text of a rules file, and record each of its problems."""
    whole = parse_document(text, RulesFile, Located(problems, file, line=1), room=ROOM)
    check_distinct(check["name"] for check in whole["checks"])
    check_rules(whole["checks"])
    return whole


def rules_text(path: Path) -> str:
    """Return the text of a rules file, or refuse with the reason that it cannot be read."""
    problems = Problems()
    try:
        if os.path.isfile(path):
            return read_text(path, MAX_RULES_BYTES)
        problems.add(str(path), 0, "is not a file. Name one with `format: 1` and `checks`.")
    except MistakeError as mistake:
        problems.add(str(path), mistake.line, str(mistake))
    problems.refuse_if_any("The rules file")
    return ""


def rules_in(text: str, file: object = RULES) -> RulesFile:
    """Return the rules in a text. One refusal lists every problem, by its line in `file`."""
    whole = parse_rules(text, str(file), Problems())
    whole.problems.refuse_if_any("The rules file")
    rules: RulesFile = whole.value
    return rules


def read_rules(path: Path) -> RulesFile:
    """Read a rules file. One refusal lists every problem, with its line and its cure."""
    return rules_in(rules_text(path), path)
