"""Grades one task of a manifest, in the scoring sandbox. It imports nothing of pinbench."""

import filecmp
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

NO_PROGRAM = 127
"""Only for a program that the sandbox lacks, which is no fault of an agent's."""

_SHOWN_BYTES = 32 * 2**10


def put_back(originals: Path, paths: list[str]) -> None:
    for path in map(Path, paths):
        if (originals / path).is_file() and not _is_same(originals / path, path):
            print(f"{path} was changed, and is put back. See `protect` if the task is to edit it.")
        for place in [*reversed(path.parents), path]:
            if place.is_symlink() or place.is_file():
                place.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if (originals / path).is_dir():
            shutil.copytree(originals / path, path, symlinks=True)
        else:
            shutil.copy(originals / path, path)


def _is_same(original: Path, path: Path) -> bool:
    try:
        return filecmp.cmp(original, path, shallow=False)
    except OSError:
        return False


def put_back_scripts(scripts: dict[str, str]) -> None:
    """The agent's other edits of package.json stay. A broken one is left to fail the grader."""
    path = Path("package.json")
    if not (scripts and path.is_file()):
        return
    with suppress(OSError, ValueError, TypeError, AttributeError):
        package = json.loads(path.read_bytes())
        restored = {**package.get("scripts", {}), **scripts}
        if restored != package.get("scripts"):
            print("The grader's scripts in package.json were changed, and are put back.")
            path.unlink()
            path.write_text(json.dumps({**package, "scripts": restored}, indent=2) + "\n")


def argv_of(grader: dict[str, Any]) -> list[str]:
    if not grader["shell"]:
        return [grader["command"], *grader["args"]]
    # As WrongStack has it: the shell reads every argument that holds no space, `&&` included.
    words = (
        word if re.fullmatch(r"\S+", word) else '"' + word.replace('"', '\\"') + '"'
        for word in grader["args"]
    )
    return ["sh", "-c", " ".join([grader["command"], *words])]


def lacks_program(grader: dict[str, Any], env: dict[str, str]) -> str | None:
    """A name that is looked for on PATH in vain. A path may be for the agent to make."""
    program: str = grader["command"].split()[0] if grader["shell"] else grader["command"]
    if not re.fullmatch(r"\w[\w.+-]*", program):
        return None
    probe = [shutil.which("sh") or "sh", "-c", f"command -v {program}"]
    return program if subprocess.run(probe, env=env, capture_output=True).returncode else None


def command_fault(grader: dict[str, Any], env: dict[str, str]) -> str | None:
    try:
        process = subprocess.Popen(
            argv_of(grader),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f"could not be started: {error}"
    assert process.stdout is not None
    deadline, size, tail = time.monotonic() + grader["seconds"], 0, b""
    too_slow = f"did not end within {grader['seconds']:g} s"
    try:
        while True:
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([process.stdout], [], [], left)[0]:
                return too_slow
            if not (chunk := os.read(process.stdout.fileno(), 2**16)):
                code = process.wait(max(0, deadline - time.monotonic()))
                return f"exited with {code}" if code else None
            size, tail = size + len(chunk), (tail + chunk)[-_SHOWN_BYTES:]
            if size > grader["most_bytes"]:
                return f"printed more than {grader['most_bytes']:,} bytes"
    except subprocess.TimeoutExpired:
        return too_slow
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        print(tail.decode(errors="replace"))


def assertion_fault(assertion: dict[str, str]) -> str | None:
    kind, path = assertion["type"], assertion["path"]
    if kind == "file_exists":
        return None if os.path.exists(path) else f"{path} should exist."
    if kind == "file_not_exists":
        return f"{path} should not exist." if os.path.exists(path) else None
    try:
        found = assertion["text"] in Path(path).read_bytes().decode(errors="replace")
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}."
    if found == (kind == "file_contains"):
        return None
    return f"{path} should {'not ' * found}contain {json.dumps(assertion['text'])}."


def main(oracle: Path) -> int:
    task = json.loads((oracle / "task.json").read_bytes())
    put_back(oracle / "protected", task["protect"])
    put_back_scripts(task["scripts"])
    if grader := task["grader"]:
        env = {**os.environ, **grader["env"]}
        if program := lacks_program(grader, env):
            print(f"The sandbox has no program {program}.")
            return NO_PROGRAM
        if fault := command_fault(grader, env):
            print(f"The command {grader['command']} {fault}.")
            return 1
    faults = list(filter(None, map(assertion_fault, task["assertions"])))
    print("\n".join(faults))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent))
