"""The changes that a session's shell commands make and undo, as far as their words show."""

import pytest

from pinbench.rules.work import work_of_example
from pinbench.spec.checks import ExampleAction

EDIT, NEW = {"edit": "src/a.py", "lines": ["x"]}, {"create": "src/n.py", "lines": ["y"]}
A, N = {"src/a.py": "changed"}, {"src/n.py": "added"}
COMMIT = "git commit -am x"


def work(*actions):
    return work_of_example(
        [ExampleAction(**({"run": a} if isinstance(a, str) else a)) for a in actions]
    )


@pytest.mark.parametrize(
    ("actions", "changed"),
    [
        (["sed -i '' 's/b.c/d.e/g' src/a.py"], A),
        (["cd src && perl -pi -e 's|x|y.z|' a.py"], A),
        (["python3 - <<E\nopen('src/a.py', 'w').write('')\nE"], A),
        (["echo x >> src/a.py"], A),
        (["cat src/a.py", "cat > src/a.py <<E\nx\nE"], A),
        (["cat > src/n.py <<E\nx\nE"], N),
        (["tee src/n.py <<E\nx\nE"], N),
        (["git -C src rm a.py"], {"src/a.py": "deleted"}),
        ([EDIT, "rm src/b.py"], A | {"src/b.py": "deleted"}),
        ([{"read": "old/b.py"}, "rm -rf old"], {"old/b.py": "deleted"}),
        (["git mv a.py src/n.py"], N | {"a.py": "deleted"}),
        ([NEW, "mv src lib"], {"lib/n.py": "added"}),
        ([EDIT, "cp /tmp/n.py src/"], A | N),
        ([NEW, "rm src/n.py"], {}),
        ([EDIT, "git checkout -- src/a.py"], {}),
        ([EDIT, "git checkout src"], {}),
        ([EDIT, "git restore ."], {}),
        ([EDIT, NEW, "git reset --hard"], N),
        ([EDIT, COMMIT, "git checkout ."], A),
        ([EDIT, "git stash && git reset --hard && git stash pop"], A),
        ([EDIT, "git checkout main -- src/a.py", "git restore --staged src/a.py"], A),
        ([EDIT, "git -C /tmp/other reset --hard", "git checkout -b src"], A),
        ([EDIT, "rm -rf build coverage.out .cache/b.py; rm -f maybe.py; git rm --cached b.py"], A),
        (["pytest > out.txt; ruff | tee lint.txt; sed -n p a.py; echo x > /dev/null"], {}),
        (["cd /tmp && echo x > a.py", "cd $T && echo x > a.py", "echo x > ~/a.py"], {}),
        (["echo x > .git/info/exclude", "sed -i s/a/b/ *.py"], {}),
        ([{"run": "make && git rm a.py", "fails": True}], {}),
    ],
)
def test_a_command_changes_the_files_that_it_names(actions, changed):
    assert work(*actions).changed == changed


@pytest.mark.parametrize(
    ("actions", "lines"),
    [
        (["cat >> a.py <<E\np\nq\nE"], ["p", "q"]),
        ([NEW, "git mv src/n.py a.py"], ["y"]),
        ([{"read": "a.py"}, "cat > a.py <<E\nperhaps old\nE"], []),
        ([{"create": "a.py", "lines": ["p"]}, {"create": "a.py", "lines": ["q"]}], ["q"]),
        (["git rm a.py", {"create": "a.py", "lines": ["perhaps old"]}], []),
    ],
)
def test_the_new_lines_are_those_that_the_agent_is_known_to_have_written(actions, lines):
    hunks = work(*actions).hunks("a.py")
    assert [hunk.lines[n] for hunk in hunks for n in hunk.added] == lines


def test_an_edit_that_was_committed_still_counts_once_its_file_is_removed():
    assert work(NEW, COMMIT, "rm src/n.py").edits[0] == (0, "src/n.py")
    assert work(NEW, "rm src/n.py", COMMIT).edits == []
