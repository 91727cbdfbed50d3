import codecs
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinbench.errors import RefusedError
from support.written_files import CAMPAIGN, FILES, NOTES, SCENARIO

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize("text", ["1.10", "no", "0123456", "1:30", "2026-01-01", "1e3", "True"])
def test_text_is_kept_wherever_text_is_meant(edited, text):
    edited.change(CAMPAIGN, "version: first", f"version: {text}")
    edited.change(CAMPAIGN, "[none]", f"[{text}]")
    edited.change(NOTES, "install.sh]", f"install.sh, {text}, null, ~]\nenv: {{NO: {text}}}")
    campaign = edited.load()
    assert (campaign.spec.agent.version, campaign.spec.models) == (text, [text])
    assert campaign.arms["notes"].spec.setup[2:] == [text, "null", "~"]
    assert campaign.arms["notes"].spec.env == {"NO": text}


def call_input(edited, text):
    edited.write(NOTES, FILES[NOTES] + f"rehearsal:\n before:\n - call: {{name: t, input: {text}}}")
    return edited.load().arms["notes"].spec.rehearsal.before[0].call.input


def test_a_tools_input_reads_as_json_would(edited):
    found = call_input(edited, "{1: [1, -2.5, true, null, '3', no, 012, 1:30, .nan, {b: True}]}")
    assert json.dumps(found) == json.dumps(
        {"1": [1, -2.5, True, None, "3", "no", "012", "1:30", ".nan", {"b": "True"}]}
    )


TEXT = st.text("a1 #:,\\\"'\t\n\x7fé\u2028\U0001f600", max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | TEXT) | st.dictionaries(TEXT, inner | TEXT),
    max_leaves=6,
)


@seeded
@given(value=JSON)
def test_any_json_comes_back_unchanged(edited, value):
    text = json.dumps({"value": value})
    assert json.dumps(call_input(edited, text)) == text


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("true", "`true` is not a whole number"),
        ("1.5", "`1.5` is not a whole number"),
        ("1:30", "`1:30` is not a whole number"),
        ("0x10", "Write digits"),
        ("\N{ARABIC-INDIC DIGIT THREE}", "Write digits"),
        ("9" * 5000, "Write digits"),
        ("010", "no leading zero"),
        ("1,000", "no comma"),
        ("0", "must be at least 1."),
        ("10001", "must be at most 10000."),
        ("", "has no value"),
        ("null", "not a whole number"),
        ("[2]", "must be a whole number, not a list"),
    ],
    ids=lambda text: text[:12],
)
def test_a_whole_number_is_strict(edited, text, cure):
    problem = edited.change(CAMPAIGN, "repetitions: 2", f"repetitions: {text}").problem()
    assert problem.startswith("pins/trial.yaml:10: repetitions: ")
    assert cure in problem


@pytest.mark.parametrize("text", [".nan", ".inf", "inf", "1e999", "1:30", "$5", "5 EUR", "'0,5'"])
def test_an_amount_is_a_finite_decimal(edited, text):
    problem = edited.change(CAMPAIGN, "ceiling: 10", f"ceiling: {text}").problem()
    assert problem.startswith("pins/trial.yaml:12: budget.ceiling: `")
    assert "is not a number" in problem


@pytest.mark.parametrize("text", ["1,50", "1,000,000"])
def test_a_comma_in_a_number_inside_braces_does_not_cut_it(edited, text):
    problem = edited.change(CAMPAIGN, "ceiling: 10", f"warn: 5, ceiling: {text}").problem()
    assert problem.startswith("pins/trial.yaml:12: has a number with a comma")


@pytest.mark.parametrize(
    ("text", "value"), [("1_000", 1000), ("2.50", 2.5), (".5", 0.5), ("1e2", 100), ('"7"', 7)]
)
def test_usual_ways_to_write_an_amount(edited, text, value):
    edited.change(CAMPAIGN, "ceiling: 10", f"ceiling: {text}")
    assert edited.load().spec.budget.ceiling == value


