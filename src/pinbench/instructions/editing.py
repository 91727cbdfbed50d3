"""Changing a rules file on disk: proposing, confirming and rejecting its checks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError
from pinbench.spec.checks import ABOUT_THE_RULE, ProjectRule, RuleText
from pinbench.spec.rules_file import ROOM, NotChecked, RulesFile, rules_in, rules_text
from pinbench.spec.yaml_edit import Editor, dumped
from pinbench.spec.yaml_tree import compose
from pinbench.store.records import digest, write_atomically

_NEW_FILE = """\
# The rules in your instruction files, and a check for each where one was found.
# A check with `proposal` is a guess until you confirm it with `pinbench rules`. Reject a wrong
# one there, since one that you only delete is proposed again. Your edits and comments are kept.
# A check of your own needs only a name, a kind and that kind's keys:
#   - {name: no-force-push, kind: never-ran, command: git push --force}
"""
_EMPTY = "format: 1\n\nchecks: []\n\nnot_checked: []\n"
_LONGEST_STEM = 58


def substance(check: ProjectRule) -> str:
    """Return a short hash of what a check looks for."""
    fields = check.model_dump(mode="json", exclude_defaults=True, exclude=set(ABOUT_THE_RULE))
    return digest(fields)[:8]


def as_proposed(check: ProjectRule) -> str:
    """Return the `substance` that a check had before the user edited it."""
    checksum = check.proposal and check.proposal.checksum
    return checksum.partition("-")[0] if checksum else substance(check)


def is_untouched(check: ProjectRule) -> bool:
    """Whether a check is a proposal that the user has neither edited nor ever confirmed."""
    proposal = check.proposal
    return bool(proposal and not proposal.confirmed and proposal.checksum == _checksum(check))


def _checksum(check: ProjectRule) -> str:
    examples = check.proposal and [check.proposal.follows, check.proposal.breaks]
    return f"{substance(check)}-{digest([check.name, check.steps, examples])[:4]}"


def with_proposal(check: ProjectRule, **keys: object) -> ProjectRule:
    """Return a proposed check with other values under its `proposal`."""
    assert check.proposal
    return check.model_copy(update={"proposal": check.proposal.model_copy(update=keys)})


def can_be_stored(check: ProjectRule) -> bool:
    """Whether a rules file that held a check would be valid, and give the same check back."""
    with suppress(RefusedError):
        return rules_in(dumped({"format": 1, "checks": [_fields(check)]})).checks == [check]
    return False


def listed_as(rule: RuleText, **keys: Any) -> NotChecked:
    """Return a rule as an entry of `not_checked`."""
    return NotChecked(text=rule.text, file=rule.file, line=rule.line, **keys)


class OpenRules:
    """A rules file that is being changed. An entry keeps its index, and None removes it."""

    def __init__(self, text: str, file: object) -> None:
        self._text, self._old = text, rules_in(text, file)
        self.checks: list[ProjectRule | None] = [*self._old.checks]
        self.not_checked: list[NotChecked | None] = [*self._old.not_checked]

    @property
    def rules(self) -> RulesFile:
        checks, others = [*filter(None, self.checks)], [*filter(None, self.not_checked)]
        return RulesFile(format=1, checks=checks, not_checked=others)

    def add(self, check: ProjectRule, *, stamp: bool = True) -> str:
        """Add a check under a free name, and return that. `stamp` marks an unedited proposal."""
        taken = {each.name.casefold() for each in self.checks if each}
        numbered = (f"{check.name[:_LONGEST_STEM]}-{n}" for n in range(2, len(taken) + 3))
        name = next(name for name in (check.name, *numbered) if name.casefold() not in taken)
        check = check.model_copy(update={"name": name})
        self.checks.append(with_proposal(check, checksum=_checksum(check)) if stamp else check)
        return name

    def confirm(self, check: ProjectRule) -> None:
        """Record that a check says what its rule means, as the rule now reads."""
        index = self._index(check)
        if check.rule_is == "gone":
            raise RefusedError(
                f"The rule of {check.name} is gone. Restore its text, or reject the check."
            )
        if check.proposal and check.rule:
            check = with_proposal(check, confirmed=check.rule.fingerprint)
        self.checks[index] = check.model_copy(update={"rule_is": None, "rule_was": None})

    def reject(self, check: ProjectRule) -> None:
        """Remove a check, and record that it must not be proposed for its rule again."""
        self.checks[self._index(check)] = None
        if check.rule:
            gone = "gone" if check.rule_is == "gone" else None
            entry = listed_as(check.rule, why="rejected", rejected=as_proposed(check), rule_is=gone)
            self.not_checked.append(entry)

    def text(self) -> str:
        """Return the file's new text, in which only the changed entries differ."""
        if (rules := self.rules) == self._old:
            return self._text
        text = self._text.removesuffix("\n") + "\n"
        editor = Editor(text, compose(text, lambda *_: None, ROOM))
        with suppress(RefusedError, IndexError):
            if rules_in(edited := self._edited(editor, self._old)) == rules:
                return edited
        # Aliases, or a file in the form of JSON, cannot be changed piece by piece.
        blank = Editor(_EMPTY, compose(_EMPTY, lambda *_: None))
        rules_in(anew := editor.comments() + self._edited(blank, RulesFile(format=1)))
        return anew

    def _edited(self, editor: Editor, old: RulesFile) -> str:
        for key, gap in (("checks", "\n"), ("not_checked", "")):
            before = [_fields(each) for each in getattr(old, key)]
            after = [each and _fields(each) for each in getattr(self, key)]
            editor.set_list(key, before, after, gap)
        return editor.result()

    def _index(self, check: ProjectRule) -> int:
        if check not in self.checks:
            raise RefusedError(f"The check {check.name} has just been changed. Run this again.")
        return self.checks.index(check)


def _fields(entry: ProjectRule | NotChecked) -> dict[str, Any]:
    """Return an entry's keys in the order of reading: the rule, its check, and the examples."""
    fields = entry.model_dump(mode="json", exclude_defaults=True)
    if isinstance(entry, NotChecked):
        return {**listed_as(entry).model_dump(exclude_defaults=True), "why": entry.why, **fields}
    first = {key: fields[key] for key in ("name", "rule", "part", "kind") if key in fields}
    last = {"proposal": fields.pop("proposal")} if entry.proposal else {}
    return first | fields | last


@contextmanager
def editing(path: Path) -> Iterator[OpenRules]:
    """Open a rules file, which may be new, and write it in one step if it was changed.

    A file with a mistake is refused and left alone. Two commands take turns.
    """
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(real.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(folder, fcntl.LOCK_EX)
        old = rules_text(path) if real.exists() else None
        yield (opened := OpenRules(_NEW_FILE + _EMPTY if old is None else old, path))
        if (text := opened.text()) != old:
            has_crlf = old is not None and b"\r\n" in real.read_bytes()
            write_atomically(real, (text.replace("\n", "\r\n") if has_crlf else text).encode())
    finally:
        os.close(folder)
