import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from pinbench.analysis.record import Design
from pinbench.analysis.results_file import ResultLine, analyse_file, read_runs
from pinbench.cli.main import app
from pinbench.errors import RefusedError


def line(arm="tool", **more):
    run = {"scenario": "s", "arm": arm, "model": "m", "repetition": 1, "passed": 1, "total": 2}
    return json.dumps(run | more)


def written(folder, *lines, start="", end="\n", encoding="utf-8"):
    path = folder / "results.jsonl"
    path.write_bytes((start + end.join(lines) + end).encode(encoding))
    return path


SINGLES = [
    line(arm, scenario=f"t{n}", passed=passed, total=10, cost_usd=1 + n)
    for n in range(6)
    for arm, passed in (("baseline", 5), ("tool", 7 + n % 2))
]


def test_the_command_prints_pooled_comparisons(tmp_path, monkeypatch):
    path = written(tmp_path, *SINGLES, "", start="\ufeff", end="\r\n")
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, ["analyze", path.name, "--json"])
    found = json.loads(done.stdout)["comparisons"][0]
    keys = ("model", "arm", "against", "metric", "difference", "verdict")
    assert [found[key] for key in keys] == ["m", "tool", "baseline", "M-Q1", 0.25, "better"]
    assert found["interval"] == pytest.approx([0.19252, 0.30748], abs=1e-5)


def test_scipy_is_not_imported_until_a_statistic_needs_it():
    program = "import sys, pinbench.report.results; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_options_choose_the_rules_the_primary_metric_and_margins(tmp_path):
    def ask(*options):
        return CliRunner().invoke(app, ["analyze", str(written(tmp_path, *SINGLES)), *options])

    assert "▲ better" in ask().output
    assert "= same" in ask("--rules", "v1").output
    chosen = ask("--primary", "M-K1", "--margin", "0.2", "--margin", "M-Q1=0.1", "--json")
    found = json.loads(chosen.output)["comparisons"]
    assert [(c["metric"], c["primary"], c["margin"]) for c in found] == [
        ("M-K1", True, 0.2),
        ("M-Q1", False, 0.1),
    ]
    for bad in ("--margin=5", "--margin=nan", "--primary=M-X", "--primary=M-E1", "--control=a=b"):
        assert isinstance(ask(bad).exception, RefusedError)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (line(passed=float("nan")), ":2: `passed` should be a finite number, not NaN"),
        (line(cost_usd=float("inf")), ":2: `cost_usd` should be a finite number"),
        (line(total=-1, passed=0), ":2: `total` should be greater than or equal to 0, not -1"),
        (line(passed=3), ":2: `passed` is 3, more than `total`, 2"),
        (line(passed=True), ":2: `passed` should be a valid number, not true"),
        (line(passed=-1), ":2: `passed` should be greater than or equal to 0"),
        ('{"arm": "tool"}', "`scenario` is missing"),
        (line()[:-1] + ', "passed": 2}', ":2: has the key `passed` twice"),
        (line(Cost_USD=1), ":2: has the key `Cost_USD`. Write it as `cost_usd`"),
        (line(repetition=1.5), ":2: `repetition` should be a valid integer"),
        (line()[:-9], ":2: is not JSON"),
        ("[1]", ":2: is not a JSON object"),
        pytest.param("[" * 100_000, ":2: is nested too deeply", id="nested"),
        (line("baseline"), "line 2 repeats the scenario, arm, model and repetition of line 1"),
        (line(category="C"), "line 2 has another collection or category than line 1"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(tmp_path, bad, said):
    with pytest.raises(RefusedError) as refusal:
        analyse_file(written(tmp_path, line("baseline"), bad), Design())
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "saved",
    [{"encoding": "utf-8-sig", "end": "\r\n"}, {"end": "\r"}, {"end": "\n\ufeff"}],
    ids=ascii,
)
def test_a_file_from_windows_or_a_data_frame_reads_like_a_clean_one(tmp_path, saved):
    clean = read_runs(written(tmp_path, *SINGLES))
    framed = (each.replace('"repetition": 1', '"repetition": 1.0') for each in SINGLES)
    assert read_runs(written(tmp_path, *framed, **saved)) == clean


def test_a_file_with_no_baseline_no_run_or_another_encoding_is_refused(tmp_path):
    for lines, encoding, said in [
        ([line()], "utf-8", "no line has the arm `baseline`, so there is no comparison"),
        ([], "utf-8", "holds no run"),
        ([line()], "utf-16", ":1: is not UTF-8 text. Save the file as UTF-8"),
        ([line()], "utf-16-le", ":1: is not UTF-8"),
        (["[", line(), "]"], "utf-8", ":1: spreads JSON over many lines"),
        (['{"arm": "é"}'], "latin-1", ":1: is not UTF-8"),
    ]:
        with pytest.raises(RefusedError, match=said):
            analyse_file(written(tmp_path, *lines, encoding=encoding), Design())


