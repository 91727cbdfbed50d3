import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.spec.problems import MistakeError
from pinbench.spec.text import (
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
    as_toml,
    check_spelling,
    json_object,
    names_at,
    object_or_empty,
    parse_json,
    value_at,
)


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


SCALARS = st.text() | st.booleans() | st.integers() | st.floats(allow_nan=False)
VALUES = SCALARS | st.lists(st.dictionaries(st.text(), SCALARS, max_size=2), max_size=2)


@settings(max_examples=20)
@given(st.dictionaries(st.text(), VALUES, max_size=3))
def test_toml_reads_back_as_it_was_written(fields):
    fields |= {"odd": ["\x7f", float("inf")]}
    assert tomllib.loads(as_toml(fields)) == fields


@pytest.mark.parametrize(
    ("text", "cause"), [("[]", "no JSON object"), ("[" * 9999, "too deeply")], ids=range(2)
)
def test_only_an_object_is_one(text, cause):
    with pytest.raises(ValueError, match=cause):
        json_object(text)
    assert object_or_empty(text) == {}


def test_keys_that_lead_nowhere_give_nothing():
    document = {"a": {"b": ["x", 1], "c": "text"}}
    assert value_at(document, "a.c") == "text"
    assert value_at(document, "a.c.d") == {}
    assert [names_at(document, keys) for keys in ("a", "a.b", "a.c")] == [["b", "c"], ["x"], []]


@pytest.mark.parametrize(
    ("read", "good", "kept", "fallback"),
    [
        (as_object, {"a": 1}, {"a": 1}, {}),
        (as_objects, [{"a": 1}, 2], [{"a": 1}], []),
        (as_text, "a", "a", ""),
        (as_amount, 0.5, 0.5, None),
        (as_count, 5.0, 5, None),
    ],
)
def test_another_tools_value_of_the_wrong_kind_reads_as_nothing(read, good, kept, fallback):
    assert read(good) == kept
    assert [read(bad) for bad in (None, True, -1, float("nan"), 10**400)] == [fallback] * 5
