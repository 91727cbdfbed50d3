"""Reading a Dockerfile into what must be done to make its working directory."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pinbench.sources.harbor.task import UnfitError

_STOCK = re.compile(
    r"(docker\.io/|public\.ecr\.aws/docker/)?(library/)?(python|node|ubuntu|debian)([:@].*)?"
    r"|ghcr\.io/laude-institute/t-bench/(python|ubuntu)-[\d-]+(:.*)?"
)
_VARIABLE = re.compile(r"(?<!\\)\$(?:(\w+)|\{(\w+)(?::([-+])([^}]*))?\})")
_HERE = re.compile(r"(?<!<)<<-?\s*(['\"]?)([A-Za-z_]\w*)\1")
_PASSED_OVER = ("CMD", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL", "USER", "VOLUME")


@dataclass(frozen=True)
class Copy:
    """COPY, or ADD of plain files. A `target` that ends in a slash is a folder."""

    line: int
    sources: list[str]
    target: str
    executable: bool = False


@dataclass(frozen=True)
class Run:
    """RUN."""

    line: int
    argv: list[str]
    cwd: str
    env: Mapping[str, str]


@dataclass
class Recipe:
    """A Dockerfile of one stage."""

    base: str = ""
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)
    actions: list[Copy | Run] = field(default_factory=list)


def is_stock(image: str) -> bool:
    """Whether it holds only a system and a language, for which the toolchain can stand."""
    return _STOCK.fullmatch(image) is not None


def base_of(text: str) -> str | None:
    """The image that the last stage starts from, as it is written."""
    bases = re.findall(r"(?im)^\s*FROM\s+(?:--\S+\s+)*(\S+)", text)
    return bases[-1] if bases else None


def read_recipe(text: str) -> Recipe:
    recipe, shell = Recipe(), ["bash", "-c"]
    arguments: dict[str, str] = {}
    for line, verb, rest in _instructions(text):
        known = arguments | recipe.env
        try:
            if verb == "FROM" and not recipe.base:
                recipe.base = _split_flags(_words(rest, known))[1][0]
            elif verb == "ARG":
                arguments |= dict(w.split("=", 1) for w in _words(rest, known) if "=" in w)
            elif verb == "ENV":
                recipe.env |= _assignments(_words(rest, known))
            elif verb == "WORKDIR":
                recipe.workdir = _absolute(recipe.workdir, " ".join(_words(rest, known)))
            elif verb == "SHELL":
                shell = _listed(rest) or shell
            elif verb == "RUN":
                rest = re.sub(r"\A(--(mount=type=cache|network=)\S*\s+)+", "", rest)
                argv = _listed(rest) or [*shell, f"{shell[0]} {rest}" if rest[:2] == "<<" else rest]
                recipe.actions.append(Run(line, argv, recipe.workdir, known))
            elif verb in ("COPY", "ADD"):
                recipe.actions += _copy(line, verb, rest, recipe.workdir, known)
            elif verb in ("ENTRYPOINT", "HEALTHCHECK") and rest not in ("[]", "NONE"):
                raise UnfitError(f"it needs a running service (its Dockerfile's {verb})")
            elif verb not in (*_PASSED_OVER, "ENTRYPOINT", "HEALTHCHECK"):
                raise only_docker(line, "a second stage" if verb == "FROM" else verb[:20])
        except (ValueError, IndexError):
            raise UnfitError(f"environment/Dockerfile:{line}: {verb} cannot be read") from None
    if not recipe.base:
        raise UnfitError("environment/Dockerfile has no FROM")
    return recipe


def usable(variables: Mapping[str, str]) -> dict[str, str]:
    """Less those that the sandbox sets, since the image's lead to what is not there."""
    return {
        name: value
        for name, value in variables.items()
        if name not in ("PATH", "HOME", "SHELL") and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    }


def only_docker(line: int, what: str) -> UnfitError:
    return UnfitError(f"environment/Dockerfile:{line}: {what} needs Docker. Try --images")


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if not (whole := line.strip()) or whole.startswith("#"):
            continue
        while whole.endswith("\\"):
            more = (each for _, each in lines if each.strip() and each.lstrip()[0] != "#")
            whole = whole[:-1] + next(more, "").rstrip()
        verb, rest = [*whole.split(None, 1), "", ""][:2]
        for _, end in _HERE.findall(rest) if verb.upper() in ("RUN", "COPY") else ():
            for _, each in lines:
                rest += f"\n{each}"
                if each.strip() == end:
                    break
        yield number, verb.upper(), rest


def _words(text: str, known: Mapping[str, str]) -> list[str]:
    def value(match: re.Match[str]) -> str:
        found = known.get(match[1] or match[2], "")
        return {"-": found or match[4], "+": found and match[4]}.get(match[3], found)

    return [_VARIABLE.sub(value, word) for word in _listed(text) or shlex.split(text)]


def _listed(text: str) -> list[str] | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, list) and all(isinstance(w, str) for w in found) else None


def _assignments(words: list[str]) -> dict[str, str]:
    if "=" not in words[0]:
        return {words[0]: " ".join(words[1:])}
    return dict(word.split("=", 1) for word in words)


def _split_flags(words: list[str]) -> tuple[list[str], list[str]]:
    return [w for w in words if w[:2] == "--"], [w for w in words if w[:2] != "--"]


def _absolute(cwd: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(cwd, path)).lstrip("/")


def _copy(line: int, verb: str, rest: str, cwd: str, known: Mapping[str, str]) -> list[Copy]:
    flags = re.findall(r"(?:\A|(?<=\s))--\S+", rest.partition("\n")[0])
    if any(flag.startswith("--from=ghcr.io/astral-sh/uv") for flag in flags):
        return []
    if odd := [flag for flag in flags if not flag.startswith(("--chown", "--chmod", "--link"))]:
        raise only_docker(line, f"{verb} {odd[0]}")
    if "\n" in rest:
        raise only_docker(line, f"{verb} of a here-document")
    *sources, target = _words(re.sub(r"\A(--\S+\s+)+", "", rest), known)
    if verb == "ADD" and any(re.search(r"://|\.(tar(\.\w+)?|t[gbx]z2?)$", s) for s in sources):
        raise only_docker(line, "ADD of an archive or an address")
    is_folder = target.endswith("/") or posixpath.basename(target) == "." or len(sources) > 1
    executable = any(re.match(r"--chmod=(0?[1357]\d\d|.*\+x)", flag) for flag in flags)
    return [Copy(line, sources, _absolute(cwd, target).rstrip("/") + "/" * is_folder, executable)]
