"""Grading with the real toolchains. The large ones are installed only on request."""

import os
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from pinbench.drafts.draft import Shelf
from pinbench.pinning import resolve
from pinbench.pinning.lock import KitLock
from pinbench.suites.polyglot.suite import draft_of
from support.bench import Lab
from support.exercises import TINY, write_exercise
from support.suite_bench import FRAMEWORK_LOCKS

CATCH = os.environ.get("PINBENCH_TEST_CATCH")
large = pytest.mark.skipif(
    not os.environ.get("PINBENCH_TEST_TOOLCHAINS"),
    reason="the Go, Rust, C++ and Java toolchains are large: set PINBENCH_TEST_TOOLCHAINS=1",
)
catch = pytest.mark.skipif(not CATCH, reason="set PINBENCH_TEST_CATCH to Catch 2's catch.hpp")

SETTINGS = {
    "python": {"pytest.ini": "[pytest]\naddopts = -k zero\n"},
    "javascript": {"package.json": '{"jest": {"testNamePattern": "zero"}}'},
    "go": {"cases_test.go": "package twice\nconst four = 0\n"},
    "rust": {"build.rs": "fn main() { panic!() }"},
    "cpp": {"test/catch.hpp": ""},
    "java": {"src/test/java/OtherTest.java": "not Java"},
}


@pytest.mark.parametrize(
    "language",
    [
        "python",
        "javascript",
        *(pytest.param(name, marks=large) for name in ("go", "rust", "java")),
        pytest.param("cpp", marks=[large, catch]),
    ],
)
def test_only_a_solution_passes(tmp_path, bubblewrap, monkeypatch, language):
    # Resolving Jest's hundreds of packages would take longer than all the rest.
    jest = TypeAdapter(list[KitLock]).validate_json(FRAMEWORK_LOCKS.read_bytes())
    known = [*resolve.bundled_kits(), *jest]
    monkeypatch.setattr(resolve, "bundled_kits", lambda: known)
    tiny = TINY[language]
    attempts = {
        "idle": {},
        "right": {tiny.solution: tiny.template.replace("BODY", f"{tiny.right}  ")},
        "exits": {tiny.solution: tiny.template.replace("BODY", tiny.exit)},
        "guts": {tiny.test: tiny.gutted, **SETTINGS[language]},
    }
    attempts["right"] |= SETTINGS[language]
    more = {"test/catch.hpp": Path(CATCH).read_text()} if language == "cpp" else {}
    draft = draft_of(language, write_exercise(tmp_path, language, more=more), lambda _: None)
    lab = Lab(tmp_path / "lab", scenarios=[draft.name], arms=[*attempts])
    Shelf(lab.root).write(draft)
    lab.write({"agent/run.sh": 'test "$ATTEMPT" = idle || cp -r "/opt/agent/$ATTEMPT/." .\n'})
    for name, files in attempts.items():
        role = "baseline" if name == "idle" else "harness"
        lab.write({f"arms/{name}/arm.yaml": {"format": 1, "role": role, "env": {"ATTEMPT": name}}})
        lab.write({f"agent/{name}/{path}": text for path, text in files.items()})

    built = lab.campaign()
    assert {row["outcome"] for row in lab.rows} == {"completed"}
    tallies = {row["arm"]: row["suites"]["tests"] for row in lab.rows}
    total = {"javascript": 4, "java": 3}.get(language, 2)
    assert {tally["total"] for tally in tallies.values()} == {total}
    passed = {arm: tally["passed"] for arm, tally in tallies.items()}
    assert passed == {"idle": 1, "right": total, "exits": 0, "guts": 1}
    assert [row["arm"] for row in lab.rows if row["resolved"]] == ["right"]
    prepared = [command for _, command in built.commands if "prepare" in command.argv[-1]]
    assert len(prepared) == (language in ("go", "cpp", "java"))
