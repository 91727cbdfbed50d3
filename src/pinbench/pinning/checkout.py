"""Installing an npm package from git: fetching a commit, building it, and linking its programs."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.pinning.lock import npm_suits
from pinbench.pinning.npm import Npm, limits
from pinbench.pinning.project.node import NPM_LOCKS
from pinbench.pinning.tools import run_tool
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount, Sandbox
from pinbench.spec.kit import GitSource
from pinbench.spec.text import json_object

_QUIET = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "LC_ALL": "C",
}
# These say how to reach a server. git's other variables could lead to another repository.
_KEPT = re.compile(r"GIT_(SSH.*|SSL_.*|PROXY_.*|HTTP_.*|CONFIG_.+|EXEC_PATH)")
_SETTINGS = ["core.hooksPath=/dev/null", "core.attributesFile=/dev/null", "core.fsmonitor=false"]
_SETTINGS += ["gc.auto=0", "maintenance.auto=false"]


def check_source(source: GitSource) -> None:
    """Refuse a git source that holds a password, or that git would read as an option or refspec."""
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/@]*@", source.url, re.IGNORECASE):
        raise RefusedError(
            "A git url holds a user name or a password, which the lock would keep. "
            "Leave it to a git credential helper."
        )
    if not re.fullmatch(r"[^-].*", source.url) or not source.url.isprintable():
        raise RefusedError(f"{source.url!r} is not the address or path of a git repository.")
    if not re.fullmatch(r"\w[\w./@+#=,-]*", source.revision) or ".." in source.revision:
        raise RefusedError(f"{source.revision!r} is not the name of a commit, tag or branch.")


def fetch(url: str, revision: str, workspace: Path | None, work: Path) -> str:
    """Fetch a revision into work/repository, and return its commit id."""
    doing, start = f"fetch {revision} from {url}", workspace or Path.cwd()

    def git(*arguments: str) -> str:
        return _git(list(arguments), doing, work, start, {}).strip()

    git("init", "--quiet", "--bare", "--template=")
    fetching = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
    try:
        git(*fetching, "--depth=1", "--", url, revision)
    except PinbenchError:
        if not re.fullmatch(r"[0-9a-f]{7,40}", revision):
            raise
        # No server knows a shortened commit, and some give a commit only by way of a branch.
        git(*fetching, "--", url, "+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        return git("rev-parse", "--verify", f"{revision}^{{commit}}")
    return git("rev-parse", "--verify", "FETCH_HEAD^{commit}")


def check_out(commit: str, folder: Path, work: Path) -> None:
    """Write a fetched commit's files, untouched by the user's filters and line-end settings."""
    folder.mkdir(parents=True)
    alone = {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "0",
        "GIT_CONFIG_PARAMETERS": "",
        "GIT_ATTR_NOSYSTEM": "1",
    }
    arguments = [f"--work-tree={folder}", "read-tree", "--reset", "-u", commit]
    _git(arguments, f"check out {commit}", work, folder, alone)


def _git(arguments: list[str], doing: str, work: Path, cwd: Path, extra: dict[str, str]) -> str:
    env = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or _KEPT.fullmatch(k)}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    argv = ["git", f"--git-dir={work / 'repository'}", *settings, *arguments]
    return run_tool(argv, doing, cwd=cwd, env=env | _QUIET | extra)


_BUILD_SECONDS = 1800
_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "workspaces")
_LOG_BYTES = 4000


@dataclass(frozen=True)
class Checkout:
    """The files of a fetched commit. They are untrusted, so no path in them may lead outside."""

    folder: Path
    name: str
    """The repository and commit, as error messages name them."""

    def install_dependencies(self, npm: Callable[[], Npm]) -> None:
        """Run `npm ci` with the commit's own lock."""
        package = self._read("package.json")
        if not any(package.get(key) for key in _NEEDS):
            return
        lock = next((name for name in NPM_LOCKS if (self.folder / name).exists()), None)
        if lock is None:
            raise self._refusal("it has dependencies and no package-lock.json. Commit one.")
        entries = self._read(lock).get("packages")
        if not isinstance(entries, dict) or not all(isinstance(e, dict) for e in entries.values()):
            raise self._refusal(f"its {lock} is not one that npm 7 or later wrote.")
        for place, entry in entries.items():
            self._check_entry(place, entry)
        # Its settings could send the user's variables to any server, or name a program to run.
        (self.folder / ".npmrc").unlink(missing_ok=True)
        tool = npm()
        doing = f"install the dependencies of {self.name}"
        tool.run(["ci"], doing, self.folder)
        # npm passes in silence over a platform's binary that it cannot download.
        missing = [
            place
            for place, entry in entries.items()
            if (only := limits(entry))
            and npm_suits(only, tool.platform)
            and (self.folder / place.rpartition("node_modules/")[0]).exists()
            and not (self.folder / place).exists()
        ]
        if missing:
            fix = "Check the network, and the hashes in its lock."
            raise PinbenchError(listing(f"Could not {doing}. npm left out:", missing, fix))

    def build(self, argv: Sequence[str], sandbox: Sandbox) -> None:
        """Run the package's build, with no network."""
        command = Command(
            argv,
            mounts=[Mount(self.folder, WORKSPACE, writable=True)],
            env={"CI": "true", "DO_NOT_TRACK": "1", "npm_config_update_notifier": "false"},
            path=[f"{WORKSPACE}/node_modules/.bin"],
            timeout_seconds=_BUILD_SECONDS,
        )
        output = Excerpt(_LOG_BYTES)
        end = sandbox.run(command, output, output)
        if not end.succeeded:
            how = f"code {end.code}" if end.ended_by == "itself" else end.ended_by
            raise PinbenchError(
                listing(
                    f"The build of {self.name} failed ({how}):",
                    output.text().splitlines(),
                    "Check `build`. It runs in the checkout, with no network.",
                )
            )

    def link_programs(self, programs: Path) -> None:
        """Put a link in `programs` for each of the package's `bin` entries."""
        package = self._read("package.json")
        entries = package.get("bin") or {}
        if not isinstance(entries, dict):
            entries = {str(package.get("name", "")).rpartition("/")[2]: entries}
        programs.mkdir()
        for name, file in entries.items():
            if not re.fullmatch(r"\w[\w.+-]*", name):
                raise self._refusal(f"{name!r} in its `bin` is not the name of a program.")
            target = self._inside(str(file))
            if not target.is_file():
                raise self._refusal(f"its program {file} is not there. Does it need a `build`?")
            target.chmod(0o755)
            (programs / name).symlink_to(os.path.relpath(target, programs.resolve()))

    def _check_entry(self, place: str, entry: Mapping[str, Any]) -> None:
        source = str(entry.get("resolved", ""))
        self._inside(place)
        # `npm ci` begins by emptying these, wherever they lead.
        self._inside(os.path.join(place, "node_modules"))
        if isinstance(programs := entry.get("bin"), dict):
            for file in programs.values():  # npm makes each executable, wherever it leads.
                self._inside(os.path.join(place, str(file)))
        if entry.get("link") or source.startswith("file:"):
            self._inside(source.removeprefix("file:"))
        elif "node_modules/" in place and not entry.get("inBundle"):
            from_registry = not source or source.startswith(("https://", "http://"))
            if not from_registry or not entry.get("integrity"):
                raise self._refusal(f"its lock does not give {place} as a tarball with a hash.")

    def _read(self, name: str) -> dict[str, Any]:
        path = self._inside(name)
        if not path.is_file():
            raise self._refusal(f"it has no {name}.")
        try:
            return json_object(path.read_bytes())
        except ValueError:
            raise self._refusal(f"its {name} is not a JSON object.") from None

    def _inside(self, name: str) -> Path:
        if name.isprintable() and not name.startswith("~"):
            path = Path(os.path.realpath(self.folder / name))
            if path.is_relative_to(self.folder.resolve()):
                return path
        raise self._refusal(f"{name!r} leads out of the repository.")

    def _refusal(self, reason: str) -> RefusedError:
        return RefusedError(f"Could not install {self.name}: {reason}")
