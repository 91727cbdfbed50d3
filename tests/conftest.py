import os

import pytest
from hypothesis import settings

from pinbench import places
from pinbench.pinning.kits import Kits
from pinbench.pinning.tools import sandbox_platform, toolchain_request
from pinbench.sandbox.bubblewrap import Bubblewrap
from pinbench.sandbox.protocol import TOOLCHAIN, SandboxError
from support.bench import Lab
from support.locks import known_locks

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure():
    # No test may spend the money of whoever runs it.
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_CODE_")):
            del os.environ[name]
    # The tests expect conda-forge's toolchain, inside `nix develop` too.
    os.environ.pop("PINBENCH_NIX_TOOLCHAIN", None)


@pytest.fixture(scope="session")
def toolchain_lock():
    bare = Kits(places.cache(), sandbox_platform())
    return bare.resolve(toolchain_request({}), known=known_locks())


@pytest.fixture(scope="session")
def kits(toolchain_lock):
    return Kits(places.cache(), sandbox_platform()).with_toolchain(toolchain_lock)


@pytest.fixture(scope="session")
def toolchain(kits, toolchain_lock):
    return kits.install(toolchain_lock, TOOLCHAIN)


@pytest.fixture(scope="session")
def bubblewrap(toolchain):
    sandbox = Bubblewrap(toolchain.root)
    try:
        sandbox.probe()
    except SandboxError as error:
        pytest.skip(f"bubblewrap does not work here: {error}")
    return sandbox


@pytest.fixture(scope="session")
def finished_lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished") / "lab")
    first = lab.campaign()
    # 3 arms of 1 + 2 steps. Each suite meets the seed and the reference, and then each snapshot.
    assert (first.agents, first.scorers) == (9, 3 * 2 + 3 * (1 + 3))
    return lab


@pytest.fixture
def lab(finished_lab, tmp_path):
    """Six finished runs."""
    return finished_lab.copy(tmp_path / "lab")
