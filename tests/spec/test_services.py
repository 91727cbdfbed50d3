import pytest

from pinbench.pinning.inputs import pin_inputs
from pinbench.running.leaks import leaks
from pinbench.spec import read_scenario
from support.written_files import SCENARIO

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
        ({"services": "{name: db, path: db}, {name: DB, path: db}"}, "another service"),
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
