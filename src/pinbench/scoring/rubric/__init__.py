"""The 100-point rubric: marks from tests, traces and diffs, and from reviewers."""
