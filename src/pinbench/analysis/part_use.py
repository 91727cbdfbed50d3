"""Whether a run exercised a part of its harness, read from its traces."""

import json
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import ValidationError

from pinbench.agents.registry import conventions_of
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.ablation import skills_in
from pinbench.spec.agent_text import Conventions, texts_of
from pinbench.spec.arm import HarnessPart, named_hooks
from pinbench.spec.loaded import Arm
from pinbench.spec.read_arms import file_of, paths_of, real_path, source_of
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent

_CHORES = {
    r"releas\w*|publish\w*|version(?:ing| bumps?)": r"publish|git tag|gh release|npm version|twine",
    r"pull requests?|prs?": r"gh pr\b|git push",
    r"triag\w*|github issues?": r"gh issue\b",
    r"deploy\w*": r"deploy|kubectl|terraform",
    r"commits|commit messages?|committing": r"git commit\b",
}
"""Patterns for a heading that names a chore, each with the commands that such work would run."""
_SHELL_BLOCK = re.compile(r"^ *```(?:sh|bash|shell|console)\r?\n(.*?)^ *```", re.M | re.S)
_PLACE_OR_COMMAND = re.compile(r"[\w.-]+/[\w./-]*|[\w-]*\.\w{2,4}$|[a-z][\w-]* [a-z-][\w:-]*")


@dataclass(frozen=True)
class Trace:
    """The tool calls that one run made."""

    calls: Sequence[TraceEvent]

    @cached_property
    def inputs(self) -> str:
        """The text of every command, path and edit in the calls."""
        return "\n".join(f"{call.text}\n{json.dumps(call.details)}" for call in self.calls)

    def of(self, *actions: str) -> list[TraceEvent]:
        return [call for call in self.calls if call.action in actions]


class Sign(NamedTuple):
    """A test of whether a run used a part, and what the report says if no run did."""

    shown_by: Callable[[Trace], bool]
    absence: str


def trace_of(run: StoredRun) -> Trace | None:
    """Read a run's tool calls. Return None if a step's trace is unreadable, or there is no call."""
    calls = []
    for attempt in (each for each in run.attempts if each.counts and each.start.step):
        try:
            with (attempt.folder / "trace.jsonl").open("rb") as file:
                lines = (line for line in file if b'"tool-call"' in line)
                calls += [TraceEvent.model_validate_json(line) for line in lines]
        except (OSError, ValidationError):
            return None
    calls = [call for call in calls if call.kind == "tool-call"]
    return Trace(calls) if calls else None


def sign_of(arm: Arm, part: HarnessPart, agent: str) -> Sign | None:
    """Return the test of whether a run used this part, or None if no trace could show that."""
    if part.mcp:
        return _server(part.mcp)
    if part.hook:
        return _hook(arm, part, conventions_of(agent))
    runners = [p for p in arm.spec.parts if (p.hook or p.mcp) and part.name in p.needs]
    if runners:
        # No trace shows a script that a hook or a server runs.
        return sign_of(arm, runners[0], agent)
    if part.loaded == "always":
        return _subject(part.section or "", "\n".join(texts_of(arm, part).values()))
    paths = paths_of(arm, part) or list(filter(None, [file_of(arm, part)]))
    # The agent loads these by itself when it meets a matching file, and no call shows that.
    if not paths or any("/rules/" in f"/{path}" and path.startswith(".") for path in paths):
        return None
    return _files(arm, paths, conventions_of(agent))


def _server(name: str) -> Sign:
    def called(trace: Trace) -> bool:
        start = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}__"
        return any((c.tool or "").startswith(start) or c.text == name for c in trace.of("mcp"))

    return Sign(called, "no run called this server")


