import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.drafts.draft import File
from pinbench.drafts.repository import Commit
from pinbench.errors import RefusedError
from pinbench.mining.change import Fix
from pinbench.mining.fairness import harness_flags, prompt_flags, without_the_fix
from pinbench.mining.prompts import (
    add_prompts,
    points_to_an_issue,
    prompts_in,
    read_texts,
    request_of,
)
from pinbench.mining.screening import screen
from support.commits import change_of

OLD = "def total(prices):\n    return _add_up(prices)\ndef _add_up(prices):\n    return 0\n"
NEW = """\
def total(prices, *, rate: float = 0) -> int:
    return _add_up(prices)
def _add_up(prices):
    return sum(round_down(price) for price in prices if price)
def round_down(price): ...
class CartError(ValueError):
    def __init__(self, line):
        self.line, self.secret = line, "the cart is empty"
"""
TEST = 'total([], rate=1)\nwith raises(CartError, match="cart is empty") as e: e.value.line\n'


def interface_of(change, fix):
    (path,) = change.tests
    written = screen(change, fix, "Raise `CartError` on an empty cart", [f"{path}::it"]).interface
    return written.partition("\n\nThese new or changed tests")[0]


@pytest.fixture
def change(tmp_path):
    return change_of(tmp_path, {"cart.py": OLD}, {"cart.py": NEW, "test_cart.py": TEST})


def test_python_signatures_and_texts_are_given_only_where_tests_need_them(change):
    assert interface_of(change, Fix(change)).split("\n")[2:] == [
        "```python",
        "# cart.py",
        "def total(prices, *, rate: float=0) -> int",
        "class CartError(ValueError):",
        "    def __init__(self, line)",
        "    self.line",
        "```",
        "",
        "Tests will expect these exact texts:",
        "",
        '- "the cart is empty"',
    ]


def test_typescript_gives_new_exports_and_only_the_new_members(tmp_path):
    old = "export interface Cart { size(): number }\nexport function kept(): void {}\n"
    new = (
        "export interface Cart { size(): number; clear(how?: { all: boolean; n: 1 }): void }\n"
        "export function kept(): void { mended(); }\n"
        "export const empty = (name: string): Cart => make(name);\n"
        "export function unused() {}\n"
    )
    test = "kept(); empty('a').size().clear();"
    change = change_of(tmp_path, {"a.ts": old}, {"a.ts": new, "a.test.ts": test})
    assert interface_of(change, Fix(change)).split("\n")[4:-1] == [
        "export interface Cart",
        "    clear(how?: { all: boolean; n: 1 }): void",
        "export const empty = (name: string): Cart =>",
    ]


@pytest.mark.parametrize(
    ("prompt", "flag"),
    [
        ("Let `total` take a `rate`, and raise `CartError`.", None),
        ("Do: return sum(round_down(price)\n for price in prices if price)", "quotes 1 line"),
        ("The fault is that `_add_up` ignores its list.", "it names `_add_up`, which no test"),
        ("Fix", "too short"),
        ("修正", "too short"),
        ("初回のエラー終了を削除する", None),
    ],
)
def test_a_prompt_that_gives_the_fix_away_is_flagged(change, prompt, flag):
    written = interface_of(change, fix := Fix(change))
    found = [each.text for each in prompt_flags(f"{prompt}\n\n{written}", written, fix)]
    assert [flag in text for text in found] == [True] * bool(flag)


@pytest.mark.parametrize(("file", "remark"), [("fee.py", "// 100 + least()"), ("fee.js", "")])
def test_a_quoted_line_is_found_whatever_two_slashes_mean(tmp_path, file, remark):
    line = f"return amount * 5 {remark or '/ 100 + least()'}"
    comment = "  # why" if remark else " // why"
    fix = Fix(change_of(tmp_path, {file: ""}, {file: f"{line}{comment}\n"}))
    (flag,) = prompt_flags(f"It is just {line}", "", fix)
    assert flag.text == "the prompt quotes 1 line of the fix"


