"""Making a lock, and changing one as little as its inputs allow."""

from collections.abc import Mapping
from pathlib import Path

from pinbench import places
from pinbench.pinning import nix
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import NIX, Inputs, Lock, read_lock, toolchain_role
from pinbench.pinning.locked import KitLock
from pinbench.pinning.roles import kind_of
from pinbench.spec.kit import KitRequest


def resolve_lock(
    inputs: Inputs,
    wanted: Mapping[str, KitRequest],
    kits: Kits,
    workspace: Path,
    old: Lock | None,
    *,
    shell: nix.Shell | None = None,
    update: bool = False,
) -> Lock:
    """Pin everything. Without `update`, what was settled for an unchanged request stays."""
    settled = {} if update or old is None else old.kits
    known = [] if update else [*settled.values(), *bundled_kits()]
    # The toolchain of a provider that is not in use stays as it is.
    locked = {r: kit for r, kit in (old.kits if old else {}).items() if kind_of(r) == "toolchain"}
    for role, request in wanted.items():
        if role == toolchain_role(NIX):
            locked[role] = nix.resolve(request, kits.platform, shell, locked.get(role))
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
    """What the bundled campaigns have resolved, so that the same request gets the same tools."""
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
    from pinbench.sandbox.image import pin_image

    return pin_image(name)
