"""Stands in for a package manager, in a sandbox where the dependencies are installed already."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

WORKSPACE = Path("/workspace")
LINKS = Path("/opt/dependencies/node-links")
TOOLS = "/opt/dependencies/node_modules/.bin"
SITES = ("/opt/project/site-packages", "/opt/dependencies/pypi/site-packages")
INSTALLED = "The project's dependencies are installed already. Nothing was changed."

# The options that take the next word as their value.
UV_VALUES = (
    "--with|--with-editable|--with-requirements|--python|-p|--group|--no-group|--only-group|--extra"
    "|--no-extra|--package|--project|--directory|--env-file|--resolution|--from|--color|--index"
    "|--cache-dir|--config-file|--exclude-newer|--link-mode|--prerelease"
)
PIP_VALUES = "--group|--extra|-c|--constraint|--index-url|-i|--python|-p|--upgrade-strategy"
NODE_VALUES = "--filter|-F|--dir|-C|--prefix|--workspace|--omit|--include|--reporter|--loglevel"
NODE_SETTINGS = {
    "manage_package_manager_versions": "false",
    "package_manager_strict": "false",
    "verify_deps_before_run": "false",
    "update_notifier": "false",
}


def operands(words: list[str], with_values: str) -> list[int]:
    """Where the words are that are neither an option nor its value."""
    return [
        place
        for place, (before, word) in enumerate(zip(["", *words], words))  # noqa: B905
        if not word.startswith("-") and not re.fullmatch(with_values, before)
    ]


def start(words: list[str], path: str | None = None) -> NoReturn:
    if not (program := shutil.which(words[0], path=path)):
        print(f"{words[0]} is not installed.", file=sys.stderr)
        sys.exit(127)
    os.execv(program, [program, *words[1:]])


def real(words: list[str]) -> NoReturn:
    folders = [f for f in os.get_exec_path() if not is_stand_in(Path(f, words[0]))]
    start(words, os.pathsep.join(folders))


def is_stand_in(program: Path) -> bool:
    return program.resolve().parent == Path(__file__).resolve().parent


def versions() -> dict[str, str]:
    from importlib.metadata import distributions

    found = distributions(path=[*SITES, *sys.path])
    return {plain(each.metadata["Name"]): each.version for each in reversed(list(found))}


def plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_met(line: str, installed: dict[str, str]) -> bool:
    """A range counts as met by any version: the installed ones are the project's own choice."""
    path = Path(line.partition("[")[0])
    if line.startswith((".", "/")) or "/" in str(path):
        return path.is_dir() and path.resolve().is_relative_to(WORKSPACE)
    found = re.match(r"([\w.-]+)(?:\[.*?\])?\s*(?:==\s*([\w.+!]+)(?![\w.*]))?", line)
    if not found or plain(found[1]) not in installed:
        return ";" in line or line in ("pip", "setuptools", "wheel", "uv")
    return ";" in line or found[2] in (None, installed[plain(found[1])])


def unmet(words: list[str]) -> list[str]:
    lines = []
    for place in operands(words, PIP_VALUES):
        if words[place - 1] not in ("-r", "--requirement"):
            lines.append(words[place])
        elif not os.path.isfile(words[place]):
            sys.exit(f"There is no file {words[place]}.")
        elif not words[place].endswith(".toml"):
            text = Path(words[place]).read_text(encoding="utf-8-sig")
            lines += re.findall(r"(?m)^\w[^#\\\n]*", text)
    installed = versions()
    return [line.strip() for line in lines if not is_met(line.strip(), installed)]


