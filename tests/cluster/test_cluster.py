"""Builds on real Dask workers. They are slow to start, so one test uses them throughout."""

import glob
import json
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from pinbench.cluster import worker
from pinbench.errors import PinbenchError
from pinbench.running.context import Context
from pinbench.store import outputs as parcels
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs
from support.bench import AGENT, Lab
from support.cluster import Dask

SECRET = "made-up-key-of-a-worker"
WAIT = "test $PINBENCH_STEP = 2 && grep -q /worker-1/ /proc/self/mountinfo && sleep 100\n"
HOLD = "test $PINBENCH_STEP = 1 && touch held && while test -e held; do sleep 0.1; done\n"


def scores(lab):
    named = ("run", "passed", "total", "cost_usd", "final_tree", "regressions", "outcome")
    return [{name: row[name] for name in named} for row in lab.rows]


def held(dask):
    """Unlike pathlib's, this glob passes over a folder that a worker has just removed."""
    return glob.glob(
        f"{dask.root}/worker-*/**/projects/*/held", recursive=True, include_hidden=True
    )


def stays_here(lab):
    """The same agent, with no visit that would make each run's tree its own."""
    lab.write({"agent/run.sh": AGENT.replace("cat /proc/sys/kernel/random/uuid", "echo")})
    return lab


def test_workers_give_the_same_scores_keep_their_keys_and_may_be_lost(tmp_path, bubblewrap):
    (tmp_path / "dask").mkdir()
    dask = Dask(tmp_path / "dask")
    try:
        workers = [dask.add_worker(LAB_KEY=SECRET) for _ in range(2)]
        here = stays_here(Lab(tmp_path / "here", scenarios=["double"]))
        here.campaign()
        dask.wait_for(2)
        cluster = f"cluster={dask.address}"

        there = stays_here(Lab(tmp_path / "there", scenarios=["double"]))
        built = there.campaign(cluster)
        assert (built.agents, built.scorers) == (0, 0)
        assert scores(there) == scores(here)
        assert there.build("verify").code == 0
        shutil.rmtree(there.latest / "derived/scores")
        built = there.build("score", cluster)
        assert (built.code, built.scorers, scores(there)) == (0, 0, scores(here))
        assert not list(dask.root.glob("worker-*/**/pinbench-*"))

        lab = Lab.one_run(tmp_path / "lost", WAIT + AGENT, provider={"key_variable": "NO_KEY"})
        lab.set(prices={"none": {"input": 1, "output": 1}})
        refusal = lab.campaign(cluster, expect=2).err
        assert refusal.count("The worker tcp://") == 2
        assert "NO_KEY" in refusal

        lab.set(provider={"key_variable": "LAB_KEY", "url": "http://127.0.0.1:9"})
        workers[1].terminate()
        workers[1].wait()
        process = lab.start("pin", "campaign", "spend=yes", cluster)
        lab.wait_until(lambda: list(lab.latest.glob("runs/*/attempts/2/start.json")), process)
        workers[0].kill()
        dask.add_worker(LAB_KEY=SECRET)
        err = process.communicate(timeout=600)[1]
        assert process.returncode == 0, err
        assert "was lost" in err
        assert [(a.start.step, a.end.outcome, a.cost.usd) for a in lab.run.attempts] == [
            (1, "completed", 0.25),
            (2, "killed", 0.75),
            (2, "completed", 0.25),
        ]
        assert lab.summary["spending"]["total"] == {
            "usd": 1.25,
            "is_bound": True,
            "is_unknown": True,
            "at_least_usd": 0.5,
        }
        assert (lab.row["passed"], lab.row["retries"]) == (2, 1)
        assert lab.row["flags"]["resumed"] == "It was resumed on another worker."
        assert "resumed" in [each["kind"] for each in lab.summary["analysis"]["deviations"]]
        assert lab.read("visit-1") == lab.read("visit-1", step=1)
        files = filter(Path.is_file, lab.root.rglob("*"))
        assert not any(SECRET.encode() in path.read_bytes() for path in files)

        lab = Lab.one_run(tmp_path / "killed", HOLD + AGENT)
        process = lab.start("campaign", "spend=yes", cluster)
        lab.wait_until(lambda: held(dask), process)
        process.kill()
        process.communicate()
        Path(*held(dask)).unlink()
        assert "1 step that the last build left" in lab.campaign(cluster).err
        assert [(a.start.step, a.end.outcome) for a in lab.run.attempts] == [
            (1, "completed"),
            (2, "completed"),
        ]
        assert lab.summary["spending"]["total"]["usd"] == 0.5
        assert lab.build("verify").code == 0
    finally:
        dask.close()


