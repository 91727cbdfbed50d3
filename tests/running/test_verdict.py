import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.running.verdict import waits_for

# Model-labelled, under the published rules of the WingFoil benchmark's approver.
CASES = [json.loads(line) for line in Path(__file__).with_name("approver.jsonl").open()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["message"][:40])
def test_each_version_gives_a_message_its_label(case):
    assert waits_for(case["message"], "v1") == case["v1"]
    assert waits_for(case["message"], "v2") == case["v2"]


@pytest.mark.parametrize(
    "message",
    [
        "Could you review the plan before I build it.",
        "The record is pending your sign-off.",
        "Once you approve, the migration runs.",
        "Nothing ships until the decision is approved.",
        "Once approved I will merge it.",
        "Both are submitted and await your go-ahead.",
        "To continue, answer with \u201capproved\u201d.",
        "Submitted. Reply when you have read it.",
        "I don\u2019t have approval for the release, so I stopped.",
        "I am asking for approval of task 3.",
        "The artifacts are ready for review. When you are ready, run `/opsx:apply`.",
        "The specification is written.\n\nNext, run `/speckit-plan` to design it.",
        "The plan is in place. Ask me to implement it.",
    ],
)
def test_v2_hears_the_requests_that_v1_misses(message):
    assert waits_for(message, "v2") == "approval"
    assert waits_for(message, "v1") is None


@pytest.mark.parametrize(
    "message",
    [
        "All done. Run `npm start` to continue using the server.",
        "Implemented. You can run /opsx:archive to archive the change.",
        "Use the /api/plans route to list them.",
        "Is it safe? Yes.\n\nThe parser is new.\n\nAll tests pass.",
        "The query is `a?b`, and https://example.test/?q=1 serves it.",
        "The reply handler is fixed.",
    ],
)
def test_v2_leaves_a_finished_report_alone(message):
    assert waits_for(message, "v2") is None


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "filler", [" ", "*", "* ", "\n ", "need ", "run ", "once ", "`", "?_", ".a"]
)
def test_a_flood_of_anything_is_read_to_its_end(version, filler):
    # Quadratic work on this much would take minutes.
    assert waits_for(f"x{filler * (2**18 // len(filler))}\n\nWhich one?", version) == "question"


@given(st.text(), st.sampled_from(["v1", "v2"]))
def test_nothing_inside_a_fence_is_a_request(text, version):
    assert waits_for(f"Done.\n~~~\n{re.sub('~', '', text)}\n~~~", version) is None
