"""A project's hooks, settings and MCP servers: which can work in a sandbox, and what they need."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from pinbench import places
from pinbench.agents.loading import RepoConventions, strings
from pinbench.errors import PinbenchError, RefusedError
from pinbench.harness.detect import scripts_in
from pinbench.harness.items import Item
from pinbench.harness.trees import Tree, file_at, text_of
from pinbench.pinning.kits import Kits
from pinbench.pinning.resolve import bundled_kits
from pinbench.pinning.tools import sandbox_platform, toolchain_request
from pinbench.spec.arm import McpServer, named_hooks
from pinbench.spec.fields import NAME_PATTERN
from pinbench.spec.kit import KitRequest
from pinbench.spec.text import as_object, as_objects

_PACKAGES = {"jq": "jq", "rg": "ripgrep", "make": "make", "uv": "uv", "shellcheck": "shellcheck"}
"""conda-forge's names for programs that hooks often run and the toolchain lacks."""
_OUTSIDE = re.compile(r"(?<![\w/.])(?:~|\$HOME|\$\{HOME\}|/Users|/home|/opt/homebrew)/[^\s\"']*")
_ELSEWHERE = re.compile(
    r"(?:^|[;&|(]\s*)(curl|wget|gh|uvx|docker|osascript|afplay|notify-send|terminal-notifier"
    r"|powershell|pwsh|npx (?:-y|--yes)|pnpm dlx)\s"
)
_SCRIPT = re.compile(
    r"(?:\$\{?CLAUDE_PROJECT_DIR\}?\"?/|(?<![\w/.])(?:\./)?(?=\.claude/))([\w./-]+)"
)


def settings_of(tree: Tree, agent: RepoConventions) -> dict[str, Any]:
    """Read the file that holds the project's hooks. `setting_items` refuses an invalid one."""
    path = file_at(tree, agent.hooks)
    try:
        return agent.read_hooks(text_of(tree[path])) if path else {}
    except (ValueError, RecursionError):
        return {}


def invalid(path: str, error: Exception, agent: RepoConventions) -> RefusedError:
    """Return the error for an invalid settings file, without which the arm would be incomplete."""
    return RefusedError(
        f"{path} is not valid ({error}), so {agent.title} cannot use it.\n"
        "Fix it, commit it, and run this again. Nothing was written."
    )


def setting_items(
    tree: Tree, agent: RepoConventions, files: Tree, notes: list[str]
) -> Iterator[Item]:
    """Yield a part for each hook, and one part for all the other settings."""
    if (path := file_at(tree, agent.hooks)) not in files or path is None:
        return
    try:
        settings = agent.read_hooks(text_of(tree[path]))
    except ValueError as error:
        raise invalid(path, error, agent) from None
    for key, entry in _hooks(settings).items():
        runs = f"Runs: {'; '.join(_commands(entry))[:120] or 'a prompt'}"
        item = Item(f"hook {key.removesuffix('/1')}", "hook", path, "left-out", (), key)
        if settings.get("disableAllHooks") is True:
            yield replace(item, note="disableAllHooks turns it off.")
        elif agent.hook_events is not None and key.partition("/")[0] not in agent.hook_events:
            yield replace(item, note=f"{agent.title} does not fire it when a program drives it.")
        else:
            yield _usable_unless(_why_unusable(tree, entry), item, runs)
    kept, dropped = workable(settings, agent)
    notes += _left_out(path, dropped)
    if keys := sorted(kept.keys() - {"hooks", "$schema"}):
        note = f"Sets {', '.join(keys)}."
        yield Item("settings", "settings", path, "always", ("left-out",), note=note)


def workable(
    settings: dict[str, Any], agent: RepoConventions
) -> tuple[dict[str, Any], dict[str, str]]:
    """Split settings into those to keep, and the reason for each that would break or bias a run."""
    kept, dropped = json.loads(json.dumps(settings)), {}
    for key, why in agent.unwanted_settings(settings).items():
        outer, _, inner = key.partition(".")
        holder = kept.get(outer) if inner else kept
        if isinstance(holder, dict) and holder.pop(inner or outer, None):
            dropped[key] = why
    return kept, dropped


def programs_for_hooks(tree: Tree, settings: dict[str, Any]) -> dict[str, str]:
    """Return the conda-forge packages that the hooks and their scripts need."""
    commands = [command for entry in _hooks(settings).values() for command in _commands(entry)]
    scripts = [text_of(tree[path]) for command in commands for path in scripts_in(tree, command)]
    words = set(
        re.findall(
            r"(?:^|[;&|(`]|\b(?:exec|xargs|if) )\s*(\w+) ", "\n".join(commands + scripts), re.M
        )
    )
    return {package: "*" for program, package in _PACKAGES.items() if program in words}


