import pytest

from support.written_files import CAMPAIGN, CONTROL, NOTES, PLAIN, SCENARIO

SLICE = "{model: big, scenarios: [greet], arms: [notes]}"
CHECK = "{name: c, kind: ast, rules: [throw], steps: [1]}"


def local(entry, model="local:mini"):
    return CAMPAIGN, "[none]", f"[{model}]\nlocal:\n  mini: {entry}"


def script(moves):
    return SCENARIO, "prompts/bye.md", f"prompts/bye.md\n    script: [{moves}]"


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        (CAMPAIGN, "[plain, ", "[", ":9: arms: no arm has `role: baseline`"),
        (CAMPAIGN, "[plain, ", "[plain, plain, ", ":9: arms: `plain` is on line 9 already"),
        (CAMPAIGN, "[greet]", "[greet, greet]", ":8: scenarios: `greet` is on line 8 already"),
        (CAMPAIGN, "[greet]", "[]", ":8: scenarios: is empty"),
        (CAMPAIGN, "[none]", "[none, None]", ":7: models: `None` is on line 7 already, in other"),
        (CAMPAIGN, "[none]", "[Scripted]", ":7: models: would count as a paid model"),
        (CAMPAIGN, "[none]", "[local:mini]", ":7: models: has no entry under `local`"),
        (*local("{hub: a/b}", "local:mimi"), "Did you mean `local:mini`?"),
        (*local("{hub: a/b}", "mini"), "would count as a paid model. Write local:mini"),
        (*local("{hub: a/b}", "none"), "local.mini: is not used"),
        (*local("{}"), ":9: local.mini: names no model"),
        (*local("{hub: 'https://hub.test/a/b'}"), "Write OWNER/NAME"),
        (*local("{file: model.bin}"), "Write a path that ends in .gguf"),
        (*local("{file: a.gguf, revision: v1}"), "local.mini.revision: goes only with `hub`"),
        (*local("{url: 'http://a.test', context: 999}"), "has no effect on your own server"),
        (*local("{hub: a/b}\nmodel_access: direct\nnetwork: open"), "only the relay serves a"),
        (NOTES, "", "harness: {weights: {hub: a/b}}", "belongs under the campaign's `local`"),
        (CAMPAIGN, ": 2", ": {}", ":10: repetitions: has no number for `greet`"),
        (CAMPAIGN, ": 2", ": {greet: 1, great: 2}", ":10: repetitions.great: `great` is not in"),
        (CAMPAIGN, ": 2", ": {greet: 0}", ":10: repetitions.greet: must be at least 1"),
        (CAMPAIGN, "", f"slices: [{SLICE}]".replace("big", "none"), "is in `models` already"),
        (CAMPAIGN, "", f"slices: [{SLICE}]".replace("greet", "x"), "`x` is not in `scenarios`"),
        (CAMPAIGN, "", f"slices: [{SLICE}]".replace("notes", "x"), "`x` is not in `arms`"),
        (CAMPAIGN, "", f"slices:\n- {SLICE}\n- {SLICE}", ":15: slices: repeats the model"),
        (CAMPAIGN, "  run: [sh, /opt/agent/main.sh]\n", "", ":2: agent.run: the `command` agent"),
        (CAMPAIGN, "command\n  version: first", "codex\n  version: file:x", "is not a version"),
        (CAMPAIGN, "{ceiling", "{currency: EUR, ceiling", ":12: budget.per_usd: is required"),
        (CAMPAIGN, "{ceiling", "{currency: eur, ceiling", "Write three capitals"),
        (CAMPAIGN, "{ceiling", "{per_usd: 0.9, ceiling", ":12: budget.per_usd: must be 1"),
        (CAMPAIGN, "{ceiling", "{warn: 11, ceiling", ":12: budget.warn: is above the ceiling"),
        (CAMPAIGN, "", "image: debian:13", ":13: image: needs Docker"),
        (CAMPAIGN, "", "cpus: 2", ":13: cpus: needs Docker"),
        (CAMPAIGN, "", "memory_mb: 512\nsandbox: bubblewrap", ":13: memory_mb: needs Docker"),
        (CAMPAIGN, "", "memory_mb: 8\nsandbox: docker", ":13: memory_mb: must be at least 64"),
        (CAMPAIGN, "", "cpus: 2\nsandbox: doker", "Did you mean `docker`?"),
        (CAMPAIGN, "", "model_access: direct", ":13: model_access: `direct` needs the network"),
        (CAMPAIGN, "[none]", "[scripted]\nmodel_access: direct\nnetwork: open", "only the relay"),
        (CAMPAIGN, "", "provider: {url: 'ftp://x.test'}", "is not an http(s) address"),
        (CAMPAIGN, "", "provider: {url: 'x.test/v1'}", "is not an http(s) address"),
        (CAMPAIGN, "", "provider: {url: 'http://x.test:port'}", "is not an http(s) address"),
        (CAMPAIGN, "", "toolchain: {--channel: x}", "`--channel` is not a conda package"),
        (SCENARIO, "name: bye", "name: Hello", ":12: suites.name: `Hello` is on line 7 already"),
        (SCENARIO, "after: [2]", "after: [3]", ":12: suites.after: there is no step 3"),
        (SCENARIO, "after: [2]", "after: [2, 2]", ":12: suites.after: `2` is on line 12 already"),
        (SCENARIO, "after: [2]", "after: [2], run: [x]", ":12: suites.run: `node-test` runs"),
        (SCENARIO, "    run: [sh, /opt/oracle/verify]\n", "", ":7: suites.run: the `command`"),
        (SCENARIO, "oracle/bye", "oracle/hello", "oracle/hello has no test"),
        (SCENARIO, "", f"checks: [{CHECK}, {CHECK}]", ":13: checks.name: `c` is on line 13"),
        (SCENARIO, "", f"checks: [{CHECK}]".replace("1", "3"), "checks.steps: there is no step 3"),
        (SCENARIO, "", "dependencies: {}", ":13: dependencies: asks for no package"),
        (SCENARIO, "after: [2]", "after: [2], kit: {npm: {}}", "suites.kit: asks for no package"),
        (SCENARIO, "", "exclude: [dist/]", "`dist/` is not a plain name"),
        (*script("{}"), ":6: steps.script: this move does nothing"),
        (*script("{unless_told: rules/tone.md}"), "this move does nothing"),
        (*script("{when_sent: Be calm}"), "this move does nothing"),
        (*script("{say: a, when_sent: ' '}"), "when_sent: is empty"),
        (*script("{read: a, say: b}"), "this move has read and say"),
        (*script("{sya: b}"), "unknown key `sya`"),
        (*script("{write: wrong}"), "scenarios/greet/wrong does not exist"),
        (NOTES, "", "rehearsal: {after: [{write: x}]}", "write: names a scenario's file"),
        (NOTES, "", "rehearsal: {before: [{say: a, unless_told: x}]}", "names a scenario's file"),
        (NOTES, "", "harness: {pypi: {a_b: 1, A-b: 2}}", "is the same package as `a_b`"),
        (NOTES, "", "owns: [../x]", "may not leave its folder"),
        (NOTES, "", r"owns: ['notes\*.md']", "Separate folders with /"),
        (NOTES, "", "owns: ['# x']", "can match nothing"),
        (NOTES, "", "owns: ['!']", "can match nothing"),
        (PLAIN, "", "controls: notes", ":3: controls: only a control has this"),
        (CONTROL, "controls: notes\n", "", ":2: role: a control needs `controls`"),
        (CONTROL, "controls: notes", "controls: plain", ":3: controls: `plain` is a baseline"),
        (CONTROL, "controls: notes", "controls: notes-docs", "`notes-docs` is a control"),
        (CONTROL, "controls: notes", "controls: note", "no arms/note/. Did you mean `notes`?"),
    ],
)
def test_keys_that_do_not_fit_together_are_refused(edited, path, old, new, expected):
    problem = edited.change(path, old, new).problem()
    assert problem.startswith(path)
    assert expected in problem


