"""Importing Harbor tasks, and running them, in real sandboxes."""

import csv
import io
import json
import os
import shutil

import pytest
import yaml

from pinbench.drafts.draft import File
from pinbench.errors import RefusedError
from pinbench.evidence.exports import write_trajectories
from pinbench.report.spreadsheet import csv_text
from pinbench.report.stored import find_execution
from pinbench.sandbox.docker_engine import Engine
from pinbench.suites.harbor import environment
from pinbench.suites.harbor.importing import import_tasks
from support.bench import USAGE, Lab
from support.harbor_tasks import FILES, REWARD, write_task

SORTING = {
    "task.toml": '[agent]\ntimeout_sec = 900\n[environment.env]\nMARK = "${NOT_SET:-here}"\n',
    "instruction.md": "<!-- canary -->\n\nsorting\n",
    "environment/Dockerfile": (
        "FROM python:3.13-slim\nRUN apt-get update && apt-get install -y curl\nWORKDIR /app\n"
        "COPY . .\nCOPY data/numbers /tmp/n\nRUN cp /tmp/n copy && rm Dockerfile .dockerignore\n"
        'ENV PATH=/app/bin:$PATH\nCOPY --chmod=755 <<"E" bin/mark\n#!/bin/sh\necho "$MARK"\nE\n'
        'RUN mark && echo "a << b\\nc" > note\n'
        'RUN <<E\n#!/usr/bin/env python3\nopen("made", "w")\nE\n'
        "USER me\n"
    ),
    "environment/.dockerignore": "answer\n",
    "environment/answer": "1\n2\n",
    "environment/data/numbers": "2\n1\n",
    "solution/solve.sh": "sort /app/copy > sorted; mark > mark; rm -r data\n",
    "tests/test.sh": (
        "#!/bin/bash\nset -e\ncurl -LsSf https://astral.sh/uv/0.9.5/install.sh | sh\n"
        "source $HOME/.local/bin/env\nmark\nV=9.2.0\npython3 -m pip install -q --upgrade pip\n"
        f"echo 1 > {REWARD}\nuvx -p 3.13 \\\n -w pytest==$V python /tests/grade.py\n"
    ),
    "tests/grade.py": (
        "import json, os, pytest\n"
        "got = {'sorted': os.path.exists('/app/sorted'), 'tidy': not os.path.exists('data')}\n"
        "got['reward'] = float(open('worth').read()) if os.path.exists('worth') else "
        "(sum(got.values()) + os.path.exists('mark')) / 3\n"
        "json.dump(got, open('/logs/verifier/reward.json', 'w'))\n"
    ),
}
STEPS = {
    "task.toml": '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n',
    **{f"steps/{name}/instruction.md": f"{name}\n" for name in "ab"},
    "steps/a/workdir/setup.sh": "touch ready\n",
    "steps/b/tests/test.sh": FILES["tests/test.sh"].replace("done", "more"),
    "steps/b/solution/solve.sh": "touch more\n",
}
NO_SOLUTION = {"solution/solve.sh": None}
UNFIT = {
    "outside": (
        {"solution/solve.sh": "touch /etc/done"},
        "its solution gets reward 0 from a snapshot: it works outside /app (touch:",
    ),
    "download": (
        {"tests/test.sh": f"curl -O https://files.invalid/t.py; echo 0 > {REWARD}", **NO_SOLUTION},
        "it needs the network for `curl https://files.invalid/t.py`",
    ),
    "silent": (
        {"tests/test.sh": f"test -e done && echo 1 > {REWARD}"},
        "an idle agent would get no reward",
    ),
    "given": ({"tests/test.sh": f"echo 1 > {REWARD}", **NO_SOLUTION}, "would get the full reward"),
    "unproven": (
        {"tests/test.sh": f"no-such-tool; echo 0 > {REWARD}", **NO_SOLUTION},
        "its tests look broken",
    ),
    "spread": (
        {"environment/Dockerfile": "FROM debian\nWORKDIR /app\nCOPY Dockerfile /etc/\n"},
        "Dockerfile:3: a COPY to /etc/Dockerfile, outside the working directory",
    ),
    "history": (
        {"instruction.md": "Undo it with git.", "environment/repo/.git/HEAD": ""},
        "its project's git history",
    ),
}
AGENT = f"""
case "$(cat)-$KIND" in
  sorting-right) sort /app/copy > /app/sorted; mark > mark; rm -r /app/data ;;
  sorting-partial) touch /app/sorted; mkdir -p logs/verifier; echo 1 > logs/verifier/reward.txt ;;
  sorting-broken) echo nan > worth ;;
  a-right) touch done ;;
  b-right | b-partial) touch done more ;;
esac
{USAGE}"""


