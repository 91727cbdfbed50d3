"""Reading and analysing a file of results, as JSON lines or CSV, that any tool may have written."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from pinbench.analysis.analyse import analyse
from pinbench.analysis.deviations import scripted_runs
from pinbench.analysis.error_rate import statement
from pinbench.analysis.headline import pass_rate_sentences
from pinbench.analysis.metrics import share_kept
from pinbench.analysis.model import Analysis, Deviation
from pinbench.analysis.record import Design, RunValues, differing_pins, grouped
from pinbench.errors import RefusedError, count, listing, some
from pinbench.spec.problems import MistakeError, shown, suggest
from pinbench.spec.text import check_spelling, parse_json
from pinbench.store.records import digest


def _whole(value: object) -> object:
    """Turn 3.0 into 3, since data frames and spreadsheets write integers that way."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Name = Annotated[str, Field(min_length=1, max_length=512)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
Number = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_whole)]


class _Loose(BaseModel):
    """A model that ignores unknown keys but is strict on types: "3" and true are not numbers."""

    model_config = ConfigDict(extra="ignore", strict=True, allow_inf_nan=False)


class _Tests(_Loose):
    passed: Amount
    total: Amount
    """The number of tests, or 0 for a run that was not graded."""
    failed: list[str] | Number | None = None

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        if self.passed > self.total:
            raise ValueError(f"`passed` is {self.passed:g}, more than `total`, {self.total:g}")
        return self


class _Cost(_Loose):
    cost_usd: Amount | None = None
    cost_is_bound: bool | None = None
    cost_is_unknown: bool | None = None
    cost_at_least_usd: Amount | None = None


class ResultLine(_Tests, _Cost):
    """One run in any tool's results.jsonl. The optional keys are those of pinbench's own rows."""

    scenario: Name
    arm: Name
    model: Name
    repetition: Number
    run: Name | Number | None = None
    collection: Name | None = None
    category: Name | None = None
    outcome: str | None = None
    loss: str | None = None
    final_tree: str | None = None
    holdout: dict[str, _Tests] | None = None
    suites: dict[str, _Tests] | None = None
    violations: Amount | None = None
    rules_checked: str | None = None
    regressions: Amount | list[str] | None = None
    decisions: dict[str, str] | None = None
    tokens: Amount | dict[str, Amount] | None = None
    tokens_are_partial: bool | None = None
    seconds: Amount | None = None
    setup: _Cost | None = None
    steps: Number | list[Any] | None = None
    paths: list[str] | None = None
    interface: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = None
    agent: JsonValue = None
    pins: dict[str, JsonValue] | None = None

    def as_run(self) -> RunValues:
        loss = self.loss or ("no reason given" if self.outcome == "loss" else None)
        reached = not loss or bool(self.final_tree)
        partly = self.rules_checked in ("some steps", "some files")
        stopped = partly if self.rules_checked else not reached
        setup, steps = self.setup or _Cost(), 1 if self.steps is None else self.steps
        values = self._values() | {"setup_cost": setup.cost_usd}
        costs = {"cost": self, "setup_cost": setup}
        unknown = {name for name, cost in costs.items() if cost.cost_is_unknown}
        bounds = {
            name: min(cost.cost_at_least_usd or 0, cost.cost_usd or 0)
            for name, cost in costs.items()
            if cost.cost_is_bound or cost.cost_is_unknown
        }
        if self.tokens_are_partial:
            unknown.add("tokens")
            bounds["tokens"] = values["tokens"] or 0
        pins = (self.pins or {}) | ({} if self.agent is None else {"agent": self.agent})
        return RunValues(
            id=str(self.run or f"{self.scenario}/{self.arm}/{self.model}/{self.repetition}"),
            scenario=self.scenario,
            arm=self.arm,
            model=self.model,
            repetition=self.repetition,
            total=round(self.total),
            values={name: value for name, value in values.items() if value is not None},
            at_least=bounds,
            unknown=frozenset(unknown),
            incomparable=frozenset(["violations"] if stopped else []),
            collection=self.collection,
            category=self.category
            and (self.category.upper() if len(self.category) == 1 else self.category),
            loss=loss,
            reached_final=reached,
            steps=steps if isinstance(steps, int) else len(steps),
            failed=self._failed(),
            paths=None if self.paths is None else frozenset(self.paths),
            interface=None
            if self.interface is None
            else frozenset((f, s) for f, s in self.interface),
            pins={k: v if isinstance(v, str) else digest(v) for k, v in pins.items()},
        )

    def _values(self) -> dict[str, float | None]:
        held = (self.holdout or {}).values()
        held_total = sum(each.total for each in held)
        tokens, broken = self.tokens, self.regressions
        return {
            "hidden_pass_rate": self.passed / self.total if self.total else None,
            "holdout_pass_rate": sum(e.passed for e in held) / held_total if held_total else None,
            "violations": None if self.rules_checked == "no rules" else self.violations,
            "decision_consistency": share_kept((self.decisions or {}).values()),
            "regressions": float(len(broken)) if isinstance(broken, list) else broken,
            "cost": self.cost_usd,
            "tokens": tokens.get("total", sum(tokens.values()))
            if isinstance(tokens, dict)
            else tokens,
            "wall_time": self.seconds,
        }

    def _failed(self) -> frozenset[str] | None:
        lists = {name: each.failed for name, each in (self.suites or {"": self}).items()}
        named = {name: tests for name, tests in lists.items() if isinstance(tests, list)}
        failed = frozenset(f"{name}/{test}" for name, tests in named.items() for test in tests)
        return failed if len(failed) == self.total - self.passed and named else None