def hook_names(settings: dict[str, Any]) -> dict[str, list[str]]:
    """Return what a log may call each hook, by its key: its commands and its status messages."""
    return {
        key: _commands(entry) + strings([each.get("statusMessage") for each in _handlers(entry)])
        for key, entry in _hooks(settings).items()
    }


def _usable_unless(doubt: str | None, item: Item, note: str) -> Item:
    """Put a part in the arm, or leave it out with `doubt` as its note. The user may undo either."""
    if doubt:
        return replace(item, loaded="left-out", others=("always",), note=doubt)
    return replace(item, loaded="always", others=("left-out",), note=note)


def _left_out(path: str, dropped: Mapping[str, str]) -> list[str]:
    return [f"{path}: {key} is left out of the harness arm: {why}." for key, why in dropped.items()]


def _hooks(settings: dict[str, Any]) -> dict[str, Any]:
    hooks = named_hooks(json.dumps(settings)).items()
    return {key: entries[0] for key, entries in hooks if re.fullmatch(r"[A-Za-z]+/\d+", key)}


def _handlers(entry: Any) -> list[dict[str, Any]]:
    return as_objects(as_object(entry).get("hooks"))


def _commands(entry: Any) -> list[str]:
    return [
        " ".join(str(each["command"]).split()) for each in _handlers(entry) if "command" in each
    ]


def _why_unusable(tree: Tree, entry: Any) -> str | None:
    if any(handler.get("type") == "http" for handler in _handlers(entry)):
        return "It calls a web address, and the sandbox has no network."
    for command in _commands(entry):
        if outside := _OUTSIDE.search(command):
            return f"It needs {outside[0]}, which is outside the repository."
        if program := _ELSEWHERE.search(command):
            return f"It runs {program[1]}, which needs the network or a desktop."
        for script in _SCRIPT.findall(command):
            is_script = script.endswith((".sh", ".py", ".js", ".mjs", ".cjs", ".ts"))
            if is_script and not file_at(tree, posixpath.normpath(script)):
                return f"It runs {script}, which is not in the commit."
    return None