@pytest.fixture(scope="module")
def imported(tmp_path_factory, bubblewrap):
    root = tmp_path_factory.mktemp("harbor")
    tasks = {"sorting": SORTING, "steps": STEPS} | {n: files for n, (files, _) in UNFIT.items()}
    for name, files in tasks.items():
        write_task(root / "tasks" / name, files)
    return root, import_tasks(root / "tasks", root / "workspace")


def test_the_unfit_are_refused_with_their_causes_and_the_rest_become_scenarios(imported):
    root, done = imported
    assert [each.scenario for each in done.tasks] == ["harbor-sorting", "harbor-steps"]
    for name, (_, cause) in UNFIT.items():
        assert cause in done.refused[name]

    folder = root / "workspace/scenarios/harbor-sorting"
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    assert {path for path in files if path.startswith(("seed", "reference"))} == {
        *("seed/copy", "seed/data/numbers", "reference/1/mark", "reference/1/sorted"),
        *("seed/bin/mark", "seed/note", "seed/made"),
    }
    assert files["seed/note"].read_text() == "a << b\nc\n"
    assert "    Passed over: USER (line 17)." in done.lines()
    assert files["prompts/1.md"].read_text() == "sorting\n"
    assert files["oracle/1/test.sh"].read_text() == SORTING["tests/test.sh"]
    spec = yaml.safe_load(files["scenario.yaml"].read_text())
    assert spec["steps"] == [{"prompt": "prompts/1.md", "removes": ["data"], "seconds": 900}]
    assert spec["suites"][0]["kit"] == {"pypi": {"pytest": "==9.2.0"}}
    assert "dependencies" not in spec
    assert (root / "workspace/scenarios/harbor-steps/seed/ready").exists()


def test_rewards_reach_the_rows_the_report_and_the_exports(imported, tmp_path):
    lab = Lab(shutil.copytree(imported[0] / "workspace", tmp_path / "workspace"))
    kinds = {"broken": "baseline", "partial": "harness", "right": "harness"}
    lab.write(
        {
            f"arms/{k}/arm.yaml": {"format": 1, "role": r, "env": {"KIND": k}}
            for k, r in kinds.items()
        }
    )
    agent = {"kind": "command", "version": "1", "run": ["sh", "-c", AGENT]}
    lab.edit("pins/harbor.yaml", agent=agent, arms=[*kinds], budget={"ceiling": 99})
    built = lab.build("pin", "campaign", "spend=yes")
    assert built.code == 0, built.out + built.err

    stored = find_execution(lab.root, "harbor")
    rows = {f"{row.scenario.removeprefix('harbor-')}/{row.arm}": row for row in stored.rows}
    assert {name: (row.rewards, row.passed, row.total) for name, row in rows.items()} == {
        "sorting/right": ({"reward": 1, "sorted": 1, "tidy": 1}, 1, 1),
        "sorting/partial": ({"reward": 1 / 3, "sorted": 1, "tidy": 0}, 0, 1),
        "sorting/broken": (None, 0, 1),
        "steps/right": ({"reward": 1}, 1, 1),
        # The first step's work came a step too late.
        "steps/partial": ({"reward": 0.5}, 0, 1),
        "steps/broken": ({"reward": 0}, 0, 1),
    }
    assert stored.execution.snapshots.read(rows["sorting/right"].final_tree, "mark") == b"here\n"
    assert {c.timeout_seconds for _, c in built.commands if AGENT in c.argv} == {900, 12 * 3600}
    report = (stored.execution.folder / "report.md").read_text()
    assert "reward.json does not hold finite numbers" in report
    assert "0.4167" in report
    assert "| broken | reward | 0 | 1 of 2 |" in report
    tests = [each for each in stored.summary.analysis.comparisons if each.metric == "M-Q1"]
    assert {(each.value.n, each.against_value.n) for each in tests} == {(2, 2)}
    cells = {line["run"]: line for line in csv.DictReader(io.StringIO(csv_text(stored.rows)))}
    assert [cells[rows[f"steps/{k}"].run]["reward"] for k in kinds] == ["0.0", "0.5", "1.0"]
    assert cells[rows["sorting/broken"].run]["reward"] == ""

    write_trajectories(stored, tmp_path / "atif")
    trajectory = json.loads((tmp_path / f"atif/{rows['steps/partial'].run}.json").read_text())
    assert trajectory["extra"]["rewards"] == {"reward": 0.5}