_LONGEST_LINE = 16 << 20
_MOST_PROBLEMS = 20
_ONE_A_LINE = "Write one JSON object on each line."
_NOT_TEXT = re.compile(r"[\0\udc80-\udcff]")
_OF_THE_ARM = re.compile(r"(arms?|harness|manual|control|rules|script|setup)(?![a-z])")


Row = dict[str, Any]
Duplicates = Literal["refuse", "first", "last", "all"]
"""Which lines count, of several with one scenario, arm, model and repetition."""

_TEXTS = ("scenario", "arm", "model", "run", "collection", "category", "outcome", "loss", "agent")
_MEASURES = ("cost_usd", "tokens", "seconds", "steps")
_NUMBERS = ("repetition", "passed", "total", "violations", "regressions", *_MEASURES)
_FLAGS = ("cost_is_bound", "cost_is_unknown", "tokens_are_partial")
_USUAL_NAMES = {
    "scenario": r"(task|instance|problem|scenario)(_id|_name)?",
    "arm": r"arm|condition|strategy|treatment|variant",
    "repetition": r"(rep|repeat|repetition|replicate|trial)(_id|_index|_number)?",
    "passed": r"(is_|task_)?(passed|resolved|solved|success)",
}


def analyse_file(
    path: Path,
    design: Design,
    columns: Mapping[str, str] | None = None,
    duplicates: Duplicates = "refuse",
) -> Analysis:
    """Read, check and analyse a file of results. A model with no baseline run gets no verdict.

    `columns` names the column of a CSV file that holds each key.
    """
    notes: list[str] = []
    if is_table := path.suffix.lower() == ".csv":
        lines = _runs_of(path, _Table(path, columns or {}, notes).rows())
    elif columns:
        raise RefusedError(f"--column is for a .csv file, and {path} is read as JSON lines.")
    else:
        lines = read_runs(path)
    lines = _without_duplicates(lines, duplicates, notes)
    runs = list(lines.values())
    arms = sorted({run.arm for run in runs})
    if design.baseline not in arms:
        raise RefusedError(
            f"{path}: no line has the arm `{design.baseline}`, so there is no comparison. "
            f"Its arms are: {', '.join(arms[:20])}. Name the baseline with --baseline."
        )
    if unknown := sorted({*design.controls, *design.controls.values()} - set(arms)):
        raise RefusedError(f"--control names {unknown[0]}, which is not an arm of {path}.")
    _refuse(path, [*_clashes(lines), *_pin_problems(lines)])
    slices = {run.model for run in runs} - {r.model for r in runs if r.arm == design.baseline}
    again = f"{design.baseline}-again"
    design = replace(
        design, slice_models=frozenset(slices), second_baseline=again if again in arms else None
    )
    analysis = analyse(runs, design)
    rates = pass_rate_sentences(analysis.comparisons) if is_table else ()
    headline = [*analysis.headline, *rates, *notes]
    rate = statement(["primary comparisons"], design.looks.number) if design.rules == "v2" else None
    found = {"headline": headline, "error_rate": rate, "deviations": list(_deviations(runs))}
    return analysis.model_copy(update=found)