def test_the_sentences_and_blocks_that_give_the_fix_away_leave_the_request(change):
    request = (
        "Fix totals\n\nA total is 0. The fault is in\n`_add_up`. It should be the sum.\n\n"
        "```\nreturn sum(round_down(price) for price in prices if price)\n```\n\n- Keep `total`."
    )
    assert without_the_fix(request, "", Fix(change)) == (
        "Fix totals\n\nA total is 0. It should be the sum.\n\n- Keep `total`."
    )


def test_a_message_keeps_what_is_in_its_code():
    kept = (
        "Cut at `<!-- more -->`\n\n```\nPost-Id: 7\n\n\nCloses #3\n```\n\n"
        "    Reviewed-by: <!-- x --> (#4)\n\nThat is all."
    )
    commit = Commit("a" * 40, None, f"<!-- It's `a hint -->{kept}\n\nChange-Id: 7\n")
    assert request_of(None, commit, {}) == kept


def test_a_harness_that_knows_the_fix_is_flagged(change):
    harness = {"AGENTS.md": File(b"Prices go through round_down."), "b.md": File(b"Call total.")}
    found = harness_flags(harness, change.after, change, Fix(change))
    assert [each.text for each in found] == ["AGENTS.md names `round_down`, which the fix adds"]


def test_supplied_texts_replace_the_message_and_bring_the_issue_that_they_close(tmp_path):
    pulls = [{"number": 7, "title": "Add rates", "body": "<!-- Say why -->\r\nFixes #3"}]
    (tmp_path / "pulls.json").write_text(json.dumps(pulls))
    (tmp_path / "3.md").write_bytes("Totals ignore tax.\r\n".encode("utf-16"))
    (tmp_path / "3.md~").write_text("An editor's backup.")
    (tmp_path / "Thumbs.db").write_bytes(b"\0")
    texts, commit = read_texts(tmp_path), Commit("a" * 40, None, "wip (#7)")
    assert request_of(None, commit, texts) == "Add rates\n\nFixes #3\n\nTotals ignore tax."
    assert request_of(None, commit, {}) == "wip"
    assert request_of(None, commit, {"aaaaaaa": "By id."}) == "By id."


@pytest.mark.parametrize(
    ("line", "is_issue"),
    [
        ("Closes #5909.", True),
        ("Refs https://github.com/a/b/issues/1590#issuecomment-51", True),
        ("fixes: #1, a/b#2", True),
        ("Merge pull request #1593 from a/rates", False),
    ],
)
def test_a_pointer_to_an_issue_leaves_the_prompt_and_flags_a_short_one(change, line, is_issue):
    commit = Commit("a" * 40, None, f"Let totals take a rate\n\n{line}\n")
    request = request_of(None, commit, {})
    assert request == "Let totals take a rate"
    found = prompt_flags(request, "", Fix(change), has_issue=points_to_an_issue(commit))
    assert ["see --texts" in each.text for each in found] == [True] * is_issue


def test_texts_that_cannot_be_used_are_all_named(tmp_path):
    (tmp_path / "notes.md").write_text("")
    (tmp_path / "pulls.json").write_text('{"number": 1}')
    with pytest.raises(
        RefusedError, match=r"notes.md: is not named after .*\n.*pulls.json: is not"
    ):
        read_texts(tmp_path)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["# task: b", "#TASK:c", "# Title", "", "```", "é"]), max_size=6))
def test_no_text_of_a_commit_can_start_another_tasks_prompt(tmp_path_factory, lines):
    workspace, text = tmp_path_factory.mktemp("book"), "\n".join([*lines, "Do it."])
    add_prompts(workspace, {"a": text})
    add_prompts(workspace, {"a": "Never this.", "b": "Second."})
    read = prompts_in(workspace)
    assert (list(read), read["a"].split(), read["b"]) == (["a", "b"], text.split(), "Second.\n")
