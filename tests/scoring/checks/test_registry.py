import os
from dataclasses import fields

import pytest

from pinbench.scoring.checks.kinds import READS, READS_RULES, VERSIONS, run_check
from pinbench.scoring.checks.result import StepView, TreeFiles
from pinbench.spec.checks import AstCheck, ContentCheck, DependenciesCheck, Region, UnchangedCheck
from pinbench.store.snapshots import Snapshots
from support.step_views import places, step

CHECKS = [
    ContentCheck(name="a", kind="content", groups=[["throw"]], steps=[1]),
    UnchangedCheck(name="b", kind="unchanged", regions=[Region(file="x", lines=[1, 1])], steps=[1]),
    DependenciesCheck(name="c", kind="dependencies", steps=[1]),
    AstCheck(name="d", kind="ast", rules=["throw"], under="./src/domain/", steps=[1]),
]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.kind)
def test_a_check_reads_exactly_what_it_declares(check):
    view = step({"src/domain/a.ts": "throw 1", "x": "new"}, seed={"x": "old"})
    read = set()

    class Watched:
        def __getattr__(self, name):
            read.add(name)
            return getattr(view, name)

    result = run_check(check, Watched(), "v2")
    assert read == READS[check.kind] <= {field.name for field in fields(StepView)}
    assert check.kind in VERSIONS
    assert check.kind in READS_RULES or result == run_check(check, view, "v1")


def test_ast_counts_its_own_rules_in_the_agents_sources_under_its_folder():
    counted = ["a.ts", "deep/b.tsx", "c.mts", "d.cts", "latest/contest.ts"]
    skipped = ["a.test.ts", "a.spec.tsx", "a.d.ts", "a.d.mts", "tests/a.ts", "a.js", "harness.ts"]
    paths = [*(f"src/domain/{name}" for name in counted + skipped), "src/domain2/a.ts"]
    code = dict.fromkeys(paths, "Date.now();\nthrow 1;")
    result = run_check(CHECKS[3], step(code, seed=code, harness={"src/domain/harness.ts"}), "v2")
    assert places(result) == [(f"src/domain/{name}", 2) for name in sorted(counted)]
    assert (result.passed, result.violations) == (False, 5)


@pytest.mark.parametrize("code", [" " * (3 << 20), "a<b, " * 400 + "c"], ids=["large", "tangled"])
def test_a_source_that_cannot_be_read_is_a_violation(code):
    result = run_check(CHECKS[3], step({"src/domain/a.ts": code}), "v2")
    assert [finding.rule for finding in result.findings] == ["unreadable"]


def test_a_snapshot_is_read_without_its_links_or_its_unchanged_files(tmp_path, monkeypatch):
    snapshots, project = Snapshots(tmp_path / "store"), tmp_path / "project"
    project.mkdir()
    (project / "old").write_text("throw")
    before = TreeFiles(snapshots, snapshots.take(project, ()).tree)
    (project / os.fsdecode(b"new\xff")).write_text("\nthrow")
    (project / "link").symlink_to("throw")
    after = TreeFiles(snapshots, snapshots.take(project, ()).tree)
    assert (len(after), "link" in after, after["old"]) == (2, False, b"throw")

    loaded, load = [], snapshots.objects.blob
    monkeypatch.setattr(snapshots.objects, "blob", lambda blob: loaded.append(blob) or load(blob))
    view = StepView(before, before, before, after, [], lambda _: False)
    result = run_check(CHECKS[0], view, "v2")
    assert places(result) == [("new\\xff", 2)]
    assert result.model_validate_json(result.model_dump_json()) == result
    assert after.blobs["old"] not in loaded
