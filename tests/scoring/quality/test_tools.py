"""The real ESLint, jscpd and c8, on projects that are small enough to count by eye."""

import json
import os

import pytest

from pinbench.analysis.metrics import METRICS
from pinbench.analysis.rows import Row
from pinbench.errors import PinbenchError, StoppedError
from pinbench.sandbox.protocol import Mount
from pinbench.scoring.quality import tools as tool
from pinbench.scoring.quality.protocol import (
    MIB,
    MOST_FINDINGS,
    Coverage,
    Duplication,
    LimitError,
    MissingToolError,
    SourceLimit,
    is_measured,
    is_test,
)
from pinbench.scoring.quality.tools import QUALITY
from support.bench import USAGE, Lab

ENDINGS = ["ts", "tsx", "mts", "cts", "js", "jsx", "mjs", "cjs"]
ODD_NAMES = ["-rf.ts", "[id]/{a,b}*.ts", "with space/é#1%?.ts", ".hidden/a.ts", "!not.ts"]

BLOCK = """\
export function price(items, rate) {
  let sum = 0;
  for (const item of items) {
    sum += item.count * item.price - item.discount;
  }
  const tax = Math.round(sum * rate) / 100;
  return { sum, tax, total: sum + tax };
}
"""

HALF = """\
export function used() {
  return 1;
}
function unused() {
  return 2;
}
"""


def package(script, **more):
    return {"package.json": json.dumps({"type": "module", "scripts": {"test": script}, **more})}


def found(lint):
    return [(finding.file, finding.line, finding.rule) for finding in lint.found]


def test_source_files_are_measured_but_not_declarations_or_packages():
    measured = [*(f"src/a.{ending}" for ending in ENDINGS), "dist/a.js", "a.test.ts", "d.ts"]
    others = ["a.d.ts", "a.d.mts", "node_modules/a.js", "x/node_modules/a/b.ts", "a.json", "a.ts/b"]
    assert list(filter(is_measured, measured + others)) == measured


def test_tests_are_known_by_their_folder_or_name():
    tests = ["test/a.ts", "x/tests/a.js", "__tests__/a.js", "a.test.ts", "a.spec.tsx", "a_test.js"]
    others = ["src/latest.ts", "contest/a.ts", "src/spec.ts", "a.test.d/b.ts", "testing.ts"]
    assert list(filter(is_test, tests + others)) == tests


def test_lint_counts_all_findings_and_each_functions_complexity_and_lists_a_few(bench):
    lint = bench.quality(
        "lint",
        {
            "a.ts": "export function f(a: any, b: number) {\n  return a && b ? 1 : 2;\n}\n",
            "b.ts": "export class B {\n  n = 1 + 1;\n  static {\n    B.name.at(0);\n  }\n"
            "  m = () => 1;\n}\n\n\n",
            "broken.ts": "const a = 1;\nfunction ( {\nvar x: any\n",
            "globals.js": "const name = process.argv;\nfetch(new URL(name), document, nowhere);\n",
            "view.jsx": "export default <a>{Buffer.name}</a>;",
            "view.tsx": "export default <a>{1 as number}</a>;",
            "cast.ts": "export default <number>Date.now();",
            "empty.mjs": "",
            "nested.js": f"export default {'[' * 20000}{']' * 20000};",
            "repeats.js": "debugger;\n" * 300,
        },
    )
    assert found(lint)[:5] == [
        ("a.ts", 1, "@typescript-eslint/no-explicit-any"),
        ("broken.ts", 2, "parse-error"),
        ("globals.js", 2, "no-undef"),
        ("nested.js", 1, "parse-error"),
        ("repeats.js", 1, "no-debugger"),
    ]
    assert (lint.findings, len(lint.found), lint.lines) == (304, MOST_FINDINGS, 319)
    assert (lint.functions, lint.complexity_sum, lint.complexity_max) == (2, 4, 3)


