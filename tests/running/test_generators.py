import re
from typing import get_args

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pinbench.errors import RefusedError
from pinbench.running.generators import GENERATORS, nested, words
from pinbench.spec.arm import ArmSpec


def outline(text):
    tokens = MarkdownIt("commonmark").parse(text)
    return [
        (int(token.tag[1]), tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0
    ]


def test_an_arm_can_name_every_generator_and_no_other():
    assert set(get_args(ArmSpec.model_fields["generator"].annotation)) == set(GENERATORS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Plain.\n\nParagraphs.\n", "Plain.\n\nParagraphs."),
        ("# A\n\n##### B\n#hashtag", "### A\n\n###### B\n#hashtag"),
        ("# A\r\n\r\nText.\r\n", "### A\n\nText."),
        ("Old\rMac\r# A\r", "Old\nMac\n### A"),
        ("# A  \nHard  \nbreak.  \n", "### A  \nHard  \nbreak."),
        ("Title\n=====\nText.\n\nTwo\nlines\n---", "### Title\nText.\n\n#### Two lines"),
        ("```sh\n# comment\n```  \n# A", "```sh\n# comment\n```  \n### A"),
        ("````\n```\n# comment", "````\n```\n# comment\n````"),
        ("~~~", "~~~\n~~~"),
        ("<!-- never closed\n# comment", "<!-- never closed\n# comment\n-->"),
        ("<PRE>\n# comment", "<PRE>\n# comment\n</PRE>"),
        ("    # code\n\n> # Quoted", "    # code\n\n> ### Quoted"),
        ("--- \r\nglobs: src\r\n--- \r\n# A", "```\nglobs: src\n```\n\n### A"),
    ],
)
def test_nesting_moves_headings_down_and_closes_what_is_open(text, expected):
    assert nested(text, 2) == expected


PIECES = [
    *("# one", "###### six", "two words", "===", "---", "```", "````", "~~~", "``` ", "- ", "1. "),
    *("> ", "    ", " ", "\t", "<!--", "-->", "<pre>", "<div>", "<?", "<![CDATA[", "<!A", "\x0c"),
    *("\n", "\n", "\n", "\n\n", "\r\n", "\r", "\u2028", "é"),
]
MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(max_examples=300)
@given(MARKDOWN, st.sampled_from(["a.md", "a.yaml"]))
@example("- ```\n  code", "a.md")
def test_no_file_loses_a_line_or_swallows_the_next_file(text, name):
    written = GENERATORS["files"].write({name: text, "z.md": "Last."})
    top = [heading for heading in outline(written) if heading[0] <= 2]
    assert top == [(1, "Project rules"), *[(2, name)] * bool(text.strip()), (2, "z.md")]
    assert all(words(line) in words(written) for line in re.split("[\r\n]", text))
    assert "\r" not in written


def test_files_gives_prose_as_it_is_and_fences_the_rest():
    written = GENERATORS["files"].write(
        {
            ".house/tone.md": "Be brief.\n\n# Why\n",
            ".house/limits.yaml": "# Sizes\nfence: ```\n",
            ".house/empty.md": " \n",
            ".house/logo.png": "\x89PNG\0",
        }
    )
    assert written == (
        "# Project rules\n\n"
        "## limits.yaml\n\n````\n# Sizes\nfence: ```\n````\n\n"
        "## tone.md\n\nBe brief.\n\n### Why\n"
    )


def test_files_of_one_name_are_told_apart_by_their_folders():
    written = GENERATORS["files"].write(
        {"specs/001-pay/spec.md": "Pay.", "specs/002-ship/spec.md": "Ship."}
    )
    assert outline(written)[1:] == [(2, "001-pay/spec.md"), (2, "002-ship/spec.md")]


OPENSPEC = {
    "openspec/config.yaml": (
        "schema: spec-driven\n# A comment of the tool's.\n"
        "context: |\n  Prices are in cents.\n\n  # Style\n  No globals.\n"
        "rules:\n  tasks: [Keep them small, 1.10]\n  design:\n"
        "  proposal:\n    - |\n      Show usage:\n      ```\n      pay 5\n"
    ),
    "openspec/specs/pay/spec.md": "# Paying\nIt SHALL round down.\n",
}


def test_openspec_gives_the_context_the_rules_and_the_specifications():
    assert GENERATORS["openspec"].write(OPENSPEC) == (
        "# Project rules\n\nPrices are in cents.\n\n## Style\nNo globals.\n\n"
        "## Rules for writing: proposal\n\n- Show usage:\n  ```\n  pay 5\n  ```\n\n"
        "## Rules for writing: tasks\n\n- Keep them small\n- 1.10\n\n"
        "## Specification: pay\n\n### Paying\nIt SHALL round down.\n"
    )


@pytest.mark.parametrize("config", ["", "- a list", "context: null", "context: {a: b}\nrules: 3"])
def test_openspec_passes_on_nothing_from_settings_of_another_shape(config):
    assert GENERATORS["openspec"].write({"openspec/config.yaml": config}) == "# Project rules\n"


