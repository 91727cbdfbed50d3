import dataclasses
import json
import os
import shutil
import socket

import pytest

from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import HOME, Command, Mount, SandboxError


def folder_with(path, **files):
    path.mkdir(mode=0o700, parents=True)
    for name, text in files.items():
        (path / name).write_text(text)
        (path / name).chmod(0o700)
    return path


def test_the_probe_passes(sandbox):
    sandbox.probe()
    described = {"bubblewrap": {"os", "libc"}, "docker": {"image", "open_network"}}
    assert set(sandbox.describe()) == described[sandbox.kind]
    assert "unknown" not in sandbox.describe().values()


def test_the_users_home_and_a_sibling_folder_are_out_of_reach(
    run, tmp_path, workspace, monkeypatch
):
    home = folder_with(tmp_path / "home", marker="x")
    sibling = folder_with(tmp_path / "oracle", marker="x")
    monkeypatch.setenv("HOME", str(home))
    (workspace / "marker").write_text("x")
    (workspace / "link").symlink_to(sibling)
    places = [str(home), str(sibling), "~", "../oracle", "link", "/workspace"]
    script = """
        import os, sys
        print([p for p in sys.argv[1:] if os.path.exists(os.path.expanduser(p) + "/marker")])
    """
    assert run("python3", script, *places).stdout == "['/workspace']\n"


