"""A commit as a scenario: its parent is the seed, and its tests are the oracle."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from pinbench.sources.draft import Draft, File
from pinbench.sources.mining.change import SCRIPTS, Change, folder_of_tests, is_for_tests, text_in
from pinbench.sources.mining.frameworks import Plan
from pinbench.sources.repository import Commit, Tree
from pinbench.spec.checks import Check
from pinbench.spec.kit import KitRequest
from pinbench.spec.project_tests import steers_tests
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS, ScenarioSpec, StepSpec, SuiteSpec

PROMPT = "prompt.md"
ORACLE = "oracle"
TEST_SECONDS = 600

_SETUP_FILES = re.compile(
    r"""(?:setupFiles\w*|global(?:Setup|Teardown))["']?\s*:\s*(\[[^\]]*\]|[^\n]*)"""
)


def draft_of(
    name: str,
    commit: Commit,
    change: Change,
    plans: Sequence[Plan],
    *,
    collection: str,
    dependencies: KitRequest | None,
    checks: Sequence[Check],
) -> Draft:
    """It has no prompt, since that goes into the workspace's one file."""
    before, after = change.before, change.after
    extra = {path: file for plan in plans for path, file in plan.files.items()}
    tests = {path: after[path] for path in after if is_for_tests(path) or steers_tests(path)}
    tests |= {path: after[path] for path in _setup_files(after, {**tests, **extra})} | extra
    # Whole folders, since a test may read every file that it finds in one.
    replaced = {folder_of_tests(path) or path for path in change.paths if is_for_tests(path)}
    replaced |= {folder for path in after if (folder := folder_of_tests(path))}
    removes = sorted(path for path in replaced if path not in after)
    names = [plan.tests.framework or "tests" for plan in plans]
    suites = [
        SuiteSpec(
            name=names[n] if names.count(names[n]) == 1 else f"{names[n]}-{n + 1}",
            runner="project",
            path=ORACLE,
            run=plan.run,
            project=plan.tests.model_copy(update={"removes": removes}),
            after=[1],
            test_seconds=TEST_SECONDS,
        )
        for n, plan in enumerate(plans)
    ]
    committed = {part for path in [*before, *after] for part in path.split("/")}
    spec = ScenarioSpec(
        format=1,
        version=commit.id[:12],
        title=" ".join(commit.subject.split())[:200] or None,
        rationale=f"Mined from the commit {commit.id}.",
        collection=collection,
        origin="mined",
        dependencies=dependencies,
        exclude=[each for each in DEFAULT_EXCLUSIONS if each not in committed],
        steps=[StepSpec(prompt=PROMPT, removes=_removed(change))],
        suites=suites,
        checks=list(checks),
    )
    files = {
        **{f"seed/{path}": file for path, file in before.items()},
        **{f"reference/1/{path}": after[path] for path in change.paths if path in after},
        **{f"{ORACLE}/{path}": file for path, file in tests.items()},
    }
    return Draft(name, spec, files)


def _removed(change: Change) -> list[str]:
    """The deleted files. A folder that is gone stands for its files, and is not left empty."""
    kept = {path[: slash.start()] for path in change.after for slash in re.finditer("/|$", path)}
    gone = set()
    for path in (path for path in change.paths if path not in change.after):
        prefixes = (path[: slash.start()] for slash in re.finditer("/|$", path))
        gone.add(next((prefix for prefix in prefixes if prefix not in kept), None))
    return sorted(filter(None, gone))


def _setup_files(tree: Tree, tests: Mapping[str, File]) -> Iterator[str]:
    """The scripts that the settings of vitest or jest have run before the tests."""
    for settings in tests:
        if steers_tests(settings) or settings.endswith("pinbench-jest.json"):
            for listed in _SETUP_FILES.findall(text_in(tests, settings)):
                for named in re.findall(r"""["'`](?:<rootDir>/)?([^"'`]+)["'`]""", listed):
                    path = posixpath.normpath(posixpath.join(posixpath.dirname(settings), named))
                    yield from (path + end for end in ("", *SCRIPTS) if path + end in tree)