@pytest.mark.parametrize("broken", ["a: [", "[" * 1000], ids=["unclosed", "deep"])
@pytest.mark.parametrize(
    ("generator", "path"),
    [("openspec", "openspec/config.yaml"), ("wingfoil", ".wingfoil/roles.yaml")],
)
def test_unreadable_settings_are_refused_by_name(generator, path, broken):
    with pytest.raises(RefusedError, match=f"left {path} unreadable"):
        GENERATORS[generator].write({path: broken})


def record(name, body, **fields):
    head = "".join(f"{key}: {value}\n" for key, value in {"id": name, **fields}.items())
    return f"---\n{head}---\n\n{body}\n"


WINGFOIL = {
    ".wingfoil/dna.yaml": """
project: {name: Ferry, description: Sells crossings., methodology: Kanban}
modules: [{name: fares, description: Works out prices.}, tickets]
stacks:
  technologies: [{name: Node, version: 22.10, category: runtime}]
  methodologies: [{name: TDD}]
team:
  members: [{name: Benchmark Approver, roles: [approver]}]
  roles: [{name: reviewer}]
paths: {sources: [lookup-aid]}
""",
    ".wingfoil/roles.yaml": """
assignments: {developer: [tests, cents, Zones, absent], reviewer: [review, cents]}
global: [secrets, tests]
""",
    ".wingfoil/directives/built-in/tests.md": record("tests", "Hidden by the custom one."),
    ".wingfoil/directives/built-in/review.md": record("review", "For reviewers."),
    ".wingfoil/directives/built-in/secrets.md": record("secrets", "No keys.", title="Secrets"),
    ".wingfoil/directives/custom/tests.md": record("tests", "```\n# not a heading", title="Tests"),
    ".wingfoil/directives/custom/money.md": record("cents", "# Why\n\n#### How", title="Cents"),
    ".wingfoil/directives/custom/Zones.md": "Times are UTC.\n",
    ".wingfoil/directives/custom/unbound.md": record("unbound", "For nobody."),
    "docs/memory/decision-log/b.md": record("dl-1", "Whole days.", title="Days", status="approved"),
    "docs/memory/decision-log/a.md": record("dl-2", "Not yet.", status="pending"),
    "docs/memory/adr/z.md": record("adr-1", "One process.", title="Shape", status="approved"),
    "docs/memory/task/t.md": record("task-1", "Done long ago.", status="approved"),
    ".wingfoil/workflows/custom/deliver.yaml": """
name: delivery
kind: sub
description: From request to release.
phases: [{name: plan, description: Pick a slice.}, {name: build}]
""",
    ".wingfoil/workflows.yaml": "include: [workflows/custom/deliver.yaml]",
    ".wingfoil/memory.yaml": "version: 1",
    ".wingfoil/memory/templates/adr.md": record("template", "A form.", status="approved"),
}


def test_wingfoil_gives_what_its_manual_sends_the_agent_to_and_nothing_else():
    assert GENERATORS["wingfoil"].write(WINGFOIL).removesuffix("\n").split("\n\n") == [
        "# Project rules",
        "## Project",
        "- Name: Ferry\n- Description: Sells crossings.\n- Methodology: Kanban",
        *("### Technologies", "- Node 22.10 (runtime)"),
        *("### Methodologies", "- TDD"),
        *("### Modules", "- fares: Works out prices.\n- tickets"),
        "## Rules",
        *("### Zones", "Times are UTC."),
        *("### Cents", "#### Why", "###### How"),
        *("### Secrets", "No keys."),
        *("### Tests", "```\n# not a heading\n```"),
        "## Decisions",
        *("### Shape", "One process."),
        *("### Days", "Whole days."),
        "## Process",
        *("### delivery", "From request to release.", "1. plan: Pick a slice.\n2. build"),
    ]


def test_wingfoil_drops_empty_sections():
    blank = 'project: {name: "", description: ""}\nmodules: []\nstacks: {technologies: []}'
    assert GENERATORS["wingfoil"].write({".wingfoil/dna.yaml": blank}) == "# Project rules\n"


def test_wingfoil_reads_front_matter_with_spaces_after_its_dashes():
    spaced = {path: text.replace("---\n", "---  \n") for path, text in WINGFOIL.items()}
    assert GENERATORS["wingfoil"].write(spaced) == GENERATORS["wingfoil"].write(WINGFOIL)


@pytest.mark.parametrize("name", GENERATORS)
def test_neither_the_order_of_files_nor_their_line_ends_change_a_byte(name):
    given_files = {"files": OPENSPEC | WINGFOIL, "openspec": OPENSPEC, "wingfoil": WINGFOIL}[name]
    other = {path: text.replace("\n", "\r\n") for path, text in reversed(given_files.items())}
    assert GENERATORS[name].write(other) == GENERATORS[name].write(given_files)
