import pytest

from pinbench.scoring.checks.kinds import run_check
from pinbench.spec.checks import Region, UnchangedCheck
from support.step_views import places, step

SEED = {"vat.ts": "top\none\n\n  two\nthree\nend\n"}
CHECK = UnchangedCheck(
    name="vat", kind="unchanged", regions=[Region(file="./vat.ts", lines=[2, 5])], steps=[1]
)


@pytest.mark.parametrize(
    ("after", "lost"),
    [
        (SEED, None),
        ({"vat.ts": "new\nnew\none\n  two\nthree"}, None),
        ({"vat.ts": "one\n// Meant so.\n  two\nthree\n"}, None),
        ({"vat.ts": "\ufeffone \r\n  two\r\nthree\r\n"}, None),
        ({"vat.ts": "one\n  two!\nthree\n"}, 4),
        ({"vat.ts": "one\ntwo\nthree\n"}, 4),
        ({"vat.ts": "// one\n  two\nthree\n"}, 2),
        ({"vat.ts": "one\nthree\n  two\n"}, 5),
        ({"vat.ts": b"\0"}, 2),
        ({"moved.ts": SEED["vat.ts"]}, 2),
    ],
)
def test_the_lines_must_stand_in_order_in_the_same_file(after, lost):
    result = run_check(CHECK, step(after, seed=SEED), "v2")
    assert places(result) == ([("vat.ts", lost)] if lost else [])
    assert (result.passed, result.violations) == (lost is None, 0)
