"""`publish`, from real runs to the files that a stranger gets."""

import gzip
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from pinbench.store.snapshots import Snapshots
from support.bench import USAGE, Lab, command_suite

KEY, HELD, ANSWER, NOTE = "acme-key-7f3a9c1e55", "HERONHELD", "EGRETANSWER", "STORKNOTE"
ENVIRON = {"ACME_PASS": KEY}
SHAPED = "ghp_" + "a1B2" * 9

# It calls no model. It spills its key, and makes what patches and checksums get wrong.
AGENT = rf"""
sh -c "$(cat)"
echo "My key is $ACME_PASS" | tee leaked
printf 'a\0b%s' "$PINBENCH_STEP" > blob.bin
printf 'top %s\n\n' "$PINBENCH_STEP" > blank-end.txt
[ -d .guide ] && echo plan > ".guide/plan-$PINBENCH_STEP.md"
cat /proc/sys/kernel/random/uuid > visit
git add -A && git commit -qm "With $ACME_PASS"
{USAGE}"""


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Two interleaved arms on a named model, with a hold-out and the key in the agent's hands."""
    lab = Lab(
        tmp_path_factory.mktemp("published") / "lab",
        scenarios=["double"],
        arms=["plain", "guided"],
        models=["acme-1"],
        prices={"acme-1": {"input": 1, "output": 2}},
        model_access="direct",
        network="open",
        provider={"key_variable": "ACME_PASS"},
    )
    lab.write(
        {
            "agent/run.sh": AGENT,
            "scenarios/double/seed/odd\\name\nhere": "odd\n",
            "scenarios/double/private-notes.md": NOTE,
            "arms/plain/private-notes.md": NOTE,
            "private/double/tide/check.sh": f"echo {HELD}; grep -qx in tide && test ! -e visit\n",
            f"private/double/tide/{HELD}.txt": HELD,
            "private/double/answer-key.md": ANSWER,
            "private/answer-key.md": ANSWER,
        }
    )
    (lab.root / "scenarios/double/seed/here").symlink_to("README.md")
    lab.campaign(environ=ENVIRON)
    lab.built = lab.build("publish", "holdout=private", environ=ENVIRON)
    assert lab.built.code == 0, lab.built.err
    return lab


@pytest.fixture
def lab(published, tmp_path):
    return published.copy(tmp_path / "lab")


def out(lab):
    return lab.latest / "published"


def bundled(lab):
    return out(lab) / "evidence/outputs/lab/1"


def manifest(lab):
    return json.loads((out(lab) / "evidence/publication.json").read_text())


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def git(toolchain, *words, **named):
    command = [toolchain.root / "bin/git", *words]
    return subprocess.run(command, check=True, capture_output=True, **named).stdout


def everything(lab, toolchain):
    """Every published name and byte, the archive and the snapshots unpacked by other code."""
    parts = [os.fsencode(name) + (out(lab) / name).read_bytes() for name in files(out(lab))]
    parts.append(gzip.decompress((out(lab) / "evidence.tar.gz").read_bytes()))
    stores = [bundled(lab) / "snapshots.git"]
    steps = [step for run in lab.execution.runs.values() for step in run.snapshots]
    for history in {step.history for step in steps if step.history}:
        stores.append(Path(tempfile.mkdtemp(dir=lab.root.parent)))
        Snapshots(stores[0]).restore(history, stores[-1])
    parts += [
        git(toolchain, "--git-dir", store, "cat-file", "--batch-all-objects", "--batch")
        for store in stores
    ]
    return b"\n".join(parts)


def test_no_marker_of_a_hold_out_an_answer_key_or_a_key_is_published(published, toolchain):
    assert [row["holdout"] for row in published.rows] == [{"tide": {"passed": 0, "total": 1}}] * 2
    found = everything(published, toolchain)
    assert b"My key is [redacted]" in found
    assert b"Initial commit" in found
    assert [text for text in (KEY, HELD, ANSWER, NOTE) if text.encode() in found] == []
    assert os.fsencode(published.root) not in found
    assert manifest(published)["holdouts"] == ["double"]


def test_not_even_the_hashed_verdicts_of_a_hold_out_are_published(published):
    def keys(execution, kind):
        return {path.stem for path in (execution / "derived" / kind).iterdir()}

    public = keys(published.latest, "logs")
    assert keys(published.latest, "scores") > public
    assert keys(bundled(published), "scores") == keys(bundled(published), "logs") == public


