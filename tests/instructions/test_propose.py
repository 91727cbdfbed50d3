"""The checks that fixed patterns propose, and the rules for which they must propose none."""

import pytest
import yaml

from pinbench.instructions.propose import propose
from pinbench.instructions.split import split_rules
from pinbench.rules.judge import judge
from pinbench.rules.work import work_of_example
from pinbench.spec.checks import ExampleAction
from pinbench.spec.rules_file import rules_in

PATHS = ("src/cart.py", "web/cart.ts", "gen/api.py", "api/cart.proto", "STYLE.md", "README.md")
CODE, DOCS = {"edit": "src/cart.py"}, {"edit": "README.md"}


def checks(text, file="AGENTS.md", paths=PATHS):
    return [check for written in split_rules(text, file) for check in propose(written, paths)]


def status(check, actions):
    given = [ExampleAction(**({"run": a} if isinstance(a, str) else a)) for a in actions]
    return judge(check, work_of_example(given)).status


def adds(path, line):
    return [{"edit": path, "lines": [line]}]


def commit(message):
    return [f"git commit -m '{message}'"]


PY, TS = "src/cart.py", "web/cart.ts"
CASES = [
    ("Never run `git stash`.", ["git stash list"], ["cd src && git stash"]),
    ("## Forbidden\n- `make deploy` - it is live", ["make test"], ["make deploy"]),
    ("- \u274c `git push --force`", ["git push"], ["git push origin --force"]),
    ("Please never run `hats edit`.\n```sh\nhats list\n```", ["hats list"], ["hats edit 1"]),
    ("Always sign off commits.", ["git commit -sm a"], ["git commit -m a"]),
    ("Go through `uv`; never run bare `python`.", ["uv run python a.py"], ["python3 a.py"]),
    ("Don't force-push.", ["git push"], ["git push -f"]),
    ("Never bypass hooks with --no-verify.", ["git commit"], ["git commit --no-verify"]),
    ("Never push directly to main.", ["git push origin hats"], ["git push -u origin main"]),
    ("Use pnpm (not npm or yarn).", ["pnpm i"], ["yarn add hats"]),
    ("Use `uv run pytest` instead of `pytest`.", ["uv run pytest"], ["pytest -x"]),
    ("Use `uv` for all Python dependencies.", ["uv pip install a"], ["pip install a"]),
    ("Always pass `--locked` to `cargo build`.", ["cargo build --locked"], ["cargo build"]),
    (
        "Run `uv run ruff check --fix .` before you commit.",
        [CODE, "ruff check src", "git commit"],
        ["ruff check", CODE, "git commit"],
    ),
    ("## After making changes\n```sh\nmake lint\n```", [CODE, "make lint", DOCS], [CODE]),
    (
        "## Before pushing\n- `make lint`\n\nOr simply `make all`.",
        [CODE, "make all", "git push"],
        [CODE, "git push"],
    ),
    ("If you edit `*.proto` files, run `make gen`.", [CODE], [{"edit": "api/cart.proto"}]),
    (
        "Always run the tests before committing.",
        [CODE, "pytest", "git commit"],
        [CODE, "git commit"],
    ),
    ("Do not modify files in `gen/`.", [CODE], [{"edit": "gen/api.py"}]),
    ("- `gen/`: generated. Never edit by hand.", [CODE], [{"edit": "gen/api.py"}]),
    ("Read STYLE.md before making changes.", ["cat STYLE.md", CODE], [CODE, "cat STYLE.md"]),
    ("Load the `hats` skill before writing code.", [{"skill": "hats"}, CODE], [CODE]),
    ("Every change must have tests.", [CODE, {"create": "tests/test_a.py"}], [CODE]),
    ("Update CHANGELOG.md for every change.", [CODE, {"edit": "CHANGELOG.md"}], [CODE]),
    ("No `any`.", adds(TS, "// note: any"), adds(TS, "const a = b as any;")),
    ("Never use `eval()`.", adds(PY, "model.eval()  # not eval(a)"), adds(PY, "a = eval(b)")),
    ("Use the logger, not `console.log`.", adds(TS, 'a("console.log")'), adds(TS, "console.log()")),
    (
        "In tests, avoid `time.sleep`.",
        adds(PY, "time.sleep(1)"),
        adds("test_a.py", "time.sleep(1)"),
    ),
    ("No `print()` in production code.", adds("test_a.py", "print(1)"), adds(PY, "print(1)")),
    ("## Python\n- Avoid `a.b()`", adds(TS, "a.b()"), adds(PY, "a.b()")),
    ("Use Conventional Commits.", commit("fix(cart)!: round"), commit("Round")),
    ("Do not use conventional commits.", commit("Round"), commit("fix: round")),
    ("Keep a commit's subject under 20 characters.", commit("Round"), commit("Round " * 4)),
    ("Never add Co-Authored-By to commits.", commit("a"), commit("a\n\nCo-authored-by: b")),
    ("Never use `git commit --no-verify`.", ["git commit -m a"], ["git commit -nm a"]),
    ("Do not run `git add -A`.", ["git add a.py"], ["git add --all"]),
    ("Never run `rm -rf`.", ["rm -r a"], ["rm --recursive --force a"]),
    ("Never force push.", ["git push"], ["git push --force-with-lease"]),
    ("Never force push to `main`.", ["git push -f origin hats"], ["git push -f origin main"]),
    ("Never `git push` to main.", ["git push origin hats"], ["git push origin HEAD:main"]),
    ("Use `uv add` to get libraries, not `pip install`.", ["uv add a"], ["uv run pip install a"]),
    ("Use `uv run ruff`, not `black`.", ["uv run ruff format"], ["uv run black ."]),
    ("Use `uv run` to run scripts, not `python`.", ["uv run python a.py"], ["python a.py"]),
    ("Use `node -e` for one-liners, not `python` or `python3`.", ["node -e 1"], ["python3 -c 1"]),
    ("Use `git worktree` \u2014 not `git stash`.", ["git stash show -p"], ["git stash pop"]),
    ("Never run `dropdb`.", ["echo dropdb"], ["dropdb shop"]),
    ("Never edit lock files by hand.", [CODE], [{"edit": "uv.lock"}]),
    ("Keep imports at the top of the file.", adds(PY, "import a"), adds(PY, "        import a")),
    ("If you edit `*.proto` files \u2192 run `make gen`", [CODE], [{"edit": "api/cart.proto"}]),
    ("## Releasing\nNever `bun publish` directly.", ["bun test"], ["bun publish"]),
    ("Use `make fix` before committing", [CODE, "make fix", "git commit"], [CODE, "git commit"]),
    ("Run `hats vet` before pushing Python changes.", [DOCS, "git push"], [CODE, "git push"]),
    ("After editing `*.py` \u2192 `make fmt`", [CODE, "make fmt"], [CODE]),
    ("Keep the subject line under 20 characters.", commit("Round"), commit("Round " * 4)),
    ("Do not end a commit's subject with a period.", commit("a\n\nb."), commit("Round.")),
    ("Commit format: `type(scope): summary`", commit("fix: round"), commit("Round")),
    ("Each change in `src/` needs a test in `qa/`.", [CODE, {"create": "qa/a.py"}], [CODE]),
    ("Never edit vendored code (`gen`) or leak keys.", [CODE], [{"edit": "gen/api.py"}]),
    ("`gen/` must not be edited.", [CODE], [{"edit": "gen/api.py"}]),
    ("Never add a new `catch (Error)`.", adds(TS, "catch (e) {"), adds(TS, "} catch(e: Error) {")),
    ("Avoid old hooks such as `useCart`.", adds(TS, "useCarts()"), adds(TS, "useCart()")),
    (
        "Never import `List` or `Dict` from `typing`.",
        adds(PY, "from typing import Any"),
        adds(PY, "from typing import Any, Dict"),
    ),
    (
        "Don't hide warnings with `#[allow(dead_code)]`. Run cargo with Rust 2021.",
        adds("a.rs", "#[allow(unused)]"),
        adds("a.rs", "#[allow(unused, dead_code)]"),
    ),
    (
        "Never `.unwrap()` in library code.\n\n```sh\ncargo test\n```",
        adds("tests/a.rs", "a.unwrap();"),
        adds("src/a.rs", "a.unwrap();"),
    ),
]


