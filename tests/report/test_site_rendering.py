"""The site's marks, anchors and Markdown."""

import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.analysis.model import Comparison
from pinbench.report.site.effects import Axis
from pinbench.report.site.render import anchor, prose


def axis_of(unit, scale, difference, interval):
    fields = {"unit": unit, "scale": scale, "difference": difference, "interval": interval}
    return Axis.of([Comparison.model_construct(**fields)])


def test_an_axis_of_differences_is_round_and_has_none_in_the_middle():
    axis = axis_of("share", "absolute", 0.05, (-0.02, 0.12))
    assert axis.ends == pytest.approx((-0.2, 0.2))
    assert [axis.at(each) for each in (-0.02, 0, 0.12)] == ["45.00%", "50.00%", "80.00%"]
    assert axis_of("count", "absolute", 0, None).ends == (-1, 1)


def test_half_and_double_are_equally_far_from_no_difference():
    axis = axis_of("usd", "relative", 0.5, (-0.1, 0.9))
    assert axis.ends == (-0.5, 1)
    assert [axis.at(each) for each in (-0.5, 0, 2**0.5 - 1)] == ["0.00%", "50.00%", "75.00%"]


def test_an_interval_past_the_axis_is_cut_there_and_known_to_be():
    shares = axis_of("share", "absolute", 0.5, (-3, 4))
    assert (shares.ends, shares.at(4), shares.holds(4)) == ((-1, 1), "100.00%", False)
    ratios = axis_of("usd", "relative", 0, (-1, 1e9))
    assert (ratios.at(-1), ratios.holds(-1), ratios.holds(0)) == ("0.00%", False, True)


def test_different_names_get_different_anchors_that_need_no_quoting():
    words = ["".join(each) for size in (1, 2) for each in product("a-_/[2d", repeat=size)]
    names = [*product(words), *product(words, repeat=2)]
    anchors = {anchor(*each) for each in names}
    assert len(anchors) == len(names)
    assert all(re.fullmatch(r"[\w.-]+", each) for each in anchors)


def test_names_that_only_differ_in_where_they_split_get_different_anchors():
    alike = [("a--b",), ("a", "b"), ("a-", "b"), ("a", "-b"), ("a/b",), ("a_2fb",)]
    assert len({anchor(*names) for names in alike}) == len(alike)


PIECES = ["<img src=x>", "![a](b)", "[a](", "javascript:x", ")", "<http://a>", "[r]: /u", "[r]"]
PIECES += ["\n", "\n\n", "# ", "1. ", "   - ", "> ", "```", "`", '"', "&#x202e;", "|a|\n|-|\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_markdown_never_gives_a_link_a_request_or_a_top_heading(markdown):
    html = prose(markdown)
    assert not re.search(r"<(a|img|script|h[123])\b", html)
    assert "\u202e" not in html


def test_a_very_long_manual_is_shown_whole_as_plain_text():
    assert prose("<b>\n" * 30_000) == "<pre>" + "&lt;b&gt;\n" * 30_000 + "</pre>"
