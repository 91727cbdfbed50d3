import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.spec.text import as_toml, json_object, names_at, object_or_empty, value_at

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
