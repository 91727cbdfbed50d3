"""Hooks and settings that an agent would go without, in a real sandbox and with the real CLIs."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.agents.inspection import (
    START_SECONDS,
    Hook,
    Trial,
    dead_hooks,
    hooks_in,
    missing_programs,
    project_text,
)
from pinbench.agents.protocol import ModelAccess
from pinbench.sandbox.protocol import MODEL_URL
from support.agent_rig import Rig, session_of

SETTINGS, HOOKS, CONFIG = ".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"
ENV = {"CLAUDE_PROJECT_DIR": "/workspace"}
SCRIPTS = {
    "ok.sh": "#!/bin/sh\nexit 0\n",
    "crlf.sh": "#!/bin/sh\r\nexit 0\r\n",
    "foreign.sh": "#!/usr/bin/env no-such-shell\n",
    "inner.sh": "#!/bin/sh\nno-such-linter .\nexit 0\n",
    "by-type.sh": "#!/bin/sh\nif grep -q '[.]py\"'; then no-such-formatter; fi\n",
    "plain.sh": "exit 0\n",
    "imports.py": "import no_such_module\n",
    "tests/test_it.py": "import yet_to_be_written\n",
}


def trial_of(rig, files, seconds=START_SECONDS):
    for name, content in files.items():
        rig.write(name, content if isinstance(content, str) else json.dumps(content))
        if isinstance(content, str) and content.startswith("#!"):
            (rig.project / name).chmod(0o755)
    access = ModelAccess(rig.agent.api, MODEL_URL, "", "")
    session = session_of(rig.kind, rig.home, access=access, network=False)
    return Trial(session, rig.project, list(files), lambda launch, _=0: rig.output(launch, seconds))


def on(event, command, **more):
    return {event: [{"hooks": [{"type": "command", "command": command, **more}]}]}


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("no-such-program --fix", "no-such-program: not found"),
        ("no-such-program 2>/dev/null || true", "no-such-program: not found"),
        ("echo a | xargs no-such-program", "no-such-program"),
        ("./plain.sh", "Permission denied"),
        ("./crlf.sh", "crlf.sh"),
        ("./foreign.sh", "no-such-shell"),
        ('"$CLAUDE_PROJECT_DIR"/inner.sh', "no-such-linter: not found"),
        ("./by-type.sh", "no-such-formatter: not found"),
        ("sh gone.sh", "gone.sh"),
        ("python3 gone.py", "can't open file"),
        ("python3 imports.py", "no_such_module"),
        ("node gone.js", "Cannot find module"),
        ("./ok.sh", None),
        ("echo 'Blocked: file not found' >&2; exit 2", None),
        ("no-such-program || ./ok.sh", None),
        ("command -v no-such-program >/dev/null 2>&1 && no-such-program", None),
        ("python3 -m unittest discover tests", None),
    ],
)
def test_a_hook_is_dead_only_if_it_lacks_its_own_program(bubblewrap, tmp_path, command, why):
    trial = trial_of(Rig("claude-code", tmp_path, bubblewrap), SCRIPTS)
    faults = list(
        dead_hooks(trial, [Hook(SETTINGS, "PostToolUse", "Edit", command, "sh", env=ENV)])
    )
    assert [why in str(fault).partition("cannot start")[2] for fault in faults] == (
        [True] if why else []
    )


def test_a_slow_hook_is_alive_and_session_start_may_install_for_the_others(bubblewrap, tmp_path):
    trial = trial_of(Rig("claude-code", tmp_path, bubblewrap), SCRIPTS, seconds=1)
    hooks = on("Stop", "./made.sh") | on("SessionStart", "cp ok.sh made.sh; sleep 60")
    hooks |= on("SessionEnd", "${CLAUDE_PROJECT_DIR}/ok.sh", args=["a b"])
    assert not list(dead_hooks(trial, list(hooks_in({"hooks": hooks}, SETTINGS, "sh", ENV))))


def test_a_skills_own_hook_is_tried_with_the_skills_folder(bubblewrap, tmp_path):
    skill = f"---\nhooks: {json.dumps(on('Stop', '${CLAUDE_PLUGIN_ROOT}/inner.sh'))}\n---\nTidy."
    files = {".claude/skills/s/SKILL.md": skill, ".claude/skills/s/inner.sh": SCRIPTS["inner.sh"]}
    rig = Rig("claude-code", tmp_path, bubblewrap)
    trial = trial_of(rig, files)
    (fault,) = dead_hooks(trial, rig.agent.hooks(rig.project))
    assert re.match(r".claude/skills/s/SKILL.md: .*no-such-linter: not found", str(fault))


SOUND = {"hooks": on("Stop", "true")}
CASES = {
    "commas": (
        "claude-code",
        {SETTINGS: '{\n"hooks": {},\n}', ".mcp.json": "// Ours.\n{}"},
        [rf"{SETTINGS}:[23]: .*Remove the comma", r".mcp.json:1: .*JSON has no comments"],
    ),
    "wrong-type": ("claude-code", {SETTINGS: SOUND | {"model": 3}}, [rf"{SETTINGS}: .* at model"]),
    "parts": (
        "claude-code",
        {
            SETTINGS: {
                "hooks": on("Stopp", "true")
                | {"Stop": [{"hooks": [{"type": "http", "url": "https://x.test/"}]}]},
                "enabledPlugins": {"tidy@shop": True},
            },
            ".claude/settings.local.json": SOUND,
            ".mcp.json": {"mcpServers": {"a": {"cmd": "x"}, "b": {"command": "no-such-program"}}},
        },
        [
            r".claude/settings.local.json: is personal",
            rf"{SETTINGS}: a Stop hook calls x.test",
            rf"{SETTINGS}: .* at hooks.Stopp",
            r".mcp.json: .* at mcpServers.a",
            r".mcp.json: the MCP server b does not start",
            rf"{SETTINGS}: the plugin tidy@shop",
        ],
    ),
    "sound": (
        "claude-code",
        {
            SETTINGS: "\ufeff" + json.dumps(SOUND | {"new": 1, "permissions": {"allow": ["a("]}}),
            ".mcp.json": {
                "mcpServers": {"a": {"command": "python3", "args": ["mcp_server.py", "0"]}}
            },
        },
        [],
    ),
    "codex-comma": ("codex", {HOOKS: '{"hooks": {},}'}, [rf"{HOOKS}:1: .*Remove the comma"]),
    "codex-toml": ("codex", {CONFIG: "a = = 1"}, [rf"{CONFIG}: Codex does not start.*line 1"]),
    "codex-server": (
        "codex",
        {CONFIG: '[mcp_servers.b]\ncommand = "no-such-program"'},
        [rf"{CONFIG}: Codex does not start.* b: "],
    ),
    "codex-parts": (
        "codex",
        {HOOKS: "\ufeff{}", ".codex/agents/a.toml": "= =", ".agents/skills/s/SKILL.md": "Bare."},
        [r".agents/skills/s/SKILL.md: .*frontmatter", r".codex/agents/a.toml: ", rf"{HOOKS}: "],
    ),
    "codex-hooks": (
        "codex",
        {
            HOOKS: {"hooks": on("Stopp", "typo") | {"Stop": [{"command": "flat"}]}},
            CONFIG: 'new = 1\n[[hooks.Stop]]\nhooks = [{type = "command", command = "true"}]',
        },
        [rf"{HOOKS}: .* hook `flat`", rf"{HOOKS}: .* hook `typo`"],
    ),
}


@pytest.mark.parametrize(("kind", "files", "expected"), CASES.values(), ids=CASES)
def test_what_the_real_agent_drops_is_named_with_its_file(real, kind, files, expected):
    rig = real(kind)
    faults = [str(fault) for fault in rig.agent.dropped(trial_of(rig, files))]
    assert len(faults) == len(expected), faults
    assert all(map(re.match, expected, faults)), faults


def test_a_link_out_of_the_project_is_not_read(tmp_path):
    (tmp_path / "secret").write_text("A secret.")
    (project := tmp_path / "project").mkdir()
    (project / "settings.json").symlink_to("../secret")
    assert project_text(project, "settings.json") is None


@given(st.lists(st.sampled_from(["sh: ", "1: ", "a", ": ", "not found", "'", "\n", " "])))
def test_a_missing_program_is_always_a_part_of_its_line(pieces):
    for program, line in missing_programs("".join(pieces), 127).items():
        assert program in line
