"""What can be told of a Harbor task without running any of it."""

import codecs
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.sandbox.docker_engine import Engine
from pinbench.scoring.runners.harbor import NoRewardError, is_full, joined_rewards, read_rewards
from pinbench.suites.harbor.dockerfile import Copy, RunInstruction, read_recipe, usable
from pinbench.suites.harbor.environment import built, environment_of
from pinbench.suites.harbor.task import UnfitError, read_task, without_canary
from pinbench.suites.harbor.workshop import kit_for
from support.harbor_tasks import write_task

COMPOSE, DOCKERFILE = "environment/docker-compose.yaml", "environment/Dockerfile"
SH = ["bash", "+B", "-O", "xpg_echo", "-c"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": '[environment]\nos = "windows"\ngpus = 1'}, "Windows, and a GPU"),
        ({"task.toml": '[[environment.mcp_servers]]\nname = "a"'}, "an MCP server"),
        ({"task.toml": '[environment.healthcheck]\ncommand = "true"'}, "a running service"),
        ({"task.toml": "[verifier.environment]"}, "a separate container"),
        ({"task.toml": '[verifier.env]\nK = "${JUDGE_KEY}"'}, "your machine's variable JUDGE_KEY"),
        ({"task.toml": "[agent]\ntimeout_sec = nan"}, "task.toml: agent.timeout_sec"),
        ({"task.toml": "[agent"}, "task.toml is not TOML"),
        ({"task.toml": '[[steps]]\nname = "../a"'}, r"task.toml: steps\[0].name"),
        ({"task.toml": "[environment]\nGPUs = 1"}, "environment: has the key `GPUs`"),
        ({"task.toml": "[task]\nversion = 1.10"}, "task.version: must be text, in quotes"),
        ({"instruction.md": b"Do.\nCaf\xe9"}, "instruction.md:2: is not UTF-8"),
        ({"tests/test.sh": "#!/bin/sh\r\n"}, "^tests/test.sh:1: has Windows line ends"),
        ({"solution/solve.sh": "\ufefftrue\n"}, "^solution/solve.sh:1: starts with a byte-order"),
        ({"task.toml": '[environment]\nworkdir = "/usr/src/app"'}, "the sandbox needs for itself"),
        ({COMPOSE: "services: {main: {}, db: {}}"}, r"several services \(db\)"),
        ({COMPOSE: "services: {main: {privileged: true}}"}, r"container \(privileged\)"),
        ({COMPOSE: "- 1"}, "is not YAML with `services`"),
        ({DOCKERFILE: "FROM debian"}, "it works in /"),
        ({DOCKERFILE: 'FROM debian\nENTRYPOINT ["nginx"]'}, "a running service"),
        ({DOCKERFILE: "FROM debian\n\nFROM node"}, "Dockerfile:3: a second stage needs Docker"),
        ({DOCKERFILE: "FROM debian\nRUN cat <<E\nx\n E"}, ":2: no line closes the here-document E"),
        ({DOCKERFILE: 'FROM debian\nENV A="b'}, ':2: ENV cannot be read: a closing " is missing'),
        ({DOCKERFILE: "FROM debian\nENV A=${B:1:2}"}, "no form of variable that Docker knows"),
        ({DOCKERFILE: "FROM debian\nENV A=${B:?}"}, "B must be set"),
        ({DOCKERFILE: "FROM debian\nENV A=a" + "\nENV A=$A$A" * 40}, "longer than 1 MiB"),
        ({DOCKERFILE: "FROM node\nENV A=$NODE_VERSION"}, r"image's \$NODE_VERSION needs Docker"),
        ({DOCKERFILE: "FROM debian\nRUN --mount=type=bind ls"}, "type=bind needs Docker"),
        ({DOCKERFILE: None}, "neither environment/Dockerfile nor a `docker_image`"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"instruction.md": "# canary\n"}, "instruction.md is empty"),
    ],
)
def test_a_task_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(UnfitError, match=cause):
        environment_of(read_task(write_task(tmp_path, files)), own_images=False)