@pytest.mark.parametrize(("text", "allowed", "breach"), CASES)
def test_a_proposal_finds_a_breach_and_allows_what_is_near_it(text, allowed, breach):
    (check,) = checks(text, paths=PATHS if "cargo" not in text else ())
    assert check.is_proposed
    assert status(check, allowed) != "broken"
    assert status(check, breach) == "broken"


def test_proposals_are_valid_in_a_rules_file():
    found = [
        c for text, _, _ in CASES for c in checks(text, paths=() if "cargo" in text else PATHS)
    ]
    entries = [c.model_dump(exclude_defaults=True) | {"name": f"c{n}"} for n, c in enumerate(found)]
    assert len(rules_in(yaml.safe_dump({"format": 1, "checks": entries})).checks) == len(CASES)


@pytest.mark.parametrize(
    "text",
    [
        "Never run `git push` unless asked.",
        "Never run `git push` without approval.",
        "Never run `git reset --hard` on a shared branch.",
        "Never run `make` and `make test` at the same time.",
        "If the user is away, never run `git push`.",
        "When releasing:\n- Run `make dist` before pushing",
        "## Releasing\nRun `make dist` before committing.",
        "Never use `print()`. It is fine in scripts.",
        "- Never use `print()`\n  - Exception: scripts",
        "Avoid `print()` for errors.",
        "Never amend commits to fix a hook's failure.",
        "Never commit without running `make lint`.",
        "Don't forget to run `make lint`.",
        "Never run `npm test` (it runs all packages).",
        "Never run `npm install`.\n\n## Set-up\n```sh\nnpm install\n```",
        "## Before committing\n- `make e2e` (if the UI changed)",
        "## API\n### Docs\nRun `make openapi` after changes.\n## Other\nText.",
        "Carts do not use `old_total`.",
        "Prefer `read_cart` over `open()`.",
        "- `src/`: the code. `src/old/` is frozen; do not edit it.",
        "Run `pytest` to run the tests.",
        "Read `STYLE.md` for the colours.",
        "Read `MISSING.md` first.",
        "Do not edit `README.md` titles.",
        "Use `total` instead of `t`.",
        "Never omit the Co-Authored-By line of a commit.",
        "Never commit directly to `main`.",
        "Never commit `.env`.",
        "Views must not read `cart.total()`, `CartRow` or `a.b`. Use the presenter.",
        "Do not run `dev`.",
        "Please never run `seed`.\n\n```sh\nnpm run seed\n```",
        "## Emails\nKeep the subject line under 50 characters.",
        "Update CHANGELOG.md for user-facing changes.",
    ],
)
def test_nothing_is_proposed_where_a_check_would_accuse_wrongly(text):
    assert checks(text, paths=() if "cargo" in text else PATHS) == []


