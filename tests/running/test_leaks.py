from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.running.leaks import LARGEST_FILE, Phrases, hidden_in, leaks, leaks_in, line_of
from pinbench.spec.workspace import load_campaign
from support.bench import Lab
from support.written_files import CAMPAIGN, NOTES, SCENARIO, Written

HOME = "scenarios/greet"
PROMPT = f"{HOME}/prompts/hello.md"
ORACLE = f"{HOME}/oracle/bye/bye.test.js"
HIDDEN = """\
// It's the "comment of many ordinary words" again, about REM-0009.
import { placeOrder, slugify } from "/workspace/src/order-book/index.ts";
import assert from "node:assert/strict";
const { render } = await import("@shop/order-book-renderer");

describe("duplicate", () => {
  describe("JSON Merge Patch", () => {});
  it("an unweighed basket", () => {});
  it("GET /api/orders/latest", () => {});
  test("refuses the customer's second order", () => {
    const order = placeOrder({ note: "leave it at the door please", hash: "SHA-256" });
    assert.equal(order.id, "ORD-0001", "the input must never be changed");
    assert.deepEqual(order.states, ["out-of-stock", "INSUFFICIENT_STOCK_LEVEL", "not found"]);
    expect(order.type).toBe("application/problem+json");
    expect(order.norm).toEqual({ by: "ISO-8601", at: "2026-01-01T00:00:00Z", call: "placeOrder" });
    assert.equal(slugify("Quiet Harbour Road"), "quiet-harbour-road");
    assert.equal(render(order), "Total due: 41.70 EUR");
    assert.equal(order.problem, "invalid-postal-address");
  });
});
"""


@pytest.fixture
def written(tmp_path):
    return Written(tmp_path).write(ORACLE, HIDDEN)


def places(written):
    return [leak.partition(": ")[0] for leak in leaks(written.load())]


def test_a_leak_names_both_files_their_lines_and_the_cure(written):
    written.write(PROMPT, "Number the orders.\nThe first is ORD-0001.\n")
    assert leaks(written.load()) == [
        f"{PROMPT}:2: holds 'ORD-0001', a value in a hidden test ({ORACLE}:12). Change one of "
        f"the two, or if that is meant, add it to `shared_text` in {SCENARIO}."
    ]


@pytest.mark.parametrize(
    "path",
    [
        *(PROMPT, f"{HOME}/seed/src/a.ts", f"{HOME}/seed/spec/orders.md", f"{HOME}/rules/tone.md"),
        *("arms/notes/manual.md", "arms/notes/install.sh", "arms/notes/forms/task.txt"),
    ],
)
def test_all_that_can_reach_the_agent_is_scanned(written, path):
    written.write(path, "# One\n# Two\n# ORD-0001\n")
    assert places(written) == [f"{path}:3"]


@pytest.mark.parametrize(
    "text",
    [
        "It Refuses the customer's\n  second order.",
        "For example, `quiet-harbour-road`.",
        "Print Total due: 41.70 EUR at the end.",
        "GET /orders/ORD-0001",
    ],
)
def test_a_whole_test_name_or_a_distinctive_value_is_a_leak(written, text):
    assert places(written.write(PROMPT, text)) == [f"{PROMPT}:1"]


def test_ordinary_words_and_the_public_interface_are_no_leak(written):
    written.write(
        PROMPT,
        """A duplicate is not found in an unweighed basket. Follow JSON Merge Patch and ISO-8601,
        as in 2026-01-01T00:00:00Z, and hash with SHA-256. Export placeOrder from
        /workspace/src/order-book/index.ts, use node:assert/strict and @shop/order-book-renderer.
        GET /api/orders/latest gives application/problem+json, with out-of-stock or
        INSUFFICIENT_STOCK_LEVEL. Mind that the input must never be changed. It refuses the
        customer's order, or says leave it at the door please. ORD-00012, WORD-0001 and REM-0009
        are a comment of many ordinary words.""",
    )
    assert leaks(written.load()) == []


