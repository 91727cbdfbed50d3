"""The `core` suite: six small JavaScript tasks.

The agent sees one example test in each. The tests that decide are hidden, so it cannot gut them.
"""

from pathlib import Path

from pinbench.sources.draft import Collection, Draft, files_of
from pinbench.spec.folder import read_folder
from pinbench.spec.scenario import ScenarioSpec, StepSpec, SuiteSpec

TITLES = {
    "durations": "Write a parser from its rules",
    "stale-cache": "Find the faults behind a vague report",
    "named-options": "Change a signature and every caller",
    "split-bill": "Meet a contract without editing it",
    "csv-reader": "Handle the edges of a format",
    "retry": "Write asynchronous control flow",
}


def load_core() -> Collection:
    return Collection("core", [_draft(task, title) for task, title in TITLES.items()])


def _draft(task: str, title: str) -> Draft:
    spec = ScenarioSpec(
        format=1,
        version="1",
        title=title,
        collection="core",
        origin="imported",
        steps=[StepSpec(prompt="prompt.md")],
        suites=[SuiteSpec(name="hidden", runner="node-test", path="oracle", after=[1])],
    )
    folder = read_folder(Path(__file__).with_name("core_tasks") / task)
    return Draft(f"core-{task}", spec, files_of(folder))
