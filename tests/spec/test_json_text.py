"""JSON as people type it."""

import pytest

from pinbench.spec.problems import MistakeError
from pinbench.spec.text import check_spelling, parse_json


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ('{\n// why\n"a": 1}', 2, "JSON has no comments"),
        ('{"a": 1 /* why */}', 1, "JSON has no comments"),
        ('\n{"a": [1, ]}', 2, "Remove the comma"),
        ('{"a": 1,}', 1, "Remove the comma"),
        ("{\u201ca\u201d: 1}", 1, "straight double quotes"),
        ("{'a': 1}", 1, "straight double quotes"),
        ('{"a":\xa01}', 1, "special space"),
        ('{"a": "fixtures\\sum"}', 1, "/ in paths"),
        ('{"a": "C:\\users"}', 1, "/ in paths"),
        ("```json\n{}\n```", 1, "Markdown's"),
        (" ", 1, "It is empty"),
        ('{"a": 1 "b": 2}', 1, "at column 9"),
        ('{"a": 1, "a": 2}', 0, "has the key `a` twice"),
        pytest.param("[" * 100_000, 0, "nested too deeply", id="nested"),
        pytest.param("1" * 5000, 0, "too many digits", id="endless"),
    ],
)
def test_what_is_not_json_is_refused_with_its_line_and_cause(text, line, said):
    with pytest.raises(MistakeError, match=said) as refusal:
        parse_json(text)
    assert refusal.value.line == line


def test_a_key_may_repeat_as_a_comment_or_where_another_program_takes_the_last():
    assert parse_json('\ufeff{"//": 1, "//": 2, "a": 3}') == {"//": 2, "a": 3}
    assert parse_json('{"a": 1, "a": 2}', last_wins=True) == {"a": 2}


@pytest.mark.parametrize("key", ["Cost_USD", "costUsd", "cost usd", "cost-usd", "cost_usd "])
def test_another_spelling_of_an_absent_key_is_never_passed_over(key):
    with pytest.raises(MistakeError, match="Write it as `cost_usd`"):
        check_spelling({key: 1}, ["cost_usd"])
    check_spelling({key: 1, "cost_usd": 1, "cost_eur": 1}, ["cost_usd"])
