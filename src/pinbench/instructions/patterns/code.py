"""Patterns for rules that forbid a construct in the lines that an agent adds."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pinbench.instructions import wording
from pinbench.instructions.patterns.clauses import NOT, RULED_OUT, Clause, Draft, edit_of
from pinbench.instructions.patterns.commands import BARE, INSTEAD
from pinbench.instructions.patterns.phrases import SPAN, SPANS
from pinbench.instructions.patterns.project import INLINE_TESTS, WEB, table

_OUTSIDE_COMMENTS = r"""^(?!\s*\* )(?:[^#/"'`]|/(?![/*])|"[^"]*"|'[^']*')*"""
"""The start of a line, up to a place that is in no comment and no string."""


class Construct(NamedTuple):
    """Something in code that a rule may forbid. The well-known ones are in constructs.toml."""

    name: str
    languages: list[str]
    """It is empty for a construct of any language."""
    forbid: str
    """It is looked for outside comments and strings, unless it starts with `^`."""
    example: str
    said: str = ""
    """A regular expression for its name in a rule, with backticks around a code span."""
    clause: str = ""
    """A regular expression for a whole clause that forbids it."""
    unless: str = ""
    """What allows it, if a line nearby has it."""


_KNOWN = [Construct(name, **keys) for name, keys in table("constructs").items()]
_BELONGS_TO = {
    r"console\.|process\.env|as (?:any|unknown)|React\.": WEB,
    r"\w+!$": ["rust"],
    r"fmt\.|time\.Sleep|ioutil\.": ["go"],
}
_NOUN = (
    r"s?(?: (?:types?|statements?|calls?|comments?|macros?|functions?|methods?|keyword|code|blocks?"
    r"|clauses?|annotations?|directives?|assertions?|casts?|attributes?))?"
)
_QUALIFIED = re.compile(
    r"(?i)\b(?:in|on|for|with|without|to|when|where|if|as|inside|from|at|of|between|during|that"
    r"|which|outside|within|into|by|like|such|just|only|but|is|are)\b|:"
)
_NAME = re.compile(
    r"[.@]?[A-Za-z_]\w*(?:(?:\.|::)\w*)*\*?(?: ?!)?(?:\(|\(self\))?"
    r"|as (?:any|unknown as)|new \w+\(?|[\w.]+\(\w+:|const enum"
)
_WITH_ARGUMENT = {
    r"#\[(\w+)\(([\w:]+)\)\]": (r"#!?\[{}\([^)]*\b{}\b", ["rust"]),
    r"(catch) ?\((?:\w+: )?([A-Z]\w+)(?: \w+)?\)": (r"\b{}\s*\([^)]*\b{}\b", []),
    r"(except|rescue|raise) ([A-Z]\w+):?": (r"\b{} \(?{}\b", ["python", "ruby"]),
}
"""By the form of a code span: an expression for its two names, and its languages."""
_FILE = re.compile(r"\.(?:md|json|ya?ml|toml|lock|txt|[jt]sx?|py|go|rs|rb|sh|css|local)$|^\.env")


def forbidden_code(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never use `eval()`" and "Use `logger.info` instead of `print()`"."""
    verb = (
        r"(?: (?:use|using|use of|add|adding|call|calling|introduce|write|leave|commit|rely on"
        r"|(?:suppress|silence|hide|ignore|bypass|disable) (?:[\w-]+ ){1,3}(?:with|using|via)))?:?"
    )
    found = (
        clause.match(rf"{NOT}{verb}(?P<wrong> .+)")
        or clause.match(rf"(?P<right>(?:[^ ,]+ ){{1,9}}?[^ ,]+){INSTEAD}(?P<wrong> .+)")
        or clause.match(rf"(?P<wrong>{SPANS}){_NOUN} {RULED_OUT}")
    )
    if not found or clause.is_for_an_occasion:
        return
    right, wrong = found.groupdict().get("right") or "", found["wrong"]
    if not right:
        wrong = re.sub(rf"^[\w -]+ (?:\(|such as |like )({SPANS})\)?$", r"\1", wrong)
    # In "controllers must not call `x`", the words before "not" are a subject, and no other way.
    if re.search(r"(?i)\b(?:must|should|do|does|may|shall|will)$", right):
        return
    if _QUALIFIED.search(f"{right} {wrong}") or (right and not wording.instructs(right)):
        return
    for item in re.split(rf",? (?:and|or|nor) |, |(?<={SPAN}) ?/ ?(?={SPAN})", wrong):
        is_excepted = clause.excepted.intersection(clause.quoted(item))
        if not is_excepted and (construct := _construct(clause, item.strip(), bool(right))):
            yield from _pattern(clause, construct, clause.quoted(right))


def forbidden_import(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never import `lodash`" and "Do not import `List` from `typing`"."""
    found = clause.match(rf"{NOT} import(?: ({SPANS})(?= from))?(?: from)? ({SPAN})")
    module = clause.spelled(found[2]) if found else ""
    if found and re.fullmatch(r"[\w@][\w@./:-]*", module) and not clause.is_for_an_occasion:
        names, source = clause.quoted(found[1] or ""), re.escape(module)
        some = rf"(?=.*\b(?:{'|'.join(map(re.escape, names))})\b)" if names else ""
        ways = rf"""(?:from|import) {source}(?:[\s;]|$)|(?:import|\}} from)\b.*["']{source}["']"""
        example = f"from {module} import {[*names, 'cart'][0]}"
        forbid = rf"^\s*{some}(?:{ways})"
        yield from _pattern(
            clause, Construct(f"import {module}", ["python", *WEB], forbid, example)
        )


def stock_code(clause: Clause) -> Iterator[Draft]:
    """Propose for well-known rules that name no construct, such as "Do not skip tests"."""
    forms = clause.spelled(clause.text, "`"), clause.spelled(clause.whole, "`")
    for known in _KNOWN if not clause.is_for_an_occasion else ():
        if known.clause and any(re.fullmatch(known.clause, each, re.IGNORECASE) for each in forms):
            yield from _pattern(clause, known)


def _construct(clause: Clause, item: str, is_preference: bool) -> Construct | None:
    """Return the construct that one item of a list names, if it is known or plainly code."""
    bare = re.sub(rf"(?i)^{BARE}(?: (?:TypeScript|Python))? ", "", f" {item}")
    forms = clause.spelled(bare, "`"), clause.spelled(item, "`")
    # Words such as "local imports" mean something in each language, so they are the main one's.
    languages = clause.among([]) if re.search(SPAN, item) else clause.main_languages
    for known in _KNOWN:
        said = rf"(?i)(?:{known.said}){_NOUN}"
        is_named = known.said and any(re.fullmatch(said, form) for form in forms)
        if is_named and set(known.languages).intersection(languages):
            return known
    if not re.fullmatch(SPAN + _NOUN, bare):
        return None
    span = clause.quoted(bare)[0]
    is_other = _FILE.search(span) or clause.project.is_command(span) or clause.project.has(span)
    # "Prefer `read_text` over `open()`" is about only some of the uses of so common a function.
    is_common = is_preference and re.fullmatch(r"[a-z]+\(\)", span)
    return None if is_other or is_common else _literally(span)


def _literally(span: str) -> Construct | None:
    """Return a construct for a name such as `time.Sleep`, `dbg!`, `eval()` or `console.*`."""
    for form, (expression, own) in _WITH_ARGUMENT.items():
        if parts := re.fullmatch(form, span):
            return Construct(span, own, expression.format(*parts.groups()), span)
    name = re.sub(r"\((?:\.\.\.|\u2026)?\)$", "(", span).replace(":)", ":")
    if not (_NAME.fullmatch(name) and re.search(r"[.(!:@ ]|[a-z]_[a-z]|[a-z][A-Z]", name)):
        return None
    languages = next((own for start, own in _BELONGS_TO.items() if re.match(start, span)), [])
    # A short name such as `eval` may also be a method that has nothing to do with the rule.
    before = r"\b" if re.search(r"[_ ]|^[a-z]+[A-Z]", name) else r"(?<![\w.])"
    middle = re.escape(name).replace(r"\ ", r"\s+").replace(r"\*", r"\w*")
    forbid = f"{'' if name[0] in '.@' else before}{middle}" + (r"\b" if name[-1].isalnum() else "")
    call = re.sub(r"\($", "()", name.replace("*", "log"))
    return Construct(span, languages, forbid, f"cart{call}" if name[0] == "." else call)


def _pattern(clause: Clause, construct: Construct, right: Sequence[str] = ()) -> Iterator[Draft]:
    languages = clause.among(construct.languages)
    # A line does not show whether it is in an inline test, so the name warns of that.
    is_wider = clause.code == "production" and {*languages} <= {*INLINE_TESTS}
    if clause.code == "production" and not is_wider:
        languages = [name for name in languages if name not in INLINE_TESTS]
    files, forbid = clause.files(languages), construct.forbid
    if not forbid.startswith("^"):
        forbid = _OUTSIDE_COMMENTS + (f"(?:{forbid})" if "|" in forbid else forbid)
    if files and not any(re.search(forbid, each) for each in right):
        yield {
            "name": f"no {construct.name}" + (" even in inline tests" if is_wider else ""),
            "kind": "pattern",
            "forbid": forbid.removeprefix("^.*"),
            "unless": construct.unless or (r"\bassert" if is_wider else ""),
            "within": 5 if construct.unless else 0,
            "files": files,
            "follows": [edit_of(files, *right[:1] or ["total = 1"])],
            "breaks": [edit_of(files, construct.example)],
        }
