"""The kits that a campaign needs, each under the name of its role."""

from pinbench.errors import RefusedError
from pinbench.pinning.lock import toolchain_role
from pinbench.pinning.project.linking import DEPENDENCIES
from pinbench.pinning.toolchain import system_request, toolchain_request
from pinbench.sandbox.protocol import TOOLCHAIN
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Campaign

MOUNTS = {
    "toolchain": TOOLCHAIN,
    "system": "/opt/system",
    "agent": "/opt/agent",
    "arm": "/opt/harness",
    "scenario": DEPENDENCIES,
    "suite": "/opt/suite-tools",
    "scorer": "/opt/scorer-tools",
    "server": "/opt/model-server",
    "model": "/opt/model",
}
"""By the first part of the role. No path tells an agent which arm it is in."""

PACKAGE_MOUNTS = {"scenario": "/node_modules", "suite": "/opt/node_modules"}
"""Where Node finds a kit's packages, looking up from /workspace and from /opt/oracle."""


def kind_of(role: str) -> str:
    return role.partition("/")[0]


def wanted_kits(
    campaign: Campaign, agent: KitRequest | None, platform: str, provider: str
) -> dict[str, KitRequest]:
    """Every kit's request, the toolchain first."""
    spec = campaign.spec
    default_image = spec.sandbox != "bubblewrap" and spec.image is None
    wanted = {
        toolchain_role(provider): toolchain_request(spec.toolchain),
        f"system/{platform}": system_request(platform) if default_image else None,
        "agent": agent,
        **{f"arm/{name}": arm.spec.harness for name, arm in campaign.arms.items()},
        **{f"scorer/{name}": scorer.tools for name, scorer in campaign.scorers.items()},
    }
    for name, scenario in campaign.scenarios.items():
        wanted[f"scenario/{name}"] = scenario.spec.dependencies
        wanted |= {f"suite/{name}/{suite.name}": suite.kit for suite in scenario.spec.suites}
    for name, model in spec.local.items():
        wanted |= model.kits(name)
    for role, request in wanted.items():
        if request and (request.python or request.node) and kind_of(role) != "scenario":
            raise RefusedError(
                f"The kit of {role} has `python` or `node`, which only a scenario's "
                "`dependencies` may have. Use `pypi` or `npm`."
            )
    return {role: request for role, request in wanted.items() if request}
