"""Parsing the agent, models and prices that `pinbench run` is given.

A cell is one model of one provider, from --cell or from bench.config.json.
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from pinbench.agents.protocol import AGENT
from pinbench.agents.registry import agent_kinds, default_version
from pinbench.drafts.draft import File, files_of
from pinbench.errors import RefusedError, listing
from pinbench.spec.campaign import SCRIPTED, AgentSpec, Api, Model, Price, ProviderSpec
from pinbench.spec.fields import NAME_PATTERN, provider_url_fault
from pinbench.spec.folder import read_folder
from pinbench.spec.problems import shown, suggest
from pinbench.suites.local_manifest import Lenient, Positive, Text

DEFAULT = "mini-swe-agent"
"""The default agent: the one tested agent that speaks every provider's API."""

_INTERPRETER = re.compile(r"(ba)?sh|node|python[\d.]*")
_IN_THE_SANDBOX = ("/usr/", "/bin/", "/sbin/", "/workspace/", f"{AGENT}/")

_COMPATIBLE = {
    "deepseek": "https://api.deepseek.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "google": "https://generativelanguage.googleapis.com/v1beta/openai",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
}
"""The address at which each of these providers serves OpenAI's API."""
_RATES = ("input", "output", "cache_read", "cache_write")
_LONGEST_LABEL = 128


def agent_of(
    name: str | None, command: str | None, folder: Path | None, find: Callable[[Path], Path]
) -> tuple[AgentSpec, dict[str, File]]:
    """Return the agent that the flags name, and the files to copy into its folder.

    `name` is KIND or KIND@VERSION. `find` locates a path that the command mentions.
    """
    kind, _, version = (name or (DEFAULT if command is None else "command")).partition("@")
    if kind not in (kinds := agent_kinds()):
        raise RefusedError(f"There is no agent {shown(kind)}. {suggest(kind, kinds)}")
    if (kind == "command") != (command is not None) or (folder and command is None):
        raise RefusedError(
            "--agent-command and --agent-files are only for the `command` agent, "
            "and that agent needs --agent-command."
        )
    spec = AgentSpec(kind=kind, version=version or default_version(kind))
    if command is None:
        return spec, {}
    if folder and not folder.is_dir():
        raise RefusedError(f"--agent-files: {folder} is not a folder.")
    files = files_of(read_folder(folder)) if folder else {}
    return spec.model_copy(update={"run": _argv(command, folder, find, files)}), files


def _argv(
    command: str, folder: Path | None, find: Callable[[Path], Path], files: dict[str, File]
) -> list[str]:
    """Split --agent-command into words, and add the user's files that it names to `files`.

    The sandbox sees none of the user's files unless they are copied in.
    """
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
        if files.setdefault(str(inner), file) != file:
            raise RefusedError(f"--agent-command: two files are called {inner}. Rename one.")
        words[place] = f"{AGENT}/{inner}"
    return words


class ModelChoice(Lenient):
    """One cell: a model, its provider, and an optional label for reports."""

    provider: Text
    model: Text
    label: Text | None = None

    @property
    def name(self) -> str:
        return (self.label or f"{self.provider}/{self.model}").strip()


class BenchConfig(Lenient):
    """The content of bench.config.json: models and limits. Its numbers are rounded down."""

    cells: list[ModelChoice] = Field(default_factory=list)
    max_iterations: Positive = 40
    concurrency: float = Field(default=4, ge=1, le=1024)
    timeout_ms: Positive = 600_000
    repeats: float = Field(default=1, ge=1, le=10_000)


def parse_cells(given: Sequence[str]) -> list[ModelChoice]:
    """Parse the --cell values: `[label=]provider/model`, or several with commas between."""
    cells = []
    for text in (part.strip() for each in given for part in each.split(",") if part.strip()):
        label, has_label, name = (part.strip() for part in text.rpartition("="))
        if name == SCRIPTED:
            label, name = label or SCRIPTED, f"{SCRIPTED}/{SCRIPTED}"
        provider, _, model = (part.strip() for part in name.partition("/"))
        if not (provider and model) or (has_label and not label) or not text.isprintable():
            raise RefusedError(
                f"--cell {shown(text)} is not [label=]provider/model. "
                "Write one like anthropic/claude-sonnet-4-6."
            )
        cells.append(ModelChoice(provider=provider, model=model, label=label or None))
    if given and not cells:
        raise RefusedError("--cell is empty. Write one like anthropic/claude-sonnet-4-6.")
    return cells


