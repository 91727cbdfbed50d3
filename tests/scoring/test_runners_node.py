import pytest

from pinbench.errors import PinbenchError, StoppedError
from support.suite_bench import PRELUDE, SuiteBench, by_name


@pytest.fixture(scope="module")
def bench(bubblewrap, kits, tmp_path_factory):
    return SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("node"))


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
    body = 'test("same", async () => { (await import("/workspace/index.ts")).go(); });'
    modern = f'import test from "node:test"; await null; await {body}'
    classic = f'const test = require("node:test"); {body}'
    files = {f"a.test.{end}": modern for end in ("ts", "mts", "js", "mjs")}
    files |= {f"deep er/a.test.{end}": classic for end in ("cts", "cjs")}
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
          it("loops", async () => (await load()).loop());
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
    run = bench.node(tests, "export function loop() { for (;;); }", seconds=3)
    assert by_name(run.verdicts) == {
        "first": "passed",
        "group > loops": "timed-out",
        "group > first": "passed",
        "parent > exits": "failed",
        "parent > after it": "passed",
        "never settles": "failed",
        "ran the first once": "passed",
    }
    assert by_name(run.details) == {
        "group > loops": "It did not end within 3 s.",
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


def test_a_process_that_lingers_after_its_tests_is_ended(bench):
    run = bench.node("test('ok', async () => { await load(); });", "setInterval(() => {}, 10);")
    assert (by_name(run.verdicts), run.faults, run.flags) == ({"ok": "passed"}, [], [])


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
