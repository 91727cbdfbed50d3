"""Reading the report of SWE-bench's harness."""

import pytest

from pinbench.store.records import write_record
from pinbench.suites.predictions import Sent, faults_in_reports, grades_in_reports

REPORT = '{\r\n"resolved_ids": ["a"]}'


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (REPORT.encode("utf-8-sig"), None),
        (REPORT.encode("utf-16"), None),
        (REPORT[:-3].encode(), ":2: is not JSON"),
        (REPORT.title().encode(), ": has the key `Resolved_Ids`"),
        (b'{"resolved": ["a"]}', ": has no list `resolved_ids`"),
    ],
    ids=["bom", "utf-16", "cut", "case", "other"],
)
def test_a_report_gives_its_grades_or_the_cause(tmp_path, content, fault):
    write_record(tmp_path / "pinbench-1.json", Sent(patches={"a": "key"}))
    (report := tmp_path / "m.pinbench-1.json").write_bytes(content)
    (tmp_path / "._m.pinbench-1.json").write_bytes(b"\0")
    verdicts = [grade.verdict for grade in grades_in_reports(tmp_path, [tmp_path])]
    faults = list(faults_in_reports(tmp_path, [tmp_path]))
    assert (verdicts, len(faults)) == (([], 1) if fault else (["resolved"], 0))
    assert all(each.startswith(f"{report}{fault}") for each in faults)
