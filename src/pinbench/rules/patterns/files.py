# ruff: noqa: E501
"""Patterns for rules about files: leave one alone, read one first, or change one with the code."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from pinbench.rules.patterns.clauses import NOT, SPAN, SPANS, Clause, Draft
from pinbench.rules.patterns.examples import edit_of
from pinbench.rules.patterns.languages import LANGUAGES

_EDIT = r"(?:(?:manually|directly) |hand-)?(?:edit|modify|change|touch)(?:ing)?(?: or \w+)?"
_BY_HAND = re.compile(
    r"(?i)\bhand\b|manual|directly|generat|lock|\.sum\b|\bdist\b|\bbuild\b|instead"
)
_NEW_WORK = (
    r"(?:(?:all|any|every|each|a|the|your) )*(?:new (?:features?|functionality|code|behaviou?r)"
    r"|(?:code )?changes?|(?:bug ?)?fix(?:es)?|features?|code you change)"
)
_WORK = rf"{_NEW_WORK}(?:,? (?:and|or) {_NEW_WORK})*"
_WHILE_WORKING = (
    r"(?:when|after) (?:(?:fixing|adding|making|implementing) "
    rf"(?:{_NEW_WORK}|bugs)(?: (?:and|or) )?)+"
)


def left_alone(clause: Clause) -> Iterator[Draft]:
    """Propose for "Do not edit `vendor/`", and for "`dist/`: generated. Never edit it by hand"."""
    inside = r"(?: (?:the|any|generated))*(?: (?:files?|anything|code)(?: (?:in|under|inside))?)?(?: the)?"
    kind = r"(?: (?:files?|folders?|director(?:y|ies)))?"
    found = clause.match(
        rf"{NOT} {_EDIT}{inside}(?::? \(?({SPANS})\)?{kind}| it| them| these| this)?{kind}"
    )
    if not found or clause.time or clause.is_for_an_occasion:
        return
    subject = re.match(r"\W*`([^`]+)`\W*(?:[:(\u2013\u2014-]|(?:is|are) )", clause.written.body)
    if found[1]:
        patterns = [clause.project.pattern_for(each) for each in clause.quoted(found[1])]
    elif clause.text != clause.whole and re.search(SPAN, clause.whole):
        patterns = [*clause.folders]
    else:
        is_about_it = subject and not re.search(r"(?i)files|code|anything", clause.text)
        patterns = [clause.project.pattern_for(subject[1])] if subject and is_about_it else []
    if forbid := [each for each in patterns if each]:
        yield {
            "name": f"leave {forbid[0]}",
            "kind": "paths",
            "forbid": forbid,
            "by_hand": bool(_BY_HAND.search(f"{clause.written.rule.text} {clause.written.after}")),
            "follows": [{"edit": "another-file"}],
            "breaks": [edit_of(forbid)],
        }


def read_first(clause: Clause) -> Iterator[Draft]:
    """Propose for "Read `CONTRIBUTING.md` before you change anything"."""
    rest = r"(?: in full| and follow.*| for (?!.*\b(?:when|if|before)\b).*)?"
    found = clause.match(
        rf"((?:always|must|first) )*(?:read|review|consult|reference) (?:the )?({SPANS}){rest}"
    )
    if (
        not found
        or clause.is_for_an_occasion
        or not (found[1] or clause.time)
        or " or " in found[2]
    ):
        return
    if clause.time not in ("", "start"):
        return
    when = clause.files(clause.among([]))
    for path in filter(None, map(clause.project.file_for, clause.quoted(found[2]))):
        # An agent may be given its instruction files without reading them.
        is_given = posixpath.basename(path) in ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
        if not is_given and f"@{path}" not in clause.project.document and (edit := edit_of(when)):
            yield {
                "name": f"read {path}",
                "kind": "read",
                "file": path,
                "when": when,
                "before_first_edit": bool(clause.time),
                "follows": [{"read": path}, edit],
                "breaks": [edit],
            }


def with_tests(clause: Clause) -> Iterator[Draft]:
    """Propose for "Add tests for every change"."""
    tests = r"(?:(?:new|unit|a|corresponding|regression|comprehensive|appropriate) )*(?:tests?|test coverage)"
    add = r"(?:(?:always|must) )?(?:write|add|include)(?: or update|/update)?"
    needs = r"(?:(?:must|should) (?:have|include|come with|be covered by)|needs?|requires?)"
    if not (
        clause.match(rf"{add} {tests} (?:for|with) {_WORK}")
        or clause.match(rf"{_WORK} {needs} {tests}")
    ):
        return
    # Rust keeps tests in the files of their code.
    languages = [name for name in clause.among([]) if name != "rust"]
    tested = [each for name in languages for each in LANGUAGES[name].test_files]
    yield from _paired(clause, languages, tested, "tests with changes")


def with_changelog(clause: Clause) -> Iterator[Draft]:
    """Propose for "Add an entry to `CHANGELOG.md`", where it is asked of every fix and feature."""
    add = r"(?:(?:always|must) )?(?:update|add an? (?:\w+ )?(?:entry|line|note) (?:to|in)(?: the top of)?)"
    found = clause.match(rf"{add} (?:the )?({SPAN}|changelog)( (?:for|with|after) {_WORK})?")
    if not found or not re.search(
        r"(?i)change(?:log|s)|news|history", name := clause.spelled(found[1])
    ):
        return
    is_always = found[2] or clause.time in ("commit", "push", "pull-request", "changes")
    if re.fullmatch(_WHILE_WORKING, clause.condition, re.IGNORECASE) or (
        is_always and not clause.condition
    ):
        file = posixpath.basename(name) if "." in name else "CHANGELOG*"
        yield from _paired(clause, clause.among([]), [file], "changelog with changes")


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