def read_runs(path: Path) -> dict[int, RunValues]:
    """Read a results.jsonl in UTF-8, and return its runs by line number."""
    return _runs_of(path, _lines(path))


def _runs_of(path: Path, lines: Iterable[tuple[int, str | Row]]) -> dict[int, RunValues]:
    runs, problems = {}, []
    try:
        for number, line in lines:
            try:
                runs[number] = _run(line)
            except MistakeError as mistake:
                problems.append(f"{path}:{number}: {mistake}")
                if len(problems) > _MOST_PROBLEMS:
                    break
    except OSError as error:
        raise RefusedError(f"{path}: {error.strerror}. Name a results.jsonl file.") from None
    _refuse(path, problems)
    if not runs:
        raise RefusedError(f"{path} holds no run. {_ONE_A_LINE}")
    return runs


class _Table:
    """Reads a CSV file with one run in each row. `notes` gains what the reader should know."""

    def __init__(self, path: Path, given: Mapping[str, str], notes: list[str]) -> None:
        self._path, self._given, self._notes = path, given, notes

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yield each row as the keys of a JSON line, with its line number."""
        head, cells = self._read()
        columns = self._columns(head)
        if renamed := [f"{name} as `{key}`" for key, name in columns.items() if name != key]:
            self._notes.append(f"Read: {', '.join(renamed)}.")
        if unread := [name for name in head if name and name not in columns.values()]:
            self._notes.append(f"Not read: {some(unread, 30)}.")
        measures = [columns[key] for key in _MEASURES if key in columns]
        self._drop_constants(cells.values(), [*measures, *unread], columns.get("model"))
        rows: dict[int, Row] = {}
        seen: Counter[tuple[object, ...]] = Counter()
        for number, own in cells.items():
            row = {key: _value(key, own[name]) for key, name in columns.items() if own[name]}
            seen[place := tuple(map(row.get, ("scenario", "arm", "model")))] += 1
            usual = {"model": "unnamed", "total": 1, "repetition": seen[place]}
            rows[number] = {key: usual[key] for key in usual.keys() - columns.keys()} | row
        if not any("cost_usd" in row for row in rows.values()):
            self._notes.append("The file gives no `cost_usd`, so it says nothing about money.")
        yield from rows.items()

    def _read(self) -> tuple[list[str], dict[int, dict[str, str]]]:
        path, cells, problems = self._path, {}, []
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, strict=True)
            try:
                head = [name.strip() for name in next(reader, [])]
                for row in filter(any, reader):
                    cells[reader.line_num] = dict(zip(head, map(str.strip, row), strict=False))
                    if len(row) != len(head):
                        has = f"has {count(len(row), 'cell')}, and the first line {len(head)}"
                        problems.append(f"{path}:{reader.line_num}: {has}. Make them agree.")
            except UnicodeDecodeError:
                raise RefusedError(f"{path} is not UTF-8 text. Save the file as UTF-8.") from None
            except csv.Error as error:
                raise RefusedError(f"{path}:{reader.line_num}: {error}. Save it as CSV.") from None
        if not cells:
            raise RefusedError(
                f"{path} holds no run. Write column names, then a line for each run."
            )
        _refuse(path, problems)
        return head, cells

    def _columns(self, head: Sequence[str]) -> dict[str, str]:
        """Return the column of each key: the one given, or of its name, or of a usual name."""
        keys, problems = (*_TEXTS, *_NUMBERS, *_FLAGS), []
        for key, name in self._given.items():
            if key not in keys:
                problems.append(f"--column: {shown(key)} is not a key. {suggest(key, keys)}")
            elif name not in head:
                problems.append(f"--column: there is no {shown(name)}. {suggest(name, head)}")
        free = [name for name in head if name not in self._given.values()]
        found = {name.lower(): name for name in free if name.lower() in keys} | dict(self._given)
        for key in (key for key in _USUAL_NAMES if key not in found):
            names = [name for name in free if re.fullmatch(_USUAL_NAMES[key], name.lower())]
            if len(names) == 1:
                found[key] = names[0]
            elif names or key != "repetition":
                problems.append(
                    f"which column is `{key}`? Say so with --column {key}=NAME. "
                    f"The choices are: {some(names or free, 30)}."
                )
        twice = (name for name in found.values() if head.count(name) > 1)
        problems += [f"two columns are called {shown(name)}. Rename one." for name in twice]
        _refuse(self._path, problems)
        return found

    def _drop_constants(self, cells: Iterable[Row], names: Sequence[str], by: str | None) -> None:
        """Blank a number that never varies on a model, such as a cost of always 0."""
        for model, rows in grouped(cells, lambda row: row.get(by or "")).items():
            for name in names:
                values = {row[name] for row in rows} - {""}
                if rows[1:] and len(values) == 1 and re.fullmatch(r"[\d.]+", value := values.pop()):
                    where = f" on {model}" if model else ""
                    self._notes.append(f"Not measured{where}: {name}, which is always {value}.")
                    for row in rows:
                        row[name] = ""


def _value(key: str, cell: str) -> object:
    """Return a cell as a JSON line would have it. One of the wrong kind stays text."""
    is_true = {"true": True, "1": True, "false": False, "0": False}.get(cell.lower())
    if key in _FLAGS and is_true is not None:
        return is_true
    if key in _NUMBERS:
        with suppress(ValueError):
            return float(is_true if key == "passed" and is_true is not None else cell)
    return cell


def _without_duplicates(
    lines: dict[int, RunValues], choice: Duplicates, notes: list[str]
) -> dict[int, RunValues]:
    """Keep the chosen lines of each scenario, arm, model and repetition."""
    cells = grouped(lines, lambda n: _cell(lines[n]))
    repeated = [numbers for numbers in cells.values() if numbers[1:]]
    if choice == "refuse" or not repeated:
        return lines
    differ = sum(
        len({lines[n].values.get("hidden_pass_rate") for n in numbers}) > 1 for numbers in repeated
    )
    notes.append(
        f"More than one line is given for {count(len(repeated), 'repetition')}, "
        f"{differ or 'none'} of them with differing pass rates. "
        + ("All lines count." if choice == "all" else f"The {choice} line of each counts.")
    )
    if choice != "all":
        kept = sorted(numbers[0 if choice == "first" else -1] for numbers in cells.values())
        return {number: lines[number] for number in kept}
    later = (number for numbers in repeated for number in numbers[1:])
    further = enumerate(later, max(run.repetition for run in lines.values()) + 1)
    return lines | {
        n: replace(lines[n], repetition=repetition, id=f"{lines[n].id} (line {n})")
        for repetition, n in further
    }


def _cell(run: RunValues) -> tuple[str, str, str, int]:
    return run.scenario, run.arm, run.model, run.repetition


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise RefusedError(f"{path}:{number}: is longer than 16 MB. {_ONE_A_LINE}")
            if _NOT_TEXT.search(line):
                raise RefusedError(f"{path}:{number}: is not UTF-8 text. Save the file as UTF-8.")
            # Files that were joined have a byte-order mark at the start of each.
            text = line.removeprefix("\ufeff").strip()
            if number == 1 and text in ("[", "{"):
                raise RefusedError(f"{path}:1: spreads JSON over many lines. {_ONE_A_LINE}")
            if text:
                yield number, text


def _run(line: str | Row) -> RunValues:
    if not isinstance(found := parse_json(line) if isinstance(line, str) else line, dict):
        raise MistakeError(f"is not a JSON object. {_ONE_A_LINE}")
    check_spelling(found, ResultLine.model_fields)
    try:
        return ResultLine.model_validate(found).as_run()
    except ValidationError as error:
        raise MistakeError(_in_words(error)) from None


def _in_words(error: ValidationError) -> str:
    said: dict[str, str] = {}
    for each in error.errors(include_url=False):
        key = f"`{each['loc'][0]}`" if each["loc"] else ""
        if each["type"] == "missing":
            text = f"{key} lacks `{each['loc'][-1]}`" if each["loc"][1:] else f"{key} is missing"
        elif each["type"] == "value_error":
            text = f"in {key}, {each['ctx']['error']}" if key else str(each["ctx"]["error"])
        else:
            value = each["input"]
            shown = "that" if isinstance(value, dict | list) else json.dumps(value)[:40]
            text = f"{key} {each['msg'].removeprefix('Input ').lower()}, not {shown}"
        said.setdefault(key, text)
    return "; ".join(said.values()) + "."


def _clashes(lines: Mapping[int, RunValues]) -> Iterator[str]:
    cells: dict[tuple[str, str, str, int], int] = {}
    ids: dict[str, int] = {}
    scenarios: dict[str, int] = {}
    spellings: dict[tuple[str, str], int] = {}
    for number, run in lines.items():
        for key in ("scenario", "arm", "model"):
            name = getattr(run, key)
            plain = unicodedata.normalize("NFKC", name).casefold().strip()
            if getattr(lines[first := spellings.setdefault((key, plain), number)], key) != name:
                yield f"line {number} spells its `{key}` unlike line {first}. Use one spelling."
        first = cells.setdefault(_cell(run), number)
        if first != number:
            yield (
                f"line {number} repeats the scenario, arm, model and repetition of line {first}. "
                "Give it its own `repetition`, or choose with --duplicates first, last or all."
            )
        elif (first := ids.setdefault(run.id, number)) != number:
            yield f"line {number} has the same `run` as line {first}. Give each its own, or none."
        other = lines[first := scenarios.setdefault(run.scenario, number)]
        if (run.collection, run.category) != (other.collection, other.category):
            yield f"line {number} has another collection or category than line {first}."


def _pin_problems(lines: Mapping[int, RunValues]) -> Iterator[str]:
    """Yield a message for each pin that differs between runs that must share it.

    The agent must match on a model, an arm's own pins within the arm, and the rest in a scenario.
    """
    pinned = [number for number, run in lines.items() if run.pins]
    for depth in (1, 2, 3):
        places = {n: (lines[n].model, lines[n].scenario, lines[n].arm)[:depth] for n in pinned}
        for numbers in grouped(pinned, places.__getitem__).values():
            for name in differing_pins([lines[number] for number in numbers]):
                shared_at = 1 if name.startswith("agent") else 3 if _OF_THE_ARM.match(name) else 2
                if depth == shared_at:
                    one = lines[numbers[0]].pins.get(name)
                    other = next(n for n in numbers if lines[n].pins.get(name) != one)
                    yield (
                        f"the pin `{name}` differs between lines {numbers[0]} and {other}, so "
                        "their runs cannot be compared. Analyse them in separate files."
                    )


def _deviations(runs: Sequence[RunValues]) -> Iterator[Deviation]:
    yield from scripted_runs({run.id: run.model for run in runs})
    for (_, scenario), own in grouped(runs, lambda run: (run.model, run.scenario)).items():
        if len(totals := {run.total for run in own}) > 1:
            text = f"The runs of {scenario} count from {min(totals)} to {max(totals)} tests."
            yield Deviation(kind="oracle-changed", text=text, runs=[run.id for run in own])


def _refuse(path: Path, problems: Sequence[str]) -> None:
    if problems:
        many = len(problems) > _MOST_PROBLEMS
        found = f"over {_MOST_PROBLEMS} problems" if many else count(len(problems), "problem")
        closing = "Nothing was analysed."
        raise RefusedError(listing(f"{path} has {found}:", problems[:_MOST_PROBLEMS], closing))
