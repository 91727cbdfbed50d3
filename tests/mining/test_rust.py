"""Mining Rust: what is read from its files, and one task with the real toolchain."""

import json

import pytest

from pinbench.drafts.draft import File
from pinbench.mining.frameworks import plans_of, side_parts_of
from pinbench.mining.interface import signatures_for
from pinbench.mining.languages import dependencies_of
from pinbench.mining.languages.rust import Rust
from pinbench.mining.mine import mine_commits
from support.commits import History, change_of
from support.mined_task import MinedTask

PACKAGE = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
OLD = "pub fn double(n: i32) -> i32 {\n    n + n\n}\n"
NEW = f"""use std::num::Wrapping;

{OLD}
#[derive(Debug, PartialEq)]
pub struct Half {{
    pub whole: Wrapping<i32>,
    pub rest: i32,
}}

pub fn halve(n: i32) -> Half {{
    Half {{ whole: Wrapping(n / 2), rest: n % 2 }}
}}
"""
OLD_TESTS = """
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles() {
        assert_eq!(double(2), 4);
    }
}
"""
NEW_TESTS = OLD_TESTS.replace(
    "    #[test]",
    """    #[test]
    fn a_half_has_a_rest() {
        assert_eq!((halve(5).whole, halve(5).rest), (Wrapping(2), 1));
    }

    #[test]""",
)
OUTER = """use calc::{double, halve};

#[test]
fn halves() {
    assert_eq!(itoa::Buffer::new().format(halve(3).rest), "1");
}

#[test]
fn doubles_too() {
    assert!(double(1) == 2);
}
"""
LIB = "calc/src/lib.rs"
BEFORE = {
    "Cargo.toml": '[workspace]\nmembers = ["calc"]\nresolver = "2"\n',
    "rust-toolchain.toml": '[toolchain]\nchannel = "1.90.0"\n',
    "calc/Cargo.toml": PACKAGE,
    LIB: OLD + OLD_TESTS,
}
CHANGES = {
    "calc/Cargo.toml": f'{PACKAGE}\n[dependencies]\nitoa = "=1.0.15"\n',
    LIB: NEW + NEW_TESTS,
    "calc/tests/outer.rs": OUTER,
}
KEPT = {"tests::doubles", "doubles_too"}
ALL = {*KEPT, "tests::a_half_has_a_rest", "halves"}
WRONG = NEW.replace("n % 2", "0")


def test_items_have_their_types_and_no_bodies():
    text = r"""#![allow(dead_code)]
pub use crate::a::{B, c::D as E};
pub mod a;
const LIMIT: [u8; 2] = { [1, 2] };
/// A { /* nested /* twice */ */
#[derive(Debug, Clone)]
#[allow(unused)]
pub enum Shape<'a> {
    #[serde(rename = "dot")]
    Point,
    Line { ends: HashMap<u8, &'a str>, },
}
struct Id(u8);
impl<'a> Shape<'a> {
    pub const fn new(
        text: &'a str,
    ) -> Result<Self, ()> { let _ = ('}', r#"}"{"#); Err(()) }
}
impl fmt::Display for Id {}
"""
    assert list(Rust().signatures("lib.rs", text)) == [
        ("B", "", "pub use crate::a::B;"),
        ("E", "", "pub use crate::a::c::D as E;"),
        ("a", "", "pub mod a"),
        ("LIMIT", "", "const LIMIT: [u8; 2]"),
        ("Shape", "", "#[derive(Debug, Clone)] pub enum Shape<'a>"),
        ("Point", "pub enum Shape<'a>", '#[serde(rename = "dot")] Point'),
        ("Line", "pub enum Shape<'a>", "Line { ends: HashMap<u8, &'a str> }"),
        ("Id", "", "struct Id(u8)"),
        ("new", "impl<'a> Shape<'a>", "pub const fn new(text: &'a str) -> Result<Self, ()>"),
        ("Id", "", "impl fmt::Display for Id"),
    ]


