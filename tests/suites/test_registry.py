from pinbench.drafts.draft import Shelf
from pinbench.suites.registry import load_core
from support.bench import Lab


def test_a_core_task_is_solved_by_its_reference_and_not_by_gutted_tests(tmp_path, bubblewrap):
    drafts = load_core().drafts
    lab = Lab.one_run(tmp_path / "lab", "echo > test/example.test.js; echo '{\"cost_usd\": 0}'\n")
    for draft in drafts:
        Shelf(lab.root).write(draft)
    lab.set(scenarios=[draft.name for draft in drafts])
    checked = lab.build("check", "repeats=1")
    assert checked.code == 0, checked.out + checked.err
    for draft, total in zip(drafts, [20, 7, 6, 7, 12, 7], strict=True):
        assert f"{draft.name}: {total} tests" in checked.out

    lab.set(scenarios=[drafts[-1].name])
    lab.campaign()
    assert (lab.row["resolved"], lab.summary["warnings"]) == (False, [])
    scores = [path.read_text() for path in lab.latest.glob("derived/scores/*.json")]
    assert len(scores) > 2 * len(drafts)
    assert all('"faults": []' in score for score in scores)
