"""A small workspace, and builds of it that count what they really start."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import yaml

from pinbench import places
from pinbench.graph.build import Invocation
from pinbench.graph.main import Driver
from pinbench.sandbox.bubblewrap import Bubblewrap
from pinbench.sandbox.docker import Docker
from pinbench.store.outputs import Outputs

USAGE = """echo '{"cost_usd": 0.25, "input_tokens": 40, "output_tokens": 2, "turns": 3}'\n"""

# Each prompt is a shell command. The visit makes every run's snapshots its own.
AGENT = f"""
cat /proc/sys/kernel/random/uuid > "visit-$PINBENCH_STEP"
sh -c "$(cat)"
echo Finished.
{USAGE}"""


def command_suite(name, after):
    run = ["sh", "/opt/oracle/check.sh"]
    return {"name": name, "runner": "command", "path": f"oracle/{name}", "run": run, "after": after}


FILES = {
    "pins/lab.yaml": {
        "format": 1,
        "agent": {
            "kind": "command",
            "version": "1",
            "files": "agent",
            "run": ["sh", "/opt/agent/run.sh"],
        },
        "models": ["none"],
        "scenarios": ["single", "double"],
        "arms": ["plain", "told", "guided"],
        "caps": {"step_seconds": 120, "run_cost_usd": 1},
        "budget": {"currency": "EUR", "per_usd": 0.8, "ceiling": 100},
    },
    "agent/run.sh": AGENT,
    "arms/plain/arm.yaml": {"format": 1, "role": "baseline"},
    "arms/told/arm.yaml": {"format": 1, "role": "control", "controls": "guided"},
    "arms/guided/arm.yaml": {
        "format": 1,
        "role": "harness",
        "manual": "manual.md",
        "setup": ["sh", "/opt/arm/setup.sh"],
        "owns": ["/.guide/"],
        "information": ["/.guide/*.md"],
    },
    "arms/guided/manual.md": "Look in .guide/.\n",
    "arms/guided/setup.sh": (
        "mkdir .guide\necho 'Be brief.' > .guide/style.md\ncp -r /opt/rules/. .guide/\n"
    ),
    "scenarios/single/scenario.yaml": {
        "format": 1,
        "version": "1",
        "steps": [{"prompt": "1.md"}],
        "suites": [command_suite("sun", [1])],
    },
    "scenarios/single/1.md": "echo up > sun\n",
    "scenarios/single/seed/README.md": "A sky.\n",
    "scenarios/single/oracle/sun/check.sh": "grep -qx up sun\n",
    "scenarios/single/reference/1/sun": "up\n",
    "scenarios/double/scenario.yaml": {
        "format": 1,
        "version": "1",
        "category": "C",
        "steps": [{"prompt": "1.md"}, {"prompt": "2.md"}],
        "suites": [command_suite("tide", [1, 2]), command_suite("boat", [2])],
    },
    "scenarios/double/1.md": "echo in > tide\n",
    "scenarios/double/2.md": "echo out > boat\n",
    "scenarios/double/seed/README.md": "A harbour.\n",
    "scenarios/double/rules/calm.md": "Make no waves.\n",
    "scenarios/double/oracle/tide/check.sh": "grep -qx in tide\n",
    "scenarios/double/oracle/boat/check.sh": "grep -qx out boat\n",
    "scenarios/double/reference/1/tide": "in\n",
    "scenarios/double/reference/2/boat": "out\n",
}


@dataclass
class Built:
    """One build. The counts are of commands that really ran in a sandbox."""

    code: int = 0
    out: str = ""
    err: str = ""
    agents: int = 0
    scorers: int = 0
    setups: int = 0
    waits: list = field(default_factory=list)
    commands: list = field(default_factory=list)
    new_runs: list = field(default_factory=list)
    """As SCENARIO/ARM, sorted."""


class Lab:
    """Two scenarios (`single`, `double`) in three arms (`plain`, `told`, `guided`)."""

    def __init__(self, root, **settings):
        self.root = Path(root)
        if not self.root.exists():
            self.write(FILES)
        if settings:
            self.set(**settings)

    @classmethod
    def one_run(cls, root, agent=None, scenario="double", **settings):
        lab = cls(root, **{"scenarios": [scenario], "arms": ["plain"], **settings})
        if agent is not None:
            lab.write({"agent/run.sh": agent})
        return lab

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = yaml.safe_dump(content) if isinstance(content, dict) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def edit(self, name, **changes):
        self.write({name: yaml.safe_load((self.root / name).read_text()) | changes})

    def set(self, **settings):
        self.edit("pins/lab.yaml", **settings)

    def append(self, name, text):
        self.write({name: (self.root / name).read_text() + text})

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Lab(root)

    def build(self, *arguments, environ=None, on_start=None):
        """Run commands in this process. `on_start` is called before each agent starts."""
        built, before = Built(), self._run_folders()
        out, err = io.StringIO(), io.StringIO()

        def counted(real):
            def run(sandbox, command, *rest, **named):
                targets = {mount.target for mount in command.mounts}
                built.commands.append((sandbox.kind, command))
                built.scorers += "/opt/oracle" in targets
                built.setups += "/opt/arm" in targets
                if "/home/agent" in targets:
                    built.agents += 1
                    if on_start:
                        on_start(built.agents)
                return real(sandbox, command, *rest, **named)

            return run

        with ExitStack() as stack:
            for kind in (Bubblewrap, Docker):
                stack.enter_context(mock.patch.object(kind, "run", counted(kind.run)))
            stack.enter_context(mock.patch.object(sys, "stdin", io.StringIO()))
            stack.enter_context(redirect_stdout(out))
            stack.enter_context(redirect_stderr(err))
            call = Invocation(self.root.absolute(), environ or {})
            call.stop.wait = built.waits.append  # A rate limit is noted, and not waited out.
            built.code = Driver(call).run(arguments)
        built.out, built.err = out.getvalue(), err.getvalue()
        new = self._run_folders() - before
        built.new_runs = sorted("/".join(folder.name.split(".")[:2]) for folder in new)
        assert "Traceback" not in built.err, built.err
        return built

    def campaign(self, *more, expect=0, **named):
        """Accept any edits, then run what is missing."""
        built = self.build(*more, "pin", "campaign", "spend=yes", **named)
        assert built.code == expect, built.out + built.err
        return built

    def start(self, *arguments, env=None):
        """The real command, as a process of its own."""
        return subprocess.Popen(
            [Path(sys.executable).with_name("pinbench"), "-C", self.root, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
            start_new_session=True,
        )

    def command(self, *arguments, env=None):
        process = self.start(*arguments, env=env)
        out, err = process.communicate(timeout=600)
        assert "Traceback" not in err, err
        return Built(process.returncode, out, err)

    def wait_until(self, condition, process=None):
        """Gives the condition's value. Fails if the process ends first."""
        deadline = time.monotonic() + 300
        while not (value := condition()):
            assert process is None or process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    @staticmethod
    def other_home(home):
        """Variables that move HOME, and leave the kits where they are."""
        return {"HOME": str(home), "PINBENCH_CACHE": str(places.cache())}

    @property
    def latest(self):
        return self.root / "outputs/lab/latest"

    @property
    def rows(self):
        lines = (self.latest / "results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    @property
    def row(self):
        (only,) = self.rows
        return only

    @property
    def summary(self):
        return json.loads((self.latest / "summary.json").read_text())

    @property
    def report(self):
        return (self.latest / "report.md").read_text()

    @property
    def execution(self):
        return Outputs.of(self.root, "lab").current()

    @property
    def run(self):
        (only,) = self.execution.runs.values()
        return only

    def read(self, path, step=-1, run=None):
        """A file of a snapshot, as bytes. None if it has none."""
        return self.execution.snapshots.read((run or self.run).snapshots[step].tree, path)

    def _run_folders(self):
        return set(self.root.glob("outputs/*/[0-9]*/runs/*"))
