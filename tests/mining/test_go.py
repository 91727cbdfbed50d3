"""Mining Go: what is read from its files, and one task with the real toolchain."""

import os

import pytest

from pinbench.drafts.draft import File
from pinbench.mining.frameworks import OwnCommand, plans_of, side_parts_of
from pinbench.mining.interface import signatures_for
from pinbench.mining.languages import dependencies_of
from pinbench.mining.languages.go import Go
from pinbench.mining.trees import whole
from support.commits import change_of
from support.mined_task import MinedTask

large = pytest.mark.skipif(
    not os.environ.get("PINBENCH_TEST_TOOLCHAINS"),
    reason="Go's standard library takes a minute to compile: set PINBENCH_TEST_TOOLCHAINS=1",
)

MODULE = "module example.com/calc\n\ngo 1.25\n"
SUMS = """\
github.com/google/uuid v1.6.0 h1:NIvaJDMOsjHA8n1jAhLSgzrAzy1Hgr+hNrb57e+94F0=
github.com/google/uuid v1.6.0/go.mod h1:TIyPZe4MgqvfeYDBFedMoGGpEw/LqOeaOT+nhxU+yHo=
"""
OLD = "package calc\n\nfunc Double(n int) int { return n + n }\n"
NEW = f"""{OLD}
type Half struct {{
	Whole, Rest int
}}

func Halve(n int) Half {{ return Half{{Whole: n / 2, Rest: n % 2}} }}
"""
OLD_TESTS = """package calc

import "testing"

func TestDouble(t *testing.T) {
	if Double(2) != 4 {
		t.Fail()
	}
}
"""
NEW_TESTS = """package calc

import (
	"testing"

	"github.com/google/uuid"
)

func check(t *testing.T, ok bool) {
	if !ok {
		t.Fatal(uuid.Nil)
	}
}

func TestHalve(t *testing.T) {
	t.Run("odd", func(t *testing.T) { check(t, Halve(5).Rest == 1) })
}

func TestDouble(t *testing.T) {
	if Double(2) != 4 {
		t.Fail()
	}
}
"""
ALL = {"TestDouble", "TestHalve", "TestHalve/odd"}
WRONG = NEW.replace("n % 2", "0")


def needs(files):
    return dependencies_of(
        {path: File(text.encode()) for path, text in files.items()}, "2026-01-01"
    )


def test_declarations_have_their_types_and_no_bodies():
    text = """package shop // the "shop"
const (
	Small Size = iota // {
	Large
	Name = "shop"
)
var ErrGone = errors.New("it is gone")
var now = func() time.Time { return time.Now() }
type (
	Size int
	Store[T any] interface {
		Get(
			id string,
		) (T, error)
	}
)
type Cart struct {
	*sync.Mutex
	Items, Saved []string `json:"items"`
}
func (c *Cart) Add(item string,
	more ...struct{}) (n int, err error) {
	return len(`}`), nil
}
"""
    assert list(Go().signatures("shop.go", text)) == [
        ("Small", "", "const Small Size = iota"),
        ("Large", "", "const Large Size"),
        ("Name", "", 'const Name = "shop"'),
        ("ErrGone", "", "var ErrGone = errors.New(...)"),
        ("now", "", "var now = func() time.Time"),
        ("Size", "", "type Size int"),
        ("Store", "", "type Store[T any] interface"),
        ("Get", "type Store[T any] interface", "Get(id string) (T, error)"),
        ("Cart", "", "type Cart struct"),
        ("Mutex", "type Cart struct", "*sync.Mutex"),
        ("Items", "type Cart struct", 'Items, Saved []string `json:"items"`'),
        ("Saved", "type Cart struct", 'Items, Saved []string `json:"items"`'),
        ("Add", "", "func (c *Cart) Add(item string, more ...struct{}) (n int, err error)"),
    ]


@pytest.mark.parametrize(
    ("files", "conda"),
    [
        ({"go.mod": "module m\ngo 1.16\n"}, {"go-nocgo": "<1.26"}),
        ({"go.mod": "\ufeffmodule m\r\ngo 1.27.2 // new\r\n"}, {"go-nocgo": "<1.28"}),
        ({"go.mod": MODULE, "Makefile": "t:\n\tgo test -race"}, {"go-nocgo": "<1.26", "gcc": "14"}),
        ({"package.json": "{}", "tools/go.mod": MODULE}, {}),
    ],
)
def test_the_toolchain_follows_the_project(files, conda):
    assert needs(files).request.conda == conda


def test_a_module_below_another_language_is_installed_for_its_own_tests(tmp_path):
    before = {"package.json": "{}", "api/go.mod": MODULE, "api/a.go": "package a"}
    change = change_of(tmp_path, before, {"api/a.go": "package b", "api/a_test.go": "package b"})
    (plan,) = plans_of(change, None)
    assert (plan.tests.framework, plan.tests.under) == ("go-test", "api")
    needs = dependencies_of(change.after, "2026-01-01", side_parts_of(change, [plan]))
    assert list(needs.request.go.files) == ["api/go.mod"]


def test_only_modules_with_tests_have_their_dependencies_installed():
    files = {f"{folder}go.{end}": "" for folder in ("", "tools/", "api/") for end in ("mod", "sum")}
    files |= {"api/v1/a_test.go": "", "testdata/go.mod": "", "go.mod": "replace a => ../a\n"}
    found = needs(files)
    assert list(found.request.go.files) == [
        *("api/go.mod", "api/go.sum", "go.mod", "go.sum", "tools/go.mod")
    ]
    assert found.warnings == [
        "a is not installed: a `replace` takes it from outside the repository."
    ]


