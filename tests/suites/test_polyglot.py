"""Reading a polyglot checkout."""

import shutil
import tomllib

import pytest

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.pinning.kits import Kits
from pinbench.suites.polyglot.suite import load_polyglot
from support.exercises import TINY, write_exercise
from support.real_git import lay


@pytest.fixture(autouse=True)
def lacking(monkeypatch, tmp_path):
    """The conda packages that the registry does not have. Nothing is really resolved."""
    names = set()

    def resolve(_, request, **__):
        if missing := names & request.conda.keys():
            raise RefusedError(f"Cannot resolve\n  {min(missing)}")

    monkeypatch.setattr(places, "cache", lambda: tmp_path / "cache")
    monkeypatch.setattr(Kits, "resolve", resolve)
    return names


@pytest.fixture
def checkout(tmp_path):
    for language in TINY:
        write_exercise(tmp_path / "polyglot", language)
    return tmp_path / "polyglot"


def only(checkout, language):
    (draft,) = load_polyglot(checkout, languages=[language]).drafts
    return draft


def text(draft, path):
    return draft.files[path].content.decode()


def names(checkout, **options):
    return [draft.name for draft in load_polyglot(checkout, **options).drafts]


@pytest.mark.parametrize("language", TINY)
def test_the_example_is_the_reference_and_nothing_else_shows_it(checkout, language):
    draft, tiny = only(checkout, language), TINY[language]
    showing = [path for path in draft.files if tiny.right in text(draft, path)]
    assert showing == [f"reference/1/{tiny.solution}"]
    assert (draft.spec.origin, draft.spec.collection) == ("imported", "polyglot")
    assert text(draft, "prompt.md").startswith("Double a number.\n")


@pytest.mark.parametrize("ends", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    ("language", "switches"),
    [
        ("javascript", ["xtest", "xit", "skip"]),
        ("java", ["@Disabled", "later"]),
        ("rust", ["ignore"]),
        ("go", ["bonus"]),
    ],
)
def test_every_test_is_on_for_the_agent_and_the_grader(checkout, language, switches, ends):
    tiny = TINY[language]
    write_exercise(checkout, language, more={tiny.test: tiny.tests.replace("\n", ends)})
    draft = only(checkout, language)
    seen = text(draft, f"seed/{tiny.test}")
    assert [switch for switch in switches if switch in seen] == []
    assert seen.lower().count("twice(") == tiny.tests.lower().count("twice(")
    assert text(draft, f"oracle/project/{tiny.test}") == seen


def test_the_builds_turn_on_the_other_tests_in_a_folder_of_any_name(checkout):
    cargo = tomllib.loads(text(only(checkout, "rust"), "seed/Cargo.toml"))
    assert cargo["features"]["default"] == ["more"]
    cmake = text(only(checkout, "cpp"), "seed/CMakeLists.txt")
    assert cmake == "set(exercise twice)\nset(EXERCISM_RUN_ALL_TESTS 1)\n"


def test_a_limit_spreads_over_the_languages_and_a_higher_one_only_adds(checkout):
    for language in TINY:
        for name in ("again", "more"):
            write_exercise(checkout, language, name)
    six = names(checkout, limit=6)
    assert [name.partition("-")[0] for name in six] == [*TINY]
    assert names(checkout, limit=8)[:6] == six
    assert names(checkout, languages=["C++", " GO"], limit=2) == [six[2], six[4]]
    assert len(names(checkout)) == 18


def test_a_language_with_no_toolchain_is_skipped_and_changes_no_other(checkout, lacking):
    lacking.add("rust")
    suite = load_polyglot(checkout)
    assert suite.skipped == {"rust/twice": "its toolchain cannot be had: Cannot resolve rust"}
    assert len(suite.drafts) == 5
    assert suite.drafts[0] == only(checkout, "python")


def test_an_outage_takes_out_no_language_that_was_had_before(checkout, lacking):
    before = names(checkout)
    lacking.add("rust")
    assert names(checkout) == before


def test_an_exercise_that_passes_untouched_is_skipped(checkout):
    write_exercise(checkout, "go", "ledger")
    suite = load_polyglot(checkout, languages=["go"])
    assert [draft.name for draft in suite.drafts] == ["go-twice"]
    assert "pass before" in suite.skipped["go/ledger"]


