"""What differs between two revisions of a harness, which costs nothing to find."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pinbench.agents.loading import RepoConventions
from pinbench.drafts.draft import File
from pinbench.drafts.repository import SETTINGS_FOLDER, Repository, Tree
from pinbench.errors import RefusedError
from pinbench.harness.rules import instruction_texts, text_at
from pinbench.harness.stale import Stale, stale_references
from pinbench.harness.survey import Survey, survey
from pinbench.harness.trees import within
from pinbench.harness.work_tree import git_of, is_ignored, work_tree
from pinbench.instructions.editing import OpenRules, listed_as, substance
from pinbench.instructions.merging import merge, present_rules, written_rules
from pinbench.instructions.split import WrittenRule
from pinbench.spec.checks import ProjectRule, RuleText
from pinbench.spec.rules_file import RULES
from pinbench.spec.text import fold

Change = Literal["deleted", "reworded", "moved", "added", "unchanged"]

_NO_RULES = "format: 1\n"


@dataclass(frozen=True)
class Side:
    """The old or the new revision of a harness."""

    commit: str | None
    """None for the work tree."""
    tree: Tree
    agent: RepoConventions

    @classmethod
    def of(cls, repository: Repository, commit: str | None, agent: RepoConventions) -> "Side":
        return cls(commit, repository.tree(commit) if commit else _to_commit(repository), agent)

    @cached_property
    def found(self) -> Survey:
        return survey(self.tree, self.agent)

    @cached_property
    def _texts(self) -> dict[str, str]:
        return instruction_texts(self.found.tree, [self.found.loading])

    @cached_property
    def written(self) -> list[WrittenRule]:
        return written_rules(self._texts)

    def has_line(self, rule: RuleText) -> bool:
        """Whether a rule's words are a line of its file, even if not taken for a rule here."""
        lines = self.agent.instruction_text(self._texts.get(rule.file, "")).splitlines()
        return fold(rule.text) in (fold(line.lstrip("-*+ \t")) for line in lines)

    def stale(self, earlier: Iterable[str] = ()) -> list[Stale]:
        found = stale_references(self.found.files, self.tree, earlier)
        return [each for each in found if SETTINGS_FOLDER not in each.text.split("/")]

    @property
    def tokens(self) -> int:
        """The harness's tokens in every request."""
        return sum(item.always_tokens for item in self.found.items)

    def rules(self, decided: str | None) -> OpenRules:
        """Return a rules file as it would be for this revision, with a proposal where one fits."""
        opened, tree = OpenRules(decided or _NO_RULES, f"{SETTINGS_FOLDER}/{RULES}"), self.tree
        merge(opened, self.written, tree, lambda file: text_at(tree, file))
        return opened


def _to_commit(repository: Repository) -> Tree:
    """Return the work tree as a commit would have it: with no ignored or personal file."""
    if (top := repository.work_tree) is None:
        raise RefusedError(f"{repository.path} has no work tree. Name both BASE and NEW.")
    git, head, on_disk = git_of(top), repository.tree(repository.head), work_tree(top)
    left_out = {
        path
        for path in on_disk
        if path not in head
        if within(path, [SETTINGS_FOLDER])
        or ".local." in posixpath.basename(path)
        or is_ignored(git, path)
    }

    def read(path: str) -> File:
        # A checkout may have converted the line ends, which is no change of the harness.
        file = on_disk[path]
        is_converted = b"\r\n" in file.content and path in head and b"\r" not in head[path].content
        return file._replace(content=file.content.replace(b"\r\n", b"\n")) if is_converted else file

    return replace(on_disk.without(left_out), read=read)


def changed_files(old: Side, new: Side) -> list[str]:
    before, after = old.found.files, new.found.files
    return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))


def newly_stale(old: Side, new: Side) -> tuple[list[Stale], int]:
    """Return the stale references that the old revision lacks, and the number of the others."""
    known, now = {(each.kind, each.text) for each in old.stale()}, new.stale(old.tree)
    added = [each for each in now if (each.kind, each.text) not in known]
    return added, len(now) - len(added)


@dataclass(frozen=True)
class PairedRule:
    """A rule as the two revisions have it, with the checks of both."""

    old: RuleText | None
    new: RuleText | None
    checks: Sequence[ProjectRule]

    @property
    def change(self) -> Change:
        if self.old and self.new and self.old.fingerprint != self.new.fingerprint:
            return "reworded"
        if self.old and self.new and self.old.file != self.new.file:
            return "moved"
        if bool(self.old) == bool(self.new):
            return "unchanged"
        return "deleted" if self.old else "added"


def paired_rules(old: Side, new: Side, decided: str | None) -> list[PairedRule]:
    """Pair the rules of two revisions. `decided` is the text of the team's rules file.

    A check of either revision is kept, so that a deleted or reworded rule is judged in both arms.
    """
    before = old.rules(decided)
    after = new.rules(before.text())
    checks = OpenRules(_NO_RULES, RULES)
    known: dict[str, ProjectRule] = {}

    def once_each(rules: OpenRules) -> Iterator[tuple[RuleText | None, ProjectRule]]:
        for check in (each for each in rules.rules.checks if each.rule_is != "gone"):
            if (mark := substance(check)) not in known:
                bare = check.model_copy(update={"part": None})
                known[mark] = bare.model_copy(update={"name": checks.add(bare, stamp=False)})
            yield check.rule, known[mark]

    sides = list(once_each(before)), list(once_each(after))
    pairs = []
    for rules in _pairs([each.rule for each in old.written], [each.rule for each in new.written]):
        own = {
            check.name: check
            for rule, side in zip(rules, sides, strict=True)
            for quoted, check in side
            if rule and quoted and quoted.file == rule.file and _holds(rule, quoted)
        }
        was, now = rules
        # What counts as a rule can depend on the rest of the file, such as its heading.
        is_same = (was and not now and new.has_line(was)) or (now and not was and old.has_line(now))
        if own or not is_same:
            pairs.append(PairedRule(was, now, list(own.values())))
    placed = {check.name for pair in pairs for check in pair.checks}
    others = (check for check in known.values() if check.name not in placed)
    return [*pairs, *(PairedRule(check.rule, check.rule, [check]) for check in others)]


def _holds(rule: RuleText, quoted: RuleText) -> bool:
    """Whether a check's quotation is of this rule. One written by hand may quote only a part."""
    is_part = rule.line == quoted.line and fold(quoted.text) in fold(rule.text)
    return is_part or rule.fingerprint == quoted.fingerprint


def _pairs(
    old: Sequence[RuleText], new: Sequence[RuleText]
) -> list[tuple[RuleText | None, RuleText | None]]:
    listed = OpenRules(_NO_RULES, RULES)
    listed.not_checked += map(listed_as, old)
    now = present_rules(listed, new)
    kept = {(rule.fingerprint, rule.file) for rule in now.values()}
    return [
        *((rule, now.get((rule.fingerprint, rule.file))) for rule in old),
        *((None, rule) for rule in new if (rule.fingerprint, rule.file) not in kept),
    ]
