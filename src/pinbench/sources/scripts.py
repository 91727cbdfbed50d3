"""What a script of package.json runs, so that two which find the same faults count as one."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

_LAUNCHER = re.compile(r"(?:cross-env |\w+=\S* |npx |bunx |(?:p?npm|yarn) exec )*")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_IN_OTHER_PACKAGES = re.compile(r" (-[rFC]|--(recursive|filter|workspaces?|dir|prefix|cwd))\b")
_FILE_OPTION = re.compile(r"^--[\w-]+=(?=.*[./])")
_RUN_SEVERAL = ("run-s", "run-p", "npm-run-all")
_BIOME = {"check": ("lint", "format", "assist"), "ci": ("lint", "format", "assist")}


class Job(NamedTuple):
    """One tool on some files. Options are passed over, since `--fix` finds the same faults."""

    tool: str
    operands: tuple[str, ...]


def jobs_of(name: str, scripts: Mapping[str, str]) -> set[Job]:
    """With those of the scripts that it calls."""
    jobs, waiting, seen = set[Job](), [name], {name}
    while waiting:
        for command in re.split(r"&&|;", scripts[waiting.pop()]):
            plain = _LAUNCHER.sub("", " ".join(command.split()), count=1)
            given = (_FILE_OPTION.sub("", word).strip("\"'") for word in plain.split())
            words = [word for word in given if not word.startswith("-")]
            if not _IN_OTHER_PACKAGES.search(plain) and (called := _called(words, scripts)):
                waiting += called - seen
                seen |= called
            elif words:
                jobs.update(_jobs(words, "--linter-enabled=false" not in plain))
    return jobs


def covers(wide: set[Job], narrow: set[Job]) -> bool:
    """Whether one script does all that another does, on the same files or on the whole project."""
    return all(job in wide or Job(job.tool, (".",)) in wide for job in narrow)


def _called(words: list[str], scripts: Mapping[str, str]) -> set[str]:
    program, *rest = words or [""]
    if program in _RUN_SEVERAL:
        return {name for name in scripts for pattern in rest if fnmatchcase(name, pattern)}
    named = rest[1:2] if rest[:1] == ["run"] else rest[:1]
    return scripts.keys() & named if program in _MANAGERS else set()


def _jobs(words: list[str], lints: bool) -> Iterator[Job]:
    program, *operands = words[1:] if words[0] in _MANAGERS and words[1:] else words
    if program != "biome" or not operands:
        yield Job(program, tuple(operands))
        return
    for task in _BIOME.get(operands[0], operands[:1]):
        if lints or task != "lint":
            yield Job(f"biome {task}", tuple(operands[1:]) or (".",))
