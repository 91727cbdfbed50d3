import json
import os
import secrets
import time

import pytest
from docker import APIClient

from pinbench import places
from pinbench.graph.upkeep import prune, prune_images
from pinbench.pinning.cache import Lease, idle_since, image_record
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import read_lock
from pinbench.sandbox.docker_engine import Engine, assemble_image, find_image
from pinbench.sandbox.protocol import TOOLCHAIN
from pinbench.store.outputs import Outputs
from support.bench import Lab
from support.engine import require_engine
from support.suite_runs import pinbench


@pytest.fixture
def cache(tmp_path, monkeypatch, toolchain, bubblewrap):
    """Never the user's. Builds find the real toolchain through a link."""
    own = tmp_path / "cache"
    (own / "kits").mkdir(parents=True)
    (own / "kits" / toolchain.root.parent.name).symlink_to(toolchain.root.parent)
    monkeypatch.setenv("PINBENCH_CACHE", str(own))
    return own


def used(thing, days_ago):
    Lease(thing)
    os.utime(f"{thing}.used", (time.time() - days_ago * 86_400,) * 2)


def kit(folder, days_ago=None):
    (folder / "root").mkdir(parents=True)
    (folder / "root/tool").write_bytes(b"x" * 998)
    (folder / "manifest.json").write_text("{}")
    if days_ago is not None:
        used(folder, days_ago)
    return folder


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_only_a_kit_that_nothing_names_holds_or_lately_used_goes(cache, tmp_path, kits):
    lock = read_lock(places.bundle() / "pins/demo.lock.json")
    own = Kits(cache, kits.platform)
    other = lock.kits["agent"]
    other = other.model_copy(update={"npm": {n: p for n, p in other.npm.items() if not p.only}})
    stored = tmp_path / "outputs/gone/1/pins.lock.json"
    stored.parent.mkdir(parents=True)
    stored.write_text(
        lock.model_copy(update={"kits": lock.kits | {"agent": other}}).model_dump_json()
    )
    unused = kit(cache / "kits" / ("a" * 32), 31)
    kept = [
        kit(own.folder(lock.kits["agent"], "/opt/agent"), 99),
        kit(own.folder(other, "/opt/agent"), 99),
        kit(cache / "kits" / ("b" * 32), 29),
        kit(cache / "kits" / ("c" * 32)),
        kit(cache / "kits/notes", 99),
        held := kit(cache / "kits" / ("d" * 32)),
    ]
    lease = Lease(held)
    used(held, 99)

    assert json.loads(pinbench(tmp_path, "prune", "--dry-run", "--json").out) == {
        "dry_run": True,
        "removed": [{"kind": "kit", "name": str(unused), "bytes": 1000}],
        "left_alone": [],
        "bytes": 1000,
    }
    assert unused.exists()
    assert pinbench(tmp_path, "prune").out.splitlines()[-1] == "Freed 1.0 kB: 1 kit."
    assert not unused.exists()
    assert all((folder / "root/tool").exists() for folder in kept)
    del lease
    assert [each.name for each in prune(tmp_path, days=30, dry_run=False).removed] == [str(held)]


def test_a_build_holds_the_kits_that_it_uses(cache, kits, toolchain_lock):
    own = Kits(cache, kits.platform)
    folder = own.install(toolchain_lock, TOOLCHAIN).root.parent
    with idle_since(folder, time.time() + 60) as is_idle:
        assert not is_idle
    del own
    with idle_since(folder, time.time() + 60) as is_idle:
        assert is_idle


def test_an_unreadable_lock_stops_it_before_anything_goes(cache, tmp_path):
    unused = kit(cache / "kits" / ("a" * 32), 31)
    lab = Lab(tmp_path / "w")
    lab.write({"pins/lab.lock.json": "<<<<<<<"})
    assert pinbench(lab.root, "prune").code == 2
    assert unused.exists()


def test_outdated_scores_go_and_nothing_is_run_or_scored_again(cache, tmp_path):
    lab = Lab(tmp_path / "w", scenarios=["single"])
    lab.campaign()
    assert prune(lab.root, days=30, dry_run=False).removed == []
    outdated = {*lab.root.glob("outputs/lab/1/derived/scores/*")}
    outdated |= {*lab.root.glob("outputs/lab/1/derived/logs/*")}

    def left_alone():
        pruned = prune(lab.root, days=30, dry_run=False)
        assert pruned.removed == []
        return " ".join(pruned.left_alone)

    lab.append("scenarios/single/oracle/sun/check.sh", "true\n")
    assert "does not match" in left_alone()
    lab.build("pin")
    assert "doit score" in left_alone()
    lab.build("report")
    with Outputs.of(lab.root, "lab").locked():
        assert "Another build" in left_alone()
    held_out = f"outputs/lab/1/derived/scores/{'e' * 64}.json"
    lab.write({"outputs/lab/.work/projects/p/paid": "work", held_out: "{}"})
    before = files(lab.root)

    assert len(prune(lab.root, days=30, dry_run=True).removed) == len(outdated) == 15
    assert files(lab.root) == before
    prune(lab.root, days=30, dry_run=False)
    assert files(lab.root) == {path: data for path, data in before.items() if path not in outdated}
    again = lab.campaign()
    assert (again.agents, again.scorers, again.setups) == (0, 0, 0)


@pytest.fixture
def make_image(tmp_path):
    require_engine()
    made = []

    def make():
        key = secrets.token_hex(16)
        library = tmp_path / key / "x86_64-conda-linux-gnu/sysroot/lib64/libown.so.1"
        library.parent.mkdir(parents=True)
        library.write_text(key)
        made.append(assemble_image(tmp_path / key, key))
        return made[-1]

    yield make
    with Engine().client("clean up") as client:
        for name in made:
            if find_image(client, name):
                client.remove_image(name)


def test_only_an_idle_image_that_this_cache_has_used_goes(cache, tmp_path, make_image):
    old, recent, anothers = make_image(), make_image(), make_image()
    used(image_record(cache, old), 31)
    used(image_record(cache, recent), 1)
    for dry_run in (True, False):
        assert [each.name for each in prune(tmp_path, days=30, dry_run=dry_run).removed] == [old]
    with Engine().client("look") as client:
        there = [bool(find_image(client, name)) for name in (old, recent, anothers)]
    assert there == [False, True, True]


def test_an_image_that_vanishes_meanwhile_is_passed_over(cache, make_image, monkeypatch):
    used(image_record(cache, make_image()), 31)
    remove = APIClient.remove_image
    monkeypatch.setattr(APIClient, "remove_image", lambda *given: [remove(*given), remove(*given)])
    assert list(prune_images(cache, [], time.time(), dry_run=False)) == []
