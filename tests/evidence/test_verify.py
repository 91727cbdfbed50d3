import fcntl
import json
import os
import random
import re
import shutil
import signal
import tarfile
import zlib
from dataclasses import replace
from functools import cache

import pytest

from pinbench import places
from pinbench.evidence import integrity, schemas
from pinbench.evidence.findings import Findings
from pinbench.evidence.integrity import check_integrity, repository_faults
from pinbench.evidence.manifest import write_checksums
from pinbench.graph import upkeep
from pinbench.report import results
from pinbench.rules.result import counted, finding
from pinbench.scoring import checking, scores, tally
from pinbench.scoring.checks import kinds
from pinbench.scoring.quality.protocol import Coverage
from pinbench.scoring.scores import RUNNERS
from pinbench.scoring.static_quality import Quality
from pinbench.store.execution import is_stray
from pinbench.store.outputs import find_run
from pinbench.store.records import digest
from pinbench.store.snapshots import Snapshots
from support.bench import Lab
from support.engine import require_engine

STORED = places.bundle() / "tests/stored"
CHECK = {"name": "kept", "kind": "unchanged", "steps": [1]}
ALL_AGAIN = "3 rows, the summary, the report and every page."


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """Three runs with a hold-out, a pack of objects, and scores that no run uses any more."""
    lab = Lab(tmp_path_factory.mktemp("verify") / "lab", scenarios=["single"])
    lab.write({f"scenarios/single/seed/stars/{n}": f"{n}\n" for n in range(35)})
    lab.write({"private/single/sun/check.sh": "test -s sun\n"})
    regions = [{"file": "README.md", "lines": [1, 1]}]
    lab.edit("scenarios/single/scenario.yaml", checks=[CHECK | {"regions": regions}])
    assert lab.build("check", "repeats=1").code == 0
    lab.append("scenarios/single/oracle/sun/check.sh", "# Edited.\n")
    lab.campaign("holdout=private")
    assert lab.build("publish", "holdout=private").code == 0
    return lab


@pytest.fixture
def lab(published, tmp_path):
    return published.copy(tmp_path / "lab")