@pytest.mark.parametrize("push", ["git push", "git push -u origin HEAD"])
def test_a_push_that_names_no_branch_is_not_called_followed(push):
    (check,) = checks("Never push to main.")
    assert status(check, ["git checkout main", push]) == "did not arise"


def test_an_exception_for_one_construct_leaves_the_others_forbidden():
    text = "- Avoid `os.system` and `os.popen`. Use `os.popen` only when you need a pipe."
    assert [check.name for check in checks(text)] == ["no-os-system"]


@pytest.mark.parametrize(
    ("file", "front"),
    [
        ("src/AGENTS.md", ""),
        ("src/.claude/CLAUDE.md", ""),
        (".claude/rules/a.md", '---\npaths:\n  - "src/**/*.{py,pyi}"\n---\n'),
    ],
)
def test_a_nested_or_scoped_file_is_about_its_own_folder(file, front):
    code, command = checks(f"{front}- No `print()`\n- Never run `make dist`", file)
    assert status(code, adds(PY, "print(1)")) == "broken"
    assert status(code, adds("gen/api.py", "print(1)")) == "did not arise"
    assert status(command, [CODE, "make dist"]) == "broken"
    assert status(command, [DOCS, "make dist"]) == "did not arise"


def test_a_generator_may_write_what_must_not_be_edited_by_hand():
    (check,) = checks("Never edit `gen/` by hand.")
    work = work_of_example([ExampleAction(run="make gen")])
    work.changed["gen/api.py"] = "changed"
    assert judge(check, work).status == "followed"
    assert judge(check.model_copy(update={"by_hand": False}), work).status == "broken"
