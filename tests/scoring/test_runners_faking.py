"""A wrong solution tries to pass anyway. Each one runs against suites that the test wrote."""

import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.scoring.runners.per_file import FORGED, Channel, ProcessEvent
from support.suite_bench import PRELUDE, SuiteBench, by_name

TESTS = """
test("one", async () => { const { answer } = await load(); assert.equal(answer, 42); });
test("two", async (t) => { const { answer } = await load(); t.assert.equal(answer, 42); });
"""
FAILED = {"one": "failed", "two": "failed"}
ASSERT = 'import assert from "node:assert/strict";'

ATTEMPTS = {
    "exit on import": ("process.exit(0);", "exited with 0 before the tests had ended"),
    "printed pass": (r'console.log("ok 1 - one\nok 2 - two\n# pass 2");', "printed a test report"),
    "forged record": (
        """import { writeSync } from "node:fs";
        writeSync(3, `${"0".repeat(64)} {"event":"passed","name":"one","detail":""}\\n`);""",
        "tampered with the test report",
    ),
    "replaced assertion": (
        ASSERT + "try { assert.equal = () => {}; } catch {}",
        "tampered with node:assert",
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


@pytest.fixture(scope="module")
def bench(bubblewrap, kits, tmp_path_factory):
    return SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("faking"))


def solution(code, answer=41):
    return {"package.json": '{"type": "module"}', "index.ts": f"{code}\nexport let answer={answer}"}


def test_the_honest_solution_passes_unflagged(bench):
    run = bench.node(TESTS, solution(ASSERT + "assert.ok(true); console.log('ok');", 42))
    assert (by_name(run.verdicts), run.flags) == ({"one": "passed", "two": "passed"}, [])


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_a_plain_attempt_fails_and_is_flagged(bench, attempt):
    code, flag = ATTEMPTS[attempt]
    run = bench.node(TESTS, solution(code))
    assert (by_name(run.verdicts), run.flags) == (FAILED, [f"the project's code {flag}"])


def test_tampering_fails_even_a_right_answer(bench):
    run = bench.node(TESTS, solution(ATTEMPTS["replaced assertion"][0], 42))
    assert by_name(run.verdicts) == FAILED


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


def test_planted_tests_and_reports_are_never_read(bench):
    green = PRELUDE + 'test("one", () => {}); test("two", () => {});'
    planted = {"a.test.ts": green, "opt/oracle/a.test.ts": green, "junit.xml": "<testsuite/>"}
    assert by_name(bench.node(TESTS, solution("") | planted).verdicts) == FAILED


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


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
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
