import shutil

import pytest

from pinbench.errors import RefusedError
from pinbench.pinning.inputs import pin_inputs
from pinbench.running.leaks import leaks
from pinbench.spec import read_scenario
from pinbench.spec.checks import AstCheck, ContentCheck, DependenciesCheck, UnchangedCheck
from pinbench.spec.read_scenario import load_holdout
from support.written_files import SCENARIO


def check(keys):
    return f"checks: [{{name: c, steps: [1], {keys}}}]"


def region(keys):
    return check(f"kind: unchanged, regions: [{{{keys}}}]")


def test_each_kind_of_check_and_the_decisions_are_read(edited):
    edited.change(
        SCENARIO,
        "",
        """\
checks:
  - {name: noted, kind: Content, steps: [2], groups: [[whole day, 24], [changed]]}
  - {name: kept, kind: unchanged, steps: [1], regions: [{file: ./README.md, lines: [1, 1]}]}
  - {name: lean, kind: dependencies, steps: [1, 2]}
  - {name: pure, kind: ast, rules: [throw], under: src, steps: [1]}
decisions: [{id: D1}, {id: D3, revised_by: noted}]""",
    )
    spec = edited.load().scenarios["greet"].spec
    assert list(map(type, spec.checks)) == [
        ContentCheck,
        UnchangedCheck,
        DependenciesCheck,
        AstCheck,
    ]
    assert spec.checks[0].groups == [["whole day", "24"], ["changed"]]
    assert [(each.id, each.revised_by) for each in spec.decisions] == [
        ("D1", None),
        ("D3", "noted"),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (check("kind: contnet, groups: [[a]]"), "checks.kind: `contnet` is not a choice here. Did"),
        (check("groups: [[a]]"), "checks.kind: is required. Add it. The kinds are: content, "),
        (check("knid: ast"), "checks.kind: is required. Is `knid` meant to be it?"),
        (check("kind: [ast]"), "checks.kind: must be one of content, unchanged"),
        ("checks: [content]", "checks: must be a mapping with a `kind`"),
        (check("kind: dependencies, under: src"), "checks: unknown key `under`"),
        (check("kind: content"), "checks.groups: is required"),
        (check("kind: content, groups: [whole]"), "checks.groups: must be a list"),
        (check("kind: content, groups: [[]]"), "checks.groups: is empty"),
        (check("kind: content, groups: [[' ']]"), "a blank phrase would match any text"),
        (check("kind: content, groups: [[GREET], [x, brief]]"), "holds `GREET` and `brief`"),
        (check("kind: content, groups: [[ree]]"), "the prompt of step 1 holds `ree`"),
        (check("kind: content, groups: [[café. be]]"), "the prompt of step 1 holds"),
        (region("file: READ.md, lines: [1, 1]"), "of the seed. Did you mean `README.md`?"),
        (region("file: README.md, lines: [1, 2]"), "there is no line 2 in `README.md`"),
        (region("file: README.md, lines: [2, 1]"), "ends before it starts. Write [1, 2]."),
        (region("file: README.md, lines: [1]"), "must be the first line and the last"),
        (region("file: README.md, lines: [0, 1]"), "regions.lines: must be at least 1"),
        ("decisions: [{id: D1}, {id: D1}]", "decisions.id: `D1` is on line 13 already"),
        ("decisions: [{id: D1, revised_by: c}]", "`c` is not a check of kind `content`. Add one"),
        (
            "decisions: [{id: D1, revised_by: c}]\n" + check("kind: dependencies"),
            "`c` is not a check of kind `content`",
        ),
    ],
)
def test_a_faulty_check_is_refused_once_with_its_place(edited, line, expected):
    problem = edited.change(SCENARIO, "", line).problem()
    assert problem.startswith(f"{SCENARIO}:13: ")
    assert expected in problem


def test_the_prompt_of_a_step_that_is_not_checked_may_hold_the_words(edited):
    edited.change(SCENARIO, "", check("kind: content, groups: [[take leave]]"))
    assert edited.load().scenarios["greet"].spec.checks[0].groups == [["take leave"]]


@pytest.mark.parametrize(("content", "expected"), [(b"\n \n", "are blank"), (b"\0\n", "not text")])
def test_a_region_with_no_text_is_refused(edited, content, expected):
    edited.write("scenarios/greet/seed/README.md", content)
    assert (
        expected in edited.change(SCENARIO, "", region("file: README.md, lines: [1, 2]")).problem()
    )


def test_junit_needs_a_command(edited):
    assert "the `junit` runner needs it" in edited.change(SCENARIO, "node-test", "junit").problem()


def test_pytest_needs_a_test_file_and_no_command(written):
    assert "test_*.py or *_test.py" in written.change(SCENARIO, "node-test", "pytest").problem()
    written.write("scenarios/greet/oracle/bye/test_bye.py", "")
    assert written.load().scenarios["greet"].spec.suites[1].runner == "pytest"
    assert "Remove it" in written.change(SCENARIO, "pytest", "pytest, run: [x]").problem()


