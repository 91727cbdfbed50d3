"""Reading a folder of SWE-bench instances."""

import json

import pytest

from pinbench.errors import RefusedError
from pinbench.suites.swebench import load_swebench, paths_in
from support.instances import BASE, FIXED, write_instance
from support.real_git import Link, commit_all, git, lay


def seed_of(dataset):
    (draft,) = load_swebench(dataset).drafts
    return {p[5:]: file.content for p, file in draft.files.items() if p.startswith("seed/")}


def test_the_seed_is_the_base_commit_and_nothing_shows_the_fix_or_its_tests(tmp_path):
    repository = write_instance(tmp_path, "a__a-1")
    commit_all(lay(repository, {"sum.py": FIXED}), "Fix")
    lay(repository, {"build/sum.py": FIXED, "notes.md": FIXED})
    assert seed_of(tmp_path) == BASE
    (draft,) = load_swebench(tmp_path).drafts
    everything = b"".join(file.content for file in draft.files.values())
    assert b"a + b" not in everything
    assert b"== 42" not in everything
    assert draft.spec.suites == []
    assert draft.spec.prediction.held_out == ["checks/sums.py"]


@pytest.mark.parametrize("base", [None, "f" * 40], ids=["unnamed", "not-in-the-clone"])
def test_with_no_known_base_it_takes_the_head_unless_that_has_the_fix(tmp_path, base):
    repository = write_instance(tmp_path, "a__a-1", base_commit=base)
    commit_all(lay(repository, {"out": Link("../.."), "in": Link("sum.py")}), "Links")
    assert seed_of(tmp_path) == BASE | {"in": b"sum.py"}
    commit_all(lay(repository, {"sum.py": FIXED}), "Fix")
    with pytest.raises(RefusedError, match="already holds the patch"):
        load_swebench(tmp_path)


def test_a_subset_keeps_its_order_and_what_is_missing_is_skipped(tmp_path):
    for name in ("a__a-1", "a__a-2", "a__a-3"):
        write_instance(tmp_path, name)
    fields = {"name": "few", "dataset": "lite.json", "instances": ["a__a-3", "b__b-1", "a__a-1"]}
    (subset := tmp_path / "few.json").write_text(json.dumps(fields), encoding="utf-16")
    suite = load_swebench(tmp_path, subset=subset)
    assert [draft.name for draft in suite.drafts] == ["a__a-3", "a__a-1"]
    assert list(suite.skipped) == ["b__b-1"]
    assert suite.drafts[0].spec.prediction.dataset == "lite.json"
    assert [d.name for d in load_swebench(tmp_path, subset=subset, limit=2).drafts] == ["a__a-3"]
    everything = [draft.name for draft in load_swebench(tmp_path).drafts]
    assert [draft.name for draft in load_swebench(tmp_path, limit=2).drafts] == everything[:2]


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("subset.json", '{"instances": []}', "lists no instance"),
        ("subset.json", '["../a"]', "is not an instance id"),
        ("subset.json", '["a__a-1", "a__a-1"]', "more than once"),
        ("subset.json", '["b__b-1"]', "has none of the instances"),
        ("subset.json", "[" * 100_000, "nested too deeply"),
        ("a__a-1/instance.json", "{\n,", r"instance\.json:2: is not JSON"),
        ("subset.json", '{"Dataset": "x", "instances": []}', "Write it as `dataset`"),
        ("a__a-1/instance.json", '{"Test_Patch": ""}', "Write it as `test_patch`"),
        ("a__a-1/instance.json", "[]", "has no problem_statement"),
        ("a__a-1/instance.json", '{"problem_statement": 5}', "must be text"),
        ("a__a-1/instance.json", '{"problem_statement": "x", "instance_id": "b"}', "instance 'b'"),
        ("a__a-1/instance.json", '{"problem_statement": "x"}', "not a git repository"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, file, content, said):
    lay(tmp_path, {"subset.json": b'["a__a-1"]', "a__a-1/instance.json": b"", "a__a-1/repo": {}})
    (tmp_path / file).write_text(content)
    with pytest.raises(RefusedError, match=said):
        load_swebench(tmp_path, subset=tmp_path / "subset.json")


def test_it_finds_every_path_of_a_diff_that_git_wrote(tmp_path):
    old = {"moved": b"1\n2\n3\n", "gone": b"-- a/x\n", "a b": b"1\n", "same": b"same\n"}
    git(lay(tmp_path, old), "init", "-q")
    commit_all(tmp_path, "Old")
    (tmp_path / "moved").rename(tmp_path / "there")
    (tmp_path / "gone").unlink()
    new = {"a b": b"2\n", "é.txt": b"++ b/y\n", "bin é": b"\0", "b/empty": b""}
    commit_all(lay(tmp_path, new), "New")
    diff = git(tmp_path, "diff", "HEAD~") + "\n"
    assert paths_in(diff) == sorted([*new, "moved", "there", "gone"])
