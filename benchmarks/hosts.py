"""Hosts on one machine: a network namespace each, on a bridge that leads nowhere. Needs root."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pinbench import places

SCHEDULER = "tls://10.77.0.1:8786"


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


class Hosts:
    """Host 1 is the scheduler, and host 2 the one that builds."""

    def __init__(self, root: Path, cleanup: ExitStack) -> None:
        self.root, self._cleanup, self._name = root, cleanup, f"pinbench-{secrets.token_hex(3)}"
        self._add_namespace(0)
        ip("-n", self._namespace(0), "link", "add", "switch", "up", "type", "bridge")
        subject = ["-subj", "/CN=pinbench", "-keyout", "key.pem", "-out", "cert.pem"]
        certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
        subprocess.run(certify, cwd=root, check=True, capture_output=True)
        self.variables = {"REQUIRE_ENCRYPTION": "true", "TLS__CA_FILE": f"{root}/cert.pem"}
        for role in ("SCHEDULER", "WORKER", "CLIENT"):
            self.variables |= {
                f"TLS__{role}__{n.upper()}": f"{root}/{n}.pem" for n in ("cert", "key")
            }
        self.variables = {f"DASK_DISTRIBUTED__COMM__{n}": v for n, v in self.variables.items()}

    def add(self, number: int) -> list[str]:
        """A new host. Gives the words that start a command on it."""
        own, switch = self._add_namespace(number), self._namespace(0)
        ip(
            "-n",
            own,
            "link",
            "add",
            "eth0",
            "type",
            "veth",
            "peer",
            f"port{number}",
            "netns",
            switch,
        )
        ip("-n", switch, "link", "set", f"port{number}", "up", "master", "switch")
        ip("-n", own, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            ip("-n", own, "link", "set", device, "up")
        return ["ip", "netns", "exec", own]

    def start_dask(self, number: int, kit: Path | None = None) -> subprocess.Popen[bytes]:
        """The scheduler or, with the toolchain's kit, a worker that sees no other host's folder."""
        (folder := self.root / "hosts" / str(number)).mkdir(parents=True)
        dask = str(Path(sys.executable).with_name("dask"))
        role = ["worker", SCHEDULER, "--nthreads=1", "--no-nanny"] if kit else ["scheduler"]
        options = ["--no-dashboard", "--protocol=tls", f"--host=10.77.0.{number}"]
        if kit:  # It could not download one.
            shutil.copytree(kit, folder / "cache/kits" / kit.name, symlinks=True)
        # Its own folder covers that of all the hosts, and the user's cache is hidden too.
        alone = (
            'mount --bind "$1" "$2" && mount -t tmpfs none "$3" && cd "$2" && shift 3 && exec "$@"'
        )
        hidden = [str(folder), str(folder.parent), str(places.cache())]
        own = {
            "PINBENCH_CACHE": f"{folder.parent}/cache",
            "DASK_TEMPORARY_DIRECTORY": str(folder.parent),
        }
        with (self.root / f"{number}.log").open("wb") as log:
            process = subprocess.Popen(
                [*self.add(number), "sh", "-c", alone, "sh", *hidden, dask, *role, *options],
                env=os.environ | self.variables | own,
                stdout=log,
                stderr=log,
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.send_signal, signal.SIGKILL)
        return process

    def _namespace(self, number: int) -> str:
        return f"{self._name}-{number}"

    def _add_namespace(self, number: int) -> str:
        ip("netns", "add", self._namespace(number))
        self._cleanup.callback(ip, "netns", "delete", self._namespace(number))
        return self._namespace(number)


@contextmanager
def hosts(root: Path) -> Iterator[Hosts]:
    with ExitStack() as cleanup:
        yield Hosts(root, cleanup)
