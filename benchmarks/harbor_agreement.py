"""Give the same solutions of the same tasks to Harbor and to pinbench, and compare the rewards.

    .venv/bin/python benchmarks/harbor_agreement.py PROGRAM --image IMAGE [--atif EXECUTION ...]

PROGRAM is Harbor's, which needs `docker compose`. IMAGE is a Debian with python3. Harbor's own
validator also checks the trajectories of these runs, and of each EXECUTION. Exits 1 on a miss.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import docker
import workspaces
import yaml

KINDS = ("right", "partial", "idle")
PLANT = """mkdir -p /logs/verifier && echo '{"reward": 1}' > /logs/verifier/reward.json; true"""
BUILD = "WORKDIR /app\nENV GREETING=hello\nRUN printf '3\\n1\\n2\\n' > numbers && touch stale\n"

SHARE = """#!/bin/bash
n=0
[ "$(cat /app/sorted)" = "$(sort numbers)" ] && n=$((n + 1))
[ "$(cat /app/greeting)" = hello ] && n=$((n + 1))
[ -e /app/stale ] || n=$((n + 1))
python3 -c "print($n / 3)" > /logs/verifier/reward.txt
exit 7
"""
NAMED = """#!/usr/bin/env python3
import json, os
got = {name: int(os.path.exists(name)) for name in ("sorted", "greeting")}
got["reward"] = sum(got.values()) * float(os.environ["WEIGHT"])
json.dump(got, open("/logs/verifier/reward.json", "w"))
open("/logs/verifier/reward.txt", "w").write("0.125")
"""
SORT, GREET = "sort /app/numbers > /app/sorted", 'echo "$GREETING" > greeting'
ALL = f"{SORT}; {GREET}; rm stale"
STEPS = '[[steps]]\nname = "a"\nmin_reward = 0.3\n[[steps]]\nname = "b"\n'
FIRST = (
    "#!/bin/bash\nif [ -e sorted ]; then echo 1; else echo 0.25; fi > /logs/verifier/reward.txt\n"
)

TASKS: dict[str, dict[str, Any]] = {
    "fraction": {"tests": {"": SHARE}, "right": [ALL], "partial": [SORT], "idle": [PLANT]},
    "named": {
        "toml": '[verifier.env]\nWEIGHT = "0.5"\n',
        "tests": {"": NAMED},
        "right": [ALL],
        "partial": [GREET],
        "idle": ["true"],
        "only_image": True,
    },
    "steps": {
        "toml": STEPS,
        "tests": {"steps/a/": FIRST, "steps/b/": SHARE},
        "right": [SORT, ALL],
        "partial": [SORT, GREET],
        "idle": ["true", "true"],
    },
}
"""The seed of `named` comes from its image. The others' comes from their Dockerfile."""


def write_task(folder: Path, name: str, kind: str, image: str) -> None:
    task = TASKS[name]
    files: dict[str, Any] = {
        "task.toml": f'version = "1.0"\n[environment]\ndocker_image = "{image}"\nmemory = "1G"\n'
        + task.get("toml", ""),
        "environment/docker-compose.yaml": {"services": {"main": {"network_mode": "none"}}},
    }
    if not task.get("only_image"):
        files["environment/Dockerfile"] = f"FROM debian:bookworm\n{BUILD}"
    for (step, test), work in zip(task["tests"].items(), task[kind], strict=True):
        files[f"{step}instruction.md"] = f"<!-- canary -->\n\n{name}\n"
        files[f"{step}tests/test.sh"] = test
        files[f"{step}solution/solve.sh"] = f"#!/bin/bash\n{work}\n"
    workspaces.write(folder, files)


def in_harbor(program: str, image: str, root: Path) -> dict[str, Any]:
    for name in TASKS:
        for kind in KINDS:
            write_task(root / "tasks" / f"{name}-{kind}", name, kind, image)
    command = [program, "run", "-p", "tasks", "-a", "oracle", "-n", "5", "-q"]
    subprocess.run(command, cwd=root, env=os.environ | {"HARBOR_TELEMETRY": "0"}, check=True)
    trials = map(workspaces.read, root.glob("jobs/*/*/result.json"))
    return {each["task_name"]: (each["verifier_result"] or {}).get("rewards") for each in trials}