def test_no_link_of_a_task_brings_in_a_file_from_outside_it(tmp_path):
    (tmp_path / "private.md").write_text("Mine.\n")
    task = write_task(tmp_path / "task", {"instruction.md": None})
    (task / "instruction.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(UnfitError, match="leads out of the task's folder"):
        read_task(task)


def test_old_spellings_a_byte_order_mark_and_crlf_are_read(tmp_path):
    toml = (
        'version = "1.0"\r\n[environment]\r\nmemory = "2G"\r\nallow_internet = true\r\ngpus = 0\r\n'
        "[agent]\r\ntimeout_sec = 90\r\n[verifier]\r\ntimeout_sec = 30.0\r\n"
    )
    files = {
        "task.toml": codecs.BOM_UTF8 + toml.encode(),
        "tests/.harborignore": "*.bak\n",
        "tests/old.bak": "",
        "solution/solve.sh": "cat > dos.txt <<E\nkept\r\nE\n",
    }
    (step,) = read_task(write_task(tmp_path, files)).steps
    assert (step.agent_seconds, step.test_seconds) == (90, 30)
    assert [*step.tests[0].entries] == ["test.sh"]


def test_only_leading_canary_lines_are_taken_out():
    text = "<!-- a CANARY -->\n# canary 2\n\n \n  Feed it.\n# The canary\n"
    assert without_canary(text) == "  Feed it.\n# The canary\n"


def test_a_dockerfile_is_read_as_docker_reads_it():
    recipe = read_recipe(
        "# A note\nARG V=3.12\nfrom --platform=linux/amd64 python:${V}-slim\n"
        'ENV TOP=/app WORDS="a b"\nENV OLD $TOP/x y\nWORKDIR ${TOP}\nWORKDIR ../app/src\n'
        'COPY --chmod=755 ["a b", "c", "."]\nRUN one \\\n  # why\n  two\n'
        "RUN cat > f <<'E'\nCOPY x y\nE\nCMD [\"bash\"]\n"
    )
    assert (recipe.base, recipe.workdir) == ("python:3.12-slim", "/app/src")
    assert recipe.env == {"TOP": "/app", "WORDS": "a b", "OLD": "/app/x y"}
    known = recipe.actions[1].env
    assert known.keys() == {"PATH", *recipe.env}
    assert recipe.actions == [
        Copy(8, ["a b", "c"], "/app/src/", executable=True),
        RunInstruction(9, [*SH, "one   two"], "/app/src", known),
        RunInstruction(12, [*SH, "cat > f <<'E'\nCOPY x y\nE"], "/app/src", known),
    ]
    assert recipe.passed_over == ["FROM --platform=linux/amd64 (line 3)", "CMD (line 15)"]


SYSTEM = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
VALUES = {
    "/app/bin:$PATH": f"/app/bin:{SYSTEM}",
    """'$A'"$A"\\$A""": "$Aa.b.c$A",
    r'''"q\"\$\\\n'"''': "q\"$\\\\n'",
    r"a\ b\n": "a bn",
    "${UNSET:-y}${EMPTY:-z}${A:-no}": "yza.b.c",
    "${UNSET:+y}${EMPTY:+z}${A:+yes}": "yes",
    '"${UNSET:-${A:+"x"}} y"': "x y",
    "$OUTER.$AGAIN.$BOTH": ".again.env",
    "$-$1x$": "x$",
    '"a << b"#c': "a << b#c",
}
NEWER_VALUES = {
    "${UNSET-y}${EMPTY-z}${EMPTY+w}": "yw",
    "${A#*.},${A##*.},${A%.*},${A%%.*}": "b.c,c,a.b,a",
    r"${A/./-},${A//./\/},${A/x/y}": "a-b.c,a/b/c,a.b.c",
}
"""Docker 20 does not have these forms."""


def assigning(values, base):
    head = f"ARG OUTER=outer\nARG AGAIN=again\nFROM {base}\nARG AGAIN\nENV BOTH=env\nARG BOTH=arg\n"
    lines = "".join(f"ENV V{n}={value} \\\n\n # why\n Z=z\n" for n, value in enumerate(values))
    return f'{head}ENV A=a.b.c EMPTY=""\nENV A=$A OLD=1\nENV OLD=2 SAME=$OLD\n{lines}'


def test_quotes_escapes_and_variables_have_dockers_values():
    values = VALUES | NEWER_VALUES
    env = read_recipe(assigning(values, "debian")).env
    assert [env[f"V{n}"] for n in range(len(values))] == list(values.values())
    assert env["SAME"] == "1"
    windows = "\ufeff# Escape = `\r\nFROM debian\r\nENV A=c:\\d`$ ` \r\n B=1\r\n"
    assert read_recipe(windows).env == {"A": "c:\\d$", "B": "1"}


@pytest.mark.skipif(not os.environ.get("DOCKER_HOST"), reason="DOCKER_HOST names no Docker engine")
def test_a_real_engine_gives_the_same_variables_and_working_directory(tmp_path):
    text = assigning(VALUES, "{base}") + 'ENV OLD  two  "$A  words"\nWORKDIR "/a b"/$SAME\n'
    (tmp_path / "Dockerfile").write_text(text.replace("{base}", "scratch"))
    recipe, image = read_recipe(text.replace("{base}", "debian")), built(tmp_path, text, 60)
    with Engine().client("read the test's image") as client:
        variables = client.inspect_image(image.name)["Config"]["Env"]
        client.remove_image(image.name)
    assert dict(each.split("=", 1) for each in variables) == {"PATH": SYSTEM, **recipe.env}
    assert image.workdir == recipe.workdir


@pytest.mark.parametrize(
    "command",
    [
        'echo "a << b"',
        "echo '<<EOF'",
        "echo $((1<<2))",
        "cat <<< word",
        r"echo \<<E",
        '["a", "<<E"]',
    ],
)
def test_only_a_word_that_starts_with_two_bare_angles_opens_a_here_document(command):
    assert read_recipe(f"FROM debian\nRUN {command}\nWORKDIR /app\n").workdir == "/app"


def test_here_documents_are_scripts_and_files_and_hold_no_instruction():
    recipe = read_recipe(
        "FROM debian\nARG A=1\nRUN cat << E > a && cat <<-'F' > b\nfrom os import sep\n E\nE\n"
        "\tx\n\tF\nRUN <<-E\n\techo a \\\n\t# b\nE\n"
        'COPY --chmod=644 <<a <<"b" /app\n"$A" \\$A\na\n$A\nb\n'
    )
    both, script, copy = recipe.actions
    assert both.argv[-1].endswith("> b\nfrom os import sep\n E\nE\n\tx\nF")
    assert script.argv == [*SH, "echo a \\\n# b\n"]
    assert copy == Copy(13, [], "/app/", False, {"a": '"1" $A\n', "b": "$A\n"})


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("/app/bin:$PATH", "/app/bin:$PATH"),
        ("${PATH}:/app/bin", "$PATH:/app/bin"),
        ("/a:/usr/bin:/b:/bin", "/a:$PATH:/b"),
    ],
)
def test_a_path_keeps_its_own_folders_and_their_order(tmp_path, written, path):
    text = f"FROM debian\nWORKDIR /app\nUSER me\nENV PATH={written} HOME=/root\n"
    found = environment_of(read_task(write_task(tmp_path, {DOCKERFILE: text})), own_images=False)
    assert found.env == usable(found.env) == {"PATH": path}
    assert found.passed_over == ["USER (line 3)", "the variable HOME"]