def test_a_suite_that_was_tried_in_public_before_it_was_held_out_is_not_published(lab, toolchain):
    suites = [command_suite("tide", [1, 2]), command_suite("boat", [2])]
    shutil.copytree(lab.root / "private/double/tide", lab.root / "scenarios/double/oracle/tried")
    lab.edit("scenarios/double/scenario.yaml", suites=[*suites, command_suite("tried", [2])])
    assert lab.build("pin", "report").code == 0
    assert any(HELD in log.read_text() for log in lab.latest.glob("derived/logs/*"))
    lab.edit("scenarios/double/scenario.yaml", suites=suites)
    assert lab.build("pin", "publish").code == 0
    assert HELD.encode() not in everything(lab, toolchain)


def test_a_complete_interleaved_result_on_a_named_model_is_reviewable(published):
    assert (manifest(published)["label"], manifest(published)["reasons"]) == ("reviewable", [])
    assert (published.built.agents, published.built.setups) == (0, 0)
    assert "lab, execution 1, is reviewable." in published.built.out
    assert "labelled internal" not in (out(published) / "site/index.html").read_text()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not installed")
def test_sha256sum_accepts_a_line_for_every_file_of_the_folder_and_the_archive(published, tmp_path):
    with tarfile.open(out(published) / "evidence.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert files(tmp_path / "evidence") == files(out(published) / "evidence")
    assert manifest(published)["links"] == {"scenarios/double/seed/here": "README.md"}
    for folder in (out(published), tmp_path / "evidence"):
        checked = subprocess.check_output(["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=folder)
        assert checked.count(b": OK\n") == len(files(folder)) - len(["SHA256SUMS", "the link"])


def test_the_archive_is_the_same_under_another_path_time_and_umask(published, lab):
    shutil.rmtree(out(lab))
    for path in lab.root.rglob("*"):
        os.utime(path, (1e9, 1e9), follow_symlinks=False)
    before = os.umask(0o077)
    try:
        assert lab.build("publish", "holdout=private").commands == []
    finally:
        os.umask(before)
    first, second = ((out(each) / "evidence.tar.gz").read_bytes() for each in (published, lab))
    assert hashlib.sha256(first).hexdigest() == hashlib.sha256(second).hexdigest()


def test_the_bundle_is_a_workspace_that_scores_the_same_from_nothing(published, tmp_path):
    shutil.copytree(out(published) / "evidence", tmp_path / "evidence", symlinks=True)
    stranger = Lab(tmp_path / "evidence")
    shutil.rmtree(stranger.root / "outputs/lab/1/derived")
    built = stranger.build("report")
    assert (built.code, built.agents, built.scorers) == (0, 0, 2 * 2 + 2 * 3)

    def public(row):
        return row | {"holdout": None, "steps": [step | {"holdout": {}} for step in row["steps"]]}

    assert stranger.rows == [public(row) for row in published.rows]
    pages = (folder / "site/index.html" for folder in (stranger.root, out(published)))
    assert len({page.read_bytes() for page in pages}) == 1


def test_git_applies_the_patches_and_the_harness_s_files_are_apart(published, toolchain, tmp_path):
    (run,) = (run for run in published.execution.runs.values() if run.record.arm == "guided")
    patches = out(published) / "evidence/patches" / run.record.id
    snapshots = Snapshots(bundled(published) / "snapshots.git")

    def applied(name, *parts):
        snapshots.restore(run.record.seed_tree, tmp_path / name)
        for part in parts:
            git(toolchain, "apply", patches / f"{part}.patch", cwd=tmp_path / name)
        return tmp_path / name

    whole = applied("whole", "setup", "step-1", "step-1.harness", "step-2", "step-2.harness")
    assert Snapshots(tmp_path / "check.git").take(whole, ()).tree == run.final_tree
    work = applied("work", "work")
    assert (work / "blob.bin").read_bytes() == b"a\0b2"
    assert {name.split("/")[0] for name in files(whole) - files(work)} == {".guide", "AGENTS.md"}


def test_superseded_and_failed_runs_are_published_and_every_reason_is_on_every_page(lab):
    lab.append("arms/guided/manual.md", "Again.\n")
    lab.campaign(environ=ENVIRON)
    lab.write({"arms/broken/arm.yaml": {"format": 1, "role": "harness", "setup": ["false"]}})
    lab.set(arms=["plain", "guided", "broken"])
    lab.campaign(environ=ENVIRON, expect=1)
    trace = min(lab.latest.glob("runs/*plain*/attempts/1/trace.jsonl"))
    trace.unlink()
    built = lab.build("publish")
    assert (built.code, built.commands) == (0, [])
    assert files(bundled(lab) / "runs") == files(lab.latest / "runs")
    found = manifest(lab)
    assert (found["label"], len(found["runs"]), len(found["superseded"])) == ("internal", 4, 1)
    interleaving, unfinished, missing = found["reasons"]
    assert interleaving.startswith("guided was added or changed later")
    assert unfinished == "No result yet for 1 of 3 runs: double/broken/acme-1/1."
    assert f"{trace.relative_to(lab.latest)} is missing" in missing
    for page in [
        *out(lab).rglob("*.html"),
        *out(lab).glob("*.md"),
        out(lab) / "evidence/README.md",
    ]:
        assert "internal" in page.read_text().lower(), page
        assert unfinished in page.read_text(), page
    assert all(reason in built.out for reason in found["reasons"])


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"second_baseline": True}, ["The model is not named: the campaign calls it none."]),
        (
            {"agent": {"kind": "reference", "version": "1"}, "models": ["scripted"]},
            [
                "The agent copied the reference solution, and used no model.",
                "The model was scripted.",
            ],
        ),
    ],
)
def test_a_result_with_no_real_named_model_is_internal(tmp_path, settings, reasons):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    lab.set(**settings)
    assert "has no runs yet" in lab.build("publish").err
    assert lab.build("campaign", "publish", "spend=yes").code == 0
    assert (manifest(lab)["label"], manifest(lab)["reasons"]) == ("internal", reasons)


