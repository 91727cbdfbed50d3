"""A study's rules.yaml: the rules of its harness arm, each tied to the part that holds it."""

import math
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pinbench.errors import count, some
from pinbench.harness.inventory import WrittenHarness
from pinbench.harness.rules import data_folder, instruction_texts, text_at
from pinbench.instructions.editing import OpenRules, as_proposed, editing, is_untouched
from pinbench.instructions.merging import merge, written_rules
from pinbench.instructions.split import WrittenRule
from pinbench.mining.prompts import prompts_in
from pinbench.rules.judge import judge
from pinbench.rules.work import work_of_example
from pinbench.spec.arm import HarnessPart
from pinbench.spec.checks import ExampleAction, ProjectRule, RuleText, listed
from pinbench.spec.fields import matcher
from pinbench.spec.outline import outline_of
from pinbench.spec.problems import MistakeError
from pinbench.spec.rules_file import RULES, RulesFile, read_rules
from pinbench.spec.text import fold
from pinbench.store.outputs import Outputs

_COMMIT = re.compile(r"(?i)(?<!\w)(?<!\w\.)commit(s|ted|ting)?\b(?!\()")


class StudyRules(NamedTuple):
    """What `init` found when it wrote a workspace's rules file."""

    are_about_commits: bool
    lines: list[str]


def decided_for(repository: Path, workspace: Path) -> RulesFile:
    """Return a repository's own rules file. Refuse if it, or the workspace's, has a mistake."""
    if (workspace / RULES).exists():
        read_rules(workspace / RULES)
    path = data_folder(repository) / RULES
    return read_rules(path) if path.exists() else RulesFile(format=1)


def checked_rules(workspace: Path, decided: RulesFile) -> list[RuleText]:
    """Return the rules that have a check, in the workspace or in the repository's own file."""
    own = read_rules(workspace / RULES).checks if (workspace / RULES).exists() else []
    return [check.rule for check in (*own, *decided.checks) if check.rule]


def write_rules(
    workspace: Path, harness: WrittenHarness, parts: Sequence[HarnessPart], decided: RulesFile
) -> StudyRules:
    """Bring the workspace's rules file up to date. It takes over the user's work in `decided`."""
    tree = harness.project
    written = written_rules(instruction_texts(tree, [harness.loading], harness.moved))
    with editing(workspace / RULES) as opened:
        taken = _take_over(opened, decided, {part.name for part in parts})
        merge(opened, written, tree, lambda file: text_at(tree, file))
        lists: list[list[Any]] = [opened.checks, opened.not_checked]
        for entries, indexes in zip(lists, taken, strict=True):
            for index in indexes:
                if (entry := entries[index]) and entry.rule_is == "gone":
                    entries[index] = None
        checks = [check for check in opened.rules.checks if check.rule_is != "gone"]
        bans, commits = list(filter(_forbids_committing, checks)), ask_for_commits(written, checks)
        _set_parts(opened, written, parts, bans if commits else [])
    rules = opened.rules
    proposed = sum(check.is_proposed for check in rules.checks)
    lines = [
        f"{RULES} has {count(len(rules.checks), 'check')} for the harness's rules, and "
        f"{count(len(rules.without_check), 'rule')} with no check."
    ]
    if proposed:
        lines.append(
            f"Confirm or reject {count(proposed, 'proposed check')} with the command `rules`."
        )
    if commits and bans:
        names = some([check.name for check in bans])
        lines.append(f"No verdict is given on {names}, since the tasks ask for a commit.")
    return StudyRules(commits, lines)


def ask_for_commits(written: Iterable[WrittenRule], checks: Sequence[ProjectRule]) -> bool:
    """Whether some rule says how to commit. One that forbids committing does not count."""
    bans = list(filter(_forbids_committing, checks))
    banned = {check.rule.fingerprint for check in bans if check.rule}
    others = (each for each in written if each.rule.fingerprint not in banned)
    texts = (" ".join((*each.sections, each.rule.text)) for each in others)
    return any(map(_COMMIT.search, texts)) or any(
        _is_about_commits(check) for check in checks if check not in bans
    )


def tasks_to_ask(
    workspace: Path, asked: Sequence[str], *, is_wanted: bool
) -> Callable[[str], bool]:
    """Return a test of whether a task's prompt is to gain a request to commit.

    `asked` are the tasks that gained one before. A task with stored runs keeps its prompt.
    """
    campaigns = (folder.name for folder in workspace.glob("outputs/*") if folder.is_dir())
    executions = (e for name in campaigns for e in Outputs.of(workspace, name).executions())
    with_runs = {run.record.scenario for each in executions for run in each.runs.values()}
    # A study whose runs were not asked to commit goes on like that, so that its tasks are alike.
    may_ask = is_wanted and (not with_runs or not with_runs.isdisjoint(asked))
    present = prompts_in(workspace)
    return lambda task: task not in present if task in asked else may_ask and task not in with_runs


