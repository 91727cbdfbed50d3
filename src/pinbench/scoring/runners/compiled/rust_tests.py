"""Taking the tests out of a Rust source file, and laying other tests into it."""

import re
from collections.abc import Iterator, Sequence

from .outline import Item, listed, replaced, rust_code, rust_items, without

FOLDER = ".pinbench-suite"
"""The suite's own folder. Its tests/PATH holds the tests of the source file PATH."""
TESTS = f"{FOLDER}/tests/"
SETTINGS = f"{FOLDER}/cargo.json"
"""The commit's `manifests`, its `build_scripts`, and the `imports` of each file with tests."""

_ONLY_IN_TESTS = re.compile(r"#\s*\[\s*cfg\s*\(\s*(?:test|all\s*\((?:[^]]*,)?\s*test\s*[,)])\W")
_IS_TEST = re.compile(r"#\s*\[\s*(?:\w+::)*(?:test|rstest|test_case)\b")
_ASSERTION = re.compile(
    r"(?<![\w:$])(?=((?:debug_)?assert(?:_eq|_ne)?|matches|panic|unreachable)\s*!\s*[(\[{])"
)
_DEEPEST = 32

Import = tuple[str, str]
"""A path that a `use` imports, and the name that it gets."""


def is_for_tests(code: str, item: Item) -> bool:
    """Whether only a build of the tests has this item."""
    attributes = code[item.start : item.head]
    return bool(_ONLY_IN_TESTS.search(attributes) or _IS_TEST.search(attributes))


def _is_test(code: str, item: Item) -> bool:
    """Whether an item is a test or a module of tests. A lone helper is part of the source."""
    if item.kind == "mod":
        return is_for_tests(code, item)
    return bool(_IS_TEST.search(code, item.start, item.head))


def split(text: str) -> tuple[str, str]:
    """Return a source file without its tests, and the tests, inside the modules that held them."""
    if "test" not in text:
        return text, ""
    code, spans = rust_code(text), list[tuple[int, int, str]]()

    def take(start: int, end: int, depth: int) -> str:
        taken = []
        for item in rust_items(code, start, end):
            if _is_test(code, item):
                spans.append((item.start, item.end, ""))
                taken.append(re.sub(r"(?m)^//!.*\n", "", text[item.start : item.end]).strip())
            elif item.kind == "mod" and item.body and depth < _DEEPEST:
                inner = take(*item.body, depth + 1)
                taken += [f"mod {item.name} {{\n{inner}}}"] if inner else []
        return "".join(f"{each}\n\n" for each in taken)

    tests = take(0, len(code), 0)
    return replaced(text, spans), tests


def imports_in(code: str, start: int = 0, end: int | None = None) -> Iterator[Import]:
    """Yield what the `use` items of a file or a module import. A glob's name is `*`."""
    for item in rust_items(code, start, end):
        if item.kind == "use":
            yield from _leaves(code, code.index("use", item.head) + 3, item.end - 1, "")


def _leaves(code: str, start: int, end: int, prefix: str) -> Iterator[Import]:
    before, brace, _ = code[start:end].partition("{")
    path = prefix + " ".join(before.split())
    if brace and path.count(":") < _DEEPEST:
        for entry in listed(code, start + len(before) + 1, code.rfind("}", start, end)):
            yield from _leaves(code, *entry, path or "::")
    else:
        path, _, alias = path.partition(" as ")
        path = path.removesuffix("::self")
        yield path, alias or path.rpartition("::")[2]


def _names(code: str, start: int, end: int) -> set[str]:
    declared = {item.name for item in rust_items(code, start, end) if item.kind != "use"}
    return (declared | {name for _, name in imports_in(code, start, end)}) - {"*", "_"}