def _hook(arm: Arm, part: HarnessPart, agent: Conventions) -> Sign | None:
    """Infer a hook's firing from its event and matcher, since agents report few of their hooks."""
    event = (part.hook or "").partition("/")[0]
    entries = named_hooks(source_of(arm, part) or "")[part.hook or ""]
    patterns = list(map(_matcher, entries))
    if event in agent.session_events and not any(patterns):
        return Sign(lambda trace: True, "")
    if event in agent.subagent_events:
        return Sign(lambda trace: bool(trace.of("subagent")), "no run started a subagent")
    if event not in agent.tool_events:
        return None
    try:
        wanted = [re.compile(pattern) for pattern in patterns]
    except re.error:
        return None

    def fired(trace: Trace) -> bool:
        return any(each.search(call.tool or "") for call in trace.calls for each in wanted)

    return Sign(fired, "no run called a tool that this hook matches")


def _matcher(entry: Any) -> str:
    pattern = entry.get("matcher") if isinstance(entry, dict) else None
    if not isinstance(pattern, str) or pattern in ("", "*"):
        return ""
    # Plain names must match whole, and anything else is a regular expression.
    return f"^(?:{pattern})$" if re.fullmatch(r"[\w|]+", pattern) else pattern


def _files(arm: Arm, paths: Sequence[str], agent: Conventions) -> Sign:
    names = {*paths, *_aliases(arm, paths)}
    skills = skills_in(names)
    agents = {posixpath.basename(p).removesuffix(".md") for p in names if "/agents/" in f"/{p}"}
    # A folder's instruction file comes with the first file that is touched there.
    places = map(posixpath.split, list(names))
    names |= {
        f"{folder}/" for folder, name in places if folder and name in agent.folder_instructions
    }

    def loaded(trace: Trace) -> bool:
        asked = {call.text.lstrip("/").partition(" ")[0] for call in trace.of("skill")}
        started = {str(call.details.get("subagent_type")) for call in trace.of("subagent")}
        touched = "\n".join(call.text for call in trace.of("read", "shell", "edit"))
        touched = touched.replace(f"{WORKSPACE}/", "")
        return bool(skills & asked or agents & started) or any(name in touched for name in names)

    return Sign(loaded, "no run loaded this skill" if skills else "no run read it")


def _aliases(arm: Arm, paths: Sequence[str]) -> list[str]:
    """Return the other paths by which the arm's symbolic links reach these files."""
    if not arm.overlay:
        return []
    links = [path for path, entry in arm.overlay.entries.items() if entry.kind == "link"]
    return [
        link + path[len(target) :]
        for link in links
        for target in [real_path(arm.overlay, link)]
        for path in paths
        if f"{path}/".startswith(f"{target}/")
    ]


def _subject(title: str, text: str) -> Sign | None:
    """Return the test for an always-loaded text: whether a run touched what the text is about."""
    # A heading that joins a chore to other matters, like "Testing and PRs", is not about it alone.
    topics = [each for each in re.split(r",|&|/|\band\b", title.lower()) if each.strip()]
    chores = [
        next((shown for words, shown in _CHORES.items() if re.search(rf"\b({words})\b", t)), None)
        for t in topics
    ]
    if chores and all(chores):
        commands = re.compile("|".join(filter(None, chores)))
        return Sign(
            lambda trace: any(commands.search(call.text) for call in trace.of("shell")),
            "no run did the kind of work that its heading names",
        )
    lines = (line for block in _SHELL_BLOCK.findall(text) for line in block.splitlines())
    spans = [*re.findall(r"`([^`\n]+)`", text), *lines]
    found = (_PLACE_OR_COMMAND.match(span.strip().removeprefix("$ ")) for span in spans)
    named = list(dict.fromkeys(each[0].removeprefix("./") for each in found if each))
    if not (named := list(filter(None, named))):
        return None
    words = [*named, *filter(re.compile(r"[\w.=()-]{4,}").fullmatch, spans)]
    return Sign(
        lambda trace: any(word in trace.inputs for word in words),
        f"no run touched what it names, such as {named[0]}",
    )
