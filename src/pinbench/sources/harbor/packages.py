"""The kit that has what a task's scripts ask their installers for."""

from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pinbench.sources.harbor.task import UnfitError
from pinbench.spec.kit import KitRequest

_IN_THE_TOOLCHAIN = (
    "bash ca-certificates coreutils curl diffutils findutils gawk git grep gzip nodejs npm procps "
    "python-is-python3 python3 python3-dev python3-pip python3-venv sed tar tzdata"
)
_FOR_A_PERSON = "asciinema less nano sudo tmux vim"
_AS_IN_CONDA = (
    "bc cmake file jq make openssl patch perl pkg-config ripgrep rsync tree unzip wget zip"
)
_DEBIAN: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(f"{_IN_THE_TOOLCHAIN} {_FOR_A_PERSON}".split(), ()),
    **{name: (name,) for name in _AS_IN_CONDA.split()},
    "build-essential": ("gcc", "gxx", "make"),
    "g++": ("gxx",),
    "gcc": ("gcc",),
    "sqlite3": ("sqlite",),
    "xz-utils": ("xz",),
}


def kit_for(installs: Iterable[str]) -> KitRequest | None:
    """`installs` are as the stand-ins write them down. None if they need no package."""
    wanted: dict[str, Requirement] = {}
    conda: dict[str, str] = {}
    for request in sorted(installs):
        kind, _, text = request.partition(" ")
        if kind == "apt":
            if text not in _DEBIAN:
                raise UnfitError(f"it needs Debian's package {text}, for which there is no kit")
            conda |= dict.fromkeys(_DEBIAN[text], "*")
        elif kind != "pypi":
            raise UnfitError(f"it needs the network for `{text}`")
        elif (new := _requirement(text)).marker is None or _holds_here(new):
            known = wanted.setdefault(canonicalize_name(new.name), new)
            known.specifier &= new.specifier
            known.extras |= new.extras
    pypi = {
        name + f"[{','.join(sorted(each.extras))}]" * bool(each.extras): str(each.specifier) or "*"
        for name, each in wanted.items()
    }
    return KitRequest(pypi=pypi, conda=conda) if pypi or conda else None


def _requirement(text: str) -> Requirement:
    try:
        if (found := Requirement(text)).url is None:
            return found
    except InvalidRequirement:
        pass
    raise UnfitError(f"it installs `{text}`, which is no package of PyPI")


def _holds_here(requirement: Requirement) -> bool:
    from pinbench.pinning.pypi import markers
    from pinbench.pinning.toolchain import sandbox_platform, toolchain_request

    here = markers(toolchain_request({}).conda["python"], sandbox_platform())
    return requirement.marker is None or requirement.marker.evaluate(here)
