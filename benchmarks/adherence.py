"""How often the verdicts on rules are right. Prints the figures of docs/rules.md.

By default it simulates campaigns and judges them with pinbench's own analysis. With --real N it
also runs N whole campaigns, through the command line, with a noisy `command` agent and no model.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from math import exp, log
from pathlib import Path

import yaml

from pinbench.analysis.adherence import FOLLOWED_ANYWAY_ABOVE, IGNORED_BELOW, Observed, decide

TASKS = 30
PLANTED = {
    "works": (5, 85),
    "followed anyway": (0, 0),
    "ignored": (85, 85),
    "did not arise": None,
}
"""The percentage of runs that break each rule, with its part and without."""


def side(draw: random.Random, rates: list[float], repetitions: int = 1) -> dict:
    """One arm's statuses, where each task has its own chance of following the rule."""
    return {
        str(task): ["followed" if draw.random() < rate else "broken" for _ in range(repetitions)]
        for task, rate in enumerate(rates)
    }


def planted(draw: random.Random) -> bool:
    idle = {str(task): ["did not arise"] for task in range(TASKS)}
    rules = [
        Observed(*(side(draw, [1 - each / 100] * TASKS) for each in broken))
        if broken
        else Observed(idle, idle)
        for broken in PLANTED.values()
    ]
    return [each.verdict for each in decide(rules)] == list(PLANTED)


def no_effect(draw: random.Random, rate: float, spread: float, repetitions: int) -> set[str]:
    """The verdicts on 20 rules. A task's difficulty, in log-odds, is shared by all of them."""
    odds = [log(rate / (1 - rate)) + draw.gauss(0, spread) for _ in range(TASKS)]
    rates = [1 / (1 + exp(-each)) for each in odds]
    rules = [Observed(*(side(draw, rates, repetitions) for _ in range(2))) for _ in range(20)]
    return {each.verdict for each in decide(rules)}


AGENT = """\
told=2; [ -f AGENTS.md ] && told=1
breaks() { [ $(($(od -An -N2 -tu2 /dev/urandom) % 100)) -lt "$(echo "$1" | cut -d, -f$told)" ]; }
echo done > work.py
"""


def real_campaigns(number: int) -> int:
    names = {verdict: verdict.replace(" ", "-") for verdict in PLANTED}
    lines = [
        f"if breaks {broken[0]},{broken[1]}; then echo {names[verdict]} >> work.py; fi\n"
        for verdict, broken in PLANTED.items()
        if broken
    ]
    checks = [
        {"name": name, "part": name, "kind": "pattern", "forbid": name}
        | {"files": ["*.py" if PLANTED[verdict] else "*.rs"]}
        for verdict, name in names.items()
    ]
    suite = {"name": "t", "runner": "command", "path": "oracle", "after": [1]}
    files = {
        "agent/run.sh": AGENT + "".join(lines),
        "arms/plain/arm.yaml": {"format": 1, "role": "baseline"},
        "arms/told/manual.md": "".join(
            f"# {name}\nNever write {name}.\n" for name in names.values()
        ),
        "arms/told/arm.yaml": {"format": 1, "role": "harness", "manual": "manual.md"}
        | {"parts": [{"name": name, "section": name} for name in names.values()]},
        "pins/noisy.yaml": {"format": 1, "models": ["none"], "arms": ["plain", "told"]}
        | {
            "agent": {
                "kind": "command",
                "version": "1",
                "files": "agent",
                "run": ["sh", "/opt/agent/run.sh"],
            }
        }
        | {"scenarios": [f"t{task}" for task in range(TASKS)], "checks": checks}
        | {"caps": {"step_seconds": 60, "run_cost_usd": 1}, "budget": {"ceiling": 100}},
    }
    for task in range(TASKS):
        files |= {
            f"scenarios/t{task}/prompt.md": f"Do task {task}.\n",
            f"scenarios/t{task}/oracle/check.sh": "grep -q done work.py\n",
            f"scenarios/t{task}/reference/1/work.py": "done\n",
            f"scenarios/t{task}/scenario.yaml": {"format": 1, "version": "1"}
            | {"steps": [{"prompt": "prompt.md"}]}
            | {"suites": [suite | {"run": ["sh", "/opt/oracle/check.sh"]}]},
        }
    right = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        command = [Path(sys.executable).with_name("pinbench"), "-C", folder, "campaign"]
        for _ in range(number):
            subprocess.run([*command, "spend=yes", "fresh=yes"], check=True, capture_output=True)
            summary = json.loads(Path(folder, "outputs/noisy/latest/summary.json").read_bytes())
            right += [each["verdict"] for each in summary["adherence"]] == list(PLANTED)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=1000, help="simulated, for each figure")
    parser.add_argument("--real", type=int, default=0, help="whole campaigns to run as well")
    options, draw = parser.parse_args(), random.Random(0)
    n = options.campaigns
    print(f"All four planted verdicts: {sum(planted(draw) for _ in range(n)) / n:.1%}")
    for rate, spread, repetitions in [(0.5, 0, 1), (0.2, 2, 1), (0.9, 2, 1), (0.5, 2, 3)]:
        share = sum("works" in no_effect(draw, rate, spread, repetitions) for _ in range(n)) / n
        design = f"followed {rate:.0%}, spread {spread}, repetitions {repetitions}"
        print(f"Any false `works` among 20 rules ({design}): {share:.1%}")
    for rate, false in (FOLLOWED_ANYWAY_ABOVE, "followed anyway"), (IGNORED_BELOW, "ignored"):
        share = sum(bool({"works", false} & no_effect(draw, rate, 0, 1)) for _ in range(n)) / n
        print(f"Any false verdict among 20 rules, each followed {rate:.0%}: {share:.1%}")
    if options.real:
        print(
            f"All four verdicts in {real_campaigns(options.real)} of {options.real} real campaigns"
        )


if __name__ == "__main__":
    main()
