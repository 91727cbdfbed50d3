"""Stands in for pip, uv, apt and curl inside a sandbox, which has no network.

A request succeeds if the kits were made with it. Any other fails, and is written down.
Only the standard library is there to import.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

HOME = "/opt/stand-ins"
PROGRAMS = ("apt", "apt-get", "curl", "pip", "pip3", "uv", "uvx", "wget")

_PACKAGE_OPTIONS = ("-w", "--with", "--from")
_FILE_OPTIONS = ("-r", "--requirement", "--requirements", "--with-requirements")
_IDLE_OPTIONS = ("-p", "--python", "--timeout", "--default-timeout", "--retries", "--cache-dir")
_SWITCHES = re.compile(
    r"-[qvUy]+|--(quiet|verbose|upgrade|user|system|isolated|force-reinstall|ignore-installed"
    r"|no-cache(-dir)?|no-input|no-project|no-progress|break-system-packages|prefer-binary"
    r"|disable-pip-version-check|no-warn-script-location|root-user-action=\w+|dev|active)"
)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w.,\s-]*\])?\s*([<>=!~;][^/@]*)?")


def need(requests: Sequence[str]) -> None:
    has = json.loads(Path(HOME, "has.json").read_text())
    if unmet := [request for request in requests if request not in has]:
        with open(f"{HOME}/unmet", "a", encoding="utf-8", errors="replace") as file:
            file.writelines(" ".join(request.split()) + "\n" for request in unmet)
        sys.exit(f"There is no network here, and the kits lack: {', '.join(unmet)}")


def cannot(words: Sequence[str]) -> NoReturn:
    need([f"other {' '.join(words)}"])
    sys.exit(1)


def package(text: str) -> list[str]:
    text = " ".join(text.split())
    if not _REQUIREMENT.fullmatch(text) or text.endswith((".whl", ".gz", ".zip")):
        return [f"other pip install {text}"]
    return [] if re.match(r"(pip|uv)($|[<>=~ ])", text) else [f"pypi {text}"]


def listed(file: str) -> Iterator[str]:
    if not os.path.isfile(file):
        sys.exit(f"Could not open the requirements file {file}")
    for line in Path(file).read_text("utf-8-sig", "replace").replace("\\\n", " ").splitlines():
        if text := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip():
            yield from package(text)


def options(words: list[str], *, to_the_end: bool) -> tuple[list[str], list[str]]:
    """What the options ask for, and the words that are no options."""
    requests: list[str] = []
    rest: list[str] = []
    ahead = iter(words)
    for word in ahead:
        name, _, value = word.partition("=")
        if not word.startswith("-"):
            rest += [word] if to_the_end else [word, *ahead]
        elif name in _PACKAGE_OPTIONS:
            requests += package(value or next(ahead, ""))
        elif name in _FILE_OPTIONS:
            requests += listed(value or next(ahead, ""))
        elif name in _IDLE_OPTIONS:
            value = value or next(ahead, "")
        elif word != "--" and not _SWITCHES.fullmatch(word):
            cannot(["pip or uv with", word])
    return requests, rest


def install(words: list[str]) -> None:
    requests, names = options(words, to_the_end=True)
    need([*requests, *(request for name in names for request in package(name))])


def run(words: list[str], *, is_tool: bool) -> None:
    requests, command = options(words, to_the_end=False)
    if not command:
        cannot(["uv run", *words])
    if is_tool:
        wanted = command[0].removesuffix("@latest").replace("@", "==")
        command[0] = re.split(r"[<>=~\[]", wanted)[0]
        named = any(word.startswith("--from") for word in words[: -len(command)])
        requests += [] if named or command[0] == "python" else package(wanted)
    elif command[0].endswith(".py"):
        if b"# /// script" in Path(command[0]).read_bytes():
            cannot(["uv run of a script with its own dependencies:", command[0]])
        command.insert(0, "python3")
    need(requests)
    os.execvp(command[0], command)


def uv(words: list[str]) -> None:
    match words:
        case ["pip" | "tool", "install", *rest] | ["add", *rest]:
            install(rest)
        case ["tool", "run", *rest]:
            run(rest, is_tool=True)
        case ["run", *rest]:
            run(rest, is_tool=False)
        case ["venv", *rest]:
            names = options([word for word in rest if word != "--seed"], to_the_end=True)[1]
            programs = Path(names[0] if names else ".venv", "bin")
            programs.mkdir(parents=True, exist_ok=True)
            (programs / "activate").touch()
            (programs / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
            (programs / "python").chmod(0o755)
        case ["init" | "--version", *_] | ["python", "install" | "pin", *_]:
            pass
        case _:
            cannot(["uv", *words])


def apt(words: list[str]) -> None:
    names = [word for word in words if not word.startswith("-") and "::" not in word]
    if names[:1] == ["install"]:
        need([f"apt {name.partition('=')[0]}" for name in names[1:]])
    elif names[:1] not in (["update"], ["clean"], ["autoremove"], ["upgrade"]):
        cannot(["apt-get", *words])


def download(program: str, words: list[str]) -> None:
    far = [w for w in words if re.match(r"https?://(?!localhost|127\.|0\.0\.0\.0|\[::1\])", w)]
    if far and re.fullmatch(r"https://astral\.sh/uv/([\w.]+/)?install\.sh", far[0]):
        # What its installer leaves for the next line to read.
        for file in (Path.home() / ".local/bin/env", Path.home() / ".cargo/env"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        return
    path = [folder for folder in os.get_exec_path() if not folder.startswith(HOME)]
    if far or not (real := shutil.which(program, path=":".join(path))):
        cannot([program, *far[:1]])
    os.execv(real, [program, *words])


def main(program: str, words: list[str]) -> None:
    if program in ("apt", "apt-get"):
        apt(words)
    elif program in ("curl", "wget"):
        download(program, words)
    elif program == "uv":
        uv(words)
    elif program == "uvx":
        run(words, is_tool=True)
    elif "install" in words:
        install([word for word in words if word != "install"])
    elif words[:1] not in (["--version"], ["cache"]):
        cannot(["pip", *words])


if __name__ == "__main__":
    main(os.path.basename(sys.argv[0]), sys.argv[1:])
