import os
import sys
from pathlib import Path

import pytest
from doit.doit_cmd import DoitMain
from hypothesis import settings

from pinbench import places
from pinbench.pinning import kits as kits_module
from pinbench.pinning.kits import Kits
from pinbench.pinning.tools import sandbox_platform, toolchain_request
from pinbench.sandbox.bubblewrap import Bubblewrap
from pinbench.sandbox.docker_engine import Engine
from pinbench.sandbox.protocol import TOOLCHAIN, SandboxError
from support.bench import Lab
from support.browser import Browsers, axe_source
from support.locks import known_locks

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip tests that need a kit or a sandbox")
    parser.addoption("--firefox", action="store_true", help="run every browser test in Firefox too")
    parser.addoption("--all-agents", action="store_true", help="hold every agent to the contract")


def pytest_generate_tests(metafunc):
    if "web_browser" in metafunc.fixturenames:
        both = metafunc.config.option.firefox or metafunc.definition.get_closest_marker("firefox")
        names = ["chromium", "firefox"] if both else ["chromium"]
        metafunc.parametrize("web_browser", names, indirect=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "firefox: a browser test that always runs in Firefox too")
    if config.option.quick:
        skip_on_kits_and_sandboxes()
    check_large_kits_once()
    # No test may spend the money of whoever runs it.
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_CODE_", "GEMINI_", "GOOGLE_")):
            del os.environ[name]
    # Nor may one read their logs, which these would lead to from any HOME.
    for name in ("COPILOT_HOME", "GEMINI_CLI_HOME", "OPENCODE_DB", "QWEN_HOME", "QWEN_RUNTIME_DIR"):
        os.environ.pop(name, None)
    # The tests expect conda-forge's toolchain, inside `nix develop` too.
    os.environ.pop("PINBENCH_NIX_TOOLCHAIN", None)


def pytest_collection_modifyitems(items):
    # The bundled campaigns take minutes. Started last, they would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_installed.py")


def skip_on_kits_and_sandboxes():
    """Skip a test at the moment that it needs one, so that no list of such tests can go stale."""

    def skip(*_, **__):
        pytest.skip("it needs a kit or a sandbox")

    def on_process(event, details):
        if event == "subprocess.Popen" and Path(details[0]).name in ("pinbench", "doit", "nix"):
            skip()

    DoitMain.run = Kits.resolve = Kits.install = Engine.client = skip
    sys.addaudithook(on_process)


def check_large_kits_once():
    """Every build would look at each of their thousands of files, though no test changes one."""
    shared, damage, sound = places.cache(), kits_module.damage, set()

    def remembered(root, manifest):
        if root in sound:
            return []
        found = damage(root, manifest)
        if not found and root.is_relative_to(shared) and manifest.stat().st_size > 50_000:
            sound.add(root)
        return found

    kits_module.damage = remembered


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    """Keep the tests out of the data folder of whoever runs them."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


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


@pytest.fixture(scope="module")
def browsers():
    with Browsers() as started:
        yield started


@pytest.fixture
def web_browser(request, browsers):
    """Chromium, and then Firefox. The tests of a module share one start of each."""
    return browsers[request.param]


@pytest.fixture(scope="session")
def axe(kits):
    return axe_source(kits)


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