@pytest.mark.parametrize(
    ("other", "pin"),
    [
        ({"pins": {"seed": "2", "harness": "1", "agent": "1"}}, "seed"),
        ({"pins": {"seed": "2", "agent": "2"}, "scenario": "t"}, "agent"),
        ({"pins": {"seed": "1", "harness": "2", "agent": "1"}, "arm": "baseline"}, "harness"),
        ({"pins": {"seed": "1", "harness": "2", "agent": "1"}}, None),
    ],
)
def test_pins_that_must_match_are_refused_by_name(tmp_path, other, pin):
    first = line("baseline", pins={"seed": "1", "harness": "1", "agent": "1"})
    path = written(tmp_path, first, line(repetition=2, **other))
    if pin is None:
        assert analyse_file(path, Design()).comparisons[0].difference == 0
        return
    with pytest.raises(
        RefusedError, match=f"1 problem:\n  the pin `{pin}` differs between lines 1"
    ):
        analyse_file(path, Design())


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(key=st.sampled_from(sorted(ResultLine.model_fields)), value=anything)
def test_any_value_of_any_key_is_analysed_or_refused(tmp_path_factory, key, value):
    lines = [line("baseline", cost_usd=1, seconds=2), line(**{"cost_usd": 2, key: value})]
    try:
        found = analyse_file(written(tmp_path_factory.getbasetemp(), *lines), Design())
    except RefusedError as refusal:
        assert "results.jsonl" in str(refusal)  # noqa: PT017
    else:
        json.dumps(found.model_dump(mode="json"), allow_nan=False)


def table(folder, *more):
    """A made-up table as other tools write them: `setup` passes one more task of four."""
    rows = [
        f",t{task},{arm},{model},{n},{1 if model == 'b' else 5 + task},{int(task < passes)}"
        for model in "ab"
        for task in range(4)
        for arm, passes in (("none", 2), ("setup", 3))
        for n in range(2)
    ]
    head = "run_id,task_id,strategy,model,repeat_index,turns,task_passed"
    (path := folder / "runs.csv").write_text("\n".join([head, *rows, *more]))
    return path


@pytest.mark.parametrize(("which", "rate"), [("first", 0.5), ("last", 0.375), ("all", 5 / 12)])
def test_a_table_is_read_by_its_columns_and_says_what_it_does_not_show(tmp_path, which, rate):
    options = ["--baseline", "none", "--duplicates", which, "--json"]
    done = CliRunner().invoke(app, ["analyze", str(table(tmp_path, ",t0,none,a,1,9,0")), *options])
    found = json.loads(done.stdout)
    rates = [c for c in found["comparisons"] if c["metric"] == "M-Q1"]
    means = [c[side]["mean"] for c in rates for side in ("against_value", "value")]
    assert means == pytest.approx([rate, 0.75, 0.5, 0.75])
    for said in (
        "nor to equal it: any difference from -54.6 to +100.0 points",
        "given for 1 repetition, 1 of them with differing pass rates",
        "Not measured on b: turns, which is always 1.",
        "says nothing about money",
        "Not read: run_id, turns.",
    ):
        assert said in " ".join(found["headline"])


def test_a_cost_that_is_always_zero_is_not_a_cost(tmp_path):
    (path := tmp_path / "a.csv").write_text("task,arm,solved,cost_usd\na,baseline,True,0\na,b,0,0")
    found = analyse_file(path, Design())
    assert [c.difference for c in found.comparisons if c.difference is not None] == [-1]
    assert "says nothing about money" in found.headline[-1]


@pytest.mark.parametrize(
    ("more", "columns", "said"),
    [
        (",t0,none,a,1,9,0", {}, "line 34 repeats .* --duplicates"),
        (",t9,none,a,1,9,maybe", {}, "runs.csv:34: `passed` should be a valid number"),
        (",t9,none,a,1,9,", {}, "runs.csv:34: `passed` is missing"),
        (",t9,none", {}, "runs.csv:34: has 3 cells"),
        (',"t9', {}, "runs.csv:34: unexpected end of data"),
        ("", {"arm": "stratgy"}, "Did you mean `strategy`"),
        ("", {"run": "task_id"}, "Say so with --column scenario=NAME"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(tmp_path, more, columns, said):
    with pytest.raises(RefusedError, match=said):
        analyse_file(table(tmp_path, more), Design(baseline="none"), columns)