def test_a_message_that_the_solution_has_to_spell_out_may_be_asked_for(written):
    written.write(PROMPT, "Answer invalid-postal-address.\nStart at ORD-0001.")
    assert places(written) == [f"{PROMPT}:1", f"{PROMPT}:2"]
    written.write(f"{HOME}/reference/2/a.ts", 'fail("invalid-postal-address"); // ORD-0001')
    assert places(written) == [f"{PROMPT}:2"]


@pytest.mark.parametrize(
    "path", ["test/a.js", "src/a.test.ts", "test_a.py", "a_test.go", "ATest.java", "src/lib.rs"]
)
def test_what_a_visible_test_shows_is_no_secret(written, path):
    written.write(f"{HOME}/seed/{path}", '#[cfg(test)]\ncheck("ORD-0001")')
    written.write(PROMPT, "ORD-0001\nquiet-harbour-road")
    assert places(written) == [f"{PROMPT}:2"]


def test_shared_text_lets_through_what_it_lists_and_no_more(written):
    written.write(PROMPT, "Rent a wingfoil, from ORD-0001 on.\nquiet-harbour-road")
    written.change(SCENARIO, "", "shared_text: [from ORD-0001 on, WingFoil, quiet-harbour]")
    assert places(written) == [f"{PROMPT}:2"]


@pytest.mark.parametrize("name", ["OPENSPEC", "Spec\nKit", "spec-kit's", "bmad", "agent os"])
def test_a_prompt_may_name_no_well_known_harness(written, name):
    written.write(f"{HOME}/seed/README.md", f"Built with {name}.")
    (leak,) = leaks(written.write(PROMPT, f"Greet.\nUse {name}.").load())
    assert leak.startswith(f"{PROMPT}:2: names the harness ")


def test_a_prompt_may_name_the_project_and_its_packages_though_a_harness_has_them(written):
    written.change(NOTES, "", "harness: {pypi: {jotter: '1', shopkit: '1', memo: '1'}}")
    project = "{requires: ['jotter[all]>=1'], own: [{name: shopkit, version: '1'}]}"
    written.change(SCENARIO, "", f"dependencies: {{python: {project}}}")
    written.write(PROMPT, "Use jotter in shopkit.\nmemo")
    assert places(written) == [f"{PROMPT}:2"]


def test_a_prompt_may_not_name_a_package_of_the_campaigns_harnesses(written):
    written.change(
        NOTES, "", "harness:\n  npm: {'@acme/plan-pal': '1', '@acme/cli': '1', zod: '4'}"
    )
    written.change(NOTES, "", "  pypi: {'jotter[all]': '1', uv: '1'}")
    written.change(NOTES, "", "  git: {url: '../tools/memo-mate.git', revision: main}")
    written.change(SCENARIO, "", "dependencies: {npm: {zod: '4'}}")
    written.write(
        PROMPT, "A CLI with uv and zod, for Kirov's jotters.\nPlan-Pal\nJOTTER\nmemo-mate"
    )
    assert sorted(places(written)) == [f"{PROMPT}:{line}" for line in (2, 3, 4)]


def test_binary_and_huge_files_are_passed_over(written):
    for name, padding in {"binary": "\0", "huge": " " * LARGEST_FILE, "latin": "é"}.items():
        written.write(f"{HOME}/seed/{name}", f"ORD-0001 {padding}".encode("latin-1"))
    assert places(written) == [f"{HOME}/seed/latin:1"]


