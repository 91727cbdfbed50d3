"""A build with nothing to do reads no run, and any change ends that."""

import os
from unittest import mock

import pytest

from pinbench.store.runs import StoredRun
from support.bench import Lab


@pytest.fixture(scope="module")
def finished(tmp_path_factory, bubblewrap):
    lab = Lab.one_run(tmp_path_factory.mktemp("settled") / "lab", scenario="single")
    lab.campaign()
    return lab


@pytest.fixture
def lab(finished, tmp_path):
    lab = finished.copy(tmp_path / "lab")
    lab.printed = lab.build("report").out
    return lab


def test_it_prints_the_same_without_reading_a_run(lab):
    with mock.patch.object(StoredRun, "read", side_effect=AssertionError):
        assert lab.build("campaign").out == lab.build("report").out == lab.printed


def test_an_edit_that_keeps_a_files_size_and_time_is_noticed(lab):
    report, before = lab.latest / "report.md", lab.report
    status = report.stat()
    report.write_text(before.replace("1/1", "0/1"))
    os.utime(report, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert lab.report != before
    lab.build("report")
    assert lab.report == before


def test_a_setting_that_no_lock_holds_is_noticed(lab):
    lab.set(budget={"currency": "GBP", "per_usd": 0.5, "ceiling": 100})
    assert "GBP" in lab.build("report").out


def test_another_release_reports_again(lab):
    with (
        mock.patch("pinbench.graph.build.this_release", return_value={}),
        mock.patch.object(StoredRun, "read", wraps=StoredRun.read) as read,
    ):
        lab.build("report")
    assert read.called
