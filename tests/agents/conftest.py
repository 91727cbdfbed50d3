import shutil
from pathlib import Path

import pytest

from pinbench.agents.protocol import AGENT
from pinbench.agents.registry import find_agent
from pinbench.relay.server import Relay
from pinbench.spec.campaign import AgentSpec
from support.agent_rig import Rig
from support.locks import known_locks

VERSIONS = {"claude-code": "2.1.358", "codex": "0.177.3", "mini-swe-agent": "2.4.6"}


@pytest.fixture(scope="session")
def relay():
    with Relay() as running:
        yield running


@pytest.fixture(scope="session")
def agent_kit(kits):
    installed = {}

    def install(kind):
        if kind not in installed:
            request = find_agent(kind).kit(AgentSpec(kind=kind, version=VERSIONS[kind]))
            installed[kind] = kits.install(kits.resolve(request, known=known_locks()), AGENT)
        return installed[kind]

    return install


@pytest.fixture
def real(agent_kit, bubblewrap, relay, tmp_path):
    """Makes a step of a real agent, whose project has a small MCP server."""

    def make(kind):
        kit = agent_kit(kind)
        rig = Rig(kind, tmp_path, bubblewrap, relay, (kit.mount,), (*kit.path, "/workspace/bin"))
        shutil.copy(Path(__file__).with_name("mcp_server.py"), rig.project)
        return rig

    return make
