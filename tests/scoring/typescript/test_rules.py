import pytest

from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import parse


def found(code, path="a.ts"):
    source = parse(path, code.encode() if isinstance(code, str) else code)
    return [(source.line(each.offset), each.rule) for each in violations(source)]


CLOCK = [
    "Date.now()",
    "new Date()",
    "new Date",
    "new Date(/* now */).toISOString()",
    "globalThis.Date?.now?.()",
    "`${Date.now()}`",
    "function f(now = new Date()) {}",
]
RANDOM = [
    "Math.random()",
    "crypto.randomUUID()",
    "globalThis.crypto.getRandomValues(a)",
    'import { randomUUID as id } from "node:crypto"; id()',
    'import c from "crypto"; c.randomBytes(4)',
    'import * as c from "crypto"; c.webcrypto.getRandomValues(a)',
    'import { webcrypto as w } from "crypto"; w.randomUUID()',
    'import c = require("crypto"); c.randomInt(4)',
    'const { randomInt: r } = require("crypto"); r(4)',
    'const { randomUUID } = await import("node:crypto"); randomUUID()',
]
THROWN = ["throw a", "throw (a)", "if (a) throw new Error(b)", "function f() { throw { a } }"]
INNOCENT = [
    "new Date(0); Date.parse(a); clock.now(); a.Date.now(); a.Math.random(); const b = Date.now",
    '// Date.now()\n"throw a"; `Math.random()`; /new Date()/; /* throw */',
    "a.throw(b); const c = { throw: 1 }; class D { throw(e) {} }",
    'import { randomInt } from "./mine"; randomInt(); randomUUID()',
    'import { createHash } from "crypto"; createHash("sha1")',
    "const { randomUUID } = crypto; randomUUID()",
]
CASES = [
    *((code, [(1, "wall-clock")]) for code in CLOCK),
    *((code, [(1, "randomness")]) for code in RANDOM),
    *((code, [(1, "throw")]) for code in THROWN),
    *((code, []) for code in INNOCENT),
]


@pytest.mark.parametrize(("code", "expected"), CASES)
def test_a_rule_matches_the_same_in_clean_and_in_broken_code(code, expected):
    assert found(code) == expected
    assert found(f"{code}\n;f(a b, (") == expected


@pytest.mark.parametrize(
    "code",
    [
        'Date["now"]()',
        "(Date as any).now()",
        "(<any>Date)!.now()",
        "(Date as A.B.C).now()",
        "await Date.now<A>()",
    ],
)
def test_brackets_and_assertions_hide_nothing(code):
    assert found(code) == [(1, "wall-clock")]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("export function f() {}", [1]),
        ("/** Doc. */\nexport async function* f() {}", []),
        ("/** Doc. */\n// A note. \nexport function f() {}", []),
        ("const a = 1\n/** Doc. */\nexport const f = () => 1", []),
        ("const a = 1; /** About a. */\nexport function f() {}", [2]),
        ("/** Doc. */\nconst a = 1;\nexport function f() {}", [3]),
        (
            "// Doc.\nexport const f = () => 1\n/* Doc. */ /**/\nexport const g = function () {}",
            [2, 4],
        ),
        ("export const f = (() => 1) as A.B.C", [1]),
        ("export const a = 1, b = f(() => 1); export class C { m() {} }; function g() {}", []),
        ("export function f(): A;\n/** Doc. */\nexport function f(a?: A) {}", []),
        ("export function f(): A;\nexport function f(a?: A) {}", [1]),
        ("function f() {}\nexport { f, f as g }", [1]),
        ("/** Doc. */\nfunction f() {}\nexport default f", []),
        ("export default function () {}", [1]),
        ("export default () => 1", [1]),
        ('export { f } from "./f"', []),
        ("export namespace A {\nexport function f() {}\nfunction g() {}\n}", [2]),
        (
            "export function f() { a b }\n/** Doc. */\nexport function g() { ( }\n"
            "export function h() {}",
            [1, 4],
        ),
    ],
)
def test_an_exported_function_needs_a_documentation_block(code, lines):
    assert found(code) == [(line, "undocumented-export") for line in lines]


def test_jsx_text_is_not_code():
    code = "const a = <p>Don't throw Date.now()\n{Math.random()}</p>;"
    assert found(code, "a.tsx") == [(2, "randomness")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_are_right_however_the_file_was_saved(encoding, line_end):
    code = "// Café \0 😀\n\nthrow a\n".replace("\n", line_end)
    assert found(code.encode(encoding)) == [(3, "throw")]