def test_no_setting_comment_or_name_hides_a_finding_and_no_code_runs(bench, tmp_path):
    code = "/* eslint-disable */ /* eslint no-debugger: off */\ndebugger; // eslint-disable-line\n"
    names = [*ODD_NAMES, *(f"a.{ending}" for ending in ENDINGS), os.fsdecode(b"\xff.ts")]
    project = bench.write(
        dict.fromkeys(names, code)
        | {
            "eslint.config.js": "process.exit(3);\n",
            ".eslintignore": "*",
            ".gitignore": "*",
            "tsconfig.json": "{",
            "package.json": '{"eslintConfig": {"rules": {"no-debugger": "off"}}}',
        }
    )
    (tmp_path / "outside.ts").write_text("debugger;")
    (project / "link.ts").symlink_to(tmp_path / "outside.ts")
    lint = bench.quality("lint", project)
    shown = [name.replace("\udcff", "\\udcff") for name in sorted(names)]
    assert found(lint) == [(name, 2, "no-debugger") for name in shown]
    assert lint.lines == 2 * len(names) + 1


def test_each_copy_after_the_first_is_duplicated_and_small_files_count_as_lines(bench):
    project = {"a.ts": BLOCK, "b.ts": BLOCK, "c.ts": BLOCK, "small.ts": "export {};\n"}
    assert bench.quality("duplication", project) == Duplication(duplicated_lines=16, lines=25)


