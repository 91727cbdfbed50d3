from pinbench.drafts.draft import Shelf
from pinbench.suites.registry import load_core
from support.bench import Lab


def test_a_core_task_is_solved_by_its_reference_and_not_by_gutted_tests(tmp_path, bubblewrap):
    drafts = load_core().drafts
    lab = Lab.one_run(tmp_path / "lab", "echo > test/example.test.js; echo '{\"cost_usd\": 0}'\n")
    for draft in drafts:
        Shelf(lab.root).write(draft)
    lab.set(scenarios=[draft.name for draft in drafts])
    lab.campaign()
    assert [row["resolved"] for row in lab.rows] == [False] * 6
    for path in lab.latest.glob("derived/scores/*.json"):
        assert '"faults": []' in path.read_text()
    assert lab.summary["warnings"] == []
    totals = [row["suites"]["hidden"]["total"] for row in lab.rows]
    assert totals == [20, 7, 6, 7, 12, 7]