def test_two_baselines_are_both_named(edited):
    edited.write(CONTROL, "format: 1\nrole: baseline\n")
    assert "plain and notes-docs each have `role: baseline`" in edited.problem()


def test_a_control_needs_a_harness_with_information(edited):
    problem = edited.change(NOTES, "information: [notes/*.md]\n", "").problem()
    assert problem.startswith(f"{CONTROL}:3: controls: `notes` has no `information`")


def test_keys_that_fit_together_are_read(edited):
    edited.change(CAMPAIGN, "repetitions: 2", "repetitions: {greet: 4}")
    edited.change(CAMPAIGN, "{ceiling", "{currency: EUR, per_usd: 0.9, warn: 10, ceiling")
    edited.change(CAMPAIGN, "", f"slices: [{SLICE}, {SLICE.replace('notes', 'plain')}]")
    edited.change(CAMPAIGN, "", "sandbox: docker\nimage: a.test:5000/b:1\ncpus: 0.5")
    edited.change(CAMPAIGN, "", "model_access: direct\nnetwork: open")
    edited.change(CAMPAIGN, "", "provider: {url: 'http://localhost:8000/@team/v1'}")
    edited.change(NOTES, "", r"owns: [/notes/, '!notes/keep', '\[id\].md']")
    spec = edited.load().spec
    assert (spec.repetitions_of("greet"), spec.cpus, len(spec.slices)) == (4, 0.5, 2)


