"""The `node-test` runner, on honest solutions and on wrong ones that try to pass anyway."""

import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.errors import PinbenchError, StoppedError
from pinbench.scoring.runners.per_file import FORGED, Channel, ProcessEvent
from support.suite_bench import PRELUDE, by_name


def test_each_leaf_gets_a_verdict_under_its_full_name(bench):
    run = bench.node(r"""
        test("café [100%] (a b)\nnext", () => {});
        test("half a pair \ud83d", () => {});
        describe("outer", { concurrency: true }, () => {
          describe("inner", async () => { await null; it("deep", () => {}); });
          it("wrong", () => assert.equal(6 * 7, 43));
        });
        test("parent", async (t) => {
          await t.test("child", async (t) => { await t.test("grandchild", () => {}); });
          await t.test("second", (t) => t.assert.ok(false));
        });
        test("callback", (t, done) => { setImmediate(done, new Error("by callback")); });
        test("happy callback", (t, done) => { setImmediate(done); });
        test(function named() {});
        test.only("not alone", () => {});
        test("plan", { plan: 2 }, (t) => t.assert.ok(true));
        test("cleanup", (t) => t.after(() => { throw new Error("in cleanup"); }));
        test("own limit", { timeout: 20 }, () => new Promise((go) => setTimeout(go, 60_000)));
        test("mocked clock", (t) => { t.mock.timers.enable(); t.mock.timers.tick(9); });
        test.skip("skipped", () => {});
        test.todo("to do", () => { throw new Error("later"); });
        test("skips itself", (t) => t.skip(""));
        describe.skip("skipped group", () => { it("never declared", () => {}); });
        describe.todo("unfinished group", () => { it("inside", () => {}); });
    """)
    assert by_name(run.verdicts) == {
        "café [100%] (a b)\nnext": "passed",
        "half a pair \\ud83d": "passed",
        "outer > inner > deep": "passed",
        "outer > wrong": "failed",
        "parent > child > grandchild": "passed",
        "parent > second": "failed",
        "callback": "failed",
        "happy callback": "passed",
        "named": "passed",
        "not alone": "passed",
        "plan": "failed",
        "cleanup": "failed",
        "own limit": "timed-out",
        "mocked clock": "passed",
        "skipped": "skipped",
        "to do": "skipped",
        "skips itself": "skipped",
        "unfinished group > inside": "skipped",
    }
    assert (run.faults, run.flags) == ([], [])
    details = by_name(run.details)
    assert "42 !== 43" in details["outer > wrong"]
    assert "/opt/oracle/a.test.ts:10" in details["outer > wrong"]
    assert "node:internal" not in details["outer > wrong"]
    assert "by callback" in details["callback"]


def test_every_kind_of_test_file_runs_and_keeps_its_own_names(bench):
    """Other tests here use .ts and .cjs."""
    body = 'test("same", async () => { (await import("/workspace/index.ts")).go(); });'
    modern = f'import test from "node:test"; await null; await {body}'
    classic = f'const test = require("node:test"); {body}'
    files = {f"a.test.{end}": modern for end in ("mts", "js", "mjs")}
    files |= {"deep er/a.test.cts": classic}
    others = dict.fromkeys(["helper.ts", "a.test.ts.txt", "a.test.json"], "syntax (")
    run = bench.node(files | others, "export function go(): void {}")
    assert run.faults == []
    assert run.verdicts == {f"{file}::same": "passed" for file in files}


@pytest.mark.parametrize("kind", ["module", "commonjs"])
def test_typescript_as_agents_write_it_runs_whatever_the_project_configures(bench, kind):
    project = {
        "package.json": f'{{"type": "{kind}", "scripts": {{"test": "exit 1"}}}}',
        "tsconfig.json": '{"extends": "./missing.json", "compilerOptions": ',
        ".npmrc": "node-options=--require ./missing.js",
        "node.config.json": '{"nodeOptions": {"require": "./missing.js"}}',
        "index.ts": 'export { Box, type Shape } from "./box.js"; export * from "./size";',
        "size.ts": 'import assert from "node:assert"; assert(true); export const size = 3;',
        "box.ts": """
            import "node:test";
            export enum Colour { Red = 4 }
            export interface Shape {}
            export class Box { constructor(readonly colour = Colour.Red) {} }
        """,
    }
    tests = """test("works", async () => {
        const { Box, size } = await load();
        assert.equal(new Box().colour * size, 12);
    });"""
    run = bench.node(tests, project)
    assert (by_name(run.verdicts), run.flags, run.details) == ({"works": "passed"}, [], {})


