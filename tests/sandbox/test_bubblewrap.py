import os
import select
import signal
from pathlib import Path

import pytest

from pinbench.errors import RefusedError
from pinbench.sandbox import session
from pinbench.sandbox.bubblewrap import Bubblewrap, refuse_if_visible
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import Command, SandboxError

FORBIDDEN = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"


def bash(sandbox, script, **options):
    return capture(sandbox, Command(["bash", "-c", script], **options)).stdout.split()


def toolchain_whose_bwrap_is(script, folder):
    (folder / "bin").mkdir()
    (folder / "bin/bwrap").write_text(script)
    (folder / "bin/bwrap").chmod(0o755)
    return folder


def only_child(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    wanted = [c for c in children if b"/opt/toolchain" in Path(f"/proc/{c}/cmdline").read_bytes()]
    [child] = wanted
    return int(child)


def test_the_user_is_1000_and_only_system_folders_are_borrowed(bubblewrap):
    assert bash(bubblewrap, "id -u; id -g; ls -A /usr/local") == ["1000", "1000"]
    system = {"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"}
    ours = {"dev", "etc", "home", "opt", "proc", "tmp", "var", "workspace"}
    assert set(bash(bubblewrap, "ls -A /")) - system == ours


def test_resolver_and_certificates_come_only_with_a_network(bubblewrap):
    ours = {"passwd", "group", "hosts", "hostname", "nsswitch.conf"}
    assert set(bash(bubblewrap, "ls -A /etc")) - {"alternatives", "ld.so.cache"} == ours
    paths = ["/etc/resolv.conf", "/etc/ssl/certs"]
    listed = bash(bubblewrap, f"ls -d {' '.join(paths)} /etc/ssl/private", network=True)
    assert listed == [path for path in paths if os.path.exists(path)]


def test_a_home_under_a_borrowed_folder_is_hidden(bubblewrap, monkeypatch):
    assert bash(bubblewrap, "ls /usr/share")
    monkeypatch.setenv("HOME", "/usr/share")
    assert bash(bubblewrap, "ls /usr/share; touch /usr/share/new || echo read-only") == [
        "read-only"
    ]


def test_a_workspace_under_a_borrowed_folder_is_hidden_also_through_a_link(bubblewrap, tmp_path):
    (tmp_path / "workspace").symlink_to("/usr/share")
    hiding = Bubblewrap(bubblewrap._toolchain, private=[tmp_path / "workspace", Path("/usr/lib")])
    assert bash(hiding, "ls /usr/share; /bin/sh -c 'echo fine'") == ["fine"]


def test_answers_that_no_sandbox_would_hide_are_refused(tmp_path):
    (tmp_path / "held").symlink_to("/usr/share/held")
    with pytest.raises(RefusedError, match="The hold-out lies in /usr/share/held"):
        refuse_if_visible(tmp_path / "held", "The hold-out")
    refuse_if_visible(tmp_path / "held", "The hold-out", [Path("/usr/share")])
    refuse_if_visible(Path("/usr/local/held"), "The hold-out")
    refuse_if_visible(tmp_path, "The hold-out")


@pytest.mark.parametrize("home", ["/", "/usr", "/bin", "/usr/lib", "/usr/local/me", "/usr/absent"])
def test_an_odd_home_hides_nothing_that_is_needed(bubblewrap, monkeypatch, home):
    monkeypatch.setenv("HOME", home)
    assert bash(bubblewrap, "/bin/sh -c 'echo fine'") == ["fine"]


def test_the_probe_names_the_cause_and_the_cures(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError) as raised:
        Bubblewrap(toolchain_whose_bwrap_is(FORBIDDEN, tmp_path)).probe()
    for part in ("uid map: Permission denied", "user namespaces", "AppArmor", "sandbox: docker"):
        assert part in str(raised.value)


def test_the_hosts_bwrap_is_tried_when_the_toolchains_is_forbidden(
    tmp_path, toolchain, monkeypatch
):
    (tmp_path / "host").mkdir()
    # It stands for the host's program, and lends the real toolchain to the one made here.
    real = f"#!/bin/sh\na=$1 b=$2; shift 2; exec {toolchain.root}/bin/bwrap $a $b "
    real += f'--ro-bind {toolchain.root} /opt/toolchain "$@"\n'
    monkeypatch.setenv("PATH", f"{toolchain_whose_bwrap_is(real, tmp_path / 'host')}/bin")
    assert bash(Bubblewrap(toolchain_whose_bwrap_is(FORBIDDEN, tmp_path)), "echo fine") == ["fine"]


def test_a_supervisor_that_is_killed_is_an_error_and_no_exit(bubblewrap):
    def kill(_):
        os.kill(only_child(only_child(os.getpid())), signal.SIGKILL)

    with pytest.raises(SandboxError, match="ended before its command did"):
        bubblewrap.run(Command(["bash", "-c", "echo; sleep 60"]), kill, kill)


def test_a_supervisor_that_hangs_is_killed(bubblewrap, monkeypatch):
    frozen = []

    def freeze(_):
        monkeypatch.setattr(session, "PATIENCE_SECONDS", 0.1)
        monkeypatch.setattr("pinbench.sandbox.bubblewrap._EXIT_SECONDS", 0.1)
        frozen.append(os.pidfd_open(only_child(only_child(os.getpid()))))
        signal.pidfd_send_signal(frozen[0], signal.SIGSTOP)

    command = Command(["bash", "-c", "echo; sleep 60"], grace_seconds=0)
    with pytest.raises(SandboxError, match="did not end within"):
        bubblewrap.run(command, freeze, freeze, lambda: bool(frozen))
    dead, _, _ = select.select(frozen, [], [], 20)
    os.close(frozen[0])
    assert dead == frozen


def test_the_process_list_shows_no_variable_and_bwrap_has_none(bubblewrap, monkeypatch):
    monkeypatch.setenv("OF_THE_PARENT", "made-up")
    seen = []

    def look(_):
        bwrap = only_child(os.getpid())
        seen.append(Path(f"/proc/{bwrap}/environ").read_bytes())
        seen.extend(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in (bwrap, only_child(bwrap)))

    command = Command(["bash", "-c", "echo; sleep 60"], env={"KEY": "made-up"}, stdin=b"made-up")
    bubblewrap.run(command, look, look, lambda: bool(seen))
    assert seen[0] == b""
    assert b"made-up" not in seen[1] + seen[2]
