"""The standard suites of `pinbench run`, and the flags that each one reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from pinbench.drafts.draft import Collection, Draft, files_of, imported_spec
from pinbench.errors import RefusedError
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.spec.folder import read_folder
from pinbench.spec.problems import shown, suggest
from pinbench.spec.scenario import SuiteSpec
from pinbench.suites.local import MANIFEST, load_local
from pinbench.suites.polyglot.suite import load_polyglot
from pinbench.suites.swebench import load_swebench

DEFAULT = "core"

_CORE_TITLES = {
    "durations": "Write a parser from its rules",
    "stale-cache": "Find the faults behind a vague report",
    "named-options": "Change a signature and every caller",
    "split-bill": "Meet a contract without editing it",
    "csv-reader": "Handle the edges of a format",
    "retry": "Write asynchronous control flow",
}
_SMOKE = Path(__file__).with_name("smoke") / MANIFEST
_SMOKE_NOTICE = "The smoke suite is a wiring check, not a quality score. Do not rank models on it."


@dataclass(frozen=True)
class Source:
    """The flags that say where a suite's tasks come from. Each field is the flag of that name."""

    suite_dir: Path | None = None
    manifest: Path | None = None
    polyglot_dir: Path | None = None
    languages: Sequence[str] = ()
    dataset_dir: Path | None = None
    subset: Path | None = None
    grader: str | None = None


@dataclass(frozen=True)
class Suite:
    """A standard suite. Exactly one flag of `needs` must be given, and those of `takes` may be."""

    about: str
    needs: Sequence[str] = ()
    takes: Sequence[str] = ()
    limits: tuple[int, int, int] = (40, 4, 600_000)
    """The defaults of maxIterations, concurrency and timeoutMs, where no file gives them."""


def load_core(limit: int | None = None) -> Collection:
    """Load the `core` suite: six small JavaScript tasks.

    The agent sees one example test in each. The deciding tests are hidden, so it cannot gut them.
    """
    drafts = []
    for task, title in list(_CORE_TITLES.items())[:limit]:
        hidden = SuiteSpec(name="hidden", runner="node-test", path="oracle", after=[1])
        spec = imported_spec("core", title, suites=[hidden])
        folder = read_folder(Path(__file__).with_name("core_tasks") / task)
        drafts.append(Draft(f"core-{task}", spec, files_of(folder)))
    return Collection(drafts)


SUITES: Mapping[str, Suite] = {
    "core": Suite("6 bundled tasks with hidden tests", limits=(40, 2, 600_000)),
    "smoke": Suite("3 trivial edits: a wiring check", limits=(20, 2, 180_000)),
    "local": Suite("your own tasks, from bench.local.json", ("suite_dir", "manifest")),
    "polyglot": Suite("Aider's exercises in six languages", ("polyglot_dir",), ("languages",)),
    "swebench": Suite(
        "SWE-bench instances, as predictions", ("dataset_dir",), ("subset", "grader")
    ),
}


def load_suite(
    name: str, source: Source, limit: int | None, seconds: float, out: Path
) -> Collection:
    """Load what `choose_suite` chose. A run may take `seconds`, and its results go to `out`."""
    manifest_dir = source.manifest and source.manifest.parent
    if folder := source.polyglot_dir or source.dataset_dir or source.suite_dir or manifest_dir:
        refuse_if_visible(folder, "The suite")
    if source.polyglot_dir:
        return load_polyglot(source.polyglot_dir, languages=source.languages, limit=limit)
    if source.dataset_dir:
        return load_swebench(source.dataset_dir, subset=source.subset, limit=limit)
    if manifest := source.manifest or (source.suite_dir and source.suite_dir / MANIFEST):
        return load_local(manifest, limit=limit, seconds=seconds, out=out)
    if name == "smoke":
        tasks = load_local(_SMOKE, limit=limit, seconds=60, name="smoke")
        return replace(tasks, notice=_SMOKE_NOTICE)
    return load_core(limit)


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def choose_suite(name: str | None, source: Source) -> str:
    """Return the suite that was named or that the flags imply. Refuse flags it would ignore."""
    given = [field.name for field in fields(source) if getattr(source, field.name)]
    implied = (each for each, suite in SUITES.items() if set(given) & set(suite.needs))
    name = name.strip().lower() if name else next(implied, DEFAULT)
    if name not in SUITES:
        raise RefusedError(f"There is no suite {shown(name)}. {suggest(name, SUITES)}")
    suite = SUITES[name]
    if unread := [field for field in given if field not in (*suite.needs, *suite.takes)]:
        raise RefusedError(f"The suite {name} does not read {flag(unread[0])}. Leave it out.")
    if suite.needs and len(set(given) & set(suite.needs)) != 1:
        either = "either " if len(suite.needs) > 1 else ""
        raise RefusedError(f"The suite {name} needs {either}{' or '.join(map(flag, suite.needs))}.")
    return name