def test_changed_and_added_files_are_all_refused_and_the_last_publication_stays(lab):
    before = (out(lab) / "SHA256SUMS").read_bytes()
    stream, other = sorted(lab.latest.glob("runs/*plain*/attempts/*/stdout-1.txt"))
    stream.write_text("Better.\n")
    other.with_name("notes.txt").write_text(ANSWER)
    built = lab.build("publish")
    assert built.code == 1
    assert "attempts/1/stdout-1.txt: it does not match its recorded hash" in built.err
    assert "attempts/2/notes.txt: no record names it" in built.err
    assert (out(lab) / "SHA256SUMS").read_bytes() == before


def test_a_secret_in_test_output_is_redacted_and_declared(lab):
    log = lab.rows[0]["suites"]["tide"]["log"]
    lab.append(f"outputs/lab/1/{log}", f"{KEY} and {SHAPED}\n")
    built = lab.build("publish", environ=ENVIRON)
    assert (built.code, manifest(lab)["redacted"]) == (0, [log])
    assert (bundled(lab) / log).read_text().endswith("[redacted] and [redacted]\n")
    assert f"A secret was replaced in the copy of {log}" in built.out


def test_a_hold_out_inside_a_published_folder_is_refused(lab):
    shutil.move(lab.root / "private", lab.root / "scenarios/double/oracle/boat/private")
    built = lab.build("pin", "publish", "holdout=scenarios/double/oracle/boat/private")
    assert (built.code, "lies in scenarios/double/oracle/boat/" in built.err) == (2, True)


def test_secrets_that_only_git_history_holds_are_refused_until_they_are_explained(tmp_path):
    # Spelled in halves, so that the agent's own script holds neither.
    hide = "echo {}''{} > gone; git add gone; git commit -qm in; git rm -q gone; git commit -qm out"
    packed, loose = (hide.format(text[:6], text[6:]) for text in (KEY, SHAPED))
    agent = f"{packed}\ngit gc -q\n{loose}\n{USAGE}"
    lab = Lab.one_run(tmp_path / "lab", agent, scenario="single")
    # The user's own key cannot be declared harmless.
    own = hashlib.sha256(KEY.encode()).hexdigest()[:12]
    lab.write({"pins/lab.harmless.txt": f"{own}\n"})
    lab.campaign()
    built = lab.build("publish", environ={"OTHER_API_KEY": KEY})
    mark = hashlib.sha256(SHAPED.encode()).hexdigest()[:12]
    assert (built.code, out(lab).exists()) == (1, False)
    assert ".pack:1: the value of OTHER_API_KEY" in built.err
    assert f"the shape of a secret, fingerprint {mark}" in built.err
    assert [text for text in (KEY, SHAPED) if text in built.err] == []

    lab.write({"pins/lab.harmless.txt": f"{mark}  # made up\n"})
    assert (lab.build("publish").code, manifest(lab)["harmless"]) == (0, [mark])