def pip(words: list[str]) -> None:
    if words[:1] == ["install"] and not {"-h", "--help"} & set(words) and not unmet(words[1:]):
        print(INSTALLED)
        return
    python = os.environ.setdefault("PIP_DIVERTED", sys.executable)
    os.environ.setdefault("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    os.environ.pop("PYTHONUSERBASE", None)  # It is read-only.
    os.environ.setdefault("PIP_RETRIES", "0")
    start([python, "-m", "pip", *words])


def make_venv(folder: Path) -> None:
    """For those who go on to activate it. The packages stay where they are."""
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (folder / ".gitignore").write_text("*\n")
        for programs in (Path(__file__).resolve().parent, Path("/opt/dependencies/pypi/bin")):
            for program in programs.glob("*"):
                with contextlib.suppress(FileExistsError):
                    (folder / "bin" / program.name).symlink_to(program)


def uv_run(words: list[str]) -> NoReturn:
    if not (places := operands(words, UV_VALUES)):
        if "-" not in words:
            sys.exit("Give a command to run.")
        places = [words.index("-")]
    options, command = words[: places[0]], words[places[0] :]
    if found := re.search(r"--directory[=\0]([^\0]+)", "\0".join(options)):
        os.chdir(found[1])
    if {"-m", "--module"} & set(options):
        command = ["python", "-m", *command]
    elif command[0].endswith(".py") or command[0] == "-" or "--script" in options:
        command = ["python", *command]
    start([re.split(r"@|==", command[0])[0], *command[1:]])


def uv(words: list[str]) -> None:
    places = operands(words, UV_VALUES)
    named = [words[place] for place in places]
    if named[:1] == ["run"] or named[:2] == ["tool", "run"]:
        end = places[0 if named[0] == "run" else 1]
        uv_run([*words[: places[0]], *words[end + 1 :]])
    elif named[:1] in (["sync"], ["venv"]):
        make_venv(Path(named[1]) if named[1:] else WORKSPACE / ".venv")
        print(INSTALLED)
    elif named[:2] == ["pip", "install"]:
        if missing := unmet(words[places[1] + 1 :]):
            sys.exit(f"Not installed, and this sandbox's uv adds nothing: {', '.join(missing)}")
        print(INSTALLED)
    elif named[:2] in (["pip", "list"], ["pip", "freeze"]) or named[:1] == ["tree"]:
        print("\n".join(f"{name}=={version}" for name, version in sorted(versions().items())))
    elif not named and {"--version", "-V"} & set(words):
        print("uv (this sandbox's stand-in)")
    else:
        sys.exit("This sandbox's uv can run, sync, venv, pip install and pip list, and no more.")


def project_manager(name: str, words: list[str]) -> None:
    """Poetry, PDM or Pipenv."""
    if words[:1] == ["run"]:
        uv_run(words[1:])
    elif words[:1] in (["install"], ["sync"]):
        print(INSTALLED)
    else:
        sys.exit(f"This sandbox's {name} can run and install, and no more.")


def start_if_in_kit(words: list[str]) -> None:
    """What npx would download may be in the kit. The project's own program comes first."""
    if not (places := operands(words, "--package|-p")):
        return
    name = re.sub(r"(?<=.)@.*", "", words[places[0]]).rpartition("/")[2]
    if shutil.which(name, path=TOOLS):
        own = [str(folder / "node_modules/.bin") for folder in (Path.cwd(), *Path.cwd().parents)]
        start([name, *words[places[0] + 1 :]], os.pathsep.join([*own, TOOLS]))


def node(name: str, words: list[str]) -> None:
    named = [words[place] for place in operands(words, NODE_VALUES)]
    if name == "npx":
        start_if_in_kit(words)
    elif words[:1] == ["dlx"] or (name == "npm" and words[:1] in (["exec"], ["x"])):
        start_if_in_kit(words[1:])
    is_bare_yarn = name == "yarn" and not named and not {"-v", "--version"} & set(words)
    installs = is_bare_yarn or (name != "npx" and named in (["install"], ["i"], ["ci"]))
    if not installs or {"-h", "--help"} & set(words):
        if name == "yarn":
            os.environ.update(SKIP_YARN_COREPACK_CHECK="1", YARN_IGNORE_PATH="1")
        for setting, value in NODE_SETTINGS.items():
            os.environ.setdefault(f"pnpm_config_{setting}", value)
        os.environ.setdefault("npm_config_update_notifier", "false")
        if name == "pnpm":
            os.environ.setdefault("npm_config_manage_package_manager_versions", "false")
        real([name, *words])
    for folder, folders, files in os.walk(LINKS):
        target = WORKSPACE / Path(folder).relative_to(LINKS)
        for link in (Path(folder, entry) for entry in [*folders, *files]):
            if link.is_symlink() and target.parent.is_dir():
                target.mkdir(exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    (target / link.name).symlink_to(os.readlink(link))
    print(INSTALLED)


def main(name: str, words: list[str]) -> None:
    if name in ("npm", "npx", "pnpm", "yarn"):
        node(name, words)
    elif name in ("poetry", "pdm", "pipenv"):
        project_manager(name, words)
    elif name in ("uv", "uvx"):
        uv(words if name == "uv" else ["run", *words])
    else:
        pip(words)


if __name__ == "__main__":
    main(os.path.basename(sys.argv[0]), sys.argv[1:])
