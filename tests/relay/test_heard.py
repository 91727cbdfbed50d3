import json
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.relay.scripted import Memory

RULES = (
    '# Rules\n\n1. Say "it\'s" <so>, in C:\\new — é😀\n\t- nested\n\n2026\n' + "long words " * 12
)


def numbered(text, form):
    return "\n".join(form.format(n, line) for n, line in enumerate(text.split("\n"), 1))


WRAPPINGS = {
    "plain": lambda text: f"Before.\n{text}\nAfter.",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "indented": lambda text: "context: |\n" + textwrap.indent(text, "    "),
    "tab-numbered": lambda text: numbered(text, "{}\t{}"),
    "arrow-numbered": lambda text: numbered(text, "{:>6}→{}"),
    "json": lambda text: json.dumps({"context": text}),
    "json in json": lambda text: json.dumps({"output": json.dumps({"context": text})}),
    "numbered in json": lambda text: json.dumps(numbered(f"first\n{text}", "{:>6}\t{}")),
    "json numbered": lambda text: numbered(json.dumps({"context": text}, indent=2), "{}\t{}"),
    "yaml": lambda text: yaml.safe_dump({"context": text}, width=30),
    "yaml numbered": lambda text: numbered(yaml.safe_dump({"a": text}, width=30), "{}\t{}"),
    "yaml in json": lambda text: json.dumps(yaml.safe_dump({"context": text}, width=30)),
}


def told(*texts):
    memory = Memory()
    memory.add(texts)
    return memory.heard


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_text_is_found_in_its_wrapping_and_another_is_not(wrapping):
    heard = told(WRAPPINGS[wrapping](RULES))
    assert heard(RULES)
    assert not heard(RULES.replace("2026", "2027"))
    assert not heard(RULES + "\nOne more rule.")


def test_a_text_is_not_pieced_together_from_several():
    assert not told("one two", "three")("two three")


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.text("ab1 \n\t\\\"':#é😀", min_size=1), st.sampled_from(sorted(WRAPPINGS)))
def test_any_text_is_found_in_any_wrapping(text, wrapping):
    assert told(WRAPPINGS[wrapping](text))(text)