def test_a_block_needs_fifty_tokens(bench):
    project = {
        f"{name}{copy}.js": "".join(f"{name}{n} = {n};\n" for n in range(tokens // 4))
        for name, tokens in (("short", 48), ("long", 52))
        for copy in (1, 2)
    }
    assert bench.quality("duplication", project) == Duplication(duplicated_lines=13, lines=50)


def test_every_kind_of_source_is_searched_for_copies(bench):
    project = {
        f"{copy}.{ending}": BLOCK.replace("item", ending).replace("sum", f"{ending}Sum")
        for ending in ENDINGS
        for copy in "ab"
    }
    assert bench.quality("duplication", project) == Duplication(duplicated_lines=64, lines=128)


def test_no_setting_comment_name_size_or_encoding_hides_a_copy(bench):
    project = dict.fromkeys(ODD_NAMES, BLOCK) | {
        "marked.ts": f"// jscpd:ignore-start\n{BLOCK}// jscpd:ignore-end\n",
        "large.ts": f"// {'x' * 2**21}\n{BLOCK}",
        "long.ts": BLOCK + "// filler\n" * 3000,
        "returns.ts": BLOCK.replace("\n", "\r"),
        ".jscpd.json": '{"minTokens": 5000, "ignore": ["**"]}',
        "package.json": '{"jscpd": {"minTokens": 5000}}',
        ".gitignore": "*",
    }
    root = bench.write(project)
    (root / "latin.ts").write_bytes(b"// caf\xe9\n" + BLOCK.encode())
    assert bench.quality("duplication", root).duplicated_lines == 9 * 8


def test_coverage_counts_lines_that_ran_even_if_the_tests_fail(bench):
    test = "import { used } from '../a.ts'; process.exitCode = used();"
    project = {"a.ts": HALF, "never.ts": HALF, "test/a.ts": test} | package("node --test")
    assert bench.quality("coverage", project) == Coverage(covered=3, total=12, tests="failed")


def test_no_setting_comment_name_or_planted_report_changes_coverage(bench):
    names = [*ODD_NAMES, "opt/a.ts", "coverage/a.ts"]
    marked = "/* c8 ignore start */ /* node:coverage disable */" + HALF
    whole = {"functionName": "", "ranges": [{"startOffset": 0, "endOffset": 999, "count": 1}]}
    planted = {"result": [{"url": "file:///workspace/never.ts", "functions": [whole]}]}
    test = f"""import {{ pathToFileURL }} from "node:url";
    for (const name of {json.dumps(names)}) (await import(pathToFileURL(name))).used();"""
    project = (
        dict.fromkeys([*names, "never.ts"], marked)
        | package("node a.test.js", c8={"exclude": ["**"]})
        | {
            "a.test.js": test,
            ".c8rc.json": '{"exclude": ["**"]}',
            ".gitignore": "*",
            "coverage/tmp/coverage-1-1-0.json": json.dumps(planted),
        }
    )
    assert bench.quality("coverage", project) == Coverage(covered=21, total=48, tests="passed")


@pytest.mark.parametrize("option", ["", "--temp-directory=own"])
def test_a_project_with_its_own_c8_and_a_compiler_is_covered_alike(bench, option):
    tools = {"coverage": "/opt/own-c8", "node-test": "/opt/own-tsx"}
    mounts = [Mount(bench.tools(name).root, target) for name, target in tools.items()]
    c8 = f"/opt/own-c8/node_modules/.bin/c8 {option}"
    tsx = "--import=/opt/own-tsx/node_modules/tsx/dist/loader.mjs"
    project = package(f"{c8} node {tsx} a.test.ts") | {
        "a.ts": f"export enum Kind {{\n  A,\n}}\n{HALF}export {{ unused }};\n",
        "a.test.ts": "import { used } from './a'; used();",
        ".c8rc.json": '{"exclude": ["**"]}',
    }
    result = bench.quality("coverage", project, extra=mounts)
    assert result == Coverage(covered=7, total=10, tests="passed")


@pytest.mark.parametrize("text", [None, "{", "[]", '{"scripts": {"test": " "}}'])
def test_without_a_test_script_nothing_is_covered(bench, text):
    project = {"a.ts": HALF} | ({"package.json": text} if text else {})
    assert bench.quality("coverage", project) == Coverage(covered=0, total=6, tests="no-script")


def test_tests_that_never_end_are_the_projects_result(bench):
    hung = bench.quality("coverage", {"a.ts": HALF} | package("sleep 60"), test_seconds=0.5)
    assert hung == Coverage(covered=0, total=6, tests="timed-out")


@pytest.mark.parametrize(
    "script",
    ["c8 node a.ts", "vitest | cat", "npx vitest", "node --import tsx a.ts", "node node_modules/x"],
)
def test_a_missing_test_runner_gives_no_coverage_figure(bench, script):
    with pytest.raises(MissingToolError):
        bench.quality("coverage", {"a.ts": HALF} | package(script))


def test_a_test_file_that_is_missing_is_the_projects_result(bench):
    found = bench.quality("coverage", {"a.ts": HALF} | package("node b.ts"))
    assert found == Coverage(covered=0, total=6, tests="failed")


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [
        ([MIB, MIB, 0], None),
        ([0] * 4, "there are 4 source files, and the limit is 3"),
        ([0, MIB + 1], "1.ts has 1,048,577 bytes, and the limit is 1 MiB for one file"),
        ([MIB, MIB, 1], "the source files have 2,097,153 bytes, and the limit is 2 MiB"),
    ],
)
def test_a_limit_is_on_the_number_of_files_and_on_each_size_and_their_sum(sizes, reason):
    files = {f"{n}.ts": b" " * size for n, size in enumerate(sizes)}
    assert SourceLimit(3, MIB, 2 * MIB).exceeded_by(files, files) == reason


@pytest.mark.parametrize(
    ("limit", "value", "said"), [("TOOL_SECONDS", 0.1, "0.1 s"), ("TOOL_HEAP_MIB", 8, "8 MiB")]
)
def test_a_tool_that_runs_out_of_time_or_memory_says_which(bench, monkeypatch, limit, value, said):
    monkeypatch.setattr(tool, limit, value)
    with pytest.raises(LimitError, match=f"ESLint .* limit of {said}"):
        bench.quality("lint", {"a.ts": HALF})


def test_a_tool_that_ran_out_is_not_started_again_and_flatters_no_mean(tmp_path, monkeypatch):
    lab = Lab.one_run(tmp_path / "lab", f"echo 'debugger;' > a.js\n{USAGE}", "single")
    with monkeypatch.context() as patched:
        patched.setattr(tool, "TOOL_SECONDS", 0.001)
        lab.campaign()
    assert "Not measured (lint): ESLint did not end within its limit" in lab.report
    row, lint = Row.model_validate(lab.row), METRICS["lint_findings"]
    assert (lint.of(row), lint.is_comparable(row)) == (None, False)
    assert lab.build("score").commands == []
    verified = lab.build("verify")
    assert (verified.code, "That ESLint did not end" in verified.out) == (0, True), verified.err


@pytest.mark.parametrize("name", QUALITY)
def test_a_tool_that_fails_gives_an_error_and_a_stop_no_result(bench, name):
    project = {"a.ts": HALF} | package("true")
    with pytest.raises(PinbenchError, match=r"(?s)was not measured.*Cannot find module"):
        bench.quality(name, project, mounts=[])
    with pytest.raises(StoppedError):
        bench.quality(name, project, stop=lambda: True)