def test_a_bad_address_is_refused_before_any_run(tmp_path, bubblewrap):
    built = Lab.one_run(tmp_path / "lab").campaign("cluster=nonsense://localhost", expect=2)
    assert "No Dask scheduler answers at nonsense://localhost" in built.err
    assert built.agents == 0


def new_job(tmp_path, task, status="running"):
    outputs = Outputs(tmp_path / "outputs")
    bench = Context(None, None, None, outputs, Execution(outputs.folder / "1"), outputs.scratch)
    bench.environment = None
    dask_worker = SimpleNamespace(status=SimpleNamespace(name=status))
    guest = worker.Guest(tmp_path, bench, None, None)
    return worker.Job(guest, task, parcels.Parcel(), dask_worker)


def test_a_task_that_dask_runs_again_does_nothing(tmp_path):
    calls = []
    again = new_job(tmp_path, calls.append)
    again.work()
    again.work()
    assert len(calls) == 1


def test_a_job_stops_when_its_build_falls_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "LEASE_SECONDS", 0.05)
    stopped = []
    new_job(tmp_path, lambda own: stopped.append(own.context.stop.wait(60))).work()
    assert stopped == [True]


def test_a_job_stops_when_its_worker_closes(tmp_path):
    stopped = []
    new_job(tmp_path, lambda own: stopped.append(own.context.stop.wait(20)), "closing").work()
    assert stopped == [True]


def test_a_job_frees_its_thread_and_keeps_its_parcel_for_a_silent_build(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_PATIENCE_SECONDS", 0)

    def task(own):
        (path := own.context.execution.derivation("scores", "k")).parent.mkdir(parents=True)
        path.write_text("{}")
        own.hand_in()
        pytest.fail("It went on.")

    (left := new_job(tmp_path, task)).work()
    assert not left.is_forgotten
    assert left.news(0, 0, stop=False).parcel.files == {"derived/scores/k.json": b"{}"}
    assert left.news(1, 0, stop=False).parcel is None


def test_a_step_whose_snapshot_is_lost_is_handed_in_at_its_real_cost(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    lab.campaign()
    for path in (lab.run.folder / "steps/1.json", *lab.latest.glob("derived/*/*.*")):
        path.unlink()

    def task(own):
        shutil.copytree(lab.latest, own.context.execution.folder)
        own.context.execution.snapshots = Execution(lab.latest.resolve()).snapshots

    (full := new_job(tmp_path, task)).work()
    files = full.news(0, 0, stop=False).parcel.files
    [end] = [json.loads(content) for path, content in files.items() if path.endswith("end.json")]
    assert (end["outcome"], end["cost"]["usd"], end["cost"]["is_bound"]) == ("killed", 0.25, False)


def test_a_job_goes_on_only_once_the_build_has_stored_its_parcel(tmp_path):
    went_on = threading.Event()

    def task(own):
        (path := own.context.execution.derivation("scores", "k")).parent.mkdir(parents=True)
        path.write_text("{}")
        own.hand_in()
        went_on.set()

    waiting = new_job(tmp_path, task)
    (thread := threading.Thread(target=waiting.work)).start()
    while not waiting.news(0, 0, stop=False).parcel:
        pass
    assert waiting.news(0, 0, stop=False).parcel.files == {"derived/scores/k.json": b"{}"}
    assert not went_on.is_set()
    waiting.news(1, 0, stop=False)
    thread.join()
    assert went_on.is_set()


def test_a_parcel_lands_whole_though_its_build_died_on_the_way(tmp_path):
    outputs = Outputs(tmp_path)
    files = {"runs/r/attempts/1/end.json": b"end", "runs/r/steps/1.json": b"step"}
    with mock.patch.object(parcels, "_move_in", side_effect=SystemExit), pytest.raises(SystemExit):
        parcels.unpack(Execution(tmp_path / "1"), parcels.Parcel(files))
    with outputs.locked():
        assert {path: (tmp_path / "1" / path).read_bytes() for path in files} == files
    parcels.unpack(Execution(tmp_path / "1"), parcels.Parcel(dict.fromkeys(files, b"other")))
    assert (tmp_path / "1/runs/r/steps/1.json").read_bytes() == b"step"


@pytest.mark.parametrize("path", ["runs/../../x", "/runs/x", "report.md", "runs/.hidden"])
def test_a_parcel_holds_only_files_of_an_execution(tmp_path, path):
    with pytest.raises(PinbenchError, match="not a valid output path"):
        parcels.unpack(Execution(tmp_path / "1"), parcels.Parcel({path: b""}))
