from hypothesis import given
from hypothesis import strategies as st

from pinbench.running.context import Cell
from pinbench.running.plan import run_key
from pinbench.store.records import digest, discard, remove_tree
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


def test_a_discarded_folder_is_gone_at_once_and_nothing_outside_it_is_touched(tmp_path):
    project, trash, outside = (tmp_path / name for name in ("project", "trash", "outside"))
    for folder in (project / "closed", trash, outside):
        folder.mkdir(parents=True)
    for path in [
        outside / "kept",
        project / "closed/file",
        *(project / f"{n}" for n in range(1000)),
    ]:
        path.touch()
    (project / "link").symlink_to(outside)
    (project / "closed").chmod(0)
    discard(project, trash)
    assert not project.exists()
    remove_tree(trash)
    assert sorted(tmp_path.rglob("*")) == [outside, outside / "kept"]
