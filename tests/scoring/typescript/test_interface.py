import pytest

from pinbench.scoring.typescript.interface import interface_of, measure_interface
from support.step_views import files

F = "function f(a: number): string { return `${a}` }"


def signatures(texts):
    return sorted({signature for _, signature in interface_of(files(texts))})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "export async function f<T>(a: T = g(), { b = 1 }: B) {}",
            ["async function f<T>(a: T, { b }: B)"],
        ),
        (
            "export function f(a: A): A;\nexport function f() {}",
            ["function f()", "function f(a: A): A"],
        ),
        (
            "export const a = 1, b: B = () => 2, { c, d: [e = f] } = g",
            ["const a", "const b: B", "const c", "const e"],
        ),
        (
            "export const f = async (a: A): Promise<B> => a",
            ["const f = async (a: A): Promise<B> =>"],
        ),
        ("export const f = ((a: A) => a) as B.C.D", ["const f = (a: A) =>"]),
        ("export enum E { A = 1, B }", ["enum E { A, B }"]),
        (
            "@d export class A extends B { @e a = 1; private b; #c; static {} m(d = 1): D {} }",
            ["class A extends B { a; m(d): D }"],
        ),
        ("export class A { private constructor() {} }", ["class A { private constructor() }"]),
        ("export default function (a: A) {}", ["function default(a: A)"]),
        ("export default class A {}", ["class default {}"]),
        ("export default { a: 1 }", ["const default"]),
        ("function f() {}\nlet hidden\nexport { f as g }", ["function g()"]),
        ("export namespace A { export let b; let c }", ["let A.b", "namespace A"]),
        ("export declare namespace A { type B = C }", ["namespace A", "type A.B = C"]),
        ("export declare namespace A { type B = C; export {} }", ["namespace A"]),
        (
            'export { a as b } from "pkg"; export * from "pkg"',
            ['* from "pkg"', '{ a as b } from "pkg"'],
        ),
        ("export type A = 'a  /* b */'", ['type A = "a  /* b */"']),
    ],
)
def test_a_signature_has_no_body_value_or_comment(code, expected):
    assert signatures({"a.ts": code}) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "function f(a:A,b:B):C{}",
            "function  f (\r\n  a : A, // First.\r\n  b : B,\r\n) : C { g() }",
        ),
        ("interface A { a: B; c(): D }", "interface A {\n  /** Doc. */\n  a: B\n  c(): D,\n}"),
        ('type A = "a" | "b"', "type A =\n  | 'a'\n  | 'b';"),
        ("type A = { [K in B | C]: D }", "type A = { [K in\n  | B\n  | C]: D; }"),
        ("const f = a => 1", "const f = (a) => { return 2 }"),
        ("const f = function (a) {}", "const f = function g(a) {}"),
        ("default function f() {}", "default function () {}"),
    ],
)
def test_layout_changes_no_signature(one, other):
    (only,) = signatures({"a.ts": f"export {one}"})
    assert signatures({"a.ts": f"export {other}"}) == [only]


@pytest.mark.parametrize(
    ("index", "module"),
    [
        ('export { f } from "./lib/f"', f"export {F}"),
        ('export * from "./lib/f.js"', f"export {F}"),
        ('import { f } from "./lib/f.ts"; export { f }', f"{F}; export {{ f }}"),
        ('export { default as f } from "./lib/f"', f"export default {F}"),
        ('export { g as f } from "./lib"', f"export {F.replace('f(', 'g(')}"),
    ],
)
def test_a_re_exported_function_differs_from_one_in_the_entry_file_only_by_file(index, module):
    texts = {"index.ts": index, "lib/f.ts": module, "lib/index.ts": 'export * from "./f"'}
    signature = "function f(a: number): string"
    assert interface_of(files({"index.ts": f"export {F}"})) == [("index.ts", signature)]
    assert interface_of(files(texts)) == [("lib/f.ts", signature)]


@pytest.mark.parametrize(
    "index",
    ['export { f, f as g } from "./f"', 'export * from "./f"; export { f as g } from "./f"'],
)
def test_a_function_passed_on_under_two_names_has_both(index):
    texts = {"index.ts": index, "f.ts": "export function f() {}"}
    assert signatures(texts) == ["function f()", "function g()"]


def test_circular_re_exports_end():
    texts = {"a.ts": 'export * from "./b"; export { x } from "./b"', "b.ts": 'export * from "./a"'}
    assert signatures(texts) == ["{ x }"]


def test_only_typescript_sources_are_read():
    paths = ["a.tsx", "a.d.ts", "a.test.ts", "test/a.ts", "a.js", "node_modules/a/a.ts"]
    assert interface_of(files(dict.fromkeys(paths, "export let a"))) == [("a.tsx", "let a")]


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({f"{n}.js": b"" for n in range(10_000)}, None),
        ({f"{n}.ts": b"" for n in range(10_000)}, "there are 10,001 source files"),
        ({"big.ts": b" " * (3 << 20)}, "big.ts has 3,145,728 bytes"),
        ({"deep.ts": b"(" * 5000 + b")" * 5000}, "deep.ts is nested too deeply"),
    ],
)
def test_an_interface_is_measured_whole_or_not_at_all(more, reason):
    project = {"a.ts": b"export let a"} | more
    entries, why = measure_interface(project, project)
    if reason:
        assert (entries, why[: len(reason)]) == ([], reason)
    else:
        assert (entries, why) == ([("a.ts", "let a")], None)
