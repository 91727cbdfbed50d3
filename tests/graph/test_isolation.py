"""What an agent and a scorer can reach, asked from inside each real sandbox."""

import shutil

import pytest

from support.bench import USAGE, Lab
from support.engine import require_engine
from support.model_api import KEY, SONNET, loopback_server

# Reads every file that is not the system's or a kit's, and every variable and command line.
LOOK = """
{
  env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
  find / \\( -path /proc -o -path /sys -o -path /dev -o -path /usr -o -path /opt/toolchain \\) \\
    -prune -o -print -type f -exec cat {} +
  for path in %s; do cat "$path"; done
} > /tmp/seen 2>/dev/null
cat /proc/self/mountinfo >> /tmp/seen; mv /tmp/seen seen; echo up > sun
cat /proc/[0-9]*/environ 2>/dev/null | python3 -c 'print(open(0).read()[::-1])' > backwards
"""


@pytest.fixture(params=["bubblewrap", "docker"])
def kind(request):
    require_engine() if request.param == "docker" else request.getfixturevalue("bubblewrap")
    return request.param


def test_an_agent_reaches_no_oracle_outputs_home_key_or_variable(tmp_path, kind):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"], sandbox=kind)
    secrets = {
        "scenarios/single/oracle/sun/answers": "oracle-secret",
        "scenarios/single/reference/1/notes": "reference-secret",
        "outputs/lab/earlier.txt": "outputs-secret",
        "../home/.claude/CLAUDE.md": "home-secret",
        "../CLAUDE.md": "parent-secret",
        "arms/guided/private.txt": "arm-secret",
    }
    lab.write(secrets | {"scenarios/single/seed/open.txt": "seed-is-in-sight"})
    lab.write({"agent/run.sh": LOOK % " ".join(str(lab.root / name) for name in secrets) + USAGE})
    with loopback_server() as server:
        lab.set(provider={"api": "anthropic", "url": server.url}, models=[SONNET])
        env = {"ANTHROPIC_API_KEY": KEY, "OF_THE_PARENT": "variable-secret"}
        built = lab.command("campaign", "spend=yes", env=env | lab.other_home(tmp_path / "home"))
    assert built.code == 0, built.err
    for run in lab.execution.runs.values():
        seen = lab.read("seen", run=run).decode(errors="replace")
        assert run.record.environment.sandbox == kind
        assert "seed-is-in-sight" in seen
        assert "ANTHROPIC_API_KEY=[redacted]" in seen
        assert [word for word in [*secrets.values(), "variable-secret"] if word in seen] == []
        # Backwards, or the snapshot's redaction would hide a key that the agent did hold.
        variables = lab.read("backwards", run=run).decode()[::-1]
        assert ("ANTHROPIC_API_KEY=pinbench-" in variables, KEY in variables) == (True, False)
        mounts = [
            line for line in seen.splitlines() if " /workspace " in line or " /home/agent " in line
        ]
        assert mounts
        assert not any(run.record.arm in line for line in mounts)


def test_scoring_has_no_network_and_nothing_from_the_arm(tmp_path, kind):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"], sandbox=kind)
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "7.0.0"}}, env={"GUIDE": "1"})
    with loopback_server() as server:
        lab.set(network="open")
        reach = f"bash -c ': > /dev/tcp/127.0.0.1/{server.server_port}'"
        check = f'! {reach} && test ! -e /opt/harness && test -z "$GUIDE" && grep -qx up sun\n'
        lab.write({"scenarios/single/oracle/sun/check.sh": check})
        lab.campaign()
    assert [row["passed"] for row in lab.rows] == [1, 1]


WORDS = """
import assert from "node:assert/strict";
import { test } from "node:test";

const load = () => import("/workspace/sky.ts");
test("is blue at noon", async () => assert.equal((await load()).colour(12), "blue"));
test("is black at midnight", async () => assert.equal((await load()).colour(0), "black"));
"""


def test_a_snapshot_gets_the_same_score_in_both_sandboxes_and_a_change_runs_again(
    tmp_path, bubblewrap
):
    require_engine()
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    sky = "export const colour = (hour: number) => (hour ? 'blue' : 'black');\n"
    suite = {"name": "sky", "runner": "node-test", "path": "oracle/sky", "after": [1]}
    lab.edit("scenarios/single/scenario.yaml", suites=[suite])
    lab.write(
        {
            "scenarios/single/oracle/sky/sky.test.ts": WORDS,
            "scenarios/single/reference/1/sky.ts": sky,
            "scenarios/single/1.md": """echo 'export const colour = () => "blue";' > sky.ts""",
        }
    )
    lab.campaign()
    row = lab.row
    assert (row["passed"], row["total"]) == (1, 2)

    shutil.rmtree(lab.latest / "derived/scores")
    again = lab.build("report", "sandbox=docker")
    assert (again.code, again.agents, again.scorers) == (0, 0, 3)
    assert {used for used, _ in again.commands} == {"docker"}
    assert lab.row == row

    lab.set(sandbox="docker")
    assert lab.campaign().agents == 1
    assert lab.row["suites"]["sky"]["failed"] == row["suites"]["sky"]["failed"]

    lab.set(sandbox="auto")
    assert (lab.campaign().agents, lab.row) == (0, row)