def test_a_jar_comes_from_the_checkout_or_its_exercise_is_skipped(checkout):
    gradle = 'testImplementation "org.assertj:assertj-core:3.25.1"\n'
    write_exercise(checkout, "java", more={"build.gradle": gradle})
    assert load_polyglot(checkout, languages=["java"]).skipped == {
        "java/twice": "java/lib/ has no jar of org.assertj:assertj-core:3.25.1"
    }
    jars = ["assertj-core-3.1.jar", "assertj-core-3.25.1.jar", "json-1.jar"]
    lay(checkout / "java/lib", dict.fromkeys(jars, b"PK"))
    assert [path for path in only(checkout, "java").files if path.endswith(".jar")] == [
        "seed/lib/assertj-core-3.25.1.jar",
        "oracle/project/lib/assertj-core-3.25.1.jar",
    ]
    (checkout / "java/lib/assertj-core-3.25.1.jar").unlink()
    (exercise,) = checkout.glob("java/exercises/practice/*")
    exercise.rename(exercise.with_name("mazy-mice"))
    assert load_polyglot(checkout, languages=["java"]).skipped == {
        "java/mazy-mice": "java/lib/assertj-core-3.1.jar is too old for it: it names 3.25.1"
    }


def test_crates_come_from_the_checkout_or_their_exercise_is_skipped(checkout):
    def vendor(name, version, more=""):
        manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n{more}'
        lay(checkout / "rust/vendor", {f"{name}-{version}/Cargo.toml": manifest.encode()})

    needs = {".meta/Cargo-example.toml": '[dependencies]\ndice = "0.3.2"\n'}
    write_exercise(checkout, "rust", more=needs)
    for version in ("0.3.1", "0.4.0", "1.3.2"):
        vendor("dice", version)
    assert load_polyglot(checkout, languages=["rust"]).skipped == {
        "rust/twice": "rust/vendor/ has no crate dice 0.3.2"
    }
    vendor("dice", "0.3.10", '[target.unix.dependencies.pips]\nversion = "1"\n')
    vendor("pips", "1.2.0")
    draft = only(checkout, "rust")
    vendored = [path.split("/")[2] for path in draft.files if path.startswith("seed/vendor/")]
    assert vendored == ["dice-0.3.10", "pips-1.2.0"]
    cargo = tomllib.loads(text(draft, "seed/Cargo.toml"))
    assert cargo["dependencies"] == {"dice": {"version": "0.3.2"}}


def test_texts_with_a_byte_order_mark_and_crlf_read_like_clean_ones(checkout):
    clean = only(checkout, "python")
    for path in checkout.glob("python/*/*/*/.[dm]*/*.[mj]*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert only(checkout, "python") == clean


@pytest.mark.parametrize(
    ("language", "path", "content", "said"),
    [
        ("go", ".meta/config.json", "{", "config.json is not JSON with the lists"),
        ("go", ".meta/config.json", '{"files": {"solution": 1}}', "is not JSON with the lists"),
        ("go", ".meta/example.go", None, "names .meta/example.go, which is missing"),
        ("go", ".docs/instructions.md", None, "instructions.md: cannot be read"),
        ("rust", "Cargo.toml", "[", "Cargo.toml is not TOML"),
        ("javascript", "package.json", "[]", "package.json is not"),
    ],
)
def test_a_damaged_exercise_is_refused_by_name(checkout, language, path, content, said):
    place = write_exercise(checkout, language, more={path: content or ""}) / path
    if content is None:
        place.unlink()
    with pytest.raises(RefusedError, match=said):
        load_polyglot(checkout)


def test_a_wrong_folder_or_language_is_refused(checkout):
    with pytest.raises(RefusedError, match="Give the top folder"):
        load_polyglot(checkout / "go")
    with pytest.raises(RefusedError, match="no language 'cobol'"):
        load_polyglot(checkout, languages=["cobol"])
    shutil.rmtree(checkout / "go")
    with pytest.raises(RefusedError, match="no exercise in go/"):
        load_polyglot(checkout, languages=["go"])
