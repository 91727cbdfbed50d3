"""A project's hooks and settings, and what they need to work in a sandbox."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pinbench.errors import RefusedError
from pinbench.sources.harness.agents import Habits
from pinbench.sources.harness.detect import scripts_in
from pinbench.sources.harness.item import Item, Loaded
from pinbench.sources.harness.trees import Tree, file_at, text_of
from pinbench.spec.documents import json_object
from pinbench.spec.parts import named_hooks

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
_SAME_IN_EVERY_ARM = "the campaign decides that, alike for every arm"
_DROPPED = {
    **dict.fromkeys(
        ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper"),
        _SAME_IN_EVERY_ARM,
    ),
    **dict.fromkeys(
        (
            "forceLoginMethod",
            "forceLoginOrgUUID",
            "model",
            "modelOverrides",
            "effortLevel",
            "sandbox",
        ),
        _SAME_IN_EVERY_ARM,
    ),
    **dict.fromkeys(("enabledPlugins", "extraKnownMarketplaces"), "plugins need the network"),
    **dict.fromkeys(
        ("permissions.ask", "permissions.disableBypassPermissionsMode"),
        "nobody is there to give permission",
    ),
}
_CODEX_DROPPED = ("model", "model_reasoning_effort", "service_tier")
_ACCESS = re.compile(
    r"ANTHROPIC_|OTEL_|CLAUDE_CODE_(?:USE_|OAUTH|ENABLE_TELEMETRY|EFFORT_LEVEL|EXTRA_BODY)"
    r"|(?i:\w+_proxy$)"
)


def settings_of(tree: Tree, habits: Habits) -> dict[str, Any]:
    """Raises ValueError if the file is there and is no JSON object."""
    path = file_at(tree, habits.hooks)
    text = text_of(tree[path]) if path else ""
    return json_object(text) if text.strip() else {}


def invalid(path: str, error: Exception, habits: Habits) -> RefusedError:
    """The refusal of a file of settings, without which the arm would not be the harness."""
    return RefusedError(
        f"{path} is not valid ({error}), so {habits.title} cannot use it.\n"
        "Mend it, commit it, and run this again. Nothing was written."
    )


def setting_items(tree: Tree, habits: Habits, files: Tree, notes: list[str]) -> Iterator[Item]:
    """Each hook, and the other settings as one part."""
    if (path := file_at(tree, habits.hooks)) not in files or path is None:
        return
    try:
        settings = settings_of(tree, habits)
    except ValueError as error:
        raise invalid(path, error, habits) from None
    for key, (entry,) in _hooks(settings):
        commands = _commands(entry)
        fault = _fault(tree, entry, commands)
        loaded: tuple[Loaded, Loaded] = ("left-out", "always") if fault else ("always", "left-out")
        note = fault or f"Runs: {'; '.join(commands)[:120] or 'a prompt'}"
        name = f"hook {key.removesuffix('/1')}"
        if settings.get("disableAllHooks") is True:
            yield Item(
                name, "hook", path, "left-out", (), key, note="disableAllHooks turns it off."
            )
        else:
            yield Item(name, "hook", path, loaded[0], loaded[1:], key, note=note)
    kept, dropped = workable(settings)
    notes += [f"{path}: the arm goes without {key}: {why}." for key, why in dropped.items()]
    if keys := sorted(kept.keys() - {"hooks", "$schema"}):
        note = f"Sets {', '.join(keys)}."
        yield Item("settings", "settings", path, "always", ("left-out",), note=note)


def workable(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings less those that would break or bend a run, and the reason for each of those."""
    kept, dropped = json.loads(json.dumps(settings)), {}
    variables = kept["env"] if isinstance(kept.get("env"), dict) else {}
    access = {f"env.{name}": _SAME_IN_EVERY_ARM for name in variables if _ACCESS.match(name)}
    for key, why in (_DROPPED | access).items():
        outer, _, inner = key.partition(".")
        holder = kept.get(outer) if inner else kept
        if isinstance(holder, dict) and holder.pop(inner or outer, None):
            dropped[key] = why
    return kept, dropped


def codex_dropped(config: Mapping[str, Any]) -> dict[str, str]:
    """The keys of Codex's config.toml that the arm goes without, and the reason for each."""
    return {key: _SAME_IN_EVERY_ARM for key in _CODEX_DROPPED if key in config}


def programs_for_hooks(tree: Tree, settings: dict[str, Any]) -> dict[str, str]:
    """The conda-forge packages that the hooks and their scripts need."""
    commands = [command for _, (entry,) in _hooks(settings) for command in _commands(entry)]
    scripts = [text_of(tree[path]) for command in commands for path in scripts_in(tree, command)]
    words = set(
        re.findall(
            r"(?:^|[;&|(`]|\b(?:exec|xargs|if) )\s*(\w+) ", "\n".join(commands + scripts), re.M
        )
    )
    return {package: "*" for program, package in _PACKAGES.items() if program in words}


def _hooks(settings: dict[str, Any]) -> list[tuple[str, list[Any]]]:
    hooks = named_hooks(json.dumps(settings)).items()
    return [(key, entries) for key, entries in hooks if re.fullmatch(r"[A-Za-z]+/\d+", key)]


def _handlers(entry: Any) -> list[dict[str, Any]]:
    handlers = entry.get("hooks") if isinstance(entry, dict) else None
    return (
        [each for each in handlers if isinstance(each, dict)] if isinstance(handlers, list) else []
    )


def _commands(entry: Any) -> list[str]:
    return [
        " ".join(str(each["command"]).split()) for each in _handlers(entry) if "command" in each
    ]


def _fault(tree: Tree, entry: Any, commands: list[str]) -> str | None:
    if any(handler.get("type") == "http" for handler in _handlers(entry)):
        return "It calls a web address, and the sandbox has no network."
    for command in commands:
        if outside := _OUTSIDE.search(command):
            return f"It needs {outside[0]}, which is outside the repository."
        if program := _ELSEWHERE.search(command):
            return f"It runs {program[1]}, which needs the network or a desktop."
        for script in _SCRIPT.findall(command):
            is_script = script.endswith((".sh", ".py", ".js", ".mjs", ".cjs", ".ts"))
            if is_script and not file_at(tree, posixpath.normpath(script)):
                return f"It runs {script}, which is not in the commit."
    return None
