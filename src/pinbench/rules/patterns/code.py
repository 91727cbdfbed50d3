# ruff: noqa: E501
"""Patterns for rules that forbid a construct in the lines that an agent adds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pinbench.rules.patterns.clauses import NOT, SPAN, SPANS, Clause, Draft
from pinbench.rules.patterns.commands import BARE, INSTEAD, is_command
from pinbench.rules.patterns.examples import edit_of
from pinbench.rules.patterns.languages import LANGUAGES

_OUTSIDE_COMMENTS = {
    "#": r"""^(?:[^#"'`]|"[^"]*"|'[^']*')*""",
    "//": r"""^(?!\s*\* )(?:[^/"'`]|/(?![/*])|"[^"]*"|'[^']*')*""",
}
"""The start of a line, up to a place that is in no comment and no string."""


class Construct(NamedTuple):
    """Something in code that a rule may forbid."""

    name: str
    said: str
    """A regular expression for how rules name it, with backticks around a code span."""
    languages: str
    forbid: str
    """It is looked for outside comments and strings, unless it starts with `^` or a comment."""
    example: str


_WEB = "typescript javascript"
_KNOWN = [
    Construct("any", r"`any`|`: ?any`|any types?", "typescript", r"(?::\s*|\bas\s+|<)any\b(?!\s+\w)", "let x: any;"),
    Construct("Any", r"`(?:typing\.)?(?-i:Any)`", "python", r"(?::|->|[\[,|])\s*(?:typing\.)?Any\b(?<!import Any)(?=\s*[]=):|]|$)", "x: Any = 1"),
    Construct("non-null assertion", r"non-null assertions?(?: operators?)?", "typescript", r"[\w)\]]!(?=[.\[)]|;$)", "user!.name;"),
    Construct("var", r"`var`", _WEB, r"^\s*var\s", "var x = 1;"),
    Construct("enum", r"`enum`s?|enums", "typescript", r"^\s*(?:export )?(?:const )?enum\s", "enum Kind {}"),
    Construct("debugger", r"`debugger`", _WEB, r"^\s*debugger\b", "debugger;"),
    Construct("require", r"`require(?:\(\))?`", _WEB, r"(?<![\w.])require\(", 'const a = require("a");'),
    Construct("default export", r"default exports?|`export default`", _WEB, r"^export default\b", "export default x;"),
    Construct("inline import", r"(?:inline|dynamic) imports?", _WEB, r"(?<![\w.])import\(", 'await import("a");'),
    Construct("inline import", r"(?:inline|local|function-level) imports?", "python", r"^\s{8,}(?:import \w|from [\w.]+ import )", "        import os"),
    Construct("wildcard import", r"(?:wildcard|star) imports?|`(?:from \S+ )?import \*`", "python java", r"^\s*(?:from \S+ import \*|import [\w.]+\.\*)", "from os import *"),
    Construct("relative import", r"relative imports?", "python", r"^\s*from \.", "from . import a"),
    Construct("bare except", r"bare `?except:?`?|`except:`", "python", r"^\s*except\s*:", "except:"),
    Construct("print", r"`print(?:\(\))?`|print(?= statements)", "python swift dart", r"^\s*print\(", 'print("a")'),
    Construct("test class", r"(?:`Test\*?`[- ]prefixed|`Test\*`|test) classes|class-based tests", "python", r"^class Test", "class TestA:"),
    Construct("asyncio", r"`?asyncio`?", "python", r"^\s*(?:import|from) asyncio\b", "import asyncio"),
    Construct("unittest", r"`?unittest`?", "python", r"\bunittest\.TestCase\b", "class A(unittest.TestCase):"),
    Construct("unwrap", r"`?\.?unwrap(?:\(\))?`?", "rust", r"\.unwrap\(\)", "a.unwrap();"),
    Construct("expect", r"`\.?expect(?:\(\))?`", "rust", r"\.expect\(", 'a.expect("b");'),
    Construct("unsafe", r"`unsafe`|unsafe(?= code| blocks)", "rust", r"\bunsafe\s*(?:\{|fn\b|impl\b)", "unsafe { a() }"),
    Construct("allow", r"`#?\[allow(?:\((?:\.\.\.)?\))?\]`", "rust", r"^\s*#!?\[allow\(", "#[allow(unused)]"),
    Construct("panic", r"`panic(?:\(\))?`", "go", r"\bpanic\(", "panic(err)"),
    Construct("interface{}", r"`interface\{\}`", "go", r"\binterface\{\}", "var a interface{}"),
    Construct("assert", r"`assert`", "go", r"\bassert\.[A-Z]", "assert.Equal(t, a, b)"),
]  # fmt: skip
_IN_COMMENTS = {
    r"(?:// ?)?(@ts-(?:ignore|nocheck|expect-error))": "typescript",
    r"(?://|/\*)? ?(eslint-disable[\w-]*|biome-ignore)(?: \*/)?": _WEB,
    r"(?:# ?)?(type: ?ignore|noqa|pragma: no cover|pyright: ignore|pylint: disable)": "python",
    r"(?:// ?)?(nolint)": "go",
    r"(?:# ?)?(rubocop:disable)": "ruby",
}
_BELONGS_TO = {
    r"console\.|process\.env|as (?:any|unknown)|React\.": _WEB,
    r"\w+!|#\[": "rust",
    r"fmt\.|time\.Sleep|ioutil\.": "go",
}
_NOUN = (
    r"(?: (?:types?|statements?|calls?|comments?|macros?|functions?|methods?|keyword|code|blocks?"
    r"|clauses?|annotations?|directives?|assertions?|casts?|attributes?))?"
)
_QUALIFIED = re.compile(
    r"(?i)\b(?:in|on|for|with|without|to|when|where|if|as|inside|from|at|of|between|during|that"
    r"|which|outside|within|into|by|like|such|just|only|but|is|are)\b|:"
)


def forbidden_code(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never use `eval()`" and "Use `logger.info` instead of `print()`"."""
    verb = r"(?: (?:use|using|use of|add|adding|call|calling|introduce|write|leave|commit))?:?"
    use = r"(?:(?:always|only|must) )*(?:use|prefer|call)"
    found = clause.match(rf"{NOT}{verb}(?P<wrong> .+)")
    found = found or clause.match(
        rf"{use} (?P<right>(?:[^ ,]+ ){{0,4}}?[^ ,]+){INSTEAD}(?P<wrong> .+)"
    )
    found = found or clause.match(
        rf"(?P<wrong>{SPANS}){_NOUN} (?:is|are) (?:\w+ly )?(?:forbidden|banned|prohibited|not allowed)"
    )
    if not found or clause.is_for_an_occasion:
        return
    right, wrong = found.groupdict().get("right") or "", found["wrong"]
    wrong = re.sub(rf"^[\w -]+ \(({SPANS})\)$", r"\1", wrong) if not right else wrong
    if _QUALIFIED.search(f"{right} {wrong}"):
        return
    for item in re.split(rf",? (?:and|or|nor) |, |(?<={SPAN}) ?/ ?(?={SPAN})", wrong):
        if construct := _construct(
            clause,
            re.sub(rf"(?i)^{BARE}(?: (?:TypeScript|Python))? ", "", f" {item.strip()}"),
            item,
        ):
            yield from _pattern(clause, construct, clause.quoted(right))


def _construct(clause: Clause, item: str, as_written: str) -> Construct | None:
    """Return the construct that one item of a list names, if it is known or plainly code."""
    forms = [
        re.sub(SPAN, lambda mark: f"`{clause.quoted(mark[0])[0]}`", each).strip()
        for each in (item, as_written)
    ]
    for known in _KNOWN:
        is_named = any(re.fullmatch(rf"(?i)(?:{known.said})s?{_NOUN}", form) for form in forms)
        if is_named and clause.among(known.languages.split()):
            return known
    if not re.fullmatch(rf"{SPAN}s?{_NOUN}", item):
        return None
    span = clause.quoted(item)[0]
    for pattern, languages in _IN_COMMENTS.items():
        if found := re.fullmatch(pattern, span):
            mark = LANGUAGES[languages.split()[0]].comment
            start = "#" if mark == "#" else "/[/*]"
            return Construct(
                found[1], "", languages, rf"{start}\s*{_literal(found[1])}", f"{mark} {found[1]}"
            )
    return _literally(clause, span)


def _literally(clause: Clause, span: str) -> Construct | None:
    """Return a construct for a name such as `time.Sleep`, `dbg!`, `eval()` or `console.*`."""
    name = re.sub(r"\((?:\.\.\.|\u2026|err|e|error)?\)$", "(", span)
    is_code = re.fullmatch(
        r"[.@]?[A-Za-z_]\w*(?:(?:\.|::)\w*)*\*?(?: ?!)?(?:\(|\(self\))?|as (?:any|unknown as)", name
    )
    is_file = re.search(
        r"\.(?:md|json|ya?ml|toml|lock|txt|env\w*|[jt]sx?|py|go|rs|rb|sh|css|local)$", span
    )
    if not is_code or is_file or is_command(span) or not re.search(r"[.(!:@ ]|[a-z]_[a-z]+_", name):
        return None
    if span in clause.project.paths:
        return None
    languages = next((own for start, own in _BELONGS_TO.items() if re.match(start, span)), "")
    before = "" if name[0] in ".@" else r"\b" if "_" in name or " " in name else r"(?<![\w.])"
    forbid = before + _literal(name).replace(r"\*", r"\w*") + (r"\b" if name[-1].isalnum() else "")
    call = re.sub(r"\($", "()", name.replace("*", "log"))
    return Construct(span, "", languages, forbid, f"a{call}" if name[0] == "." else call)


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", r"\s*").replace("\\-", "-")


def _pattern(clause: Clause, construct: Construct, right: list[str]) -> Iterator[Draft]:
    languages = clause.among(construct.languages.split())
    # Rust keeps tests in the files of their code, where a pattern cannot tell them apart.
    if not languages or ("rust" in languages and clause.code == "production"):
        return
    comment = LANGUAGES[languages[0]].comment
    files = clause.files([name for name in languages if LANGUAGES[name].comment == comment])
    is_anchored = construct.forbid.startswith(("^", "#", "/"))
    forbid = construct.forbid if is_anchored else _OUTSIDE_COMMENTS[comment] + construct.forbid
    if files and not any(re.search(forbid, each) for each in right):
        yield {
            "name": f"no {construct.name}",
            "kind": "pattern",
            "forbid": forbid,
            "files": files,
            "follows": [edit_of(files, *right[:1] or ["total = 1"])],
            "breaks": [edit_of(files, construct.example)],
        }
