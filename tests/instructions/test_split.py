"""Splitting instruction files into single rules."""

import pytest

from pinbench.instructions.split import split_rules

FILE = """\
---
description: Never mind this
---
# Shop

The shop sells hats. Keep prices in cents, e.g. `1.50` as `150`. It has
two services. Never log a card's
number.

<!-- Do not read this. -->

## Layout

- `cart/`: the cart
- `make test`: run the tests
- `gen/`: generated, so do not edit it

## Git

Never run:

- `git stash`
- `git clean`

### Before each commit

```sh
make lint  # and fix it
make \\
  test
```

## Style

- Two spaces for an indent
- Name a test after its behaviour. Keep it short.
  - Avoid numbers

Write errors like this:

```python
raise CartError(item)
```

| Topic | Note |
|---|---|
| Money | Never use floats |
| Hats | Felt |
"""


def texts(text):
    return [written.rule.text for written in split_rules(text, "AGENTS.md")]


def test_each_form_of_rule_is_found_with_its_line_and_description_is_left_out():
    assert [(w.rule.line, w.rule.text) for w in split_rules(FILE, "AGENTS.md")] == [
        (6, "Keep prices in cents, e.g. `1.50` as `150`."),
        (7, "Never log a card's number."),
        (16, "`gen/`: generated, so do not edit it"),
        (22, "Never run: `git stash`"),
        (23, "Never run: `git clean`"),
        (28, "Before each commit: `make lint` (and fix it)"),
        (29, "Before each commit: `make test`"),
        (35, "Two spaces for an indent"),
        (36, "Name a test after its behaviour. Keep it short."),
        (37, "Avoid numbers"),
        (39, "Write errors like this:\nraise CartError(item)"),
        (47, "Topic: Money; Note: Never use floats"),
    ]


def test_a_rule_knows_the_sections_that_hold_it():
    sections = {w.rule.line: w.sections for w in split_rules(FILE, "AGENTS.md")}
    assert sections[6] == ("(opening)", "Shop")
    assert sections[28] == ("Shop", "Git", "Before each commit")
    assert sections[35] == ("Shop", "Style")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_offsets_cover_the_rules_own_words_however_the_file_is_saved(mark, end):
    text = mark + FILE.replace("\n", end)
    rules = split_rules(text, "AGENTS.md")
    assert [w.rule for w in rules] == [w.rule for w in split_rules(FILE, "AGENTS.md")]
    own = [text[w.start : w.end] for w in rules]
    assert own[1] == f"Never log a card's{end}number."
    assert own[3] == "`git stash`"
    assert own[5] == "make lint  # and fix it"


def test_markdown_inside_tags_and_quotes_is_read():
    assert texts("<rules>\n- Never guess\n</rules>\n\n> Always ask.") == [
        "Never guess",
        "Always ask.",
    ]


def test_nothing_is_taken_for_description_in_a_language_that_is_not_english():
    text = "Preise immer in Cent angeben. Keine Kartennummern protokollieren.\n"
    assert len(texts(text)) == 2


@pytest.mark.parametrize(
    "nest", ["".join(f"{'  ' * n}- a\n" for n in range(120)), "> " * 500 + "a", "- " * 500 + "a"]
)
def test_a_rule_after_deep_nesting_is_still_found(nest):
    assert texts(f"{nest}\n\nNever use the old cart.")[-1] == "Never use the old cart."


@pytest.mark.parametrize(
    "text", ["", "\ufeff", "-\n-\n", "```", "|a|\n|-|", "<!--", "# \n\n:\n- \0"]
)
def test_a_file_with_no_words_has_no_rules(text):
    assert texts(text) == []


def test_a_line_that_only_imports_is_no_rule():
    assert split_rules("@AGENTS.md\n@docs/style.md\n", "CLAUDE.md") == []
    assert len(split_rules("Always follow @docs/style.md\n", "CLAUDE.md")) == 1
