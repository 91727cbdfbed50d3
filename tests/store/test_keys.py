from hypothesis import given
from hypothesis import strategies as st

from pinbench.running.context import Cell
from pinbench.running.plan import run_key
from pinbench.store.records import digest
from pinbench.store.usage import Part

values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(values, values)
def test_two_values_have_one_key_only_if_they_are_equal(one, other):
    assert (digest(one) == digest(other)) == (one == other)


@given(st.dictionaries(st.text(), values, max_size=5))
def test_the_order_of_a_mapping_does_not_count(mapping):
    assert digest(mapping) == digest(dict(reversed(mapping.items())))


@given(st.text(min_size=2), st.data())
def test_text_cannot_slip_from_one_field_into_the_next(text, data):
    cut = data.draw(st.integers(1, len(text) - 1))
    keys = {run_key(Cell(text[:at], text[at:], "m", 1), {}) for at in (cut - 1, cut)}
    assert len(keys) == 2


def test_a_field_that_a_later_release_adds_changes_no_key():
    class Before(Part):
        name: str

    class After(Before):
        extra: int = 3

    assert digest(Before(name="a")) == digest(After(name="a")) != digest(After(name="a", extra=4))
