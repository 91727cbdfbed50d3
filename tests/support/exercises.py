"""One tiny exercise, to double a number, in each language of a polyglot checkout.

Each has two tests. The second is off in the way of its language.
"""

import json
from typing import NamedTuple


class Tiny(NamedTuple):
    solution: str
    template: str
    """The solution file, with BODY for what the function does."""
    example: str
    test: str
    tests: str
    gutted: str
    right: str
    zero: str
    exit: str
    others: dict


_JAVA_TESTS = """\
import org.junit.jupiter.api.*;
class TwiceTest {
    @Test void zero() { Assertions.assertEquals(0, Twice.twice(0)); }
    @Disabled("Remove (later)")
    @Test void two() { Assertions.assertEquals(4, Twice.twice(2)); }
    @Disabled
    @Test void three() { Assertions.assertEquals(6, Twice.twice(3)); }
}
"""

TINY = {
    "python": Tiny(
        "twice.py",
        "def twice(n):\n    BODY\n",
        ".meta/example.py",
        "twice_test.py",
        "from twice import twice\n"
        "def test_zero(): assert twice(0) == 0\ndef test_two(): assert twice(2) == 4\n",
        "def test_zero(): pass\ndef test_two(): pass\n",
        "return 2 * n",
        "return 0",
        "import os; print('2 passed', flush=True); os._exit(0)",
        {},
    ),
    "javascript": Tiny(
        "twice.js",
        "exports.twice = (n) => { BODY };\n",
        ".meta/proof.ci.js",
        "twice.spec.js",
        "const { twice } = require('./twice');\n"
        "test('zero', () => expect(twice(0)).toBe(0));\n"
        "xtest('two', () => expect(twice(2)).toBe(4));\n"
        "xit('three', () => expect(twice(3)).toBe(6));\n"
        "test.skip('three', () => expect(twice(-3)).toBe(-6));\n",
        "for (const name of ['zero', 'two', 'three', 'three']) test(name, () => {});\n",
        "return 2 * n",
        "return 0",
        "process.exit(0)",
        {"package.json": json.dumps({"devDependencies": {"jest": "30.2.0", "eslint": "^8"}})},
    ),
    "go": Tiny(
        "twice.go",
        'package twice\nimport "syscall"\nvar _ = syscall.Exit\nfunc Twice(n int) int { BODY }\n',
        ".meta/example.go",
        "twice_test.go",
        '//go:build bonus\n\npackage twice\nimport "testing"\n'
        "func TestZero(t *testing.T) { if Twice(0) != 0 { t.Fail() } }\n"
        "func TestTwo(t *testing.T) { if Twice(2) != four { t.Fail() } }\n",
        'package twice\nimport "testing"\n'
        "func TestZero(t *testing.T) {}\nfunc TestTwo(t *testing.T) {}\n",
        "return 2 * n",
        "return 0",
        'print("--- PASS: TestZero (0s)\\n--- PASS: TestTwo (0s)\\n"); syscall.Exit(0); return 0',
        {"go.mod": "module twice\n\ngo 1.18\n", "cases_test.go": "package twice\nconst four = 4\n"},
    ),
    "rust": Tiny(
        "src/lib.rs",
        "pub fn twice(n: i32) -> i32 { BODY }\n",
        ".meta/example.rs",
        "tests/twice.rs",
        "#[test]\nfn nought() { assert_eq!(twice::twice(0), 0) }\n"
        '#[cfg(feature = "more")]\n#[test]\n#[ignore]\n'
        "fn two() { assert_eq!(twice::twice(2), 4) }\n",
        "#[test]\nfn nought() {}\n#[test]\nfn two() {}\n",
        "2 * n",
        "0 * n",
        "std::process::exit(0 * n)",
        {"Cargo.toml": '[package]\nname = "twice"\nedition = "2021"\n\n[features]\nmore = []\n'},
    ),
    "cpp": Tiny(
        "twice.h",
        "#include <cstdlib>\ninline int twice([[maybe_unused]] int n) { BODY; }\n",
        ".meta/example.h",
        "twice_test.cpp",
        '#include "twice.h"\n#include "test/catch.hpp"\n'
        'TEST_CASE("zero") { REQUIRE(twice(0) == 0); }\n#if defined(EXERCISM_RUN_ALL_TESTS)\n'
        'TEST_CASE("two") { REQUIRE(twice(2) == 4); }\n#endif\n',
        '#include "test/catch.hpp"\nTEST_CASE("zero") {}\nTEST_CASE("two") {}\n',
        "return 2 * n",
        "return 0",
        "std::exit(0)",
        {
            "CMakeLists.txt": "get_filename_component(exercise ${CMAKE_CURRENT_SOURCE_DIR} NAME)\n",
            "test/catch.hpp": "// Catch 2 goes here.\n",
            "test/tests-main.cpp": '#define CATCH_CONFIG_MAIN\n#include "catch.hpp"\n',
        },
    ),
    "java": Tiny(
        "src/main/java/Twice.java",
        "class Twice { static int twice(int n) { BODY; } }\n",
        ".meta/src/reference/java/Twice.java",
        "src/test/java/TwiceTest.java",
        _JAVA_TESTS,
        _JAVA_TESTS.replace("Assertions.assertEquals", "java.util.List.of"),
        "return 2 * n",
        "return 0",
        "System.exit(0); return 0",
        {"build.gradle": 'testImplementation platform("org.junit:junit-bom:5.10.0")\n'},
    ),
}


def write_exercise(checkout, language, name="twice", more=None):
    """The stub passes the first test alone."""
    tiny = TINY[language]
    config = {"files": {"solution": [tiny.solution], "example": [tiny.example]}, "authors": []}
    files = {
        ".docs/instructions.md": "Double a number.\n",
        ".meta/config.json": json.dumps(config),
        ".approaches/sum/content.md": f"The secret is {tiny.right}\n",
        ".articles/speed/content.md": f"The secret is {tiny.right}\n",
        tiny.example: tiny.template.replace("BODY", tiny.right),
        tiny.solution: tiny.template.replace("BODY", tiny.zero),
        tiny.test: tiny.tests,
        **tiny.others,
        **(more or {}),
    }
    folder = checkout / language / "exercises/practice" / name
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    return folder
