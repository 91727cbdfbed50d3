import re
import subprocess
from pathlib import Path

import pytest
import yaml

from pinbench.spec.kit import KitRequest
from support.github import ACTION, ROOT
from support.real_git import git, lay

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"


@pytest.fixture
def lint(kits, tmp_path):
    kit = kits.install(kits.resolve(KitRequest(conda={"actionlint": "1.7"})), "/opt/harness")

    def lint(*files):
        argv, env = [kit.root / "bin/actionlint", *files], {"PATH": str(kit.root / "bin")}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    return lint


def test_actionlint_accepts_the_workflows_and_rejects_a_misspelt_one(lint, tmp_path):
    done = lint(*WORKFLOWS.glob("*.yml"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    misspelt = tmp_path / "ci.yml"
    misspelt.write_text((WORKFLOWS / "ci.yml").read_text().replace("runs-on", "run-on"))
    assert '"run-on"' in lint(misspelt).stdout


def test_actionlint_accepts_the_action_its_steps_and_the_documented_workflow(lint, tmp_path):
    (example,) = re.findall(r"(?s)```yaml\n(name: .*?)```", (ROOT / "docs/diff.md").read_text())
    example = example.replace("OWNER/pinbench@COMMIT", "./")
    # actionlint reads only the head of an action, so its steps are also given as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"action": {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}},
    }
    workflows = {"example.yml": example.encode(), "steps.yml": yaml.safe_dump(steps).encode()}
    lay(tmp_path, {"action.yml": (ROOT / "action.yml").read_bytes()})
    lay(tmp_path / ".github/workflows", workflows)
    git(tmp_path, "init", "-q")
    assert ((done := lint()).returncode, done.stdout + done.stderr) == (0, "")
    lay(tmp_path, {".github/workflows/example.yml": example.replace("api-key", "key").encode()})
    assert 'input "key" is not defined' in lint().stdout