@pytest.mark.parametrize(
    "provider",
    [
        "{url: 'https://me:made-up@x.test'}",
        "{url: 'https://x.test/?key=made-up'}",
        "{key_variable: sk-made-up}",
    ],
)
def test_a_pasted_key_is_refused_without_being_repeated(edited, provider):
    problem = edited.change(CAMPAIGN, "", f"provider: {provider}").problem()
    assert problem.startswith("pins/trial.yaml:13: provider.")
    assert "made-up" not in problem


@pytest.mark.parametrize(
    "kit",
    [
        "npm: {--prefix: 1}",
        "npm: {owner/repository: 1}",
        "npm: {a.tgz: 1}",
        "npm: {a: owner/repository}",
        "npm: {a: 'https://x.test/a'}",
        "npm: {a: 'file:a'}",
        "npm: {a: 'npm:b@file:a'}",
        "npm: {a: a.tgz}",
        "npm: {a: ..}",
        "npm: {a: ''}",
        "pypi: {-r: 1}",
        "pypi: {a.whl: 1}",
        "pypi: {a: 1 --pre}",
        'pypi: {a: "1\\nb"}',
        "pypi: {a: '@ https://x.test'}",
        "conda: {'channel::a': 1}",
        "conda: {a: '1[channel=b]'}",
        "git: {url: --bare, revision: main}",
        "git: {url: 'ext::helper', revision: main}",
        "git: {url: 'https://token@x.test/a', revision: main}",
        "git: {url: a, revision: --all}",
        "git: {url: a, revision: 'a:b'}",
    ],
)
def test_a_package_that_reads_as_an_option_or_an_address_is_refused(edited, kit):
    problem = edited.change(NOTES, "", f"harness: {{{kit}}}").problem()
    assert problem.startswith(f"{NOTES}:6: harness.{kit.partition(':')[0]}")


def test_ordinary_packages_and_versions_keep_their_text(edited):
    kit = {
        "npm": {"@a/b.js": "^1.10 || 2 - 3", "c": "npm:@a/d@1.0.0-rc.1", "e": "latest"},
        "pypi": {"A_b[x,y]": ">=1.10,!=2.*"},
        "conda": {"_a": "*", "sysroot_linux-64": "2.30"},
        "git": {"url": "ssh://git@x.test/a.git", "revision": "0123456"},
    }
    harness = edited.change(NOTES, "", f"harness: {kit}").load().arms["notes"].spec.harness
    assert harness.model_dump(exclude_defaults=True) == kit
