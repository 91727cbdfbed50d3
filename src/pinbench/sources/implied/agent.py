"""The agent of `pinbench run`: a kind, or a program of the user's with the files that it needs."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from pinbench.agents.protocol import AGENT
from pinbench.agents.registry import agent_kinds
from pinbench.errors import RefusedError
from pinbench.sources.draft import File, files_of
from pinbench.spec.campaign import AgentSpec
from pinbench.spec.folder import read_folder
from pinbench.spec.problems import shown, suggest

DEFAULT = "mini-swe-agent"
"""The one tested agent that speaks every provider's API."""

FOLDER = "agent"

_VERSIONS = {
    "claude-code": "2.1.358",
    "codex": "0.177.3",
    "mini-swe-agent": "2.4.6",
    "command": "1",
    "reference": "1",
}
_INTERPRETER = re.compile(r"(ba)?sh|node|python[\d.]*")
_IN_THE_SANDBOX = ("/usr/", "/bin/", "/sbin/", "/workspace/", f"{AGENT}/")


def agent_of(
    name: str | None, command: str | None, folder: Path | None, find: Callable[[Path], Path]
) -> tuple[AgentSpec, dict[str, File]]:
    """`name` is KIND or KIND@VERSION. The files go in the workspace. `find` places a path."""
    kind, _, version = (name or (DEFAULT if command is None else "command")).partition("@")
    if kind not in (kinds := agent_kinds()):
        raise RefusedError(f"There is no agent {shown(kind)}. {suggest(kind, kinds)}")
    if (kind == "command") != (command is not None) or (folder and command is None):
        raise RefusedError(
            "--agent-command and --agent-files go with the `command` agent, which needs the first."
        )
    spec = AgentSpec(kind=kind, version=version or _VERSIONS.get(kind, "*"))
    if command is None:
        return spec, {}
    if folder and not folder.is_dir():
        raise RefusedError(f"--agent-files: {folder} is not a folder.")
    files = files_of(read_folder(folder), FOLDER) if folder else {}
    run = _argv(command, folder, find, files)
    return spec.model_copy(update={"run": run, "files": FOLDER if files else None}), files


def _argv(
    command: str, folder: Path | None, find: Callable[[Path], Path], files: dict[str, File]
) -> list[str]:
    """The sandbox sees none of the user's files, so those that the command names go to `files`."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise RefusedError(f"--agent-command cannot be read: {error}.") from None
    if not words:
        raise RefusedError("--agent-command is empty. Give a program, like 'sh my-agent.sh'.")
    unquoted = re.sub(r"""\\.|'[^']*'|"[^"$`]*\"""", "", command)
    if re.search(r"[|&;<>()$`*\n]|^\s*\w+=", unquoted):
        return ["sh", "-c", command]
    script = 0 if "/" in words[0] else None
    if _INTERPRETER.fullmatch(program := Path(words[0]).name):
        words[0] = "python3" if program.startswith("python") else program
        script = next((n for n, word in enumerate(words) if n and word[:1] != "-"), None)
        if {"-c", "-e", "-m", "-p"} & {*words[:script]}:
            script = None
    for place, word in enumerate(words):
        if word.startswith(_IN_THE_SANDBOX) or not (place == script or word.startswith("/")):
            continue
        if not (path := find(Path(word))).is_file():
            if place == script:
                raise RefusedError(
                    f"--agent-command: there is no file {word}. For one of the task's own, "
                    f"write /workspace/{word}."
                )
            continue
        is_inside = folder and path.resolve().is_relative_to(folder.resolve())
        inner = path.resolve().relative_to(folder.resolve()) if folder and is_inside else path.name
        file = File(path.read_bytes(), "executable" if path.stat().st_mode & 0o100 else "file")
        if files.setdefault(f"{FOLDER}/{inner}", file) != file:
            raise RefusedError(f"--agent-command: two files are called {inner}. Rename one.")
        words[place] = f"{AGENT}/{inner}"
    return words
