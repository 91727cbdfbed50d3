"""Running package managers on the host, and saying plainly why one failed."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from pinbench.errors import PinbenchError, RefusedError, listing

_MOST_LINES = 12

# In this order, since a tool that cannot reach its registry may add that it found nothing.
# Codes count only in capitals: "reconnect" is no ECONN.
_CAUSES: list[tuple[str, type[PinbenchError], str]] = [
    (
        r"ENOSPC|EDQUOT|(?i:no space left|quota exceeded)",
        PinbenchError,
        "The disk is full. Free some space, or set PINBENCH_CACHE to a folder on another disk.",
    ),
    (
        r"EINTEGRITY|(?i:hash mismatch)",
        PinbenchError,
        "The download is not what the lock pins. Check the registry or mirror, and the lock.",
    ),
    (
        r"ECONN|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|TIMEDOUT|_CERT|CERT_|code E5\d\d"
        r"|(?i:error sending request|request failed|could not resolve host|unable to access"
        r"|server error)",
        PinbenchError,
        "The server could not be reached. Check the network, proxy and CA settings, and try again.",
    ),
    (
        r"E404|ETARGET|ERESOLVE|EINVALID|EBADPLATFORM|(?i:no solution found|cannot solve"
        r"|no candidates|404 not found|couldn't find remote ref|needed a single revision"
        r"|does not appear to be a git repository)",
        RefusedError,
        "Check the names and versions.",
    ),
]


def run_tool(argv: Sequence[str | Path], doing: str, *, cwd: Path, env: Mapping[str, str]) -> str:
    """A program's output. If it fails, the error reads "Could not <doing>"."""
    try:
        done = subprocess.run(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise failure(doing, f"{argv[0]}: {error.strerror}") from error
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise failure(doing, said or f"{Path(argv[0]).name} ended with code {done.returncode}")
    return done.stdout.decode(errors="replace")


def failure(doing: str, said: str) -> PinbenchError:
    """An error with a tool's own words, and the cure if their cause is a known one."""
    said = re.sub(r"(?<=://)[^/@\s]+@", "***@", said)
    said = re.sub(r"npm error Log files were not written.*", "", said)
    lines = [line.rstrip()[:300] for line in said.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES // 2], "...", *lines[-_MOST_LINES // 2 :]]
    for pattern, kind, cure in _CAUSES:
        if re.search(pattern, said):
            return kind(listing(f"Could not {doing}:", lines, cure))
    return PinbenchError(listing(f"Could not {doing}:", lines))


def wording(wanted: Mapping[str, str]) -> str:
    """A request as a message names it: "nodejs 24, git"."""
    return ", ".join(name if v == "*" else f"{name} {v}" for name, v in wanted.items())
