"""The files in which Codex records its threads. They have figures that the stream lacks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.agents.accounts import MOST_MODELS, read_inclusive_tokens
from pinbench.agents.home import events_of, find
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text
from pinbench.store.usage import ModelUsage, Tokens, by_model

_FILES = ".codex/sessions/*/*/*/rollout-*.jsonl"
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_SKILL = re.compile(r"^- (\S{1,256}): .*\(file: ", re.MULTILINE)


@dataclass
class Thread:
    """What a file says of a thread, over all of its starts."""

    total: Tokens = field(default_factory=Tokens)
    models: dict[str, ModelUsage] = field(default_factory=dict)
    """From the records of single calls, which older versions do not write."""
    model: str | None = None
    """That of its latest turn."""
    replies: int = 0
    """In its latest turn."""
    working: bool = False
    skills: list[str] | None = None
    longest_input: int = 0
    error: str = ""
    """The code of the error that ended its latest turn."""

    def read(self, event: Event, identity: str) -> None:
        payload = as_object(event.get("payload"))
        match event.get("type"), payload.get("type"):
            case "turn_context", _:
                self.model = as_name(payload.get("model")) or None
            # A forked thread starts with a copy of its parent's history.
            case "token_usage_record", _ if payload.get("thread_id") == identity:
                if len(self.models) < MOST_MODELS:
                    used = ModelUsage(tokens=read_usage(payload.get("usage")))
                    self.models = by_model([self.models, {as_name(payload.get("model")): used}])
            case "event_msg", "token_count":
                info = as_object(payload.get("info"))
                last = read_usage(info.get("last_token_usage"))
                self.longest_input = max(self.longest_input, last.total - last.output)
                total = read_usage(info.get("total_token_usage"))
                if total.total > self.total.total:
                    self.total, self.replies = total, self.replies + 1
            case "event_msg", "task_started":
                self.working, self.replies, self.error = True, 0, ""
            case "event_msg", "task_complete":
                self.working = False
                self.error = as_name(as_object(payload.get("error")).get("codex_error_info"))
            case "response_item", "message" if payload.get("role") == "developer":
                for block in as_objects(payload.get("content")):
                    if (text := as_text(block.get("text"))).startswith("<skills_instructions>"):
                        self.skills = _SKILL.findall(text) or None


def read_usage(usage: object) -> Tokens:
    return read_inclusive_tokens(usage, _COUNTS)


def read_threads(home: Path) -> dict[str, Thread]:
    """Every thread by its id: the agent's own, and one for each subagent."""
    threads: dict[str, Thread] = {}
    for path in find(home, _FILES):
        identity = path.stem[-36:]
        for event in events_of(path):
            threads.setdefault(identity, Thread()).read(event, identity)
    return threads