def with_tests(source: str, tests: str, imports: Sequence[Import], first: str = "") -> str:
    """Lay the tests that `split` gave into a source that has none, after the item `first`.

    Tests see their file's imports through `use super::*`. So they are given those of `imports`,
    the commit's, that this source does without.
    """
    code, theirs = rust_code(source), rust_code(tests)
    edits, taken = [], _names(code, 0, len(code))
    lacking = [(path, name) for path, name in imports if name not in taken]
    own = {item.name: item for item in rust_items(code) if item.kind in ("mod", "fn")}
    added = [first]
    for item in rust_items(theirs):
        text, same = tests[item.start : item.end], own.get(item.name)
        if not _is_test(theirs, item):
            if item.body and same and same.body:
                inner = with_tests(source[slice(*same.body)], tests[slice(*item.body)], ())
                edits.append((*same.body, inner))
            continue
        if same and same.kind == item.kind == "mod":
            edits.append((same.start, same.end, ""))
        if item.kind == "mod" and item.body:
            text = f"{text[:-1]}{''.join(_uses(theirs, item.body, lacking))}}}"
        added.append(text)
    return "\n".join([replaced(source, edits), *added, ""])


def _uses(code: str, body: tuple[int, int], lacking: Sequence[Import]) -> Iterator[str]:
    """Yield the `use` items with which a module of tests gets the imports that its file lacks."""
    if ("super::*", "*") not in imports_in(code, *body):
        return
    words, own = set(re.findall(r"\w+", code[slice(*body)])), _names(code, *body)
    for path, name in lacking:
        is_local = path.startswith(("crate::", "self::", "super::"))
        path = re.sub(r"^(?:self::|(?=super::))", "super::", path)
        if name == "*" and not is_local:
            yield f"#[allow(unused_imports)] use {path};\n"
        elif name in words and name not in own:
            yield f"#[allow(unused_imports)] use {path} as {name};\n"
        elif name not in own and not is_local and path.rpartition("::")[2][:1].isupper():
            # It may be a trait, which is used without being named.
            yield f"#[allow(unused_imports)] use {path} as _;\n"


def with_real_assertions(tests: str) -> str:
    """Name each of the language's assertions in full, so that no macro can take its place."""
    places = (found.start() for found in _ASSERTION.finditer(rust_code(tests)))
    return replaced(tests, ((place, place, "::core::") for place in places))


def without_broken(text: str, places: Sequence[int], *, is_all_tests: bool) -> str:
    """Remove the tests, helpers and imports at these offsets, and those that use such a helper."""
    code, spans = rust_code(text), list[tuple[int, int]]()
    items = list(_removable(code, 0, len(code), is_all_tests, 0))
    broken = [item for item in items if any(item.start <= place < item.end for place in places)]
    for item in broken:
        if item.kind == "use":
            spans += _broken_imports(code, item, places)
            continue
        spans.append((item.start, item.end))
        # Its users would otherwise get the source's own item of that name.
        if item.name and item.kind != "impl" and not _is_test(code, item):
            name = re.compile(rf"(?<![\w.]){item.name}\b")
            broken += [
                other
                for other in items
                if other not in broken
                and other.kind != "use"
                and name.search(code, other.head, other.end)
            ]
    return without(text, spans)


def _removable(code: str, start: int, end: int, is_tests: bool, depth: int) -> Iterator[Item]:
    for item in rust_items(code, start, end):
        is_inside = is_tests or is_for_tests(code, item)
        if item.kind == "mod" and item.body and depth < _DEEPEST:
            yield from _removable(code, *item.body, is_inside, depth + 1)
        elif is_inside:
            yield item


def _broken_imports(code: str, item: Item, places: Sequence[int]) -> Iterator[tuple[int, int]]:
    entry = re.compile(r"[\w:]+(?:\s+as\s+\w+)?\s*(?:,|(?=\}))")
    for place in (place for place in places if item.start <= place < item.end):
        is_entry = code[item.head : place].rstrip().endswith(("{", ","))
        found = entry.match(code, place, item.end) if is_entry else None
        yield found.span() if found else (item.start, item.end)
