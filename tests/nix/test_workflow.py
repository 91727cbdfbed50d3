import subprocess
from pathlib import Path

from pinbench.spec.kit import KitRequest

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"


def test_actionlint_accepts_the_workflows_and_rejects_a_misspelt_one(kits, tmp_path):
    kit = kits.install(kits.resolve(KitRequest(conda={"actionlint": "1.7"})), "/opt/harness")

    def lint(*files):
        argv, env = [kit.root / "bin/actionlint", *files], {"PATH": str(kit.root / "bin")}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    done = lint(*WORKFLOWS.glob("*.yml"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    misspelt = tmp_path / "ci.yml"
    misspelt.write_text((WORKFLOWS / "ci.yml").read_text().replace("runs-on", "run-on"))
    assert '"run-on"' in lint(misspelt).stdout
