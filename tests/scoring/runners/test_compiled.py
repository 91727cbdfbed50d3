"""Reading Go and Rust source, and swapping the tests inside a Rust file."""

import re
import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.mining.languages.go import Go
from pinbench.mining.languages.rust import Rust
from pinbench.scoring.runners.compiled.cargo import with_dependencies
from pinbench.scoring.runners.compiled.outline import go_code, rust_code
from pinbench.scoring.runners.compiled.rust_tests import (
    split,
    with_real_assertions,
    with_tests,
    without_broken,
)

PIECES = st.sampled_from(
    [
        *"{}()[]<>;,\n \"'`\\=",
        *("/*", "*/", "//", 'r#"', '"#', "#[", "#![", "#[test]", "#[cfg(test)]", "::", "x"),
        *re.findall(r"\w+ ", "mod fn use impl struct const func type var import "),
    ]
)


def words(text):
    return " ".join(text.split())


@settings(max_examples=150)
@given(st.lists(PIECES, max_size=30).map("".join))
def test_any_text_can_be_read_and_keeps_its_offsets(text):
    assert len(go_code(text)) == len(rust_code(text)) == len(text)
    for language in (Go(), Rust()):
        assert all("\n" not in line for *_, line in language.signatures("a", text))
    source, tests = split(text)
    assert tests or source == text
    assert "mod t {}" in with_tests(source, "#[cfg(test)] mod t {}", [])


def test_tests_come_out_of_any_module_and_go_back_into_it():
    source, tests = split("""//! Docs.
        const A: &str = "#[cfg(test)] mod no {";
        #[cfg(not(test))] mod real {}
        #[cfg(test)] fn clock() {}
        mod inner { fn f() {} /** Docs. */ #[tokio::test] async fn deep() {} }
        #[cfg(all(unix, test))] mod tests;
    """)
    assert words(source) == (
        '//! Docs. const A: &str = "#[cfg(test)] mod no {"; #[cfg(not(test))] mod real {} '
        "#[cfg(test)] fn clock() {} mod inner { fn f() {} }"
    )
    assert words(with_tests("mod tests {} mod inner { fn g() {} }", tests, [])) == (
        "mod inner { fn g() {} /** Docs. */ #[tokio::test] async fn deep() {} } "
        "#[cfg(all(unix, test))] mod tests;"
    )


def test_tests_get_the_imports_that_a_solution_does_without():
    tests = "#[cfg(test)] mod t { use super::*; fn f(_: Map, _: Own, _: Set) {} }"
    imports = [("std::Map", "Map"), ("std::Set", "Set"), ("super::Own", "Own")]
    imports += [("std::io::Write", "Write"), ("crate::Unused", "Unused")]
    laid = with_tests("use other::Set;", tests, imports).replace("#[allow(unused_imports)]", "")
    assert words(laid).endswith(
        "{} use std::Map as Map; use super::super::Own as Own; use std::io::Write as _; }"
    )


def test_only_assertions_in_code_are_named_in_full():
    text = 'assert!(matches!(a, "panic!()")); my_assert!(b); other::assert_eq!(c)'
    named = '::core::assert!(::core::matches!(a, "panic!()")); my_assert!(b); other::assert_eq!(c)'
    assert with_real_assertions(text) == named


def test_a_broken_helper_takes_its_users_along_and_the_source_stays():
    text = """fn check() { BAD }
    #[cfg(test)] mod t {
        use crate::{BAD, good};
        fn check() { BAD }
        #[test] fn a() { check() }
        #[test] fn b() { good() }
    }"""
    places = [n for n in range(len(text)) if text.startswith("BAD", n)]
    assert words(without_broken(text, places, is_all_tests=False)) == (
        "fn check() { BAD } #[cfg(test)] mod t { use crate::{ good}; #[test] fn b() { good() } }"
    )


def test_an_agents_manifest_may_only_ask_for_more_of_the_pinned_crates():
    ours = '[package]\nname = "a"\n[dependencies]\nserde = "1"\nitoa = "1"\n'
    theirs = """lib.harness = false
        [dependencies]
        serde = {version = "9", features = ["derive"]}
        itoa = {path = "fake"}
        regex = "1"
    """
    assert tomllib.loads(with_dependencies(ours, theirs)) == {
        "package": {"name": "a"},
        "dependencies": {
            "serde": {"version": "1", "features": ["derive"]},
            "itoa": "1",
            "regex": {"version": "1", "features": []},
        },
    }
    assert with_dependencies(ours, "[broken") == ours