@pytest.fixture
def bundle(published, tmp_path):
    with tarfile.open(published.latest / "published/evidence.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path / "elsewhere")
    return Lab(tmp_path / "elsewhere/evidence")


def state(folder):
    return {p: (p.lstat().st_mtime_ns, p.lstat().st_size) for p in [folder, *folder.rglob("*")]}


def faults(folder):
    findings = Findings()
    check_integrity(folder, findings)
    return findings.differences


def forge(path, **changes):
    """Edit a record, and its checksum to match. `...` takes a field out."""
    fields = json.loads(path.read_text()) | changes
    fields = {name: v for name, v in fields.items() if name != "checksum" and v is not ...}
    path.write_text(json.dumps(fields | {"checksum": digest(fields)}, indent=1) + "\n")


def reseal(folder):
    names = json.loads((folder / "seal.json").read_text())["files"]
    present = [name for name in names if (folder / name).exists()]
    forge(folder / "seal.json", files=names | {n: results.sha256_of(folder / n) for n in present})


def swap(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def final_score(lab):
    log = lab.rows[0]["suites"]["sun"]["log"]
    return lab.latest / log.replace("logs", "scores").replace(".txt", ".json")


def fail_the_score(path):
    forge(path, verdicts=dict.fromkeys(json.loads(path.read_text())["verdicts"], "failed"))


def scatter_strays(root):
    """What macOS, Windows and KDE leave: some files in each folder, and a twin of each entry."""
    for path in [root, *root.rglob("*")]:
        names = [path / n for n in (".DS_Store", "Thumbs.db", "desktop.ini", ".directory")]
        twins = [f"._{path.name}", f"{path.name}:Zone.Identifier"] if path != root else []
        if path.is_symlink() or not path.is_dir():
            names = []
        for stray in [*names, *(path.parent / twin for twin in twins)]:
            stray.write_bytes(b"\0\x05\x16\x07" + bytes(4092))


@pytest.fixture
def littered(lab):
    (lab.latest / "setups").mkdir()
    (lab.latest / "setups/._0a.json").write_text("")
    (lab.root / "pins/._lab.lock.json").write_text("")
    scatter_strays(lab.root / "outputs")
    return lab


def test_it_recomputes_everything_ignores_strays_starts_no_agent_and_changes_nothing(littered):
    before = state(littered.root)
    built = littered.build("verify", "holdout=private")
    assert (built.code, built.agents, built.setups) == (0, 0, 1), built.err
    # The public suite and the hold-out, on the seed, the reference and three snapshots.
    assert built.scorers == 2 * 5
    assert f"10 scores, {ALL_AGAIN}" in built.out
    # The earlier suite on the seed and the reference, and the rule check on the reference.
    assert "3 derived records that no current result" in built.out
    assert "hold-out" not in built.out
    assert state(littered.root) == before


def test_one_flipped_byte_in_any_kind_of_file_is_found(lab, monkeypatch):
    # Many passes over the same records need each validated only once.
    monkeypatch.setattr(schemas, "_misfit", cache(schemas._misfit))
    folder, lot = lab.latest.resolve(), random.Random(1)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    assert {".pack", ".idx", ".txt", ".sha256", ".html", ".md", ".gz"} <= {f.suffix for f in files}

    def flip(paths):
        for path in paths:
            content = path.read_bytes()
            flipped = bytearray(content or b"\0")
            # Some bits of a compressed object are only padding, but none of its checksum is.
            is_loose = path.parent.parent.name == "objects" and not path.suffix
            flipped[-1 if is_loose else lot.randrange(len(flipped))] ^= 1 << lot.randrange(8)
            path.chmod(0o644)
            path.write_bytes(flipped)
            yield path.relative_to(folder).as_posix()
            path.write_bytes(content)

    # SHA256SUMS judges each file by itself, so those that it lists can be flipped all at once.
    inside = [path for path in files if path.is_relative_to(folder / "published")]
    sums = folder / "published/SHA256SUMS"
    assert faults(folder) == []
    assert all(faults(folder) for _ in flip([sums]))
    names = {next(flip([path])) for path in inside if path != sums}
    assert {place for place, _ in faults(folder)} >= names

    shutil.rmtree(folder / "published")
    # Files are of one kind if their paths differ only in a hash, a number or a run's name.
    varying = re.compile(r"\b[0-9a-f]+\b|(?<=runs/)[^/]+")
    of_kind = {varying.sub("", str(p.relative_to(folder))): p for p in files if p not in inside}
    for name in flip(of_kind.values()):
        assert any(name in f"{place} {what}" for place, what in faults(folder)), name
    assert faults(folder) == []


def test_a_loose_object_fails_unless_it_still_unpacks_to_the_same_bytes(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "file").write_text("aaaaaaaaaaaaaaaaaaaaaaaaaaaaab\n")
    folder = tmp_path / "snapshots.git"
    snapshots = Snapshots(folder)
    tree = snapshots.take(project, ()).tree
    names = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
    blob = snapshots.files(tree)["file"].blob
    path = folder / (name := f"objects/{blob[:2]}/{blob[2:]}")
    content = path.read_bytes()
    assert list(repository_faults(folder, names, {tree: "it"})) == []
    for bit in range(8 * len(content)):
        path.write_bytes(flipped := (int.from_bytes(content) ^ 1 << bit).to_bytes(len(content)))
        is_found = name in dict(repository_faults(folder, names, {tree: "it"}))
        assert is_found or zlib.decompress(flipped) == zlib.decompress(content), bit
    path.write_bytes(content + b"more")
    assert "extra bytes" in dict(repository_faults(folder, names, {tree: "it"}))[name]


def test_white_space_a_stray_file_a_lost_stream_and_a_misfit_are_all_named(lab):
    run = next(lab.latest.glob("runs/*plain*"))
    swap(run / "run.json", '\n "id"', '\n\t"id"')
    (run / "attempts/1/trace.jsonl").unlink()
    (lab.latest / "derived/notes.txt").write_text("")
    forge(next(lab.latest.glob("derived/checks/*")), colour="red")
    built = lab.build("verify")
    assert (built.code, built.agents, built.scorers) == (1, 0, 0)
    assert "lab/1 does not verify: 4 differences." in built.err
    for text in (
        "run.json: its white space or spelling has changed",
        "trace.jsonl: it is missing",
        "derived/notes.txt: no record lists this file",
        "fails check.schema.json",
    ):
        assert text in built.err


def test_a_file_managers_files_trip_no_reader(littered, monkeypatch, tmp_path):
    lab = littered
    run = lab.rows[0]["run"]
    assert find_run(lab.root, run[-8:])[1].record.id == run
    built = lab.build("campaign", "publish", "holdout=private")
    assert (built.code, built.agents, built.scorers) == (0, 0, 0), built.err
    assert not any(map(is_stray, (p.name for p in (lab.latest / "published").rglob("*"))))
    monkeypatch.setenv("PINBENCH_CACHE", str(tmp_path / "cache"))
    assert "derivations of lab" not in str(upkeep.prune(lab.root, days=30, dry_run=True))


def test_an_edited_score_is_found_though_all_else_was_made_to_match(lab):
    fail_the_score(path := final_score(lab))
    assert lab.build("publish", "holdout=private").code == 0
    assert (lab.rows[0]["passed"], faults(lab.latest.resolve())) == (0, [])
    built = lab.build("verify", "repeats=2")
    assert built.code == 1
    assert f"{path.name}: none of 3 scorings of scenarios/single/oracle/sun agrees" in built.err
    assert "passed is 0, and should be 1" in built.err
    assert "unstable" not in built.err


def test_edited_results_are_found_though_their_hashes_were_made_to_match(lab):
    check = next(lab.latest.glob("derived/checks/*"))
    forge(check, unread=["x"])
    swap(lab.latest / "report.md", "inconclusive", "better")
    swap(lab.latest / "site/index.html", "inconclusive", "better")
    swap(lab.latest / "summary.json", '"inconclusive"', '"better"')
    reseal(lab.latest)
    published = lab.latest / "published"
    swap(published / "site/index.html", "inconclusive", "better")
    (published / "evidence.tar.gz").write_text("junk")
    (published / "SHA256SUMS").unlink()
    write_checksums(published)
    assert faults(lab.latest.resolve()) == []
    built = lab.build("verify")
    assert built.code == 1
    for text in (
        *("6 differences", check.name, "report.md: ", "  site/index.html: ", "summary.json: "),
        "published/site/index.html: it differs from the copy in evidence/site",
        "published/evidence.tar.gz: it cannot be unpacked",
    ):
        assert text in built.err


def test_an_unstable_test_and_coverage_are_listed_apart(lab, monkeypatch):
    real, tree, turns = scores.Suite._run, lab.rows[0]["final_tree"], iter(["failed"] * 2)

    def unstable(suite, derived, on):
        seen, images = real(suite, derived, on)
        if verdict := next(turns, None) if on == tree else None:
            seen = replace(seen, verdicts=dict.fromkeys(seen.verdicts, verdict))
        return seen, images

    def cover(lines):
        quality = Quality(coverage=Coverage(covered=lines, total=9, tests="passed"))
        monkeypatch.setattr(tally, "quality_of", lambda *_: (quality, []))

    cover(7)
    assert lab.build("report").code == 0
    cover(8)
    monkeypatch.setattr(scores.Suite, "_run", unstable)
    built = lab.build("verify")
    assert built.code == 0, built.err
    assert f"is unstable on {tree[:12]}" in built.out
    assert "covered is 7, and should be 8" in built.out
    assert ALL_AGAIN in built.out


def test_a_bundle_verifies_without_its_hold_out_and_with_a_file_managers_files(bundle):
    scatter_strays(bundle.root)
    before = state(bundle.root)
    built = bundle.build("verify")
    assert built.code == 0, built.err
    assert "The hold-out counts of single" in built.out
    assert f"5 scores, {ALL_AGAIN}" in built.out
    assert state(bundle.root) == before


def test_a_bundle_with_new_checksums_still_shows_its_edits(bundle):
    patch = next(bundle.root.glob("patches/*/work.patch"))
    swap(patch, "+up", "+down")
    swap(bundle.root / "site/method.html", "internal", "reviewable")
    claimed = json.loads((bundle.root / "publication.json").read_text())
    bundle.write({"publication.json": json.dumps(claimed | {"label": "reviewable"})})
    (bundle.root / "SHA256SUMS").unlink()
    write_checksums(bundle.root)
    bundle.write({"README.txt": "Trust me.\n", "outputs/lab/0/site/index.html": "Better!"})
    built = bundle.build("verify")
    assert built.code == 1
    for text in (
        "work.patch: it differs from the recomputed file",
        "site/method.html: it differs from the recomputed file",
        'publication.json: label is "reviewable", and should be "internal"',
        "README.txt: SHA256SUMS does not list it",
        "outputs/lab/0/site/index.html: SHA256SUMS does not list it",
    ):
        assert text in built.err


def test_an_edited_input_is_a_difference_and_the_lock_stays(lab):
    lab.append("arms/guided/manual.md", "More.\n")
    before = state(lab.root)
    built = lab.build("verify")
    assert (built.code, state(lab.root)) == (1, before)
    assert "arms/guided/manual.md" in built.err


def test_it_is_refused_beside_another_task_or_build_and_with_no_runs(lab, tmp_path):
    assert "run it alone" in lab.build("report", "verify").err
    assert Lab(tmp_path / "new").build("verify").code == 2
    with (lab.root / "outputs/lab/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        built = lab.build("verify")
    assert (built.code, "A build is running" in built.err) == (2, True)


def test_an_interrupt_gives_no_verdict_and_leaves_no_copy(published, tmp_path):
    process = published.start("verify", env={"TMPDIR": str(tmp_path)})
    published.wait_until(lambda: list(tmp_path.glob("pinbench-*/1/runs")), process)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, out, list(tmp_path.glob("pinbench-*"))) == (130, "", []), err


def test_another_path_time_zone_locale_and_umask_change_nothing(published, tmp_path):
    moved = published.copy(tmp_path / "d\N{LATIN SMALL LETTER E WITH ACUTE}j\xe0 vu")
    env = {"TZ": "XXX-13:45", "LC_ALL": "C", "PYTHONHASHSEED": "7"}
    umask = os.umask(0o077)
    try:
        built = moved.command("verify", env=env)
    finally:
        os.umask(umask)
    assert built.code == 0, built.err
    assert ALL_AGAIN in built.out
    assert "vary" not in built.out


def test_another_sandbox_changes_nothing(published):
    require_engine()
    built = published.build("verify", "sandbox=docker")
    assert (built.code, ALL_AGAIN in built.out, "vary" in built.out) == (0, True, False), built.err


@pytest.fixture
def later_release(tmp_path, monkeypatch):
    """The stored execution, met by other scoring folders, a mended scorer and other words."""
    old = Lab(shutil.copytree(STORED, tmp_path / "stored"))
    for name in ("pins", "scoring"):
        shutil.copytree(places.bundle() / name, tmp_path / "bundle" / name)
    (tmp_path / "bundle/scoring/lint/new.txt").write_text("New.\n")
    monkeypatch.setattr(places, "bundle", lambda: tmp_path / "bundle")
    monkeypatch.setattr(type(RUNNERS["command"]), "version", 99)
    monkeypatch.setattr("pinbench.report.results.report", lambda *_: "Other words.\n")
    monkeypatch.setattr(integrity, "this_release", lambda: {"pinbench": "99"})
    return old


def test_the_stored_execution_verifies_in_a_later_release(later_release):
    # As if that optional field had been added since.
    forge(next(later_release.root.glob("outputs/lab/1/derived/checks/*")), unread=...)
    built = later_release.build("verify")
    assert built.code == 0, built.err
    assert "NOT CONFIRMED" in built.out
    assert "\n  report.md\n  site/: 22 files\n" in built.out
    assert "results.jsonl" not in built.out
    assert "lab/1 verifies in part." in built.out
    assert "3 rows, the spending." in built.out


def test_a_later_release_still_holds_the_rows_to_their_contract(later_release):
    folder = later_release.root / "outputs/lab/1"
    swap(folder / "results.jsonl", '"passed":0', '"passed":2')
    swap(folder / "results.jsonl", '"violations":0', '"violations":5')
    reseal(folder)
    built = later_release.build("verify")
    assert built.code == 1
    assert "passed is 2, and should be 0" in built.err
    assert "violations is 5, and should be 0" in built.err


def test_a_count_that_a_mended_scorer_changes_fails_only_strict(later_release, monkeypatch):
    real = scores.Suite._run

    def stricter(suite, derived, tree):
        seen, images = real(suite, derived, tree)
        if tree in finals and suite.spec.name == "boat":
            seen = replace(seen, verdicts=dict.fromkeys(seen.verdicts, "failed"))
        return seen, images

    rows = (later_release.root / "outputs/lab/1/results.jsonl").read_text().splitlines()
    finals = {json.loads(row)["final_tree"] for row in rows}
    monkeypatch.setattr(scores.Suite, "_run", stricter)
    monkeypatch.setitem(kinds.VERSIONS, "unchanged", 99)
    monkeypatch.setattr(checking, "run_check", lambda *_: counted([finding("a", 1, "new", "")]))
    built = later_release.build("verify", "repeats=1", "strict=yes")
    assert (built.code, "which strict=yes does not accept" in built.err) == (1, True), built.err
    for text in ("passed was 2, and is now 1", "violations was 0, and is now", "verifies in part"):
        assert text in built.out


def test_without_its_seal_a_report_does_not_verify(lab):
    (lab.latest / "seal.json").unlink()
    assert [place for place, _ in faults(lab.latest.resolve())] == ["seal.json"]


def test_prune_leaves_a_bundle_as_it_is(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_CACHE", str(tmp_path / "cache"))
    before = state(bundle.root)
    assert "this evidence bundle" in str(upkeep.prune(bundle.root, days=30, dry_run=False))
    assert state(bundle.root) == before
