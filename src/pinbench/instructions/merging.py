"""Bringing a rules file up to date with the instruction files, and keeping the user's work."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from pinbench.agents.registry import repo_agents
from pinbench.instructions.editing import (
    OpenRules,
    as_proposed,
    can_be_stored,
    is_untouched,
    listed_as,
    substance,
)
from pinbench.instructions.propose import propose
from pinbench.instructions.split import WrittenRule, split_rules
from pinbench.spec.checks import ProjectRule, RuleText
from pinbench.spec.text import fold

MOST_RULES = 3000
_LONGEST_RULE = 4000
"""With these two limits, a rules file stays small enough to be read back."""
_MOST_CHARACTERS = 1 << 20

_SIMILAR = 0.6
"""The share of its words that a rule must keep to count as edited, and not as replaced."""
_SAME_PLACE = 0.3
"""What it adds to that share that a new rule stands on the line of the old one."""

_Key = tuple[str, str]


def written_rules(texts: Mapping[str, str]) -> list[WrittenRule]:
    """Return the rules of some instruction files. One that they share for a folder counts once."""
    found: dict[_Key, WrittenRule] = {}
    room = _MOST_CHARACTERS
    for file, text in texts.items():
        folder = folder_of(file)
        for written in split_rules(text, file):
            mark, size = written.rule.fingerprint, len(written.rule.text.encode(errors="replace"))
            is_known = (mark, "") in found or (mark, folder) in found
            if not is_known and size <= min(room, _LONGEST_RULE) and len(found) < MOST_RULES:
                found[mark, folder], room = written, room - size
    return list(found.values())


def folder_of(file: str) -> str:
    """Return the folder that an instruction file is about, or "" for the whole project."""
    is_nested = file.endswith(tuple(n for a in repo_agents().values() for n in a.instruction_files))
    return re.sub(r"(^|/)\..*", "", posixpath.dirname(file)) if is_nested else ""


def merge(
    opened: OpenRules,
    written: Sequence[WrittenRule],
    paths: Collection[str],
    text_of: Callable[[str], str],
) -> None:
    """Let a rules file's entries follow their rules, and add the rules that it lacks.

    `paths` are the project's files, and `text_of` gives the text of one, or "".
    """
    now = present_rules(opened, [each.rule for each in written])
    checks: dict[_Key, list[int]] = defaultdict(list)
    notes: dict[_Key, list[int]] = defaultdict(list)
    for index, check in enumerate(opened.checks):
        if check is None or check.rule is None:
            continue
        if rule := now.get(_key(check.rule)):
            checks[_key(rule)].append(index)
        elif is_untouched(check):
            opened.checks[index] = None
        else:
            is_elsewhere = not check.proposal and _quotes(check.rule, text_of(check.rule.file))
            mark = None if is_elsewhere else "gone"
            opened.checks[index] = check.model_copy(update={"rule_is": mark})
    for index, note in enumerate(opened.not_checked):
        if note and (rule := now.get(_key(note))):
            notes[_key(rule)].append(index)
        elif note:
            gone = note.model_copy(update={"rule_is": "gone"})
            opened.not_checked[index] = gone if note.why == "rejected" else None
    paths = frozenset(paths)
    added = [
        check
        for each in written
        for check in _follow(opened, each, checks[_key(each.rule)], notes[_key(each.rule)], paths)
    ]
    for check in added:
        opened.add(check)


def _follow(
    opened: OpenRules,
    written: WrittenRule,
    checks: Iterable[int],
    notes: Iterable[int],
    paths: Collection[str],
) -> list[ProjectRule]:
    """Update the entries of one rule, which are given by index. Return its new proposals."""
    rule, offers = written.rule, {substance(each): each for each in propose(written, paths)}
    kept: list[ProjectRule] = []
    may_offer, part = True, None
    for index in checks:
        check = opened.checks[index]
        assert check
        assert check.rule
        is_edited, is_own = check.rule.fingerprint != rule.fingerprint, not is_untouched(check)
        is_drafted = check.proposal and check.proposal.by != "pattern"
        if is_own or (not is_edited if is_drafted else substance(check) in offers):
            kept.append(_moved(check, rule))
            opened.checks[index] = kept[-1]
            if is_own or is_drafted:
                may_offer &= is_edited and bool(check.proposal)
        else:
            opened.checks[index], part = None, check.part
    known = {mark for check in kept for mark in (substance(check), as_proposed(check))}
    reasons = {}
    for index in notes:
        note = opened.not_checked[index]
        assert note
        why = note.why
        if why == "needs a judge" and note.fingerprint != rule.fingerprint:
            why = "no pattern fits"
        may_offer &= why == "no pattern fits" or bool(note.rejected)
        known.add(note.rejected or "")
        opened.not_checked[index] = listed_as(rule, why=why, rejected=note.rejected)
        reasons[index] = why
    new = [check for mark, check in offers.items() if may_offer and mark not in known]
    new = list(filter(can_be_stored, new))
    if kept or new:
        for index in (index for index, why in reasons.items() if why != "rejected"):
            opened.not_checked[index] = None
    elif not reasons:
        opened.not_checked.append(listed_as(rule))
    return [check.model_copy(update={"part": part}) for check in new]


def _moved(check: ProjectRule, rule: RuleText) -> ProjectRule:
    """Return a check with its rule's present text and place."""
    assert check.rule
    was = check.rule_was or check.rule.text
    if check.proposal:
        return check.model_copy(update={"rule": rule, "rule_is": None})
    if fold(was) in fold(rule.text):
        quoted = rule.model_copy(update={"text": was})
        return check.model_copy(update={"rule": quoted, "rule_is": None, "rule_was": None})
    return check.model_copy(update={"rule": rule, "rule_is": "edited", "rule_was": was})