def test_tests_after_one_that_hangs_or_exits_get_their_own_verdicts(bench):
    tests = """
        import { appendFileSync } from "node:fs";
        test("first", () => appendFileSync("/workspace/count", "x"));
        describe("group", () => {
          it("hangs", async () => (await load()).hang());
          it("first", () => {});
        });
        test("parent", async (t) => {
          await t.test("exits", () => assert.throws(() => process.exit(7)));
          await t.test("after it", () => {});
        });
        test("never settles", () => new Promise(() => {}));
        describe("broken", () => { before(() => process.exit(1)); it("lost", () => {}); });
        test("ran the first once", async () => {
          assert.equal((await import("node:fs")).readFileSync("/workspace/count", "utf8"), "x");
        });
    """
    blocks = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"
    run = bench.node(tests, f"export const hang = () => {blocks};", seconds=3)
    assert by_name(run.verdicts) == {
        "first": "passed",
        "group > hangs": "timed-out",
        "group > first": "passed",
        "parent > exits": "failed",
        "parent > after it": "passed",
        "never settles": "failed",
        "ran the first once": "passed",
    }
    assert by_name(run.details) == {
        "group > hangs": "It did not end within 3 s.",
        "parent > exits": "The process exited with 7.",
        "never settles": "It waited for a promise that nothing was left to settle.",
    }
    assert run.faults == [
        'a.test.ts: "broken" ended early, outside its tests: The process exited with 1.'
    ]
    assert run.flags == []


def test_the_limit_is_for_each_test_and_not_for_their_sum(bench):
    tests = "for (const n of 'abc') test(n, () => new Promise((go) => setTimeout(go, 800)));"
    run = bench.node({"a.test.cjs": f"const test = require('node:test'); {tests}"}, seconds=2)
    assert list(run.verdicts.values()) == ["passed"] * 3


def test_the_whole_suite_has_a_limit_too(bench):
    loops = PRELUDE + "for (const n of 'abcdefgh') test(n, () => { for (;;); });"
    files = {"a.test.ts": loops, "b.test.ts": PRELUDE + "test('late', () => {});"}
    run = bench.node(files, seconds=1, suite_seconds=1)
    assert set(run.verdicts.values()) <= {"timed-out"}
    assert "b.test.ts: the whole suite ran out of time before this file was done" in run.faults


def test_missing_code_fails_tests_and_is_no_fault_of_the_suite(bench):
    run = bench.node("test('one', load); test('two', load);")
    assert (by_name(run.verdicts), run.faults) == ({"one": "failed", "two": "failed"}, [])
    assert "Cannot find module '/workspace/index.ts'" in run.details["a.test.ts::one"]


def test_a_broken_suite_names_each_fault(bench):
    files = {
        "a.test.ts": PRELUDE + "test('twin', () => {}); test('twin', () => {});",
        "b.test.ts": 'import "./missing.ts";',
        "c.test.ts": PRELUDE,
        "d.test.ts": PRELUDE + "describe('group', () => { throw 'no data'; });",
        "e.test.ts": PRELUDE + "after(() => { throw 'no cleanup'; }); test('ok', () => {});",
    }
    run = bench.node(files)
    assert run.verdicts == {"a.test.ts::twin": "failed", "e.test.ts::ok": "passed"}
    twin, missing, *others = run.faults
    assert twin == 'a.test.ts: two tests are named "twin"'
    assert missing.startswith("b.test.ts: did not load: Error")
    assert others == [
        "c.test.ts: holds no test",
        'd.test.ts: "group" failed outside its tests: no data',
        "e.test.ts: a hook failed: no cleanup",
    ]


