"""The forty rules of public instruction files that docs/benchmarks.md counts."""

from pathlib import Path

from pinbench.rules.judge import tells_examples_apart
from pinbench.spec.rules_file import read_rules


def test_each_check_tells_its_examples_apart_and_the_counts_are_those_of_the_docs():
    rules = read_rules(Path(__file__).parents[2] / "benchmarks/data/forty-rules.yaml")
    judged = [check for check in rules.checks if check.kind != "command"]
    assert [check.name for check in judged if not tells_examples_apart(check)] == []
    in_part = [check for check in rules.checks if "In part" in check.rule.text]
    assert (len(rules.checks), len(in_part), len(rules.not_checked)) == (36, 8, 4)
