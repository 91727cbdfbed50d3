"""Listing the kits that a campaign needs, and resolving them into a lock.

Each kit has a role, such as `agent` or `arm/openspec`. A lock changes as little as it can.
"""

from collections.abc import Mapping
from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.pinning import toolchain
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import NIX, Inputs, KitLock, Lock, read_lock, toolchain_role
from pinbench.pinning.project.install import DEPENDENCIES
from pinbench.pinning.tools import system_request, toolchain_request
from pinbench.sandbox.docker_engine import pin_image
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
"""Where each kind of kit is mounted. No path tells an agent which arm it is in."""

PACKAGE_MOUNTS = {"scenario": "/node_modules", "suite": "/opt/node_modules"}
"""Where Node finds a kit's packages, looking up from /workspace and from /opt/oracle."""

_COMPILERS = {"go": {"go", "go-nocgo"}, "cargo": {"rust"}}


def kind_of(role: str) -> str:
    return role.partition("/")[0]


def agent_role(name: str | None) -> str:
    """Return the role of the kit of an entry of `agents`, or else of `agent`."""
    return f"agent/{name}" if name else "agent"


def wanted_kits(
    campaign: Campaign,
    agent: KitRequest | None,
    platform: str,
    provider: str,
    further: Mapping[str, KitRequest | None] = {},
) -> dict[str, KitRequest]:
    """Return the request for each kit that the campaign needs, by role, the toolchain first.

    `further` has the request of each entry of `agents`.
    """
    spec = campaign.spec
    default_image = spec.sandbox != "bubblewrap" and spec.image is None
    wanted = {
        toolchain_role(provider): toolchain_request(spec.toolchain),
        f"system/{platform}": system_request(platform) if default_image else None,
        "agent": agent,
        **{agent_role(name): request for name, request in further.items()},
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
        for key, compilers in _COMPILERS.items():
            is_ready = request and kind_of(role) == "scenario" and compilers & request.conda.keys()
            if getattr(request, key, None) and not is_ready:
                raise RefusedError(
                    f"The kit of {role} has `{key}`, which only a scenario's `dependencies` may "
                    f"have, with {' or '.join(sorted(compilers))} under their `conda`."
                )
    return {role: request for role, request in wanted.items() if request}


def resolve_lock(
    inputs: Inputs,
    wanted: Mapping[str, KitRequest],
    kits: Kits,
    workspace: Path,
    old: Lock | None,
    *,
    shell: toolchain.Shell | None = None,
    update: bool = False,
) -> Lock:
    """Resolve every kit into a lock. Without `update`, an unchanged request keeps its versions."""
    settled = {} if update or old is None else old.kits
    known = [] if update else [*settled.values(), *bundled_kits()]
    # The toolchain of a provider that is not in use stays as it is.
    locked = {r: kit for r, kit in (old.kits if old else {}).items() if kind_of(r) == "toolchain"}
    for role, request in wanted.items():
        if role == toolchain_role(NIX):
            locked[role] = toolchain.resolve_nix(request, kits.platform, shell, locked.get(role))
        else:
            own = [settled[role]] if role in settled else []
            locked[role] = kits.resolve(request, known=[*own, *known], workspace=workspace)
            known.append(locked[role])
        if kind_of(role) == "toolchain":
            kits = kits.with_toolchain(locked[role])
    if any(kind_of(role) == "system" for role in wanted):
        locked |= {
            r: kit for r, kit in settled.items() if kind_of(r) == "system" and r not in locked
        }
    return Lock(format=1, inputs=inputs, image=_image(inputs, None if update else old), kits=locked)


def bundled_kits() -> list[KitLock]:
    """Return the kits in the bundled lock files, so that an equal request gets the same tools."""
    locks = map(read_lock, sorted((places.bundle() / "pins").glob("*.lock.json")))
    return [kit for lock in locks if lock for kit in lock.kits.values()]


def lacks_platform(lock: Lock, wanted: Mapping[str, KitRequest], platform: str) -> bool:
    """Whether the lock was made on another kind of machine, and has no entry for this one."""
    return any(role not in lock.kits or not lock.kits[role].covers(platform) for role in wanted)


def _image(inputs: Inputs, old: Lock | None) -> str | None:
    name = inputs.settings.get("image")
    if name is None:
        return None
    if old and old.image and old.inputs.settings.get("image") == name:
        return old.image
    return pin_image(name)
