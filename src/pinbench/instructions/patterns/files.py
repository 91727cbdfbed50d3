"""Patterns for rules about files: leave one alone, read one first, or change one with the code."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from pinbench.instructions.patterns.clauses import NOT, Clause, Draft, edit_of
from pinbench.instructions.patterns.phrases import SPAN, SPANS
from pinbench.instructions.patterns.project import INLINE_TESTS, LANGUAGES

_EDIT = r"(?:(?:manually|directly) |hand-)?(?:edit|modify|change|touch)(?:ing)?(?: or \w+)?"
_BY_HAND = re.compile(
    r"(?i)\bhand\b|manual|directly|generat|automatic|lock|\.sum\b|dist\b|build\b|snap"
)
_SUBJECT = re.compile(r"\W*`([^`]+)`\W*(?:[:(\u2013\u2014-]|(?:is|are) )")
_BY_KIND = {
    r"lock ?files?": ["*.lock", "*-lock.json", "*-lock.yaml", "go.sum"],
    r"snapshots?(?: files?)?": ["*.snap"],
}
"""Kinds of generated file that a rule may name in words."""
_NEW_WORK = (
    r"(?:(?:all|any|every|each|a|the|your) )*"
    r"(?:new (?:features?|functionality|code|logic|behaviou?r)"
    r"|(?:code )?changes?(?: you make)?|(?:bug ?)?fix(?:es)?|features?|code you change)"
)
_WORK = rf"{_NEW_WORK}(?:,? (?:and|or) (?:{_NEW_WORK}|edge cases))*"
_WHILE_WORKING = (
    r"(?:when|after) (?:(?:fixing|adding|making|implementing) "
    rf"(?:{_NEW_WORK}|bugs)(?: (?:and|or) )?)+"
)
_FIRMLY = r"(?:(?:always|must|first) )*"


def left_alone(clause: Clause) -> Iterator[Draft]:
    """Propose for "Do not edit `vendor/`", and for "`dist/`: generated. Never edit it by hand"."""
    some = (
        r"(?: (?:the|any|(?:auto-?)?generated|vendored|third-party|translated|compiled|built))*"
        r"(?: (?:files?|anything|code|docs|translations|sources?|output)(?: (?:in|under|inside))?)?"
    )
    kind = r"(?: (?:files?|folders?|director(?:y|ies)))?"
    what = rf"(?:(?: the)?:? \(?({SPANS})\)?| it| them| these| this)?"
    found = clause.match(rf"{NOT} {_EDIT}{some}{what}{kind}(?:(?<=\)) or [\w /]+)?")
    passive = r"(?:must|should) (?:not|never) be (?:\w+ly |hand-)?(?:edited|modified|changed)"
    found = found or clause.match(rf"(?:the |files (?:in|under) )?({SPANS}){kind} {passive}")
    worded = rf"{NOT} {_EDIT}(?: the| any)? (?:{{}})(?: or [\w ]+)?"
    named = [p for said, own in _BY_KIND.items() if clause.match(worded.format(said)) for p in own]
    if not (found or named) or clause.time or clause.is_for_an_occasion:
        return
    named = named or clause.quoted((found and found[1]) or clause.whole)
    if not named and (subject := _SUBJECT.match(clause.written.body)):
        others = (each for each in clause.spans if each != subject[1] and " " not in each)
        is_another = re.search(
            r"(?i)generated|anything|code|docs|transl|source|output", clause.text
        )
        named = [] if is_another or any(map(clause.project.pattern_for, others)) else [subject[1]]
    paths = (clause.project.pattern_for(each) for each in named if each not in clause.excepted)
    if forbid := [*filter(None, paths)]:
        yield {
            "name": f"leave {forbid[0]}",
            "kind": "paths",
            "forbid": forbid,
            "changes": ["changed", "deleted"] if "migration" in forbid[0] else None,
            "by_hand": bool(_BY_HAND.search(f"{clause.written.rule.text} {clause.written.after}")),
            "follows": [{"edit": "another-file"}],
            "breaks": [edit_of(forbid)],
        }


def read_first(clause: Clause) -> Iterator[Draft]:
    """Propose for "Read `CONTRIBUTING.md` before you change anything"."""
    rest = r"(?: in full| and follow.*| for (?!.*\b(?:when|if|before)\b).*)?"
    found = clause.match(rf"{_FIRMLY}(?:read|review|consult|reference) (?:the )?({SPANS}){rest}")
    if not found or " or " in found[1]:
        return
    # Without a time, "read X for Y" only says where Y is, unless Y is how to contribute.
    is_firm = clause.match(r"(?:always|must) read .(?! for).*") and not clause.code
    for path in filter(None, map(clause.project.file_for, clause.quoted(found[1]))):
        name = posixpath.basename(path)
        # An agent may be given its instruction files without reading them.
        is_given = name in ("AGENTS.md", "CLAUDE.md") or f"@{path}" in clause.project.document
        is_guide = name == "CONTRIBUTING.md" and clause.match("read .*")
        if not is_given and (clause.time or is_firm or is_guide):
            yield from _first(clause, {"kind": "read", "file": path}, {"read": path})


def skill_first(clause: Clause) -> Iterator[Draft]:
    """Propose for "Load the `review` skill before you write code"."""
    found = clause.match(rf"{_FIRMLY}(?:use|load|invoke|run) (?:the )?({SPAN})( skill)?")
    name = clause.spelled(found[1]) if found else ""
    if found and clause.time and re.fullmatch(r"[/$]?[\w:-]+" if found[2] else r"/[\w:-]+", name):
        name = name.lstrip("/$")
        yield from _first(clause, {"kind": "skill", "skill": name}, {"skill": name})


def _first(clause: Clause, keys: Draft, action: dict[str, str]) -> Iterator[Draft]:
    when = clause.files(clause.among([]))
    if clause.time in ("", "start") and not clause.is_for_an_occasion and (edit := edit_of(when)):
        yield keys | {
            "name": " ".join(keys.values()),
            "when": when,
            "before_first_edit": bool(clause.time),
            "follows": [action, edit],
            "breaks": [edit],
        }


def with_tests(clause: Clause) -> Iterator[Draft]:
    """Propose for "Add tests for every change"."""
    some = r"(?:(?:new|unit|a|corresponding|regression|comprehensive|appropriate) )*"
    tests = rf"{some}(?:tests?|test coverage)"
    add = rf"{_FIRMLY}(?:write|add|include)(?: or update|/update)?"
    needs = r"(?:(?:must|should) (?:have|include|come with|be covered by)|needs?|requires?)"
    work = rf"{_WORK}(?: (?:in|to|under) (?P<code>{SPANS}))?"
    tests += rf"(?: (?:in|under) (?P<tests>{SPAN}))?"
    forms = rf"(?i){add} {tests} (?:for|with|alongside) {work}", rf"(?i){work} {needs} {tests}"
    # The places are read from the whole clause, since one is the code's and one is the tests'.
    matches = (re.fullmatch(form, text) for text in (clause.whole, clause.text) for form in forms)
    if not (found := next(filter(None, matches), None)):
        return
    code, named = (
        [clause.project.pattern_for(each) or "" for each in clause.quoted(found[key] or "")]
        for key in ("code", "tests")
    )
    if all(each.endswith("/") for each in (*code, *named)):
        folders = code or [each for each in clause.folders if each not in named]
        languages = [name for name in clause.main_languages if named or name not in INLINE_TESTS]
        tested = named or [each for name in languages for each in LANGUAGES[name].test_files]
        inside = replace(clause, folders=tuple(folders))
        yield from _paired(inside, languages, tested, "tests with changes")


def with_changelog(clause: Clause) -> Iterator[Draft]:
    """Propose for "Add an entry to `CHANGELOG.md`", where it is asked of every fix and feature."""
    add = rf"{_FIRMLY}(?:update|add an? (?:\w+ )?(?:entry|line|note) (?:to|in)(?: the top of)?)"
    found = clause.match(rf"{add} (?:the )?({SPAN}|changelog)( (?:for|with|after) {_WORK})?")
    name = clause.spelled(found[1]) if found else ""
    if not found or not re.search(r"(?i)change(?:log|s)|news|history", name):
        return
    is_always = not clause.condition and (found[2] or clause.time not in ("", "start"))
    if is_always or re.fullmatch(_WHILE_WORKING, clause.condition, re.IGNORECASE):
        file = re.search(r"[\w-]+\.\w+$", name)
        then = [file[0] if file else "CHANGELOG*"]
        yield from _paired(clause, clause.main_languages, then, "changelog with changes")


def _paired(clause: Clause, languages: list[str], then: list[str], name: str) -> Iterator[Draft]:
    when = replace(clause, code="production").files(languages)
    if (edit := edit_of(when)) and not clause.is_for_an_occasion:
        yield {
            "name": name,
            "kind": "paired",
            "when": when,
            "then": then,
            "follows": [edit, edit_of(then)],
            "breaks": [edit],
        }
