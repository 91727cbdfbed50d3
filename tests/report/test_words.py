"""Sentences, as the site, the report and the terminal show them."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markupsafe import escape

from pinbench.analysis.model import Comparison, Needed
from pinbench.report import tables
from pinbench.report.site.render import sentence
from pinbench.report.tables import Table
from pinbench.report.words import sizes_text

PIECES = ["`", "``", "a", " ", "\\", "|", "<b>", "*", "_", "[a](b)", "&lt;", "http://a"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def test_backticks_become_code_and_the_rest_stays_text():
    assert sentence("<i> ran `a <b>`, `") == "&lt;i&gt; ran <code>a &lt;b&gt;</code>, `"
    assert tables.text("*ran* `a_b *`, `a|b`") == r"\*ran\* `a_b *`, \`a\|b\`"


@given(TEXTS)
def test_a_sentence_gives_no_markup_but_code_and_loses_no_text(text):
    page = MarkdownIt().enable("table").render(tables.table(Table(["head"], [[text]])))
    (cell,) = re.findall("<td>(.*)</td>", page)
    for shown in (str(escape(sentence(text))), cell):
        bare = re.sub("</?code>", "`", shown)
        assert "<" not in bare
        assert html.unescape(bare).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("pool", "repetitions", "scenarios", "text"),
    [
        (1, 100, None, "would take 100 repetitions in all"),
        (1, 1621, None, "would take more than 100 repetitions"),
        (2, 9, 40, "would take 9 repetitions or 40 scenarios in all"),
        (2, 1621, 1200, "would take 1,200 scenarios in all"),
        (2, None, 9000, "would take more than 5,000 scenarios"),
    ],
)
def test_a_size_that_nobody_would_run_is_not_spelt_out(pool, repetitions, scenarios, text):
    needed = Needed(effect=0.05, repetitions=repetitions, scenarios=scenarios, basis="")
    assert sizes_text(Comparison.model_construct(scenarios=["a"] * pool), needed) == text