def test_no_variable_of_the_parent_is_in_any_process(run, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up-parent-key")
    monkeypatch.setenv("OF_THE_PARENT", "made-up-parent-value")
    result = run("bash", "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline", env={"GIVEN": "yes"})
    assert "GIVEN=yes" in result.stdout
    assert "made-up-parent" not in result.stdout


def test_the_variables_are_exactly_ours_and_the_commands(sandbox):
    command = Command(["env", "-0"], env={"TZ": "CET", "ODD": "é \n'$x"}, path=["/opt/a/bin"])
    lines = capture(sandbox, command).stdout.split("\0")[:-1]
    assert dict(line.split("=", 1) for line in lines) == {
        "HOME": "/home/agent",
        "USER": "agent",
        "LOGNAME": "agent",
        "SHELL": "/opt/toolchain/bin/bash",
        "PATH": "/opt/a/bin:/opt/toolchain/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "TZ": "CET",
        "DO_NOT_TRACK": "1",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": "*",
        "ODD": "é \n'$x",
    }


def test_the_user_is_unprivileged_and_the_machine_is_always_the_same(run):
    script = """
        whoami; node -p 'os.userInfo().username'; uname -n; date +%Z; umask; ulimit -c
        word=é; echo ${#word}; test $(id -u) != 0 && echo not-root
        awk '/^(CapPrm|CapEff|NoNewPrivs)/ { print $2 + 0 }' /proc/self/status
        /bin/sh -c 'echo sh'; /bin/bash -c 'echo bash'; /usr/bin/env echo env
    """
    before = os.umask(0o077)
    try:
        result = run("bash", script)
    finally:
        os.umask(before)
    assert result.stderr == ""
    assert result.stdout.split() == [
        *["agent", "agent", "sandbox", "UTC", "0022", "0", "1", "not-root"],
        *["0", "0", "1", "sh", "bash", "env"],
    ]


def test_only_the_workspace_and_scratch_folders_are_writable(run, tmp_path):
    oracle = folder_with(tmp_path / "oracle", test="hidden")
    script = """
        cat /opt/oracle/test; echo
        for f in /opt/oracle /opt/toolchain /opt /usr /etc / /workspace ~ /tmp /var/tmp; do
            touch $f/new && echo $f
        done
        echo changed > /opt/oracle/test || rm /opt/oracle/test
    """
    result = run("bash", script, mounts=[Mount(oracle, "/opt/oracle")])
    assert result.stdout.split() == ["hidden", "/workspace", HOME, "/tmp", "/var/tmp"]
    [kept] = oracle.iterdir()
    assert (kept.read_text(), kept.stat().st_mode & 0o777) == ("hidden", 0o700)
    assert {oracle.stat().st_uid, kept.stat().st_uid} == {os.getuid()}


def test_scratch_folders_are_new_each_time_and_can_hold_programs(sandbox):
    script = """
        find ~ /tmp /workspace -mindepth 1
        for f in ~ /tmp /workspace; do cp /opt/toolchain/bin/true $f/true && $f/true || exit 1; done
    """
    for _ in range(2):
        result = capture(sandbox, Command(["bash", "-c", script]))
        assert (result.stdout, result.stderr, result.exit.code) == ("", "", 0)


def test_files_pass_both_ways_and_end_up_the_host_users(run, workspace, tmp_path):
    folder_with(workspace / "old", file="1")
    outside = folder_with(tmp_path / "outside", file="x")
    (workspace / "link").symlink_to(outside)
    changed_at = (outside / "file").stat().st_ctime_ns
    script = """
        set -e; echo 2 >> old/file; chmod 644 old/file; mkdir -m 700 new; echo 3 > new/file
        git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first
        git log --format=%s
    """
    result = run("bash", script)
    assert (result.stdout, result.stderr) == ("first\n", "")
    assert [(workspace / f / "file").read_text() for f in ("old", "new")] == ["12\n", "3\n"]
    assert {path.lstat().st_uid for path in [workspace, *workspace.rglob("*")]} == {os.getuid()}
    assert (outside / "file").stat().st_ctime_ns == changed_at
    shutil.rmtree(workspace)


def test_mounts_nest_in_any_order_and_may_sit_at_the_root(run, tmp_path, workspace):
    kit = folder_with(tmp_path / "a kit, with: odd=marks", tool="#!/bin/sh\necho kit")
    (kit / "place").mkdir()
    notes = folder_with(tmp_path / "notes")
    mounts = [
        Mount(notes, "/node_modules/place", writable=True),
        *(Mount(kit, t) for t in ("/node_modules", "/opt/node_modules", "/workspace/deep/kit")),
        Mount(kit / "tool", f"{HOME}/.config/tool"),
    ]
    script = """
        set -e; tool; /opt/node_modules/tool; deep/kit/tool; ~/.config/tool
        touch /node_modules/place/new deep/beside ~/.config/beside; ! touch deep/kit/new
    """
    result = run("bash", script, mounts=mounts, path=["/node_modules"])
    assert (result.stdout, result.exit.code) == ("kit\n" * 4, 0)
    assert os.listdir(notes) == ["new"]
    assert sorted(os.listdir(workspace / "deep")) == ["beside", "kit"]


def test_a_mount_may_replace_home(run, tmp_path):
    home = folder_with(tmp_path / "home", session="kept")
    result = run("bash", "cat ~/session; touch ~/new", mounts=[Mount(home, HOME, writable=True)])
    assert (result.stdout, sorted(os.listdir(home))) == ("kept", ["new", "session"])


@pytest.mark.parametrize("network", [False, True])
def test_the_host_is_reached_only_with_a_network(sandbox, run, network):
    script = """
        import json, os, socket, sys
        with socket.create_server(("localhost", 0)) as own:
            socket.create_connection(("localhost", own.getsockname()[1]))
        reached = socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0
        routes = len(open("/proc/net/route").readlines()[1:])
        print(json.dumps([reached, routes]))
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = run("python3", script, str(server.getsockname()[1]), network=network)
    reached, routes = json.loads(result.stdout)
    if not network:
        assert (reached, routes) == (False, 0)
    elif sandbox.describe().get("open_network") == "bridge":
        assert routes > 0
    else:
        assert reached


def test_the_command_cannot_disturb_the_supervisor(run):
    script = """
        echo noise > /proc/1/fd/1 || ls /proc/1/fd || echo refused
        kill -INT 1; kill -TERM 1; kill -KILL 1; ls /proc/$$/fd; exit 7
    """
    result = run("bash", script)
    assert (result.stdout.split()[-3:], result.exit.code) == (["0", "1", "2"], 7)
    assert "noise" not in result.stdout
    assert "/proc/1/fd/1: Permission denied" in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"argv": []}, "names no program"),
        ({"argv": ["echo", "a\0b"]}, "NUL character"),
        ({"argv": ["echo", "\ud800"]}, "not valid Unicode"),
        ({"argv": ["echo", "x" * 2**24]}, "exceed 16 MiB"),
        ({"env": {"A=B": "c"}}, "holds '='"),
    ],
)
def test_a_command_that_cannot_be_expressed_is_refused(sandbox, change, message):
    with pytest.raises(SandboxError, match=message):
        capture(sandbox, dataclasses.replace(Command(["true"]), **change))
