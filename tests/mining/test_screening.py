"""Which tests count, and what the prompt states so that they can be passed."""

import pytest

from pinbench.mining.change import Fix
from pinbench.mining.fairness import UnfairError
from pinbench.mining.frameworks import plans_of
from pinbench.mining.screening import refuse_if_too_large, screen
from support.commits import change_of

TITLE = "Show pictures in the page"
REQUEST = f"{TITLE}. " * 6
PAGE = "def page(parts):\n    return ''.join(parts)\n"
PLAIN = "def test_shows_pictures():\n    assert page([1])\n"


def screened(folder, before, changes, newly, *, still=(), request=REQUEST):
    change = change_of(folder, before, changes)
    refuse_if_too_large(change, Fix(change), request)
    return screen(change, Fix(change), request, newly, still)


def of_page(folder, fix, tests, *names, more=None, **options):
    changes = {"page.py": PAGE + fix, "test_page.py": tests, **(more or {})}
    newly = [f"test_page.py::{name}" for name in names]
    return screened(folder, {"page.py": PAGE}, changes, newly, **options)


@pytest.mark.parametrize(
    ("fix", "body", "more", "reason"),
    [
        (
            "    return '<img>'\n",
            "assert page([1]) == snapshot_html",
            {"__snapshots__/test_page/test_other.html": "<img>"},
            "snapshot",
        ),
        (
            "JS = '''\nif (href.startsWith('?')) return;\n'''\n",
            "assert \"href.startsWith('?')\" in page.JS",
            {},
            "searches for the fix's own code",
        ),
        ("MARK = '__page_esc_'\n", "assert page(['a-b']) == '__page_esc_a_hb'", {}, "made up"),
        ("import time\ntime.sleep(1)\n", "patch('page.time.sleep')", {}, "replaces something"),
        ("def tag(x): ...\ntag(1)\n", "assert tag(2)", {}, "a helper of the fix"),
    ],
)
def test_a_test_that_only_this_fix_can_pass_is_left_out_and_a_task_of_only_such_is_dropped(
    tmp_path, fix, body, more, reason
):
    other = f"def test_other():\n    {body}\n"
    both = of_page(
        tmp_path / "a", fix, PLAIN + other, "test_shows_pictures", "test_other", more=more
    )
    ((test, why),) = both.left_out.items()
    assert (test, reason in why, "test_other" in both.interface) == (
        "test_page.py::test_other",
        True,
        False,
    )
    with pytest.raises(UnfairError, match="what no prompt can give") as raised:
        of_page(tmp_path / "b", fix, other, "test_other", more=more)
    assert reason in raised.value.detail


def test_a_search_for_what_the_request_says_counts_and_one_in_the_same_class_does_not(tmp_path):
    fix = "JS = '''\nnew MutationObserver(go);\nif (a.has('?')) { b.off(c) }\n'''\n"
    tests = """\
        class TestJs:
            def test_observes(self):
                assert "MutationObserver" in JS
            def test_skips(self):
                assert "a.has('?')" in JS
            def test_stops(self):
                assert "b.off(c)" in JS
    """
    names = [f"TestJs::test_{name}" for name in ("observes", "skips", "stops")]
    found = of_page(tmp_path, fix, tests, *names, request=f"{REQUEST} Until `b.off(c)`")
    assert (list(found.left_out), found.relies_on) == ([f"test_page.py::{names[1]}"], ["b.off(c)"])


def test_the_prompt_states_messages_keys_numbers_and_the_tests_names(tmp_path):
    fix = """\
def check(size):
    '''Refuse a page that is too large.'''
    raise Refusal(f"{size} parts are too many for {kind(size)}", error_code=4130)
"""
    tests = """\
        @pytest.mark.parametrize("size", [12, 13])
        def test_refuses(size):
            '''The limit is ten.'''
            error = check(size)
            assert (error.error_code, str(error)) == (4130, "12 parts are too many for a page")
    """
    assert of_page(tmp_path, fix, tests, "test_refuses[12]", "test_refuses[13]").interface == (
        "Tests will use these, which are new or changed:\n\n"
        "```python\n# page.py\n# Refuse a page that is too large.\ndef check(size)\n```\n\n"
        "Tests will use these new fields, keys and values: `error_code`, `4130`.\n\n"
        "Tests will expect these exact texts, with any placeholders filled in:\n\n"
        '- "{size} parts are too many for {...}"\n\n'
        "These new or changed tests will check your work:\n\n- test_refuses: The limit is ten."
    )


