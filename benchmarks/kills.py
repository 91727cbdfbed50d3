"""Kill `pinbench campaign -n 2` at seeded random moments, resume it, and audit it. Linux only.

    .venv/bin/python benchmarks/kills.py [--kills 100] [--seed 0] [--sandbox docker]

Exits 1 on any violation, and then keeps its folder. docs/benchmarks.md has the method.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workspaces
from kills_leftovers import Leftovers, adopt_orphans
from kills_witness import PRICES, Audit, Witness

STEPS = {"short": 2, "long": 3}
ARMS: dict[str, dict[str, Any]] = {
    "plain": {"role": "baseline"},
    "told": {"role": "control", "controls": "guided"},
    "guided": {
        "role": "harness",
        "setup": ["sh", "-c", "mkdir .guide; sleep 0.1; echo 'Be brief.' > .guide/style.md"],
        "owns": ["/.guide/"],
        "information": ["/.guide/*.md"],
    },
}
WEIGHTS = {"start-up": 1, "preparing": 2, "set-up": 3, "step": 5, "snapshot": 4, "scoring": 3}
"""How often a kill aims at each phase. The report gets one whenever a campaign first reaches it."""

LONGEST_BUILD_SECONDS = 600

Activity = tuple[str, str]
"""A phase, and the run or attempt that is in it."""


def make_workspace(root: Path, sandbox: str, url: str) -> None:
    run = ["python3", "/opt/agent/agent.py"]
    files: dict[str, str | dict[str, Any]] = {
        f"pins/{workspaces.CAMPAIGN}.yaml": {
            "format": 1,
            "agent": {"kind": "command", "version": "1", "files": "agent", "run": run},
            "models": ["witness"],
            "provider": {"api": "anthropic", "url": url, "key_variable": "WITNESS_KEY"},
            "prices": {"witness": PRICES},
            "scenarios": list(STEPS),
            "arms": list(ARMS),
            "sandbox": sandbox,
            "network": "none",
            "caps": {"step_seconds": 120, "run_cost_usd": 1},
            "budget": {"ceiling": 100},
        },
        "agent/agent.py": Path(__file__).with_name("kills_agent.py").read_text(),
    }
    for name, arm in ARMS.items():
        files[f"arms/{name}/arm.yaml"] = {"format": 1, "manual": "manual.md", **arm}
        files[f"arms/{name}/manual.md"] = f"{name}\n"
    for name, steps in STEPS.items():
        files |= workspaces.scenario(name, steps)
    workspaces.write(root, files)
    workspaces.pin(root)


def activities(root: Path, pid: int, before: set[Path]) -> Iterator[Activity]:
    """What a build is doing, or was when it died, by its files. `before` are not its own."""
    folder = workspaces.execution(root)
    if _text(folder.parent / ".lock-holder").strip() != str(pid):
        yield "start-up", ""
        return
    rows = _text(folder / "results.jsonl")
    if rows.count("\n") == len(STEPS) * len(ARMS):
        yield ("exit" if (folder / "controls").exists() else "report"), ""
        return
    if set(folder.glob("builds/[0-9]*")) <= before:
        yield "preparing", ""
        return
    for run in folder.glob("runs/*"):
        done = len(list(run.glob("steps/[0-9]*")))
        if done > STEPS[run.name.partition(".")[0]] and run.name not in rows:
            yield "scoring", run.name
        for start in set(run.glob("attempts/*/start.json")) - before:
            step = workspaces.read(start)["step"]
            if not start.with_name("end.json").exists():
                yield ("step" if step else "set-up"), str(start)
            elif step == done:
                yield "snapshot", str(start)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def _verdicts(step: Any) -> object:
    suites = step["suites"].items()
    return step["outcome"], {name: (suite["passed"], suite["total"]) for name, suite in suites}


class Trial:
    """One campaign, from nothing to its report."""

    def __init__(self, template: Path, root: Path, witness: Witness, sandbox: str) -> None:
        self.root = Path(shutil.copytree(template, root))
        self.audit = Audit(root)
        self.violations: list[str] = []
        self.seconds: defaultdict[Activity, float] = defaultdict(float)
        self.slowest_end = 0.0
        self._witness, self._leftovers, self._starts = witness, Leftovers(root, sandbox), 0

    def build(self, delays: dict[str, float]) -> set[str] | None:
        """Kill a build so long after it enters one of these phases. Gives those that it was in."""
        self._starts += 1
        key, folder = f"made-up-{self.root.name}-{self._starts}", workspaces.execution(self.root)
        before = {*folder.glob("builds/*"), *folder.glob("runs/*/attempts/*/start.json")}
        process = workspaces.start(self.root, "campaign", "spend=yes", "-n", "2", WITNESS_KEY=key)
        looked, earlier = time.monotonic(), list[Activity]()
        deadline = looked + LONGEST_BUILD_SECONDS
        while process.poll() is None:
            found, now = list(activities(self.root, process.pid, before)), time.monotonic()
            for activity in found:
                self.seconds[activity] += (now - looked) * (activity in earlier)
            if due := [delays[phase] for phase, _ in found if phase in delays]:
                time.sleep(due[0])
            if due or now > deadline:
                process.kill()
                process.wait()
            looked, earlier = now, found
            # The report follows the last scoring, and may be over in a few milliseconds.
            is_close = found and {phase for phase, _ in found} <= {"scoring", "report"}
            time.sleep(0 if is_close else 0.004)
        killed = process.returncode == -9 and looked <= deadline
        if not killed and process.returncode:
            self.violations.append(f"exit {process.returncode}: {workspaces.printed(self.root)}")
        figures, ended = self.audit.figures, time.monotonic()
        figures["kills with a sandbox seen alive just after"] += killed and bool(
            self._leftovers.alive()
        )
        self.violations += self._leftovers.outlasting(unstarted_too=not killed)
        self.slowest_end = max(self.slowest_end, time.monotonic() - ended)
        figures["kills that left an unstarted container"] += bool(self._leftovers.containers())
        self.violations += self.audit.after_exit(key)
        phases = {phase for phase, _ in activities(self.root, process.pid, before)}
        return (phases or {"between these"}) if killed else None

    def aims(self) -> list[str]:
        """The phases that are still to come."""
        set_up = workspaces.execution(self.root).glob("runs/*.guided.*/steps/0.json")
        is_over = len(list(set_up)) == len(STEPS)
        return [phase for phase in WEIGHTS if not (phase == "set-up" and is_over)]

    def close(self, expected: list[Any] | None) -> list[Any]:
        """Audit the finished campaign, and give its scores."""
        if not (workspaces.execution(self.root) / "summary.json").exists():
            self.violations.append("there is no summary")
            return []
        ours = [call for call in self._witness.calls if f"-{self.root.name}-" in call.key]
        self.violations += self.audit.at_end(ours)
        fields = ("scenario", "arm", "outcome", "passed", "total")
        scores = [
            [*map(row.get, fields), *map(_verdicts, row["steps"])]
            for row in workspaces.rows(self.root)
        ]
        if expected is not None and scores != expected:
            self.violations.append("the scores are not those of the campaign without kills")
        return scores


def measure(folder: Path, witness: Witness, kills: int, seed: int, sandbox: str) -> list[str]:
    template, chance = folder / "template", random.Random(seed)
    make_workspace(template, sandbox, witness.url)
    calm = Trial(template, folder / "calm", witness, sandbox)
    calm.build({})
    expected = calm.close(None)
    if calm.violations:
        return [f"{calm.root}: {text}" for text in calm.violations]
    usual = {
        phase: statistics.median([s for (p, _), s in calm.seconds.items() if p == phase] or [0])
        for phase in (*WEIGHTS, "report")
    }
    landed, figures = Counter[str](), defaultdict[str, float](float)
    violations, made, campaigns, slowest = [], 0, 0, 0.0
    while made < kills:
        campaigns += 1
        trial = Trial(template, folder / str(campaigns), witness, sandbox)
        while True:
            aims = trial.aims()
            (aim,) = chance.choices(aims, [WEIGHTS[phase] for phase in aims])
            delays = {phase: chance.uniform(0, usual[phase]) for phase in (aim, "report")}
            if (phases := trial.build(delays if made < kills else {})) is None:
                break
            made += 1
            landed.update(phases)
            if phases & {"report", "exit"}:
                trial.build({})
                break
        trial.close(expected)
        violations += [f"{trial.root}: {text}" for text in trial.violations]
        slowest = max(slowest, trial.slowest_end)
        for name, value in trial.audit.figures.items():
            figures[name] += value
        print(f"campaign {campaigns}: {made} kills, {len(violations)} violations", file=sys.stderr)
    print(f"{made} kills in {campaigns} campaigns, in {sandbox}. A kill can meet two phases.")
    lines = {f"kills in: {phase}": landed[phase] for phase in dict.fromkeys([*usual, *landed])}
    for name, value in {
        **lines,
        **figures,
        "seconds until nothing lived, at most": slowest,
    }.items():
        print(f"  {name:<44}{round(value, 3):>9g}")
    return violations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sandbox", choices=["bubblewrap", "docker"], default="bubblewrap")
    options = parser.parse_args()
    adopt_orphans()
    folder = Path(tempfile.mkdtemp(prefix="kills-"))
    with Witness() as witness:
        threading.Thread(target=witness.serve_forever, daemon=True).start()
        violations = measure(folder, witness, options.kills, options.seed, options.sandbox)
        witness.shutdown()
    print(*violations, f"Violations: {len(violations)}", sep="\n")
    if not violations:
        shutil.rmtree(folder)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
