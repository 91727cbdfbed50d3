"""Aider's polyglot benchmark: Exercism exercises in six languages, from the user's checkout."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import resources
from itertools import zip_longest
from pathlib import Path

from pinbench import places
from pinbench.drafts.draft import Collection, Draft, File, imported_spec, scenario_name
from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.kits import Kits
from pinbench.pinning.resolve import bundled_kits
from pinbench.pinning.tools import sandbox_platform, toolchain_request
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS
from pinbench.store.records import digest
from pinbench.suites.polyglot.languages import (
    LANGUAGES,
    Exercise,
    Plan,
    UnusableError,
    read_exercise,
)

_SUITE = "polyglot"
_NOTICE = (
    "The exercises are Exercism's, as chosen for Aider's polyglot benchmark, and models have seen "
    "them in training. The agent can read and run the tests here, so these scores cannot be set "
    "beside those of Aider's leaderboard."
)

_REFACTORING = "it asks for a refactoring, and its tests pass before any work is done"
CANNOT_TELL_APART = {
    "go/counter": "it asks the student to write the tests, so there are none to grade with",
    "go/ledger": _REFACTORING,
    "go/markdown": _REFACTORING,
    "java/ledger": _REFACTORING,
    "java/tree-building": _REFACTORING,
    "javascript/ledger": _REFACTORING,
}
"""Exercises whose tests cannot tell a solution from none. benchmarks/polyglot.py finds them."""

_OTHER_NAMES = {"c++": "cpp", "js": "javascript", "py": "python", "golang": "go"}
_BUILT = {"rust": ["target", "Cargo.lock"], "cpp": ["build"], "java": ["build"]}
_SECONDS = 180
_SECONDS_A_TEST = 60


def load_polyglot(
    folder: Path, *, languages: Sequence[str] = (), limit: int | None = None
) -> Collection:
    """Load exercises from each language in turn, so that a higher `limit` only adds tasks."""
    drafts, skipped = list[Draft](), dict[str, str]()
    obstacle = cache(_obstacle)
    for language, place in _in_turns(folder, languages):
        if len(drafts) == limit:
            break
        task = f"{language}/{place.name}"
        try:
            if task in CANNOT_TELL_APART:
                raise UnusableError(CANNOT_TELL_APART[task])
            drafts.append(draft_of(language, place, obstacle))
        except UnusableError as error:
            skipped[task] = str(error)
    return Collection(drafts, dict(sorted(skipped.items())), notice=_NOTICE)


def _in_turns(folder: Path, languages: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yield exercises from each language in turn, ordered by the hash of their names."""
    asked = {_OTHER_NAMES.get(name, name) for name in (n.strip().lower() for n in languages)}
    if unknown := sorted(asked - LANGUAGES.keys()):
        raise RefusedError(
            f"The polyglot suite has no language {unknown[0]!r}. It has {', '.join(LANGUAGES)}."
        )
    tracks = []
    for language in (name for name in LANGUAGES if name in (asked or LANGUAGES)):
        found = (folder / language / "exercises/practice").glob("[!.]*/")
        ordered = sorted(found, key=lambda place: digest([language, place.name]))
        tracks.append([(language, place) for place in ordered])
        if asked and not ordered:
            raise RefusedError(f"{folder} has no exercise in {language}/exercises/practice/.")
    if not any(tracks):
        raise RefusedError(
            f"{folder} has no LANGUAGE/exercises/practice/. Give the top folder of a clone of "
            "https://github.com/Aider-AI/polyglot-benchmark."
        )
    return (each for turn in zip_longest(*tracks) for each in turn if each)


def draft_of(language: str, place: Path, obstacle: Callable[[str], str | None]) -> Draft:
    """Draft an exercise's scenario. `obstacle` says why a kit, given as JSON, cannot be had."""
    exercise = read_exercise(place)
    plan = LANGUAGES[language](exercise)
    if cause := obstacle(plan.kit.model_dump_json()):
        raise UnusableError(f"its toolchain cannot be had: {cause}")
    editable = [path for path in exercise.solutions if path != "Cargo.toml"]
    given = {path: file for path, file in plan.seed.items() if path not in editable}
    if language == "python":
        oracle, suite = given, {"runner": "pytest", "test_seconds": _SECONDS_A_TEST}
    else:
        oracle, suite = _graded_by_program(language, exercise, plan, given)
    spec = imported_spec(
        _SUITE,
        f"{exercise.name} ({language})",
        dependencies=plan.kit,
        exclude=[*DEFAULT_EXCLUSIONS, *_BUILT.get(language, [])],
        suites=[{"name": "tests", "path": "oracle", "after": [1], **suite}],
    )
    parts = {"seed": plan.seed, "oracle": oracle, "reference/1": plan.reference}
    files = {f"{part}/{path}": file for part in parts for path, file in parts[part].items()}
    files["prompt.md"] = File(_prompt(exercise, editable, plan.command).encode())
    files["NOTICE.md"] = File(_credit(language, exercise).encode())
    return Draft(scenario_name(f"{language}/{exercise.name}"), spec, files)


def _graded_by_program(
    language: str, exercise: Exercise, plan: Plan, given: dict[str, File]
) -> tuple[dict[str, File], dict[str, object]]:
    package = resources.files("pinbench.suites.polyglot.grading")
    oracle = {f"project/{path}": file for path, file in given.items()}
    oracle |= {f"prepare/{path}": file for path, file in plan.prepare.items()}
    for module in ("__init__.py", "common.py", f"{language}.py"):
        oracle[f"grading/{module}"] = File((package / module).read_bytes())
    facts = {"name": exercise.name, "sources": plan.sources}
    oracle["exercise.json"] = File(json.dumps(facts).encode())
    # Not from /workspace, where a file of the agent's could stand in for a module.
    run = ["env", "-C", "/opt/oracle", "python", "-EsB", "-m", f"grading.{language}"]
    prepare = {"prepare": ["sh", "/opt/oracle/prepare/run.sh"]} if plan.prepare else {}
    return oracle, {"runner": "junit", "run": run, "test_seconds": _SECONDS, **prepare}


def _prompt(exercise: Exercise, editable: Sequence[str], command: str) -> str:
    return (
        f"{exercise.instructions}\n\n---\n\n"
        f"Write your solution in {', '.join(editable)}. Keep the names that the tests use, and "
        "install nothing.\n\n"
        f"`{command}` runs the tests. All of them must pass, including any that are described as "
        "optional or as a bonus. The tests and every other file that you were given are put back "
        "before grading.\n"
    )


def _credit(language: str, exercise: Exercise) -> str:
    authors = f", by {', '.join(exercise.authors)}" if exercise.authors else ""
    return (
        f"The exercise {exercise.name}{authors}, is from https://github.com/exercism/{language} "
        "(MIT licence, copyright Exercism), as chosen for Aider's polyglot benchmark.\n"
    )


def _obstacle(request: str) -> str | None:
    """Return why a kit cannot be resolved, or None if it can.

    A success is remembered, so that a later outage cannot take tasks out of a campaign.
    """
    kits = Kits(places.cache(), sandbox_platform())
    resolved = kits.cache / "polyglot" / digest([kits.platform, request])
    if not resolved.exists():
        kits = kits.with_toolchain(kits.resolve(toolchain_request({}), known=bundled_kits()))
        try:
            kits.resolve(KitRequest.model_validate_json(request))
        except PinbenchError as error:
            return " ".join(str(error).split())[:400]
        resolved.parent.mkdir(parents=True, exist_ok=True)
        resolved.touch()
    return None