def _take_over(opened: OpenRules, decided: RulesFile, parts: set[str]) -> tuple[range, range]:
    """Add the user's checks, drafts and rejections, and return their indexes in the two lists.

    What the user has done in the workspace comes first.
    """
    here, first = opened.rules, (len(opened.checks), len(opened.not_checked))
    own = [check for check in here.checks if _is_worth_keeping(check)]
    names = {check.name.casefold() for check in own if not is_untouched(check)}
    settled = {_identity(check) for check in own if not is_untouched(check)}
    settled |= {(n.fingerprint, n.rejected) for n in here.not_checked if n.why != "no pattern fits"}
    checks = [
        check
        for check in filter(_is_worth_keeping, decided.checks)
        if _identity(check) not in settled and check.name.casefold() not in names
        if not (is_untouched(check) and _identity(check) in map(_identity, own))
    ]
    notes = [
        note
        for note in decided.not_checked
        if note.why != "no pattern fits" and (note.fingerprint, note.rejected) not in settled
    ]
    replaced = {*map(_identity, checks), *((note.fingerprint, note.rejected) for note in notes)}
    for index, check in enumerate(here.checks):
        mark, proposal = _identity(check)
        if is_untouched(check) and {(mark, proposal), (mark, None)} & replaced:
            opened.checks[index] = None
    for index, note in enumerate(here.not_checked):
        if note.why == "no pattern fits" and note.fingerprint in (n.fingerprint for n in notes):
            opened.not_checked[index] = None
    for check in checks:
        part = check.part if check.part in parts else None
        opened.add(check.model_copy(update={"part": part}), stamp=is_untouched(check))
    opened.not_checked += notes
    return range(first[0], len(opened.checks)), range(first[1], len(opened.not_checked))


def _is_worth_keeping(check: ProjectRule) -> bool:
    """Whether a check could not simply be proposed again."""
    return not (is_untouched(check) and check.proposal and check.proposal.by == "pattern")


def _identity(check: ProjectRule) -> tuple[str, str | None]:
    return check.rule.fingerprint if check.rule else "", as_proposed(check)


def _set_parts(
    opened: OpenRules,
    written: Iterable[WrittenRule],
    parts: Sequence[HarnessPart],
    untestable: Sequence[ProjectRule],
) -> None:
    """Name the smallest part that holds each check's rule, unless the user chose, say, a hook."""
    on_line: dict[tuple[str, int], list[WrittenRule]] = {}
    for each in written:
        on_line.setdefault((each.rule.file, each.rule.line), []).append(each)
    files = {part.name: matcher(part.paths) for part in parts}
    paths = {file for file, _ in on_line}
    without_rules = {p.name for p in parts if not p.section and not any(map(files[p.name], paths))}
    for index, check in enumerate(opened.checks):
        if check is None or check.rule is None:
            continue
        quoted, near = fold(check.rule.text), on_line.get((check.rule.file, check.rule.line), [])
        rules = [each for each in near if quoted in fold(each.rule.text)] or near
        sizes = {p.name: size for r in rules[:1] for p in parts if (size := _size_around(r, p))}
        sizes |= {name: math.inf for r in rules[:1] for name in files if files[name](r.rule.file)}
        may_stay = without_rules if sizes else files
        smallest = min(sizes, key=sizes.__getitem__, default=None)
        part = check.part if check.part in may_stay else smallest
        if check.rule_is == "gone" or check in untestable:
            part = None
        opened.checks[index] = check.model_copy(update={"part": part})


def _size_around(rule: WrittenRule, part: HarnessPart) -> float:
    """Return the length of a part of an instruction file if it holds the rule, or else 0."""
    if not part.section or part.file != rule.rule.file:
        return 0
    try:
        blocks = outline_of(rule.document).blocks_of(part)
    except (KeyError, MistakeError):
        # The arm was edited by hand, and loading it reports what is wrong.
        return 0
    holds = any(block.start <= rule.start < block.end for block in blocks)
    return sum(block.end - block.start for block in blocks) if holds else 0


def _is_about_commits(check: ProjectRule) -> bool:
    keys = ("before", "after", "when_ran", "command", "instead_of")
    commands = (each for key in keys for each in listed(getattr(check, key, None)))
    names_it = any(shlex.split(each)[:2] == ["git", "commit"] for each in commands)
    return names_it or (check.kind == "message" and check.of == "commit")


def _forbids_committing(check: ProjectRule) -> bool:
    work = work_of_example([ExampleAction(run="git commit -m 'Fix it'")])
    return check.kind == "never-ran" and judge(check, work).status == "broken"
