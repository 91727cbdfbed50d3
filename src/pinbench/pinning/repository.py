"""Commits of a git repository, fetched with the host's git."""

import os
import re
from pathlib import Path

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.tools import run_tool
from pinbench.spec.kit import GitSource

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
    """Refuse what git would read as an option or a refspec, and what a lock must not hold."""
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
    """Bring a revision into work/repository, and name its commit."""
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
