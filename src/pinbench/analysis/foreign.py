"""Reading and analysing a results.jsonl that any tool may have written."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from pinbench.analysis.analyse import analyse
from pinbench.analysis.deviations import scripted_deviation
from pinbench.analysis.foreign_line import Line
from pinbench.analysis.model import Analysis, Deviation
from pinbench.analysis.record import Design, Run, differing_pins, grouped
from pinbench.errors import RefusedError, count, listing
from pinbench.spec.campaign import is_scripted
from pinbench.spec.json_text import check_spelling, parse_json
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import encoding_of

_LONGEST_LINE = 16 << 20
_MOST_PROBLEMS = 20
_ONE_A_LINE = "Write one JSON object on each line."
_NOT_TEXT = re.compile(r"[\0\udc80-\udcff]")
_OF_THE_ARM = re.compile(r"(arms?|harness|manual|control|rules|script|setup)(?![a-z])")


def analyse_file(path: Path, design: Design) -> Analysis:
    """A model that has no run of the baseline is a slice."""
    lines = read_runs(path)
    runs = list(lines.values())
    arms = sorted({run.arm for run in runs})
    if design.baseline not in arms:
        raise RefusedError(
            f"{path}: no line has the arm `{design.baseline}`, so there is no comparison. "
            f"Its arms are: {', '.join(arms[:20])}. Name the reference with --baseline."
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
    return analysis.model_copy(update={"deviations": list(_deviations(runs))})


def read_runs(path: Path) -> dict[int, Run]:
    """By line number. The file may be saved in any way that `read_text` takes."""
    runs, problems = {}, []
    try:
        for number, text in _lines(path):
            try:
                runs[number] = _run(text)
            except MistakeError as mistake:
                problems.append(f"{path}:{number}: {mistake}")
                if len(problems) > _MOST_PROBLEMS:
                    break
    except OSError as error:
        raise RefusedError(f"{path}: {error.strerror}. Name a results.jsonl file.") from None
    except UnicodeError:
        raise RefusedError(f"{path}: is broken UTF-16 text. Save the file as UTF-8.") from None
    _refuse(path, problems)
    if not runs:
        raise RefusedError(f"{path} holds no run. {_ONE_A_LINE}")
    return runs


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with (
        path.open("rb") as raw,
        io.TextIOWrapper(raw, encoding_of(raw.peek(2)), "surrogateescape") as file,
    ):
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


def _run(text: str) -> Run:
    if not isinstance(found := parse_json(text), dict):
        raise MistakeError(f"is not a JSON object. {_ONE_A_LINE}")
    check_spelling(found, Line.model_fields)
    try:
        return Line.model_validate(found).as_run()
    except ValidationError as error:
        raise MistakeError(_in_words(error)) from None


def _in_words(error: ValidationError) -> str:
    said: dict[str, str] = {}
    for each in error.errors(include_url=False):
        key = f"`{each['loc'][0]}`" if each["loc"] else ""
        if each["type"] == "missing":
            text = f"{key} lacks `{each['loc'][-1]}`" if each["loc"][1:] else f"{key} is missing"
        elif each["type"] == "value_error":
            text = f"in {key}, " * bool(key) + str(each["ctx"]["error"])
        else:
            value = each["input"]
            shown = "that" if isinstance(value, dict | list) else json.dumps(value)[:40]
            text = f"{key} {each['msg'].removeprefix('Input ').lower()}, not {shown}"
        said.setdefault(key, text)
    return "; ".join(said.values()) + "."


def _clashes(lines: Mapping[int, Run]) -> Iterator[str]:
    cells: dict[tuple[str, str, str, int], int] = {}
    ids: dict[str, int] = {}
    scenarios: dict[str, int] = {}
    spellings: dict[tuple[str, str], int] = {}
    for number, run in lines.items():
        for key in ("scenario", "arm", "model"):
            name = getattr(run, key)
            plain = unicodedata.normalize("NFKC", name).casefold().strip()
            if getattr(lines[first := spellings.setdefault((key, plain), number)], key) != name:
                yield f"line {number} spells its `{key}` almost as line {first} does. Use one."
        first = cells.setdefault((run.scenario, run.arm, run.model, run.repetition), number)
        if first != number:
            yield (
                f"line {number} repeats the scenario, arm, model and repetition of line {first}. "
                "Remove it, or give it its own `repetition`."
            )
        elif (first := ids.setdefault(run.id, number)) != number:
            yield f"line {number} has the same `run` as line {first}. Give each its own, or none."
        other = lines[first := scenarios.setdefault(run.scenario, number)]
        if (run.collection, run.category) != (other.collection, other.category):
            yield f"line {number} gives {run.scenario} another pool than line {first} does."


def _pin_problems(lines: Mapping[int, Run]) -> Iterator[str]:
    """The agent must match on a model, the arm's own pins in an arm, and the rest in a scenario."""
    pinned = [number for number, run in lines.items() if run.pins]
    places = grouped(pinned, lambda n: (lines[n].model,))
    scenarios = grouped(pinned, lambda n: (lines[n].model, lines[n].scenario))
    arms = grouped(pinned, lambda n: (lines[n].model, lines[n].scenario, lines[n].arm))
    for depth, groups in enumerate([places.values(), scenarios.values(), arms.values()]):
        for numbers in groups:
            for name in differing_pins([lines[number] for number in numbers]):
                if depth == (
                    0 if name.startswith("agent") else 2 if _OF_THE_ARM.match(name) else 1
                ):
                    one = lines[numbers[0]].pins.get(name)
                    other = next(n for n in numbers if lines[n].pins.get(name) != one)
                    yield (
                        f"the pin `{name}` differs between lines {numbers[0]} and {other}, so "
                        "their runs cannot be compared. Analyse them apart."
                    )


def _deviations(runs: Sequence[Run]) -> Iterator[Deviation]:
    if scripted := [run.id for run in runs if is_scripted(run.model)]:
        yield scripted_deviation(scripted)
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