def test_a_documented_helper_stays_where_most_tests_call_one(tmp_path):
    fix = "def tag(x):\n    '''Wrap a number in a picture.'''\ntag(1)\n"
    found = of_page(tmp_path, fix, "def test_tag():\n    assert tag(2)\n", "test_tag")
    assert (found.left_out, "# Wrap a number in a picture." in found.interface) == ({}, True)


ROUTER = {
    "src/route.ts": "export function toRegExp(route: string) {}\n",
    "test/_cases.ts": "export const cases = {\n  '/a': /a/,\n};\nexport const other = 1;\n",
    "test/_more.ts": "import { cases } from './_cases.ts';\nexport const more = [cases];\n",
    "test/regexp.test.ts": """\
        import { it } from "vitest";
        import { cases as routes } from "./_cases.ts";
        describe("toRegExp", () => {
          for (const [route, regex] of Object.entries(routes)) {
            it(`converts ${route}`, () => {
              expect(toRegExp(route)).toEqual(regex);
            });
          }
        });
    """,
    "test/through.test.ts": "import { it } from 'vitest';\nimport { more } from './_more';\n",
    "test/other.test.ts": "import { it } from 'vitest';\nimport { other } from './_cases';\n",
    "test/size.test.ts": "it('is small', () => {\n  expect(bytes).toBeLessThan(6360);\n});\n",
    "package.json": '{"devDependencies": {"vitest": "1"}}',
}
ESCAPING = {
    "src/names.ts": 'export const PREFIX = "__esc_";\nexport function splitRoute() {}\n',
    "src/route.ts": 'import { PREFIX } from "./names.ts";\n' + ROUTER["src/route.ts"],
    "test/_cases.ts": ROUTER["test/_cases.ts"].replace("};", "  '/:a-b': /(?<__esc_a_hb>.+)/,\n};"),
    "test/size.test.ts": ROUTER["test/size.test.ts"].replace("6360", "6580"),
    "test/find.test.ts": """\
        import { find } from "./names.ts";
        // This is what splitRoute() is for.
        it("keeps the name's hyphen", () => {
          expect(find("/:a-b")).toEqual({ "a-b": "x" });
        });
    """,
}


def test_a_changed_table_brings_in_the_files_that_import_what_changed(tmp_path):
    (plan,) = plans_of(change_of(tmp_path, ROUTER, ESCAPING), None)
    assert plan.tests.files == [f"test/{n}.test.ts" for n in ("find", "regexp", "size", "through")]


def test_a_tables_demands_reach_its_tests_and_comments_and_import_paths_demand_nothing(tmp_path):
    table, size = "test/regexp.test.ts::toRegExp > converts /:a-b", "test/size.test.ts::is small"
    newly = [table, "test/find.test.ts::keeps the name's hyphen"]
    found = screened(tmp_path, ROUTER, ESCAPING, newly, still=[size])
    assert found.left_out == {
        table: "expects values in a form that the fix made up",
        size: "has a limit that was set to fit the fix",
    }
    assert found.interface == (
        "Tests will load these new files: `src/names.ts`.\n\n"
        "These new or changed tests will check your work:\n\n- keeps the name's hyphen"
    )


def test_a_changed_fixture_of_pytest_brings_in_the_files_that_ask_for_it(tmp_path):
    before = {
        "page.py": PAGE,
        "tests/conftest.py": "@fixture\ndef site():\n    return 1\n",
        "tests/test_a.py": "def test_a(site): ...\n",
        "tests/test_b.py": "def test_b(): open('data/b.json')  # Not the site.\n",
        "tests/test_c.py": "def test_c(): ...\n",
    }
    conftest = before["tests/conftest.py"].replace("1", "2")
    changes = {"page.py": "", "tests/conftest.py": conftest, "tests/data/b.json": "{}"}
    (plan,) = plans_of(change_of(tmp_path, before, changes), None)
    assert plan.tests.files == ["tests/test_a.py", "tests/test_b.py"]


@pytest.mark.parametrize(
    ("request_", "name", "lines"), [("fix some bugs", "test_it", 1), (TITLE, "test_large", 700)]
)
def test_a_message_that_does_not_say_what_is_wanted_makes_no_task(tmp_path, request_, name, lines):
    test = f"def {name}():\n    assert page([1])\n"
    with pytest.raises(UnfairError, match="does not say what is wanted"):
        of_page(tmp_path, "page([])\n" * lines, test, name, request=request_)