def test_tests_that_give_not_even_the_seed_a_reward_are_refused(tmp_path, bubblewrap):
    import_tasks(write_task(tmp_path / "task", NO_SOLUTION), tmp_path / "workspace")
    lab = Lab(tmp_path / "workspace")
    lab.write({"scenarios/harbor-task/oracle/1/test.sh": "exit 1\n"})
    built = lab.build("pin", "check")
    assert (built.code, "the seed gets no reward" in built.err) == (2, True)


def test_a_second_import_adds_to_a_campaign_that_runs_and_leaves_an_edited_one(
    tmp_path, bubblewrap
):
    workspace, path = tmp_path / "workspace", tmp_path / "workspace/pins/harbor.yaml"
    for name in ("one", "two"):
        import_tasks(write_task(tmp_path / name), workspace)
    built = Lab(workspace).build("pin", "campaign")
    assert built.code == 0, built.out + built.err
    rows = find_execution(workspace, "harbor").rows
    assert {row.scenario: row.resolved for row in rows} == {"harbor-one": True, "harbor-two": True}

    path.write_text(edited := path.read_text() + "repetitions: 3\n")
    (note,) = import_tasks(write_task(tmp_path / "three"), workspace).notes
    assert note.endswith("Its `scenarios` can have: [harbor-three]")
    assert path.read_text() == edited

    (prompt := workspace / "scenarios/harbor-one/prompts/1.md").write_text("Mine.")
    (tmp_path / "one/instruction.md").write_text("A newer instruction.")
    assert "harbor-one/ was edited" in import_tasks(tmp_path / "one", workspace).refused["one"]
    assert prompt.read_text() == "Mine."


def test_a_wrong_request_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(RefusedError, match="holds no Harbor task"):
        import_tasks(tmp_path, tmp_path / "out")
    with pytest.raises(RefusedError, match="there is no arms/nope/"):
        import_tasks(write_task(tmp_path / "task"), tmp_path / "out", arms=["nope"])
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not os.environ.get("DOCKER_HOST"), reason="DOCKER_HOST names no Docker engine")
def test_a_seed_is_read_out_of_an_image_that_was_built(tmp_path):
    recipe = "FROM scratch\nWORKDIR /app\nCOPY project .\n"
    write_task(tmp_path, {"environment/Dockerfile": recipe, "environment/project/a/b": "text"})
    image = environment.built(tmp_path / "environment", str(tmp_path), 60)
    try:
        assert image.workdir == "/app"
        assert environment.files_in(image, "/app") == {"a/b": File(b"text")}
        assert environment.files_in(image, "/elsewhere") == {}
    finally:
        with Engine().client("remove the test's image") as client:
            client.remove_image(image.name)
