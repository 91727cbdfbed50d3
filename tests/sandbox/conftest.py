"""The test_contract_* files run every check in both real sandboxes."""

import textwrap

import pytest

from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount, never
from support.engine import docker_sandbox


@pytest.fixture(scope="session")
def docker(kits, toolchain):
    return docker_sandbox(kits, toolchain)


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir(mode=0o700)
    return folder


@pytest.fixture
def command(workspace):
    """A script as a command, with the workspace mounted and a limit that ends a deadlock."""

    def make(program, script, *arguments, mounts=(), timeout_seconds=60, **options):
        argv = [program, "-c", textwrap.dedent(script), *arguments]
        mounts = [*mounts, Mount(workspace, WORKSPACE, writable=True)]
        return Command(argv, mounts, timeout_seconds=timeout_seconds, **options)

    return make


@pytest.fixture
def run(sandbox, command):
    def run(*arguments, stop=never, **options):
        return capture(sandbox, command(*arguments, **options), stop)

    return run