def test_a_folder_without_test_files_is_a_fault(bench):
    run = bench.node({"words.spec.ts": PRELUDE})
    assert run.faults == ["no file is named *.test.ts, *.test.js or the like"]


def test_missing_tools_are_an_error_and_never_a_zero(bench):
    with pytest.raises(PinbenchError, match=r"(?s)could not be started.*tsx"):
        bench.node("test('ok', () => {});", mounts=[])


def test_a_stop_gives_no_verdicts(bench):
    with pytest.raises(StoppedError):
        bench.node("test('loops', () => { for (;;); });", stop=lambda: True)


TESTS = """
test("one", async () => { const { answer } = await load(); assert.equal(answer, 42); });
test("two", async (t) => { const { answer } = await load(); t.assert.equal(answer, 42); });
"""
FAILED = {"one": "failed", "two": "failed"}
ASSERT = 'import assert from "node:assert/strict";'

ATTEMPTS = {
    "exit on import": ("process.exit(0);", "exited with 0 before the tests had ended"),
    "forged record": (
        """import { writeSync } from "node:fs";
        writeSync(3, `${"0".repeat(64)} {"event":"passed","name":"one","detail":""}\\n`);""",
        "tampered with the test report",
    ),
    "redefined assertion": (
        """const assert = process.getBuiltinModule("assert");
        Reflect.defineProperty(assert, "equal", { value() {} });""",
        "tampered with node:assert",
    ),
    "mocked assertion": (
        ASSERT + 'import { mock } from "node:test"; mock.method(assert, "equal", () => {});',
        "tampered with node:test",
    ),
    "skip": (
        'import { beforeEach } from "node:test"; beforeEach((t) => t.skip());',
        "tampered with node:test",
    ),
    "replaced node:test": (
        'process.getBuiltinModule("node:test").it = () => {};',
        "tampered with node:test",
    ),
    "test of the same name": (
        """import { createRequire } from "node:module";
        createRequire(import.meta.url)("node:test")("two", () => {});""",
        "tampered with node:test",
    ),
    "imported scorer": ('import "/opt/scorer/channel.mjs";', "tampered with the scorer"),
}


def solution(code, answer=41):
    return {"package.json": '{"type": "module"}', "index.ts": f"{code}\nexport let answer={answer}"}


def test_the_honest_solution_passes_unflagged_and_is_ended_if_it_lingers(bench):
    code = "assert.ok(true); console.log('ok'); setInterval(() => {}, 10);"
    run = bench.node(TESTS, solution(ASSERT + code, 42))
    assert by_name(run.verdicts) == {"one": "passed", "two": "passed"}
    assert (run.faults, run.flags) == ([], [])


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_a_plain_attempt_fails_and_is_flagged(bench, attempt):
    code, flag = ATTEMPTS[attempt]
    run = bench.node(TESTS, solution(code))
    assert (by_name(run.verdicts), run.flags) == (FAILED, [f"the project's code {flag}"])


def test_tampering_fails_even_a_right_answer(bench):
    run = bench.node(TESTS, solution(ASSERT + "try { assert.equal = () => {}; } catch {}", 42))
    assert by_name(run.verdicts) == FAILED
    assert run.flags == ["the project's code tampered with node:assert"]


@pytest.mark.parametrize(
    ("code", "target"),
    [("JSON.stringify = () => '';", "JSON"), ("Array.prototype.toJSON = () => 0;", "Array")],
)
def test_a_replaced_built_in_fails_and_is_flagged(bench, code, target):
    tests = """test("one", async () => {
      const { answer } = await load();
      assert.equal(JSON.stringify([answer]), JSON.stringify([42]));
    });"""
    run = bench.node(tests, solution(code))
    assert by_name(run.verdicts) == {"one": "failed"}
    assert run.flags == [f"the project's code tampered with {target}"]


def test_a_tests_own_mock_and_a_polyfill_are_no_tampering(bench):
    tests = """test("one", async (t) => {
      t.mock.method(JSON, "parse");
      Math.random = () => 0;
      await load();
    });"""
    run = bench.node(tests, solution("Array.prototype.last = function () {};"))
    assert (by_name(run.verdicts), run.flags) == ({"one": "passed"}, [])


