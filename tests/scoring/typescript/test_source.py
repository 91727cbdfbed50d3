import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.scoring.typescript import source as parsing
from pinbench.scoring.typescript.interface import (
    DOES_NOT_PARSE,
    NOT_READ,
    interface_of,
    measure_interface,
)
from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import parse

GAPS = [
    ('export type * from "a"', '* from "a"'),
    ('export type * as n from "a"', '* as n from "a"'),
    ('export { a } from "x" with { type: "json" }', '{ a } from "x"'),
    ("export class A { static accessor a = 1 }", "class A { static accessor a }"),
    ("export interface A<in out T, in U> {}", "interface A<in out T, in U> {}"),
    ("export interface A<\n  /** Doc. */\n  out T,\n> {}", "interface A<out T> {}"),
    ('export let a: import("a").B<string>[]', 'let a: import("a").B<string>[]'),
    ('import defer * as a from "a"; export { a }', '* as a from "a"'),
    ('export const a = g<typeof import("a")>()', "const a"),
    ("for (using a of b) {}\nexport let c", "let c"),
    (
        "export interface A {\n  a: B // A note.\n<T>(c: T): T\n}",
        "interface A { a: B; <T>(c: T): T }",
    ),
    ("export type A = { abstract: B; unique(): C }", "type A = { abstract: B; unique(): C }"),
    ("export type A = `a \\`b\\``", "type A = `a \\`b\\``"),
]
AFTER = "\nexport function f(): void { throw Date.now() }"


def signatures(code, path="a.ts"):
    return {signature for _, signature in interface_of({path: code.encode()})}


def rules(code):
    return [each.rule for each in violations(parse("a.ts", code.encode()))]


@pytest.mark.parametrize(("code", "signature"), GAPS)
def test_a_known_gap_is_read_as_the_valid_code_that_it_is(code, signature):
    assert not parse("a.ts", (code + AFTER).encode()).tokens
    assert signatures(code + AFTER) == {signature, "function f(): void"}
    assert rules(code + AFTER) == ["undocumented-export", "throw", "wall-clock"]


@pytest.mark.parametrize("code", [code for code, _ in GAPS])
def test_a_gap_with_no_stand_in_spoils_no_other_statement(code, monkeypatch):
    monkeypatch.setattr(parsing, "with_stand_ins", bytes)
    monkeypatch.setattr(parsing, "with_members_ended", bytes)
    assert parse("a.ts", (code + AFTER).encode()).tokens
    assert "function f(): void" in signatures(code + AFTER)
    assert rules(code + AFTER) == ["undocumented-export", "throw", "wall-clock"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.ts", "if (a) /['(]/.test(b); c = d! / 2 / e++; f = 1.; g = .5; h = i?.(j)?.[k]"),
        ("a.ts", "for (;;) { a: ; switch (b) { case 1: } } [, , c] = `${`${{ d }}`}(`"),
        ("a.ts", "class A { @a.b c = 1\n d\n e; constructor(@f g) {} }"),
        ("a.tsx", '<p a b="c">It\'s one two ( {d}<br /></p>'),
    ],
)
def test_odd_but_valid_code_beside_an_unknown_gap_is_not_taken_for_broken(path, code, monkeypatch):
    monkeypatch.setattr(parsing, "with_stand_ins", bytes)
    source = parse(path, f'{code};\nexport type * from "a"'.encode())
    assert (source.state, bool(source.tokens)) == ("read", True)


@pytest.mark.parametrize(
    "code",
    [
        "export function f( {",
        "export function f() {}}",
        "export const = 1",
        "export const a = ;",
        "export const a = 1 +",
        "export const a = 'b",
        "export const a = `b",
        "export const a = 1 /* b",
        "export function f(a b) {}",
        "export function f(a: ) {}",
        "export function (a) {}",
        "export fuction f() {}",
        "export {\na\nb\n}",
        "export const a = b.;",
        "<<<<<<< ours\nexport let a\n=======\nexport let b\n>>>>>>> theirs",
        "This is not code.",
    ],
)
def test_a_broken_file_is_one_entry_saying_so(code):
    assert signatures(f"export let fine;\n{code}") == {DOES_NOT_PARSE}


HOSTILE = {
    "binary": random.Random(1).randbytes(20_000),
    "brackets": b"export const a = " + b"(" * 3000 + b"1" + b")" * 3000,
    "types": b"export type A = " + b"{ a: " * 3000 + b"1" + b"}" * 3000,
    "namespaces": b"export namespace A {" * 1500 + b"}" * 1500,
    "pattern": b"export const " + b"[" * 1500 + b"a" + b"]" * 1500 + b" = b",
    "chain": b"a" + b".b()" * 3000,
    "unclosed": b"`${" * 3000,
    "comments": b"/* " * 20_000,
    "statements": b"export const a = [;" * 500,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_raises_nothing_and_hides_no_earlier_violation(name):
    source = parse("a.ts", b"throw a;\n" + HOSTILE[name])
    assert violations(source)[0].rule == "throw"
    assert name == "chain" or interface_of({"a.ts": HOSTILE[name]})


def test_a_file_that_is_given_up_on_says_so():
    assert signatures("export let a = b ? c;\n" * 150) == {NOT_READ}
    assert signatures("f(" + "a<b, " * 400 + "c)") == {NOT_READ}
    assert signatures("export let a;" + "f(a<b, 1<<2);" * 400) == {"let a"}
    assert signatures("(" * 5000 + "a" + ")" * 5000) == {NOT_READ}
    entries, why = measure_interface({"a.ts": b" " * (3 << 20)}, ["a.ts"])
    assert (entries, why) == ([], "a.ts has 3,145,728 bytes, and the limit is 2 MiB for one file")


PIECES = """export default import const function class namespace declare from as type throw a "b"
    ( ) { } [ ] < > = => * . , ; : ? @ ` ${ / /** */ é"""


@given(
    st.lists(st.sampled_from([*PIECES.split(), "\n"]), max_size=14), st.sampled_from(["ts", "tsx"])
)
def test_any_text_can_be_read(pieces, ending):
    code = "Date.now();\n" + " ".join(pieces)
    assert violations(parse(f"a.{ending}", code.encode()))[0].rule == "wall-clock"
    assert all("\0" not in each for each in signatures(code, f"a.{ending}"))