def test_booleans_and_choices_read_in_any_letter_case(edited):
    edited.change(NOTES, "role: harness", "role: Harness\nprovides: {a: TRUE, b: false}")
    spec = edited.load().arms["notes"].spec
    assert (spec.role, spec.provides) == ("harness", {"a": True, "b": False})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("title: fix bug #12", "title: YAML drops the text from ` #` on. Put the whole value in"),
        ("title: #12 again", "title: has no value: YAML drops the text"),
        ("title:", "title: has no value"),
        ("needs:", "needs: has no value"),
        ("title: \u201cGreet\u201d", "curly quotes"),
        ("title: Greet\xa0", "invisible U+00A0"),
        ("title: {step}", "`step` stands alone"),
        ("title: [a]", "must be text, not a list"),
        ('title: "\\0"', "NUL"),
        ('title: "\\ud800"', "surrogate"),
        ('title: "\\UFFFFFFFF"', "out of range"),
        ('title: "a\\qb"', "Use single quotes"),
        ("title: a\x07", "control character U+0007"),
        ("title: a: b", "quote text with `: `"),
        ("title: 'open\nrationale: x", "Close the quote"),
        ("title: !!str 1", "`!!str` is a YAML tag"),
        ("title: !!python/name:os.getcwd", "is a YAML tag"),
        ("title:\tGreet", "has a tab"),
        ("title:\xa0Greet\nrationale: x", "special space U+00A0"),
        ("title:Greet\nrationale: x", "space after a key's colon"),
        ("needs: [a, b\ntitle: x", "Close each ["),
        (
            "needs: a, b",
            "must be a list. Start each item with `- `, or use brackets, like `[a, b]`",
        ),
        ("needs: [*.md]", "needs quotes"),
        ("needs: *nowhere", "needs quotes"),
        ("needs: &loop [*loop]", "inside its own anchor"),
        ("needs: [&a x, &a y]", "repeats the anchor"),
        ("dependencies: left-pad", "must be a mapping"),
        ("[a]: b", "where a key belongs"),
        ("version: again", "`version` is given on line 2 too"),
        ("---\nformat: 1", "second YAML document"),
        ("titel: x", "unknown key `titel`. Did you mean `title`?"),
        ("Title: x", "Letter case counts: write `title`"),
        ("zzz: x", "The choices are: format, version, title"),
        ("category: H", "`H` is not a choice here. The choices are: A, B"),
        ("needs: [a/b]", "`a/b` is not a name"),
    ],
)
def test_a_slip_is_refused_once_with_its_line_and_cure(edited, line, words):
    problem = edited.change(SCENARIO, "", line).problem()
    assert problem.startswith(f"{SCENARIO}:13: ")
    assert words in problem


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("title: 'fix bug #12'", "fix bug #12"),
        ("title: fix bug#12", "fix bug#12"),
        ("title: fix bug  # twelve", "fix bug"),
        ("title: |\n  bug #12\n  \tkept", "bug #12\n\tkept\n"),
        ("title: null", None),
        ("category: A #first", None),
    ],
)
def test_comments_and_quoted_hashes_read_as_yaml_means_them(edited, line, title):
    assert edited.change(SCENARIO, "", line).load().scenarios["greet"].spec.title == title


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("format: 1\n", "", ":1: format: is required. Add it."),
        ("format: 1", "format: 1.0", ":1: format: `1.0` is not a choice here. Write 1."),
        ("format: 1", "format: 2\nnovel: x", "this pinbench reads format 1. Upgrade"),
        ("role: harness", "rol: harness", ":2: unknown key `rol`. Did you mean `role`?"),
        ("role: harness", "role: harness\nprovides: {a: yes}", "Write true or false."),
        ("role: harness", "role: harness\ngit_identity: {name: ~, email: x}", "cannot be null"),
        (FILES[NOTES], "# Nothing yet.\n", ":1: is empty."),
        (FILES[NOTES], f"```yaml\n{FILES[NOTES]}```\n", ":1: is a Markdown code fence."),
        (FILES[NOTES], "- harness\n", ":1: must be a mapping."),
    ],
)
def test_one_cause_gives_one_problem(edited, old, new, problem):
    assert problem in edited.change(NOTES, old, new).problem()


def test_anchors_and_merges_are_written_out(edited):
    edited.change(NOTES, "", "env: &e {A: 1, B: 2}\nmcp: {m: {run: [m], env: {<<: *e, B: 3}}}")
    assert edited.load().arms["notes"].spec.mcp["m"].env == {"A": "1", "B": "3"}


def doubling(first, template, times):
    lines = [f"k{n}: &a{n} " + template.replace("*", f"*a{n - 1}") for n in range(1, times)]
    return "\n".join([f"k0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("# " + "x" * (256 << 10), "limit of 256 KiB"),
        ("title: " + "[" * 100_000, "more than 32 levels"),
        (doubling("x", "[*, *]", 30), "20,000 values"),
        (doubling("x" * 50_000, "[*, *]", 8), "1,048,576 characters"),
        (doubling("x", "[[[[*]]]]", 10), "more than 32 levels"),
    ],
    ids=["size", "nesting", "aliased values", "aliased text", "aliased nesting"],
)
def test_a_file_past_a_limit_is_refused(edited, text, limit):
    assert limit in edited.change(SCENARIO, "", text).problem()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
)
def test_any_editors_way_of_saving_reads_like_a_clean_file(edited, save):
    clean = edited.load()
    for path, text in FILES.items():
        if path.endswith((".yaml", ".md")) and "/seed/" not in path:
            edited.write(path, save(text))
    saved = edited.load()
    assert (saved.spec, saved.scenarios) == (clean.spec, clean.scenarios)
    assert saved.arms["notes"].spec == clean.arms["notes"].spec
    assert saved.arms["notes"].manual == "Keep notes.\n"


@pytest.mark.parametrize("content", ["a\ncafé".encode("cp1252"), b"a\nb\0c\0"])
def test_text_that_is_not_unicode_is_refused_at_its_line(edited, content):
    problem = edited.write("scenarios/greet/prompts/bye.md", content).problem()
    assert problem.startswith("scenarios/greet/prompts/bye.md:2: ")
    assert problem.endswith("Save the file as UTF-8.")


PIECES = [
    "",
    "\n",
    "  ",
    "- ",
    ": ",
    ",",
    "[",
    "]",
    "{}",
    "[]",
    "null",
    "&a ",
    "*a",
    "<<",
    "'",
    ".",
]


@settings(seeded, max_examples=30)
@given(
    path=st.sampled_from([CAMPAIGN, SCENARIO, NOTES]),
    edits=st.lists(
        st.tuples(st.integers(0, 250), st.integers(0, 12), st.sampled_from(PIECES)),
        min_size=1,
        max_size=3,
    ),
)
def test_any_damage_gives_a_campaign_or_a_refusal(edited, path, edits):
    text = FILES[path]
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        campaign = edited.write(path, text).load()
    except RefusedError as refusal:
        lines = str(refusal).splitlines()[1:-1]
    else:
        assert list(campaign.scenarios) == campaign.spec.scenarios
        assert set(campaign.arms) >= set(campaign.spec.arms)
        return
    finally:
        edited.write(path, FILES[path])
    assert lines
    assert all(line.startswith(("  pins/", "  scenarios/", "  arms/")) for line in lines)