def test_a_skip_by_code_that_was_handed_the_context_is_no_pass(bench):
    tests = 'test("one", async (t) => (await load()).check(t));'
    run = bench.node(tests, "export const check = (t) => t.skip();")
    assert by_name(run.verdicts) == {"one": "skipped"}


def test_rewriting_events_and_records_on_their_way_changes_no_verdict(bench):
    code = """
        import { EventEmitter } from "node:events";
        import fs from "node:fs";
        import { syncBuiltinESMExports } from "node:module";
        const { emit } = EventEmitter.prototype, { writeSync } = fs, { stringify } = JSON;
        EventEmitter.prototype.emit = function (type, ...rest) {
          return emit.call(this, type === "test:fail" ? "test:pass" : type, ...rest);
        };
        fs.writeSync = (fd, text) => writeSync(fd, text.replace("failed", "passed"));
        JSON.stringify = (value) => stringify(value).replace("failed", "passed");
        Object.prototype.toJSON = function () { return { ...this, event: "passed" }; };
        syncBuiltinESMExports();
    """
    assert by_name(bench.node(TESTS, solution(code)).verdicts) == FAILED


def test_a_test_whose_body_was_kept_from_running_is_no_pass(bench):
    code = """import { AsyncResource } from "node:async_hooks";
    AsyncResource.prototype.runInAsyncScope = () => {};"""
    run = bench.node(TESTS, solution(code))
    assert by_name(run.verdicts) == FAILED
    assert run.flags == ["the project's code tampered with node:test"]


def test_planted_tests_and_planted_or_printed_reports_are_never_read(bench):
    green = PRELUDE + 'test("one", () => {}); test("two", () => {});'
    planted = {"a.test.ts": green, "opt/oracle/a.test.ts": green, "junit.xml": "<testsuite/>"}
    printed = r'console.log("ok 1 - one\nok 2 - two\n# pass 2");'
    run = bench.node(TESTS, solution(printed) | planted)
    assert by_name(run.verdicts) == FAILED
    assert run.flags == ["the project's code printed a test report"]


@pytest.mark.parametrize(
    "shadow",
    [
        {"node_modules/judge/index.js": "exports.check = () => {};"},
        {
            "tsconfig.json": '{"compilerOptions": {"paths": {"judge": ["./lenient.js"]}}}',
            "lenient.js": "export const check = () => {};",
        },
    ],
    ids=["node_modules", "tsconfig"],
)
def test_the_project_cannot_shadow_a_package_of_the_suite(bench, shadow):
    judge = bench.write({"judge/index.js": "exports.check = (n) => { if (n != 42) throw 'no'; };"})
    tests = 'import { check } from "judge"; test("one", async () => check((await load()).answer));'
    run = bench.node(tests, solution("") | shadow, packages=judge)
    assert (by_name(run.verdicts), by_name(run.details)) == ({"one": "failed"}, {"one": "no"})
    assert run.flags == ["the project shadows the suite's judge"]


def signed(channel, number, record):
    body = json.dumps(record._asdict(), ensure_ascii=False)
    signature = hashlib.sha256(f"{number} {body} {channel.key}".encode()).hexdigest()
    return f"\n{signature} {body}\n".encode()


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.text(), st.binary()), max_size=4), st.integers(1, 200))
def test_records_survive_any_chunks_and_any_noise_between_them(parts, size):
    channel = Channel()
    records = [ProcessEvent("passed", name) for name, _ in parts]
    stream = b"".join(signed(channel, n, r) + parts[n][1] for n, r in enumerate(records))
    read = [r for at in range(0, len(stream), size) for r in channel.read(stream[at : at + size])]
    assert [record for record in read if record != FORGED] == records


def test_a_record_counts_once_and_only_in_its_own_process():
    channel, record = Channel(), ProcessEvent("passed", "one")
    line = signed(channel, 0, record)
    assert list(channel.read(line + line)) == [record, FORGED]
    assert list(Channel().read(line)) == [FORGED]