_SECRET = re.compile(r"key|token|secret|password|credential|auth|_pat$|dsn", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_ROOTS = dict.fromkeys(("CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder"), "/workspace")
_BROWSER = re.compile(r"chrome|playwright|puppeteer|browser")
_SERVICE = re.compile(
    r"context7|fetch|github|gitlab|search|sentry|supabase|linear|slack|notion|figma|firecrawl"
    r"|postgres|mcp-remote|shadcn"
)
_IN_THE_TOOLCHAIN = ("node", "python", "python3", "sh", "bash")
_NPM = re.compile(r"(@?[^@]+)(?:@(.+))?")
_PYPI = re.compile(r"([^@=]+)(?:(?:@|==)(.+))?")


class Package(NamedTuple):
    """A package that a launcher such as npx would download."""

    registry: Literal["npm", "pypi"]
    name: str
    version: str


@dataclass(frozen=True)
class Server:
    """A project's MCP server: its part in the inventory, how to start it, and its package.

    With a package, `start.run` has an empty first item unless the program was named.
    """

    item: Item
    start: McpServer | None = None
    package: Package | None = None


def read_servers(
    tree: Tree, agent: RepoConventions, files: Tree, notes: list[str]
) -> dict[str, Server]:
    """Read the project's MCP servers, by name. One that cannot run in a sandbox is left out."""
    if (path := file_at(tree, agent.servers)) not in files or path is None:
        return {}
    try:
        listed, dropped = agent.read_servers(text_of(tree[path]))
    except (ValueError, RecursionError) as error:
        raise invalid(path, error, agent) from None
    notes += _left_out(path, dropped)
    servers, off = {}, strings(settings_of(tree, agent).get("disabledMcpjsonServers"))
    for name, given in as_object(listed).items():
        item = Item(f"mcp {name}", "mcp", path, "left-out", (), name)
        fields = as_object(given)
        if problem := _unpinnable(name, fields):
            servers[name] = Server(replace(item, note=problem))
        else:
            servers[name] = _server(item, fields, tree, files, off)
    return servers


def resolve(package: Package) -> tuple[str, str]:
    """Ask the package registry for a package's exact version, and its program on PATH."""
    kits = Kits(places.cache(), sandbox_platform())
    kits = kits.with_toolchain(kits.resolve(toolchain_request({}), known=bundled_kits()))
    try:
        request = KitRequest.model_validate({package.registry: {package.name: package.version}})
    except ValidationError:
        raise RefusedError(
            f"{package.version} is not a version that a package registry can resolve."
        ) from None
    lock = kits.resolve(request)
    short = package.name.rpartition("/")[2].partition("[")[0]
    programs = sorted(lock.npm[package.name].bin) if package.registry == "npm" else [short]
    if not programs:
        raise PinbenchError(f"{package.name} has no program.")
    program = short if short in programs else programs[0]
    return lock.versions(kits.platform)[package.name], program


def _words(fields: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    def filled(value: object) -> str:
        def known(match: re.Match[str]) -> str:
            return _ROOTS.get(match[1], match[0] if match[2] is None else match[2])

        return _VARIABLE.sub(known, str(value))

    args = fields.get("args")
    words = [
        filled(word) for word in [fields["command"], *(args if isinstance(args, list) else ())]
    ]
    env = {name: filled(value) for name, value in as_object(fields.get("env")).items()}
    return words[2:] if words[:2] == ["cmd", "/c"] and words[2:] else words, env


def _unpinnable(name: str, fields: dict[str, Any]) -> str | None:
    if "url" in fields:
        return "It is remote, and the sandbox has no network."
    if not fields.get("command"):
        return "It has no command."
    words, env = _words(fields)
    keys = [*filter(_SECRET.search, env), *map(str, fields.get("env_vars") or ())]
    keys += [word.partition("=")[0] for word in words if word[:2] == "--" and _SECRET.search(word)]
    keys += [match[1] for value in (*words, *env.values()) for match in _VARIABLE.finditer(value)]
    if keys:
        return f"It needs a key or a value of your own ({keys[0]}), and no run gets those."
    if any("://" in value for value in (*words, *env.values())):
        return "It needs the network."
    if not re.fullmatch(NAME_PATTERN, name) or not all(map(str.isidentifier, env)):
        return "Its name, or a variable's, has characters that an arm cannot hold."
    return None


def _server(item: Item, fields: dict[str, Any], tree: Tree, files: Tree, off: list[str]) -> Server:
    words, env = _words(fields)
    package, run = _launched(words)
    scripts = scripts_in(tree, " ".join(words).replace("/workspace/", ""))
    if package is None and not (scripts and (words[0] in _IN_THE_TOOLCHAIN or "/" in words[0])):
        note = (
            f"It runs {words[0]}, which is no package of npm or PyPI and no script of the commit."
        )
        return Server(replace(item, note=note))
    doubt = None
    if item.key in off or fields.get("enabled") is False:
        doubt = "The project's settings turn it off."
    elif package and _BROWSER.search(package.name):
        doubt = f"{package.name} needs a browser, and the sandbox has none."
    elif package and _SERVICE.search(package.name):
        doubt = f"{package.name} needs the network."
    elif not package and scripts[0] not in files:
        doubt = f"It runs the project's own {scripts[0]}, which older seeds may lack."
    item = _usable_unless(doubt, item, f"Runs {package.name if package else scripts[0]}.")
    item = replace(item, version=package.version if package else None)
    return Server(item, McpServer(run=run, env=env), package)


def _launched(words: list[str]) -> tuple[Package | None, list[str]]:
    """Return the package that a command such as npx downloads, if any, and the command it runs."""
    launcher = 2 if words[1:2] == ["dlx"] or words[:2] == ["pipx", "run"] else 1
    if launcher == 1 and words[0] not in ("npx", "bunx", "uvx"):
        return None, words
    rest, named = words[launcher:], None
    while rest and rest[0].startswith("-"):
        option, _, value = rest.pop(0).partition("=")
        if option in ("--from", "--package", "--spec") or (option == "-p" and words[0] == "npx"):
            named = value or (rest.pop(0) if rest else None)
        elif option not in ("-y", "--yes", "-q", "--quiet"):
            return None, words
    is_npm = words[0] not in ("uvx", "pipx")
    match = (_NPM if is_npm else _PYPI).fullmatch(named or (rest[0] if rest else ""))
    if not match or not rest:
        return None, words
    package = Package("npm" if is_npm else "pypi", match[1], match[2] or "latest")
    return package, rest if named else ["", *rest[1:]]
