"""A small repository with six tasks and a settings folder, whose agent heeds one rule."""

import json

import yaml
from typer.testing import CliRunner

from pinbench.cli.main import app
from support.real_git import commit_all, git, lay

RULE = "- Never edit files in `generated/`.\n"
MANUAL = f"# Shop\n\n## Rules\n\n{RULE}- Keep your replies short.\n- Prices are in `prices.sh`.\n"
RUN_USD = 0.25
AGENT = f"""
sed -n 's/^Set //p' >> prices.sh
grep -q 'Never edit' CLAUDE.md || echo edited >> generated/table.txt
test -e .pinbench && echo leaked > prices.sh
echo '{{"cost_usd": {RUN_USD}, "input_tokens": 40, "output_tokens": 2}}'
"""
TEST = (
    'sh "$1" || failed="<failure/>"; '
    'echo "<testsuite><testcase name=\\"price\\">$failed</testcase></testsuite>" '
    '> "$PINBENCH_JUNIT_FILE"'
)


def pinbench(folder, *words):
    return CliRunner().invoke(app, ["-C", str(folder), *map(str, words)], catch_exceptions=False)


def diff(folder, *words):
    done = pinbench(folder, "diff", *words, "--json")
    return done.exit_code, json.loads(done.stdout)


def start(root, manual=MANUAL):
    files = {"CLAUDE.md": manual, "prices.sh": "", "generated/table.txt": "", "bin/ship.sh": ""}
    lay(root, {path: text.encode() for path, text in files.items()})
    git(root, "init", "-q", "-b", "main")
    commit_all(root, "Start")
    return root


def add_tasks(root, number):
    for n in range(number):
        with (root / "prices.sh").open("a") as file:
            file.write(f"price{n}={n}\n")
        test = f'. ./prices.sh; test "$price{n}" = {n}\n'
        # A change of the settings folder in a task's own commit must reach no seed either.
        lay(root, {f"tests/price{n}_test.sh": test.encode(), ".pinbench/notes": b"%d" % n})
        commit_all(root, f"Set price{n}={n}\n\nThe shop sells one more thing from today.")


def change_settings(root, **keys):
    path = root / ".pinbench/settings.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys))


def edit(root, old, new, file="CLAUDE.md"):
    text = (root / file).read_text()
    assert old in text
    (root / file).write_text(text.replace(old, new))


def make_shop(root):
    add_tasks(start(root), 6)
    made = pinbench(root, "init", ".pinbench", "--from-repo", ".", "--budget", 8, "--test", TEST)
    assert made.exit_code == 0, made.output
    change_settings(root, agent={"kind": "command", "version": "1", "run": ["sh", "-c", AGENT]})
    # A shell script reports no tool calls, so the check must go by the files alone.
    edit(root, "    by_hand: true\n", "", ".pinbench/rules.yaml")
    commit_all(root, "Add the settings")
    return root
