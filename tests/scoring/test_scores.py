"""A suite's screenshots, and its `prepare` command."""

import base64
import os
import re
import struct
import tarfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.scoring.scores import MOST_BYTES, collect_screenshots, picture_only
from support.bench import Lab, command_suite


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(grey=0, width=1, extra=b""):
    header = chunk(b"IHDR", struct.pack(">2I5B", width, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, *[grey] * width])))
    return b"\x89PNG\r\n\x1a\n" + header + extra + pixels + chunk(b"IEND")


def test_only_the_picture_is_kept():
    assert picture_only(png(extra=chunk(b"tEXt", b"note\0text")) + b"<script>") == png()


@given(st.integers(0, len(png()) - 1), st.integers(1, 255))
def test_a_damaged_or_cut_picture_is_refused(place, bits):
    damaged = bytearray(png())
    damaged[place] ^= bits
    for content in (bytes(damaged), png()[:place]):
        with pytest.raises(ValueError, match=r"damaged|no PNG"):
            picture_only(content)


def test_what_is_no_small_plain_picture_is_left_with_a_note(tmp_path):
    files = {"good.png": png(), "<b>.png": png(), "svg.png": b"<svg/>", "wide.png": png(width=5000)}
    for name, content in (files | {"big.png": png() + bytes(MOST_BYTES)}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.png").symlink_to("good.png")
    os.mkfifo(tmp_path / "pipe.png")
    images, notes = collect_screenshots(tmp_path)
    assert images == {"good": png()}
    left = [note.split()[2] for note in notes]
    assert left == ["<b>.png", "big.png", "link.png", "pipe.png", "svg.png", "wide.png"]


def test_their_number_is_bounded(tmp_path):
    for number in range(10, 60):
        (tmp_path / f"{number}.png").write_bytes(png())
    images, notes = collect_screenshots(tmp_path)
    assert (list(images), len(notes)) == ([str(n) for n in range(10, 18)], 20)


def shown(page):
    return [base64.b64decode(t) for t in re.findall(r'png;base64,([^"]+)', page.read_text())]


def test_they_are_shown_published_and_verified_though_they_vary(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    suite = "scenarios/single/oracle/sun"
    check = """cd /opt/oracle
if test -e /workspace/sun; then cp day.png /opt/screenshots/sky.png
else cp night.png /opt/screenshots/sky.png; fi
cp night.png "/opt/screenshots/z$(cat /proc/sys/kernel/random/uuid).png"
test -e /workspace/sun
"""
    lab.write({f"{suite}/check.sh": check, f"{suite}/day.png": png(255)})
    lab.write({f"{suite}/night.png": png(), "scenarios/single/db/rows": "1\n"})
    held = "cp /opt/oracle/held.png /opt/screenshots/ && test -e sun\n"
    lab.write({"private/single/sun/check.sh": held, "private/single/sun/held.png": png(7)})
    lab.edit(
        "scenarios/single/scenario.yaml",
        suites=[command_suite("sun", [1]) | {"screenshots": True}],
        steps=[{"prompt": "1.md", "attachments": ["seed/README.md"]}],
        services=[{"name": "db", "path": "db"}],
    )
    lab.campaign("holdout=private")
    page = f"site/runs/{lab.row['run']}.html"
    assert shown(lab.latest / page)[:2] == [png(), png(255)]
    assert lab.row["holdout"]["sun"]["passed"] == 1
    assert not list(lab.latest.glob("derived/logs/*.held.*"))

    assert lab.build("publish", "holdout=private").code == 0
    with tarfile.open(lab.latest / "published/evidence.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path / "elsewhere")
    bundle = Lab(tmp_path / "elsewhere/evidence")
    assert shown(bundle.root / page) == shown(lab.latest / page)
    built = bundle.build("verify")
    assert built.code == 0, built.out + built.err
    assert "6 screenshots" in built.out

    edited = min(lab.latest.glob("derived/logs/*.png"))
    edited.write_bytes(png(9))
    built = lab.build("verify")
    assert built.code == 1
    assert f"{edited.name}: it does not match its hash" in built.out + built.err


ORACLE = "scenarios/single/oracle/sun"


@pytest.fixture
def lab(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    suite = command_suite("sun", [1]) | {"prepare": ["sh", "/opt/oracle/prepare/run.sh"]}
    lab.edit("scenarios/single/scenario.yaml", suites=[suite])
    return lab


def test_it_runs_once_on_its_own_folder_and_the_tests_cannot_change_its_work(lab):
    alone = "test ! -e /opt/oracle/check.sh && test ! -e /workspace/README.md"
    lab.write(
        {
            f"{ORACLE}/prepare/run.sh": f"{alone} && echo up > /opt/prepared/sun\n",
            f"{ORACLE}/check.sh": "! touch /opt/prepared/sun && cmp sun /opt/prepared/sun\n",
        }
    )
    commands = [command.argv[-1] for _, command in lab.campaign().commands]
    assert commands.count("/opt/oracle/prepare/run.sh") == 1
    assert commands.count("/opt/oracle/check.sh") == 3
    assert lab.row["passed"] == 1
    assert lab.campaign().scorers == 0


def test_its_failure_is_an_error_before_any_run(lab):
    lab.write({f"{ORACLE}/prepare/run.sh": "echo no compiler; exit 1\n"})
    built = lab.campaign(expect=1)
    assert "The `prepare` of the suite sun failed" in built.err
    assert "no compiler" in built.err
    assert built.agents == 0