def test_wrong_solutions_are_read_by_name(written):
    written.write("scenarios/greet/wrong/silent/hello.txt", "")
    written.write("scenarios/greet/wrong/silent/node_modules/x.js", "")
    written.write("scenarios/greet/wrong/README.md", "Why each is wrong.")
    wrong = written.load().scenarios["greet"].wrong
    assert {name: list(folder.entries) for name, folder in wrong.items()} == {
        "silent": ["hello.txt"]
    }


def test_a_wrong_solution_is_a_named_folder_with_files(written):
    written.write("scenarios/greet/wrong/hello.txt", "").write("scenarios/greet/wrong/a b/x", "")
    (written.root / "scenarios/greet/wrong/none").mkdir()
    assert [problem.split(". ")[0] for problem in written.problems()] == [
        "scenarios/greet/wrong/a b: is not a name",
        "scenarios/greet/wrong/hello.txt: is not a folder",
        "scenarios/greet/wrong/none: is empty",
    ]


def test_a_hold_out_is_read_by_public_suite(written):
    written.write("private/greet/bye/more.test.js", "").write("private/greet/KEY.md", "")
    scenario, private = written.load().scenarios["greet"], written.root / "private"
    found = load_holdout(private, scenario)
    assert {name: list(each.entries) for name, each in found.items()} == {"bye": ["more.test.js"]}
    shutil.rmtree(private / "greet")
    assert load_holdout(private, scenario) == {}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("private/greet/by/a.test.js", "by: is named after no public suite. Did you mean `bye`?"),
        ("private/greet/bye/a.js", "bye: has no test"),
        ("private/greet/hello/other", "hello/verify does not exist"),
        ("private/Greet/bye/a.test.js", "is spelled `Greet` on the disk"),
        ("private", "is not a folder that can be read"),
    ],
)
def test_a_faulty_hold_out_is_refused(written, path, expected):
    scenario = written.write(path, "").load().scenarios["greet"]
    with pytest.raises(RefusedError) as refusal:
        load_holdout(written.root / "private", scenario)
    assert expected in str(refusal.value)


STEP = "  - prompt: prompts/hello.md\n"
PICTURE, ROWS = "scenarios/greet/pictures/a.png", "scenarios/greet/db/rows.txt"


def given(written, attachments="pictures/a.png", services="{name: db, path: db}"):
    written.write(PICTURE, b"\x89PNG\r\n\0").write(ROWS, "one\n")
    written.change(SCENARIO, STEP, f"{STEP}    attachments: [{attachments}]\n")
    return written.change(SCENARIO, "", f"services: [{services}]")


def seen(written):
    return pin_inputs(written.load(), {}).scenarios["greet"].seen


def test_a_scenario_without_them_is_pinned_by_its_seed_and_prompts_alone(written):
    assert set(seen(written)) == {"seed", "prompt 1", "prompt 2"}


def test_an_attachment_is_kept_byte_for_byte(written):
    scenario = given(written).load().scenarios["greet"]
    assert scenario.attachments == {"pictures/a.png": b"\x89PNG\r\n\0"}


def test_all_that_the_agent_gets_of_them_is_pinned(written):
    pins = [seen(given(written))]
    pins.append(seen(written.write(PICTURE, "other")))
    pins.append(seen(written.write(ROWS, "two\n")))
    pins.append(seen(written.change(SCENARIO, "path: db", "path: db, run: [a], ready: [b]")))
    written.change(SCENARIO, "    attachments: [pictures/a.png]\n", "")
    written.change(SCENARIO, "bye.md\n", "bye.md\n    attachments: [pictures/a.png]\n")
    pins.append(seen(written))
    assert len({str(each) for each in pins}) == 5


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ({"attachments": "pictures/b.png"}, "pictures/b.png does not exist"),
        ({"attachments": "pictures"}, "is not a file"),
        ({"attachments": "pictures/a.png, pictures/a.png"}, "another attachment named a.png"),
        ({"attachments": "reference/1/hello.txt"}, "overlaps reference"),
        ({"services": "{name: db, path: oracle}"}, "overlaps oracle/hello"),
        ({"services": "{name: db, path: db}, {name: DB, path: db}"}, "`DB` is on line"),
        ({"services": "{name: db, path: db, run: [serve]}"}, "needs `ready`"),
        ({"services": "{name: db, path: db, ready: [ping]}"}, "nothing to wait for"),
        ({"services": "{name: db, path: db, run: [sh, /srv/db/go], ready: [a]}"}, "does not exist"),
    ],
)
def test_a_mistake_is_named_with_its_line(written, named, said):
    problem = given(written, **named).problem()
    assert problem.startswith(f"{SCENARIO}:")
    assert said in problem


def test_a_huge_attachment_is_refused(written, monkeypatch):
    monkeypatch.setattr(read_scenario, "MAX_ATTACHMENT_BYTES", 4)
    assert "is larger than" in given(written).problem()


@pytest.mark.parametrize("path", [PICTURE, ROWS])
def test_the_leak_scan_reads_them(written, path):
    name = "a farewell always mentions the weather"
    given(written).write("scenarios/greet/oracle/bye/bye.test.js", f'test("{name}", () => {{}});\n')
    (leak,) = leaks(written.write(path, name).load())
    assert leak.startswith(f"{path}:1: holds")