def campaign_keys(
    cells: Sequence[ModelChoice], environ: Mapping[str, str], *, api: Api | None
) -> dict[str, Any]:
    """Return a campaign's `models`, `labels` and `providers` for these cells.

    `api` is the agent's own. An agent that needs none may have any provider.
    """
    labels: dict[str, str] = {}
    providers: dict[str, ProviderSpec] = {}
    problems = []
    for cell in cells:
        provider = alias = cell.provider.strip().lower()
        model, copy = cell.model.strip(), 1
        # The same model under a second label is a second set of runs, which shows the noise.
        while f"{alias}/{model}".casefold() in map(str.casefold, labels):
            alias = f"{provider}-{(copy := copy + 1)}"
        try:
            if cell.name.casefold() in map(str.casefold, labels.values()):
                raise RefusedError("it is given twice. Give each cell a label of its own.")
            if len(cell.name) > _LONGEST_LABEL or not cell.name.isprintable():
                raise RefusedError(f"a label is one line of at most {_LONGEST_LABEL} characters.")
            if not re.fullmatch(NAME_PATTERN, alias) or not _is_model(f"{alias}/{model}"):
                raise RefusedError("write the provider, and the id that its API takes.")
            if api == "gemini" and provider in ("gemini", "google"):
                providers[alias] = ProviderSpec(api=api)
            else:
                needs_api = api is not None and model != SCRIPTED
                providers[alias] = provider_named(provider, environ, needs_api)
            labels[f"{alias}/{model}"] = cell.name
        except RefusedError as error:
            problems.append(f"{shown(cell.name)}: {error}")
    if problems:
        raise RefusedError(listing("These cells cannot be run:", problems, "Nothing was run."))
    own = {model: label for model, label in labels.items() if label != model}
    return {"models": list(labels), "labels": own, "providers": providers}


def parse_prices(
    given: Sequence[str], models: Sequence[str], labels: Mapping[str, str]
) -> dict[str, Price]:
    """Parse the --price values: `CELL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]][,KEY=VALUE...]`.

    A name that is no cell's is a model or tier that a provider answers with.
    """
    prices: dict[str, Price] = {}
    for text in given:
        name, _, rates = (part.strip() for part in text.partition("="))
        try:
            items = [item.rpartition("=") for item in rates.split(",")]
            numbers = [float(value) for key, _, value in items if not key]
            fields = dict(zip(_RATES[: len(numbers)], numbers, strict=True))
            fields |= {key.strip(): float(value) for key, _, value in items if key}
            price = Price.model_validate(fields, strict=False)
        except ValueError:
            raise RefusedError(
                f"--price {shown(text)} is not CELL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]. "
                "Write USD per million tokens, like my-model=3,15,0.3. Other keys of a price "
                "follow by name, like ,max_output_tokens=8000."
            ) from None
        own = [m for m in models if name in (m, labels.get(m), m.partition("/")[2])]
        ids = [model.partition("/")[2] or model for model in models]
        is_variant = any(each in name for each in ids)
        if not own and not is_variant and get_close_matches(name, [*models, *ids], cutoff=0.75):
            raise RefusedError(f"--price: no cell is called {shown(name)}. {suggest(name, models)}")
        prices |= dict.fromkeys(own or [name], price)
    return prices


def provider_named(name: str, environ: Mapping[str, str], needs_api: bool) -> ProviderSpec:
    """Return a known provider, or one whose address is in the variable NAME_BASE_URL."""
    if name == "anthropic" or name == "openai":
        return ProviderSpec(api=name)
    prefix = "GEMINI" if name == "google" else re.sub(r"\W", "_", name).upper()
    url = environ.get(f"{prefix}_BASE_URL", "").strip() or _COMPATIBLE.get(name)
    if url is None and not needs_api:
        return ProviderSpec()
    if url is None:
        known = suggest(name, ["anthropic", "openai", *_COMPATIBLE])
        raise RefusedError(
            f"the provider {name} is not known. {known} "
            f"For any other that speaks OpenAI's API, set {prefix}_BASE_URL and {prefix}_API_KEY."
        )
    if problem := provider_url_fault(url):
        raise RefusedError(f"{prefix}_BASE_URL {problem}")
    if prefix[0].isdigit():
        raise RefusedError("a provider's name starts with a letter.")
    return ProviderSpec(api="openai", url=url, key_variable=f"{prefix}_API_KEY")


def _is_model(name: str) -> bool:
    try:
        TypeAdapter(Model).validate_python(name)
    except ValidationError:
        return False
    return True