@pytest.mark.parametrize(
    ("path", "fix", "test"),
    [
        (
            "page.py",
            'def go(n):\n    raise Refusal(\n        f"The page was made, but no picture "\n'
            '        f"for part {n}"\n    )\n',
            'def test_go():\n    assert go(1) == ("Failed: The page was made, "\n'
            '        "but no picture for part 1")\n',
        ),
        (
            "page.go",
            'func Go(n int) string {\n\treturn fmt.Sprintf("The page was made, " +\n'
            '\t\t"but no picture for part {n}")\n}\n',
            'func TestGo(t *testing.T) {\n\tcheck(Go(1), "made, but no picture")\n}\n',
        ),
        (
            "page.rs",
            'pub fn go(n: u8) -> String {\n    format!("The page was made, \\\n'
            '        but no picture for part {n}")\n}\n',
            '#[test]\nfn test_go() {\n    assert!(go(1).contains("made, but no picture"));\n}\n',
        ),
        (
            "page.ts",
            "export function go(n) {\n"
            '  throw Error("The page was made, but no picture for part {n}")\n}\n',
            'it("test_go", () => {\n  expect(go).toThrow(/^The page/)\n})\n',
        ),
    ],
)
def test_a_message_is_stated_whole_however_it_is_split_or_matched(tmp_path, path, fix, test):
    file = f"tests/page_test{path[-3:]}"
    name = "TestGo" if path.endswith(".go") else "test_go"
    found = screened(tmp_path, {path: "\n"}, {path: fix, file: test}, [f"{file}::{name}"])
    assert '- "The page was made, but no picture for part {n}"\n' in found.interface


def test_a_short_request_gets_the_new_documentation_and_what_the_tests_say_of_themselves(tmp_path):
    fix = "def page(parts):\n    return render_every_picture(parts, lazily=True)\n"
    tests = """\
        def test_shows_pictures():
            # Arrange
            parts = [0]
            # A part with the number zero
            # is a picture too
            assert page(parts)
    """
    more = {
        ".changeset/a.md": "---\n'page': patch\n---\n\nNumbers are pictures (#12).\n",
        "README.md": f"# task: a\nSee it.\n\n```\n{fix}```\n",
        "docs/plans/pictures.md": "First write a renderer.\n",
    }
    found = of_page(tmp_path / "a", fix, tests, "test_shows_pictures", more=more)
    assert found.interface == (
        "From the documentation of this change:\n\n"
        "> Numbers are pictures.\n> \n> # task: a\n> See it.\n\n"
        "These new or changed tests will check your work:\n\n"
        "- test_shows_pictures: A part with the number zero is a picture too."
    )
    told = of_page(
        tmp_path / "b", fix, tests, "test_shows_pictures", more=more, request="Do " * 100
    )
    assert "documentation" not in told.interface


def test_a_text_is_stated_if_it_was_only_a_comment_or_runs_into_a_placeholder(tmp_path):
    old = "def go(code, what):\n    pass  # Could not load it\n"
    fix = """\
        def go(code, what):
            warn("Could not load it")
            warn(f"[page] Status {quote(code)}: going on without the stored {what} for now")
    """
    test = """\
        def test_go():
            said = go("gone", "some picture")
            assert "Could not load it" in said and 'Status "gone"' in said
            assert "without the stored parts" in said
    """
    found = screened(
        tmp_path, {"a.py": old}, {"a.py": fix, "test_a.py": test}, ["test_a.py::test_go"]
    )
    assert [line for line in found.interface.split("\n") if line.startswith('- "')] == [
        '- "Could not load it"',
        r'- "Status \"gone\""',
        '- "without the stored parts"',
    ]


def test_a_title_alone_gets_the_new_assertions_of_the_tests_that_count(tmp_path):
    fix = "def page(parts):\n    return render_every_picture(parts, lazily=True)\n"
    tests = """\
        def test_shows_pictures():
            shown = page([])
            assert shown.query == {}  # Even if empty
            for part in (1, 2):
                assert page(
                    [part],
                ).size == 1
            with pytest.raises(KeyError):
                page(None)
        def test_other():
            assert page([1]) == snapshot_html
    """
    more = {"__snapshots__/test_page/test_other.html": "<img>"}
    names = "test_shows_pictures", "test_other"
    found = of_page(tmp_path, fix, tests, *names, more=more, request=TITLE)
    assert found.interface.partition("they assert:\n\n")[2].split("\n") == [
        "    assert shown.query == {}",
        "    assert page([part]).size == 1",
        "    with pytest.raises(KeyError): page(None)",
    ]