def test_many_leaks_are_counted_and_not_all_listed(written):
    for number in range(25):
        written.write(f"{HOME}/seed/{number}.txt", "ORD-0001")
    assert leaks(written.load())[20:] == [f"{HOME}: 5 more leaks."]


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        (
            "test_tide.py",
            "# don't\ndef test_turns_at_slack_water():\n"
            "  assert slug('Low Water Mark') == 'low-water-mark'\ndef test_parse_input(): ...",
            ["test_turns_at_slack_water", "low-water-mark"],
        ),
        (
            "tide_test.go",
            'func TestTurnsAtSlackWater(t *T) { t.Run("waits for the ebb", f)'
            '; want := "3 m at noon!" }',
            ["TestTurnsAtSlackWater", "waits for the ebb", "3 m at noon!"],
        ),
        ("tide.rs", "#[test]\nfn turns_at_slack() { limit-1000 }", ["turns_at_slack"]),
        (
            "check.sh",
            'grep -qx violet-otter-lantern out-0001.txt && [ "$(cat n)" = INV20260007 ]',
            ["INV20260007", "violet-otter-lantern"],
        ),
        (
            "cases.json",
            '[{"in": "Neap Tide Table", "expected": "NEAP tide table"}]',
            ["NEAP tide table"],
        ),
        ("expected.txt", "ok\nHigh water at 14:05\n", ["High water at 14:05"]),
        ("ids.csv", "00000000-0000-0000-0000-000000000000,9f86d081884c7d65", ["9f86d081884c7d65"]),
        ("package-lock.json", '{"commit": "9f86d081884c7d65"}', []),
    ],
)
def test_names_and_values_are_read_from_other_kinds_of_suite(path, source, expected):
    assert [hidden.text for hidden in hidden_in(path, source)] == expected


SYNTAX = [
    *"\"'`\\()[]{},#\n ",
    "//",
    "/*",
    "*/",
    "==",
    "test",
    "equal",
    "grep ",
    "AB-0001",
    "tide ",
]


@given(st.lists(st.sampled_from(SYNTAX)).map("".join), st.sampled_from(["a.ts", "a.sh", "a.out"]))
def test_any_file_can_be_read_for_secrets(source, path):
    assert all(h.text.strip() and 0 <= h.offset < len(source) for h in hidden_in(path, source))


TEXT = st.text("aAbéÉ1_- \n", max_size=12)


@given(st.dictionaries(TEXT.filter(str.strip), st.booleans(), max_size=4), TEXT, TEXT)
def test_a_phrase_is_found_wherever_it_stands_alone(phrases, before, after):
    text = " ".join([before, *phrases, after])
    assert {phrase: line for line, phrase in Phrases(phrases).found_in(text.encode())} == {
        phrase: line_of(phrase, text, ignore_case=fold) for phrase, fold in phrases.items()
    }


def test_generated_files_are_scanned_by_the_same_rules(written):
    scenario = written.load().scenarios["greet"]
    (leak,) = leaks_in(scenario, {"notes/a.md": "A duplicate.", "notes/b.md": "\nORD-0001"})
    assert leak.startswith("notes/b.md:2: holds 'ORD-0001'")


@pytest.mark.usefixtures("bubblewrap")
def test_no_control_and_no_run_is_made_from_a_set_up_that_writes_an_expected_value(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "told"])
    lab.write({"scenarios/single/oracle/sun/check.sh": "grep -qx ORD-0001 sun\n"})
    lab.write({"scenarios/single/reference/1/sun": "ORD-0001\n"})
    lab.append("arms/guided/setup.sh", "printf 'ORD-%04d' 1 > .guide/next.md\n")
    for tasks in (["pin", "check"], ["campaign", "spend=yes"]):
        built = lab.build(*tasks)
        assert (built.code, built.agents) == (2, 0)
        assert ".guide/next.md:1: holds 'ORD-0001'" in built.err


def test_the_bundled_scenarios_and_arms_leak_nothing(written):
    root = Path(__file__).parents[2]
    for key, old in {"scenarios": "[greet]", "arms": "[plain, notes, notes-docs]"}.items():
        names = [path.parent.name for path in sorted((root / key).glob("*/*.yaml"))]
        # A campaign has one baseline, and this one has no text.
        names = [name for name in names if name != "tools-only"]
        written.change(CAMPAIGN, old, f"[{', '.join(names)}]")
    campaign = load_campaign(written.root, "trial")
    assert leaks(campaign) == []
    assert leaks_in(campaign.scenarios["json-patch"], {"a": "It decodes each escape once."})
