"""Whether the example passes, and an idle agent fails, each exercise of a polyglot checkout.

    .venv/bin/python benchmarks/polyglot.py CHECKOUT [--work DIR] [--languages go,rust]

Each language is a campaign in DIR, run by the `reference` agent and then by one that does nothing.
Started again with the same DIR, it goes on where it stopped.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import yaml

from pinbench.drafts.draft import Shelf
from pinbench.suites.polyglot.languages import LANGUAGES
from pinbench.suites.polyglot.suite import CANNOT_TELL_APART, draft_of, load_polyglot

AGENTS = {
    "reference": {"kind": "reference", "version": "1"},
    "idle": {"kind": "command", "version": "1", "run": ["true"]},
}


def rows_of(workspace, agent, scenarios, workers):
    """Both agents run in one execution, so that the second reuses the first one's calibration."""
    campaign = {
        "format": 1,
        "agent": AGENTS[agent],
        "models": ["none"],
        "scenarios": scenarios,
        "arms": ["plain"],
        "caps": {"run_cost_usd": 0.01},
        "budget": {"ceiling": 100},
    }
    for folder in ("pins", "arms/plain"):
        (workspace / folder).mkdir(parents=True, exist_ok=True)
    # With no manual, a run's snapshot is one that the calibration has scored.
    (workspace / "arms/plain/arm.yaml").write_text("format: 1\nrole: baseline\n")
    (workspace / "pins/polyglot.yaml").write_text(yaml.safe_dump(campaign))
    command = [Path(sys.executable).with_name("pinbench"), "-C", workspace, "-n", str(workers)]
    with (log := workspace / f"{agent}.log").open("w") as file:
        ended = subprocess.run([*command, "pin", "campaign", "spend=yes"], stdout=file, stderr=file)
    if ended.returncode:
        raise RuntimeError(f"the {agent} campaign did not finish: see {log}")
    lines = (workspace / "outputs/polyglot/latest/results.jsonl").read_text().splitlines()
    return {row["scenario"]: row for row in map(json.loads, lines)}


def failed_tests(workspace, row):
    """Also those that no total counts, which are the ones that the example fails."""
    key = Path(row["suites"]["tests"]["log"]).stem
    score = json.loads(
        (workspace / f"outputs/polyglot/latest/derived/scores/{key}.json").read_text()
    )
    return [test for test, verdict in score["verdicts"].items() if verdict != "passed"]


def measure(checkout, workspace, language, only, workers):
    suite = load_polyglot(checkout, languages=[language])
    if only:
        suite = replace(
            suite,
            drafts=[draft for draft in suite.drafts if draft.name.partition("-")[2] in only],
            skipped={
                task: why for task, why in suite.skipped.items() if task.split("/")[1] in only
            },
        )
    notes = [f"{task} is skipped: {reason}" for task, reason in suite.skipped.items()]
    # These run too, to show that they are skipped with good cause. go/counter has no test to run.
    doubted = [
        draft_of(language, checkout / task.replace("/", "/exercises/practice/"), lambda _: None)
        for task in suite.skipped
        if suite.drafts and task in CANNOT_TELL_APART and task != "go/counter"
    ]
    names = [draft.name for draft in suite.drafts]
    if not names:
        return f"{language}: nothing can be run", notes
    for draft in (drafts := [*suite.drafts, *doubted]):
        Shelf(workspace).write(draft)
    every = [draft.name for draft in drafts]
    solved, idle = (rows_of(workspace, agent, every, workers) for agent in AGENTS)

    failed = {name: failed_tests(workspace, solved[name]) for name in names}
    passes = sum(solved[name]["resolved"] and not failed[name] for name in names)
    fails = sum(not idle[name]["resolved"] for name in names)
    tests = sum(solved[name]["suites"]["tests"]["total"] for name in names)
    notes += [f"WRONG: the example of {n} fails {', '.join(failed[n])}" for n in names if failed[n]]
    notes += [f"WRONG: {name} passes untouched" for name in names if idle[name]["resolved"]]
    notes += [f"WRONG: {d.name} fails untouched" for d in doubted if not idle[d.name]["resolved"]]
    return (
        f"{language}: {len(names)} exercises with {tests} tests, and {len(suite.skipped)} skipped. "
        f"The example passes every test of {passes}, and an idle agent fails {fails}."
    ), notes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--languages", default=",".join(LANGUAGES))
    parser.add_argument("--only", nargs="+", metavar="EXERCISE")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    work, is_right = given.work or Path(tempfile.mkdtemp(prefix="polyglot-")), True
    print(f"Working in {work}", flush=True)
    for language in given.languages.split(","):
        try:
            line, notes = measure(
                given.checkout, work / language, language, given.only, given.workers
            )
        except RuntimeError as error:
            line, notes = f"{language}:", [f"WRONG: {error}"]
        print(line, *notes, sep="\n  ", flush=True)
        is_right &= not any(note.startswith("WRONG") for note in notes)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