def present_rules(opened: OpenRules, rules: Sequence[RuleText]) -> dict[_Key, RuleText]:
    """Find what has become of each rule in the file: it is the same, has moved, or was edited."""
    file = opened.rules
    entries = [(c.rule, c.rule_is) for c in file.checks if c.rule]
    entries += [(note, note.rule_is) for note in file.not_checked]
    old, present = {_key(rule): rule for rule, _ in entries}, {_key(r): r for r in rules}
    found = {key: present[key] for key in old if key in present}
    by_text = {key[0]: rule for key, rule in reversed(present.items())}
    by_text |= {key[0]: rule for key, rule in reversed(present.items()) if key not in found}
    found |= {key: by_text[key[0]] for key in old if key not in found and key[0] in by_text}
    for own in (c.rule for c in file.checks if c.rule and not c.proposal):
        if holder := next((rule for rule in rules if _quotes(own, rule.text)), None):
            found.setdefault(_key(own), holder)

    free = {key: present[key] for key in present.keys() - set(map(_key, found.values()))}
    lost = {_key(rule) for rule, mark in entries if mark != "gone"} - found.keys()
    words = {key: re.findall(r"\w+", fold(rule.text)) for key, rule in (old | free).items()}
    pairs = []
    for key in lost:
        matcher = SequenceMatcher(b=words[key], autojunk=False)
        for other, rule in free.items():
            bonus = _SAME_PLACE if (rule.file, rule.line) == (old[key].file, old[key].line) else 0
            matcher.set_seq1(words[other])
            if matcher.quick_ratio() + bonus >= _SIMILAR:
                pairs.append((matcher.ratio() + bonus, key, other))
    for likeness, key, other in sorted(pairs, reverse=True):
        if likeness >= _SIMILAR and key not in found and other in free:
            found[key] = free.pop(other)
    return found


def _key(rule: RuleText) -> _Key:
    return rule.fingerprint, rule.file


def _quotes(rule: RuleText, text: str) -> bool:
    """Whether a text holds a rule's words. A user may quote only a part of a sentence."""
    return fold(rule.text) in fold(text)
