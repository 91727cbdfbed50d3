"""Running a Harbor task's scripts in a sandbox, with kits of the packages that they install."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pinbench import places
from pinbench.errors import PinbenchError
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import CONDA_FORGE, NIX, Inputs, Lock, toolchain_role
from pinbench.pinning.provisioner import Provisioner, Tools
from pinbench.pinning.pypi import markers
from pinbench.pinning.resolve import resolve_lock
from pinbench.pinning.toolchain import Shell
from pinbench.pinning.tools import sandbox_platform, system_request, toolchain_request
from pinbench.running.session import joined
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import Command, Mount, Sandbox, never
from pinbench.scoring.runners import protocol
from pinbench.scoring.runners.harbor import HarborRunner, StandIns
from pinbench.scoring.runners.protocol import SuiteJob, SuiteRun
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.records import digest, remove_tree
from pinbench.suites.harbor.task import UnfitError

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

T = TypeVar("T")
_MOST_ROUNDS = 20


def kit_for(installs: Iterable[str]) -> KitRequest | None:
    """Return the kit for what scripts asked to install (like "pypi numpy"), or None if needless."""
    wanted: dict[str, Requirement] = {}
    conda: dict[str, str] = {}
    here = markers(toolchain_request({}).conda["python"], sandbox_platform())
    for request in sorted(installs):
        kind, _, text = request.partition(" ")
        if kind == "apt":
            if text not in _DEBIAN:
                raise UnfitError(f"it needs Debian's package {text}, for which there is no kit")
            conda |= dict.fromkeys(_DEBIAN[text], "*")
        elif kind != "pypi":
            raise UnfitError(f"it needs the network for `{text}`")
        elif (new := _requirement(text)).marker is None or new.marker.evaluate(here):
            known = wanted.setdefault(canonicalize_name(new.name), new)
            known.specifier &= new.specifier
            known.extras |= new.extras
    pypi = {}
    for name, each in wanted.items():
        extras = f"[{','.join(sorted(each.extras))}]" if each.extras else ""
        pypi[name + extras] = str(each.specifier) or "*"
    return KitRequest(pypi=pypi, conda=conda) if pypi or conda else None


def _requirement(text: str) -> Requirement:
    try:
        if (found := Requirement(text)).url is None:
            return found
    except InvalidRequirement:
        pass
    raise UnfitError(f"it installs `{text}`, which is no package of PyPI")


class UnmetError(Exception):
    """A task's script tried to install a package that its kits do not have yet."""

    def __init__(self, requests: Iterable[str]) -> None:
        self.requests = set(requests)


def until_met(installs: set[str], attempt: Callable[[], T]) -> T:
    """Call `attempt` until it lacks no package, adding each that it asks for to `installs`.

    No script is parsed, so variables, loops and requirements files all count as they really do.
    """
    for _ in range(_MOST_ROUNDS):
        try:
            return attempt()
        except UnmetError as error:
            if error.requests <= installs:
                break
            installs |= error.requests
            kit_for(installs)
    raise UnfitError("its scripts never stop asking for packages")


def last_words(log: str) -> str:
    """Return, in brackets, the line of a script's output that most likely says why it failed."""
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()]
    signs = ("Read-only file", "Permission denied", "not found", "No such file", "Error")
    telling = [line for sign in signs for line in lines if sign in line] or lines[-1:]
    return f" ({telling[0][:200]})" if telling else ""


class Workshop:
    """Runs tasks' scripts with one campaign's sandbox and kits, in folders under `scratch`."""

    def __init__(self, spec: CampaignSpec, scratch: Path) -> None:
        self._spec, self._scratch = spec, scratch
        self._kits = Kits(places.cache(), sandbox_platform())
        self._shell = Shell.entered()
        self._provider = NIX if self._shell else CONDA_FORGE
        settings = {"image": spec.image} if spec.image else {}
        self._inputs = Inputs(settings=settings, models={}, scenarios={}, arms={}, scorers={})
        self._wanted = {toolchain_role(self._provider): toolchain_request(spec.toolchain)}
        if not spec.image:
            self._wanted[f"system/{self._kits.platform}"] = system_request(self._kits.platform)
        self._lock: Lock | None = None
        self._provisioner = self._provision(self._wanted)
        self.sandbox: Sandbox = self._provisioner.any_sandbox()

    @contextmanager
    def folder(self, *layers: Folder) -> Iterator[Path]:
        """Make a temporary folder, and copy each of the layers into it in turn."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            for layer in layers:
                layer.copy_to(folder)
            yield folder
        finally:
            remove_tree(folder)

    def run(
        self,
        argv: Sequence[str],
        mounts: Sequence[Mount],
        *,
        cwd: str,
        env: Mapping[str, str],
        seconds: float,
        installs: set[str],
    ) -> tuple[bool, str]:
        """Run a script. Return whether it succeeded, and the end of its output."""
        tools = self._tools(scenario=kit_for(installs))
        command = Command(
            argv,
            [*mounts, *tools.mounts],
            joined(env, tools.env),
            tools.path,
            cwd=cwd,
            timeout_seconds=seconds,
            grace_seconds=protocol.GRACE_SECONDS,
        )
        output = Excerpt(protocol.LOG_BYTES)
        with self.folder() as folder:
            stand_ins = StandIns(folder)
            ended = self.sandbox.run(stand_ins.around(command, sorted(installs)), output, output)
            if unmet := stand_ins.unmet():
                raise UnmetError(unmet)
        return ended.succeeded, output.text()

    def verify(
        self, suite: SuiteSpec, tests: Sequence[Folder], project: Folder, kit: KitRequest | None
    ) -> SuiteRun:
        """Run a task's tests on a project, with the runner that will score the real runs."""
        tools = self._tools(suite=suite.kit, scenario=kit)
        with self.folder(project) as copy, self.folder(*tests) as oracle, self.folder() as spare:
            job = SuiteJob(
                suite=suite,
                sandbox=self.sandbox,
                workspace=copy,
                oracle=oracle,
                scratch=spare,
                scorer=None,
                mounts=tools.mounts,
                path=tools.path,
                python_path=tools.python_path,
                stop=never,
            )
            seen, unmet = HarborRunner().verify(job)
        # A download that a full reward can do without is no reason to refuse.
        is_full = "passed" in seen.verdicts.values()
        if unmet := [each for each in unmet if not (is_full and each.startswith("other"))]:
            raise UnmetError(unmet)
        return seen

    def _tools(self, **requests: KitRequest | None) -> Tools:
        roles = {f"{kind}/{digest(each)[:16]}": each for kind, each in requests.items() if each}
        try:
            if not roles.keys() <= self._wanted.keys():
                self._provisioner = self._provision(self._wanted | roles)
                self._wanted |= roles
            return self._provisioner.tools(*roles)
        except PinbenchError as error:
            raise UnfitError(f"its packages cannot be had: {error}") from None

    def _provision(self, wanted: Mapping[str, KitRequest]) -> Provisioner:
        self._lock = resolve_lock(
            self._inputs, wanted, self._kits, self._scratch, self._lock, shell=self._shell
        )
        lock = self._lock.for_provider(self._provider)
        return Provisioner(self._spec, lock, self._kits, self._scratch, self._scratch)
