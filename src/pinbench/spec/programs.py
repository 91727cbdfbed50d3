"""Checking the scripts that a command names, before a run is paid for that would trip on one."""

import codecs
import os
import re
from pathlib import Path, PurePosixPath

from pinbench.spec.home import Home
from pinbench.spec.part import Part
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import UTF16_MARKS

_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_READ_BYTES = 1 << 20


def check_command(command: Part, mount: str, home: Home, folder: str) -> None:
    """Check each file that a command names under `mount`, where `folder` will appear."""
    program = PurePosixPath(command[0].value or "").name
    words = [word for word in command.readable() if not word.value.startswith("-")]
    for word in words:
        if "\\" in word.value and re.fullmatch(rf"{mount}/\S*", word.value.replace("\\", "/")):
            word.complain("has a backslash. Separate folders with /.")
            continue
        whole = word.value.removeprefix(f"{mount}/")
        is_path = whole != word.value and ".." not in whole and whole[:1] != "/"
        if is_path and os.path.isfile(home.root / folder / whole):
            is_script = program in _SHELLS and word is words[:2][-1]
            _check_file(home, f"{folder}/{whole}", word, word is command[0], is_script)
        elif is_path and re.fullmatch(r"[\w./-]+", whole):
            if not os.path.isdir(home.root / folder / whole):
                home.find(str(PurePosixPath(folder, whole)), "file", word)
        else:
            # A line for `sh -c`, or the like: only what is plainly a script can be judged.
            for inner in re.findall(rf"{mount}/(\w[\w./-]*)", word.value):
                if ".." not in inner and os.path.isfile(home.root / folder / inner):
                    _check_file(home, f"{folder}/{inner}", word, started=False, is_script=False)


def check_script(home: Home, path: str, named: Part) -> None:
    """Check how a shell script was saved that no command names."""
    real = home.find(path, "file", named)
    content = (_head(real) if real else None) or b""
    if _is_for_shell(path, content) and (mistake := script_mistake(first_line(content))):
        home.complain(path, str(mistake), mistake.line)


def first_line(content: bytes) -> bytes:
    """Enough to tell how a script was saved. A patch further down may need its CRLF."""
    return content.partition(b"\n")[0]


def script_mistake(content: bytes) -> MistakeError | None:
    """What an editor has done to a script that keeps a shell from reading it."""
    if content.startswith((codecs.BOM_UTF8, *UTF16_MARKS)):
        fault = "starts with a byte-order mark (BOM), which breaks a script."
        return MistakeError(f"{fault} Save it as UTF-8 without one.", 1)
    if ending := re.search(rb"\r(\n|\Z)", content):
        fault = "has Windows line ends (CRLF), which break a script."
        return MistakeError(
            f"{fault} Save it with LF.", content.count(b"\n", 0, ending.start()) + 1
        )
    return None


def _check_file(home: Home, path: str, word: Part, started: bool, is_script: bool) -> None:
    path = str(PurePosixPath(path))
    if (real := home.find(path, "file", word)) is None or (content := _head(real)) is None:
        return
    for_shell = is_script or _is_for_shell(path, content)
    # Other interpreters take CRLF, but the kernel does not in the line that names them.
    judged = content if for_shell else first_line(content)
    if (for_shell or (started and _shebang(content))) and (mistake := script_mistake(judged)):
        home.complain(path, str(mistake), mistake.line)
    if started and not real.stat().st_mode & 0o100:
        word.complain(
            f"{home.prefix}{path} is not executable. Run `chmod +x` on it, "
            "or put its interpreter, such as sh, first."
        )


def _shebang(content: bytes) -> bytes:
    line = first_line(content.removeprefix(codecs.BOM_UTF8))
    return line if line.startswith(b"#!") else b""


def _is_for_shell(path: str, content: bytes) -> bool:
    names_one = re.search(rb"\b(ba|da|k|z)?sh\b", _shebang(content))
    return path.endswith((".sh", ".bash")) or bool(names_one)


def _head(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(_READ_BYTES)
    except OSError:
        return None  # Hashing its folder reports this.