WORDS = ["FROM", "RUN", "COPY", "ADD", "ENV", "ARG", "WORKDIR", "SHELL", "\n", "\n", "\\\n"]
WORDS += ["a", "=", "$a", "${a:-b}", '"', "[]", '["a"]', "<<E", "--from=a", "--link", "..", "#"]
WORDS += ["E", "'", "${a", "${a#*}", "${a/", "}", "--chmod=$a", "<<", "a=b"]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_any_dockerfile_is_read_or_refused(words):
    with suppress(UnfitError):
        assert read_recipe("FROM debian\n" + " ".join(words)).workdir.startswith("/")


def test_requests_for_one_package_become_one_entry_of_the_kit():
    kit = kit_for(
        ["pypi Py_Test>=8", "pypi py-test[x]<9", "pypi a; os_name == 'nt'", "apt curl", "apt g++"]
    )
    assert (kit.pypi, kit.conda) == ({"py-test[x]": "<9,>=8"}, {"gxx": "*"})
    assert kit_for(["apt curl"]) is None
    with pytest.raises(UnfitError, match="Debian's package nginx"):
        kit_for(["apt nginx"])


@pytest.mark.parametrize(
    ("files", "rewards"),
    [
        ({"reward.txt": " 0.25\n"}, {"reward": 0.25}),
        ({"reward.txt": "1", "reward.json": '{"b": 0, "a": -2.5}'}, {"a": -2.5, "b": 0}),
        ({}, None),
        *(({"reward.txt": text}, None) for text in ("", "nan", "inf", "1 1", "passed")),
        *(
            ({"reward.txt": "1", "reward.json": text}, None)
            for text in ("", "1", "{}", '{"a": NaN}', '{"a": 1e309}', '{"a": "1"}', "[" * 9999)
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_json_wins_and_a_bad_reward_is_never_a_zero(tmp_path, files, rewards):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    if rewards is None:
        with pytest.raises(NoRewardError):
            read_rewards(tmp_path)
    else:
        assert read_rewards(tmp_path) == rewards


def test_the_steps_rewards_are_joined_up_to_a_failed_gate():
    first, second = {"reward": 0.5, "style": 1}, {"reward": 1}
    steps = [(first, {"reward": 0.5}), (second, {})]
    assert joined_rewards(steps, "mean") == {"reward": 0.75, "style": 0.5}
    assert joined_rewards(steps, "final") == second
    assert joined_rewards([(first, {"speed": 0}), (None, {})], "final") == first
    assert joined_rewards([(first, {}), (None, {})], "mean") is None
    assert [*map(is_full, [{"reward": 1, "a": 0}, {"a": 1, "b": 0.9}, {"a": 1}])] == [1, 0, 1]
