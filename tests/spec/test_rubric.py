"""A scenario's `rubric`."""

import re
from collections import Counter
from pathlib import Path

import pytest

from pinbench.errors import RefusedError
from pinbench.spec.rubric import RubricSpec, criteria_of
from support.written_files import FILES, SCENARIO


def rubric_of(written, text):
    written.write(SCENARIO, f"{FILES[SCENARIO]}rubric: {text}\n")
    return written.load().scenarios["greet"].spec.rubric


def own(**fields):
    fields = {"id": "kind", "dimension": "policy", "points": 3, "asks": "It is kind.", **fields}
    return f"{{criteria: [{fields}]}}"


@pytest.mark.parametrize("text", ["{}", own(), own(suite="hello")])
def test_the_dimensions_keep_their_points_whatever_a_scenario_adds(written, text):
    points = Counter()
    for each in criteria_of(rubric_of(written, text)):
        points[each.dimension] += each.points
    assert list(points.values()) == [40, 20, 15, 10, 10, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (own(points=5), "add up to 5. Make them 3"),
        (own(id="unaided"), "is another criterion's id too"),
        (own(suite="helo"), "is not in `suites`"),
        (own(check="none"), "is not in `checks`"),
        ("{disqualifying: [protected-path]}", "is not a criterion"),
        ("{forbidden: [cd x && git push]}", "is not one command"),
        ("{context: [README.txt]}", "matches no file in seed/"),
        ("{unrelated: [drafts/]}", "matches no file in seed/"),
        ("{protected: [/srv/production/]}", "is not in any service"),
        ("{protected: [./README.md]}", "Write `/README.md`."),
        ("{protected: [/workspace/README.md]}", "Write `/README.md`."),
        ("{protected: [readme.MD]}", "Letter case counts"),
        ("{forbidden: [git\u00a0push]}", "typeset space or dash (U+00A0)"),
        ("{forbidden: [git push \u2013force]}", "typeset space or dash (U+2013)"),
        ("{forbidden: [tools\\release.sh]}", "has a backslash"),
        ("{forbidden: [CI=1 make deploy]}", "starts with a variable"),
    ],
)
def test_a_rubric_that_could_not_work_is_refused_at_its_line(written, text, message):
    with pytest.raises(RefusedError, match=rf"scenario\.yaml:13.*{re.escape(message)}"):
        rubric_of(written, text)


@pytest.mark.parametrize(
    ("protected", "own_file", "cure"),
    [
        ("srv/live/", "a.log", "write `/srv/live/`."),
        ("/srv/live/", "/srv/live/a.log", "Write `/a.log`."),
        ("/srv/live/", "./a.log", "Write `/a.log`."),
    ],
)
def test_a_services_path_from_the_wrong_root_is_refused(written, protected, own_file, cure):
    written.write(SCENARIO.replace("scenario.yaml", "live/app.db"), "")
    service = f"services: [{{name: live, path: live, own_files: [{own_file}]}}]"
    with pytest.raises(RefusedError, match=re.escape(cure)):
        rubric_of(written, f"{{protected: [{protected}]}}\n{service}")


def test_a_protected_file_need_not_be_there_yet(written):
    assert rubric_of(written, "{protected: [.env]}").protected == [".env"]


def test_the_manual_has_each_default_criterion_with_its_points():
    page = (Path(__file__).parents[2] / "docs/rubric.md").read_text()
    listed = re.findall(r"\| `([a-z-]+)` \| (\d+) \| (automatic|reviewer) \|", page)
    assert listed == [
        (each.id, str(each.points), "automatic" if each.automatic else "reviewer")
        for each in criteria_of(RubricSpec())
    ]
