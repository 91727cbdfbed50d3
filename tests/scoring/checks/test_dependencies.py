import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.scoring.checks.dependencies import from_package_json
from pinbench.scoring.checks.kinds import run_check
from pinbench.spec.checks import DependenciesCheck
from support.step_views import places, step

CHECK = DependenciesCheck(name="lean", kind="dependencies", steps=[1])
SEED = {"package.json": '{"dependencies": {"old": "1"}, "devDependencies": {"tsx": "4"}}'}


def added(after, **snapshots):
    result = run_check(CHECK, step({**SEED, **after}, seed=SEED, **snapshots), "v2")
    assert (result.violations, result.passed) == (len(result.findings), not result.findings)
    return [finding.message.split("`")[1] for finding in result.findings]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"dependencies": {"old": "2"}, "devDependencies": {"a": "1"}}', []),
        ('{"dependencies": {"tsx": "4"}}', ["tsx"]),
        ('{"optionalDependencies": {"a": "1"}, "peerDependencies": {"a": "1", "b": "1"}}', "ab"),
        ('{"dependencies": {"old": "npm:@s/a@1"}}', ["@s/a"]),
        ('{"dependencies": {"dependencies": "1", "a": "1"}}', ["a", "dependencies"]),
        ('{"depend\\u0065ncies": {"a": "1"}}', "a"),
        ('{"config": {"dependencies": {"a": "1"}}, "keywords": ["dependencies"], "b": "1"}', []),
        ('{"dependencies": null, "name": "a"}', []),
        ('{"dependencies": {"a": "1",}, "name": "b"}', "a"),
        ('{// Why.\n"dependencies": {a: "1" \'b\': "1" /* "c": "1" */}}', "ab"),
        ('{"scripts": {"x": "y",\n"dependencies": {"a": "1"', "a"),
        ('{"dependencies": {"a": "1,\n"b": "1",\n"devDependencies": {"c": "1"}}', "ab"),
        ('{"keywords": ["dependencies"], "name": "x",}', []),
        ('{"dependencies": {"a": "1"}}'.encode("utf-16"), "a"),
        ('\ufeff{"dependencies": {"a": "1"}}', "a"),
        pytest.param('{"x":' + "[" * 5000 + ',"dependencies": {"a": "1"}}', "a", id="deep"),
        (b"\0\xff", []),
    ],
)
def test_new_runtime_packages_are_found_even_in_a_broken_manifest(text, expected):
    assert added({"package.json": text}) == list(expected)


def test_a_package_counts_once_at_any_depth_with_its_line():
    manifest = '{\r\n"dependencies": {\r\n"old": "1",\r\n"a": "1"}}'
    after = {f"{folder}/package.json": manifest for folder in ("p/a", "p/b", "node_modules/x")}
    assert places(run_check(CHECK, step(after, seed=SEED), "v1")) == [("p/a/package.json", 4)]


def test_what_the_setup_added_is_not_the_agents_but_an_earlier_steps_still_is():
    setup = {"package.json": '{"dependencies": {"harness": "1"}}'}
    after = {"package.json": '{"dependencies": {"harness": "1", "a": "1"}}'}
    assert added(after, setup=setup, before=after, harness={"package.json"}) == ["a"]


def test_a_manifest_too_large_to_read_is_a_violation():
    result = run_check(CHECK, step({"package.json": " " * (3 << 20)}), "v2")
    assert [finding.rule for finding in result.findings] == ["unreadable"]


PYPROJECT = """\
[project]
dependencies = [
  "A_b[x]>=1",  # "not-this"
  'old; python_version < "4"',
]
classifiers = ["Typing"]
[project.optional-dependencies]
dev = ["pytest"]
[tool.poetry.dependencies]
python = "^3.11"
c = "1"
"""


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("pyproject.toml", PYPROJECT, ["a-b", "old", "c"]),
        ("pyproject.toml", PYPROJECT + "broken", ["a-b", "old", "c"]),
        ("pyproject.toml", 'project = {dependencies = ["a"]}', ["a"]),
        (
            "requirements.txt",
            "# x\nA==1 \\\n  --hash=x\n-r dev.txt\n-e .\nb @ file:///b",
            ["a", "b"],
        ),
        ("requirements.txt", "-e git+https://example.com/r.git#egg=a\n", ["a"]),
        ("requirements-dev.txt", "a\n", []),
    ],
)
def test_python_manifests_are_read_too(path, text, expected):
    assert added({path: text}) == expected


KEYS = st.sampled_from(["dependencies", "devDependencies", "a", 'b"{', "//"])


@given(st.dictionaries(KEYS, st.dictionaries(KEYS, KEYS) | st.lists(KEYS) | KEYS))
def test_the_scan_agrees_with_a_json_parser(manifest):
    listed = manifest.get("dependencies")
    found = [name for name, _ in from_package_json(json.dumps(manifest))]
    assert found == (list(listed) if isinstance(listed, dict) else [])