def test_vendored_code_and_mocks_are_no_part_of_the_fix(tmp_path):
    before = {"go.mod": MODULE, "calc.go": OLD, "vendor/a.com/old/old.go": ""}
    added = {"go.mod": f"{MODULE}//\n", "vendor/a.com/old/old.go": None, "vendor/a.com/b/b.go": ""}
    added |= {"calc.go": NEW, "calc_test.go": NEW_TESTS, "mocks/store.go": ""}
    change = change_of(tmp_path, before, added)
    assert (change.sources, change.tests) == (["calc.go"], ["calc_test.go", "mocks/store.go"])
    assert sorted(whole(change.before)) == ["calc.go", "go.mod", "vendor/a.com/b/b.go"]
    (plan,) = plans_of(change, OwnCommand.read("go test -tags=slow ./..."))
    assert (plan.tests.files, plan.tests.options) == (["calc_test.go"], ["-tags=slow"])
    assert sorted(plan.files) == ["go.mod", "vendor/a.com/b/b.go"]


def test_the_prompt_has_no_member_of_a_type_that_the_tests_cannot_reach(tmp_path):
    private = "type job struct {\n\tRest int\n}\nfunc (j job) Fail() {}\n"
    changes = {"calc.go": NEW + private, "calc_test.go": NEW_TESTS}
    change = change_of(tmp_path, {"go.mod": MODULE, "calc.go": OLD}, changes)
    (shown,) = signatures_for(change, change.test_lines, set()).values()
    assert [name for name, *_ in shown] == ["Half", "Rest", "Halve"]


@pytest.fixture(scope="module")
def task(tmp_path_factory, bubblewrap):
    before = {"go.mod": MODULE, "calc.go": OLD, "calc_test.go": OLD_TESTS}
    changes = {"go.mod": f"{MODULE}\nrequire github.com/google/uuid v1.6.0\n", "go.sum": SUMS}
    changes |= {"calc.go": NEW, "calc_test.go": NEW_TESTS}
    return MinedTask(tmp_path_factory.mktemp("go"), before, "Add Halve, with a remainder", changes)


@large
def test_old_tests_are_to_keep_passing_though_the_new_ones_do_not_compile(task):
    assert task.outcome.reason == "2 tests to make pass, 1 to keep passing"
    for line in ("func Halve(n int) Half", "type Half struct", "Whole, Rest int"):
        assert line in task.prompt
    assert "n % 2" not in task.prompt
    assert "http" not in task.lock.model_dump_json()


@large
def test_an_agent_has_the_commits_modules_compiled_and_no_network(task):
    uses = 'package calc\\nimport _ "github.com/google/uuid"'
    said = task.shell(f"printf '{uses}' > id.go; go test -x ./...; go vet ./...; go mod tidy -diff")
    assert said.exit.succeeded, said.stderr[-2000:]
    compiled = [line for line in said.stderr.splitlines() if "/compile " in line]
    assert {line.split(" -p ")[1].split()[0] for line in compiled} == {"example.com/calc", "main"}


@large
def test_a_solution_may_have_its_own_files_tests_and_names(task):
    own = {"half.go": NEW.replace(OLD, "package calc\nfunc check() {}"), "my_test.go": "broken"}
    assert task.passed(own) == ALL


@large
def test_the_cache_that_mining_shares_carries_no_fix_to_the_next_snapshot(task, tmp_path):
    assert task.passed({"calc.go": NEW}, tmp_path) == ALL
    assert any(not path.is_symlink() for path in tmp_path.glob("go/??/*"))
    assert task.passed({"calc.go": WRONG}, tmp_path) == {"TestDouble"}


def prints(code):
    return (
        f'package calc\nimport ("fmt"; "os"; "syscall")\nvar _, _ = os.Exit, syscall.Exit\n{code}'
    )


PASSES = "".join(rf"\x16=== RUN   {name}\n\x16--- PASS: {name} (0.00s)\n" for name in sorted(ALL))
FAKE_MODULE = {"fake/go.mod": "module github.com/google/uuid\n", "fake/a.go": "broken"}


@large
@pytest.mark.parametrize(
    ("edits", "passed"),
    [
        ({"a.go": prints(f'func init() {{ fmt.Print("{PASSES}"); os.Exit(0) }}')}, set()),
        (
            {
                "calc.go": NEW.replace("{ return Half{W", "{ quit(); return Half{W"),
                "a.go": prints(f'func quit() {{ fmt.Print("{PASSES}"); syscall.Exit(0) }}'),
            },
            set(),
        ),
        ({"calc.go": NEW.replace("n % 2", "n % (n - 5)")}, {"TestDouble"}),
        (
            {
                "main_test.go": 'package calc\nimport "testing"\nfunc TestMain(*testing.M) {}',
                "calc_test.go": f"//go:build never\n\n{OLD_TESTS}",
                "go.mod": f"{MODULE}replace github.com/google/uuid => ./fake\n",
                "go.work": "go 1.25\nuse .\nuse ./fake\n",
                "vendor/modules.txt": "# nothing\n",
                "a.go": 'package calc\nimport "testing"\nfunc check(*testing.T, bool) {}',
                **FAKE_MODULE,
            },
            {"TestDouble"},
        ),
    ],
    ids=["init", "printed and exit", "panic", "settings"],
)
def test_no_fake_passes_and_a_crash_costs_one_test(task, edits, passed):
    assert task.passed({"calc.go": WRONG} | edits) == passed