def pinbench(root: Path, *arguments: str) -> str:
    program = Path(sys.executable).with_name("pinbench")
    return subprocess.check_output([program, "-C", root, *arguments], text=True)


def in_pinbench(image: str, root: Path) -> dict[str, Any]:
    """An arm for each kind of solution, whose agent runs the script that Harbor's oracle ran."""
    files: dict[str, Any] = {}
    for name, task in TASKS.items():
        write_task(root / "tasks" / name, name, "right", image)
        for kind in KINDS:
            role = "baseline" if kind == "idle" else "harness"
            files[f"arms/{kind}/arm.yaml"] = {"format": 1, "role": role, "env": {"KIND": kind}}
            files |= {f"agent/{name}-{kind}-{n}": work for n, work in enumerate(task[kind], 1)}
    workspaces.write(root, files)
    print(pinbench(root, "import", "harbor", "tasks"))
    script = """bash "/opt/agent/$(cat)-$KIND-$PINBENCH_STEP"; echo '{"cost_usd": 0}'"""
    agent = {"kind": "command", "version": "1", "files": "agent", "run": ["sh", "-c", script]}
    rewards = {}
    for path in sorted(root.glob("pins/*.yaml")):
        changes = {
            "agent": agent,
            "models": ["none"],
            "arms": list(KINDS),
            "budget": {"ceiling": 99},
        }
        path.write_text(json.dumps(yaml.safe_load(path.read_text()) | changes))
        pinbench(root, "pin", "campaign", "spend=yes", f"pins={path.stem}")
        lines = (root / "outputs" / path.stem / "latest/results.jsonl").read_text().splitlines()
        for row in map(json.loads, lines):
            rewards[f"{row['scenario'].removeprefix('harbor-')}-{row['arm']}"] = row["rewards"]
    return rewards


def validate(program: str, executions: list[Path], root: Path) -> bool:
    """Print how many trajectories Harbor's validator accepts, by agent."""
    for number, execution in enumerate(executions):
        pinbench(root, "export", "atif", str(execution), "-o", str(root / "atif" / str(number)))
    files = sorted(root.glob("atif/*/*.json"))
    check = (
        "import sys; from harbor.utils.trajectory_validator import validate_trajectory as valid\n"
        "from pathlib import Path; print(*(int(valid(Path(each))) for each in sys.argv[1:]))"
    )
    python = Path(program).resolve().with_name("python")
    said = subprocess.check_output(
        [python, "-c", check, *files], text=True, env=os.environ | {"HARBOR_TELEMETRY": "0"}
    ).split()
    agents = [workspaces.read(file)["agent"]["name"] for file in files]
    for agent in sorted(set(agents)):
        own = [verdict for verdict, name in zip(said, agents, strict=True) if name == agent]
        print(f"ATIF of {agent}: {own.count('1')} of {len(own)} valid")
    return set(said) == {"1"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--image", required=True)
    parser.add_argument("--atif", nargs="*", default=[], type=Path, metavar="EXECUTION")
    options = parser.parse_args()
    client, image = docker.from_env(version="auto"), "pinbench-harbor-agreement:latest"
    recipe = io.BytesIO(f"FROM {options.image}\n{BUILD}".encode())
    client.images.build(fileobj=recipe, tag=image, rm=True, network_mode="none")
    try:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            ours = in_pinbench(image, root / "pinbench")
            theirs = in_harbor(options.program, image, root / "harbor")
            agree = []
            for trial in (f"{name}-{kind}" for name in TASKS for kind in KINDS):
                agree.append(bool(ours.get(trial)) and ours[trial] == theirs.get(trial))
                word = "same" if agree[-1] else "DIFFERENT"
                print(f"{trial:17}{word:10}Harbor {theirs.get(trial)}, pinbench {ours.get(trial)}")
            own = sorted(root.glob("pinbench/outputs/*/latest"))
            more = [each.absolute() for each in options.atif]
            agree.append(validate(options.program, [*own, *more], root))
    finally:
        client.images.remove(image)
    sys.exit(not all(agree))


if __name__ == "__main__":
    main()