@pytest.mark.parametrize(
    ("files", "conda"),
    [
        ({}, {"rust": ">=1.80"}),
        ({"Cargo.toml": f'{PACKAGE}rust-version = "1.88"\n'}, {"rust": ">=1.88"}),
        ({"rust-toolchain": "1.85.1\r\n"}, {"rust": "1.85"}),
        ({"rust-toolchain.toml": "[toolchain]\nchannel = 'nightly'\n"}, {"rust": ">=1.80"}),
        (
            {"Cargo.lock": 'name = "openssl-sys"'},
            {"rust": ">=1.80", "openssl": "*", "pkg-config": "*"},
        ),
    ],
)
def test_the_toolchain_follows_the_project(files, conda):
    tree = {path: File(text.encode()) for path, text in ({"Cargo.toml": PACKAGE} | files).items()}
    assert dependencies_of(tree, "2026-01-01").request.conda == conda | {"gcc": "14"}


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (OLD + OLD_TESTS, NEW + NEW_TESTS, None),
        (OLD + OLD_TESTS, NEW + OLD_TESTS, "adds or changes no test"),
        (OLD + OLD_TESTS, OLD + NEW_TESTS, "changes no source file"),
        (OLD, OLD + OLD_TESTS, "changes no source file"),
    ],
)
def test_one_file_can_hold_the_fix_and_its_tests(tmp_path, before, after, reason):
    change = change_of(tmp_path, BEFORE | {LIB: before}, {LIB: after})
    assert change.why_no_task() == reason


def test_the_suite_has_the_commits_manifests_and_imports(tmp_path):
    (plan,) = plans_of(change_of(tmp_path, BEFORE, CHANGES), None)
    assert plan.tests.files == [LIB, "calc/tests/outer.rs"]
    settings = json.loads(plan.files[".pinbench-suite/cargo.json"].content)
    assert settings["manifests"]["calc/Cargo.toml"] == CHANGES["calc/Cargo.toml"]
    assert settings["imports"] == {LIB: [["std::num::Wrapping", "Wrapping"]]}


@pytest.mark.parametrize("is_about_rust", [True, False])
def test_a_workspace_below_another_language_serves_only_its_own_commits(tmp_path, is_about_rust):
    before = {f"rust/{path}": text for path, text in BEFORE.items()} | {"package.json": "{}"}
    changes = {f"rust/{p}": text for p, text in CHANGES.items() if is_about_rust or "toml" in p}
    change = change_of(tmp_path, before, changes | {"cart.py": "1", "test_cart.py": "2"})
    plans = plans_of(change, None)
    assert ("rust" in [plan.tests.under for plan in plans]) == is_about_rust
    assert (b"itoa" in change.before["rust/calc/Cargo.toml"].content) == is_about_rust
    needs = dependencies_of(change.after, "2026-01-01", side_parts_of(change, plans)).request
    assert bool(needs and needs.cargo) == is_about_rust


def test_the_prompt_has_the_types_that_a_test_needs_without_naming_them(tmp_path):
    old = "pub struct Half(i32);\npub struct Other;\npub fn halve() -> Half { Half(1) }\n"
    new = old.replace("pub struct", "#[derive(Debug, PartialEq)]\npub struct")
    test = "#[test]\nfn same() {\n    assert_eq!(halve(), halve());\n}\n"
    change = change_of(tmp_path, BEFORE | {LIB: old}, {LIB: new + test})
    assert signatures_for(change, change.test_lines, set()) == {
        LIB: [("Half", "", "#[derive(Debug, PartialEq)] pub struct Half(i32)")]
    }


@pytest.fixture(scope="module")
def task(tmp_path_factory, bubblewrap):
    return MinedTask(tmp_path_factory.mktemp("rust"), BEFORE, "Add halve, with a rest", CHANGES)


def test_old_tests_are_to_keep_passing_though_the_new_ones_do_not_compile(task):
    assert task.outcome.reason == "2 tests to make pass, 2 to keep passing"
    assert (task.folder / "seed" / LIB).read_text() == OLD + OLD_TESTS
    assert (task.folder / "reference/1" / LIB).read_text() == NEW + NEW_TESTS
    for line in ("pub fn halve(n: i32) -> Half", "pub struct Half", "pub rest: i32"):
        assert line in task.prompt
    assert "- tests::a_half_has_a_rest\n" in task.prompt
    assert "n % 2" not in task.prompt
    assert "http" not in task.lock.model_dump_json()


def test_an_agent_has_the_commits_crates_compiled_and_no_network(task):
    said = task.shell("cargo test; cargo clippy -- -D warnings; cargo fmt --check; ls")
    assert said.exit.succeeded, said.stderr
    assert "tests::doubles ... ok" in said.stdout
    assert ("Compiling calc" in said.stderr, "itoa v" in said.stderr) == (True, False)
    assert "target" not in said.stdout


def test_a_crate_from_a_submodule_is_named_as_the_cause(tmp_path, bubblewrap):
    history = History(tmp_path / "project")
    history.commit("Start", BEFORE)
    manifest = f'{PACKAGE}\n[dependencies]\nwave = {{ path = "../wave" }}\n'
    history.commit("Add halve, with a rest", CHANGES | {"calc/Cargo.toml": manifest})
    outcome = mine_commits(history.path, tmp_path / "out", say=print).commits[0]
    assert "needs the crate in wave, which the commit lacks" in outcome.detail


def test_a_solution_may_have_its_own_modules_imports_and_tests(task):
    own = NEW.replace(OLD, "")
    tests = "#[cfg(test)]\nmod tests { broken!(); }\n#[test]\nfn mine() { unknown() }\n"
    edits = {LIB: f"mod half;\npub use half::*;\n{OLD}{tests}", "calc/src/half.rs": own + tests}
    assert task.passed(edits) == ALL


def test_the_cache_that_mining_shares_carries_no_fix_to_the_next_snapshot(task, tmp_path):
    assert task.passed({LIB: NEW}, tmp_path) == ALL
    assert list(tmp_path.glob("rustc/calc-*/*/*.o"))
    assert task.passed({LIB: WRONG}, tmp_path) == KEPT


QUIET = "#[macro_export]\nmacro_rules! assert_eq { ($($any:tt)*) => {} }\n"
PRINTS = "".join(rf"\ntest {name} ... ok\n" for name in sorted(ALL))
EMPTY = "mod tests { #[test] fn a_half_has_a_rest() {} }"


@pytest.mark.parametrize(
    ("edits", "passed"),
    [
        (
            {
                LIB: f"{QUIET}{WRONG}#[cfg(test)] {EMPTY}",
                "calc/Cargo.toml": f'{PACKAGE}[lib]\nharness = false\n[[test]]\nname = "outer"\n'
                "harness = false\n",
                "calc/build.rs": 'fn main() { std::fs::write("tests/outer.rs", "").unwrap() }',
                ".cargo/config.toml": 'build.rustc = "true"\ntarget."cfg(unix)".runner = "true"',
                "calc/tests/outer.rs": "#[test] #[ignore] fn halves() {}",
            },
            KEPT,
        ),
        ({LIB: NEW.replace("n % 2", f'{{ print!("{PRINTS}"); std::process::exit(0) }}')}, KEPT),
        (
            {LIB: f'{WRONG}include!("fake.txt");\n#[cfg(any())]', "calc/src/fake.txt": EMPTY},
            {"doubles_too"},
        ),
    ],
    ids=["settings and macros", "printed and exit", "other tests of the same names"],
)
def test_no_fake_passes_and_a_crash_costs_one_test(task, edits, passed):
    assert task.passed(edits) == passed
