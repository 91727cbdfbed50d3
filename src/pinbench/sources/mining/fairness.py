"""Signs that a task would measure something other than the harness."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pinbench.errors import RefusedError, count, some
from pinbench.sources.draft import File
from pinbench.sources.harness.stale import stale_references
from pinbench.sources.mining.change import Change, text_in
from pinbench.sources.mining.fix import Fix, words_in
from pinbench.sources.yaml_text import with_keys
from pinbench.spec.flags import TaskFlag, prompt_hash
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import read_text
from pinbench.spec.walk import printable
from pinbench.store.files import write_atomically
from pinbench.store.usage import Part

_FEWEST_WORDS = 4
_FEWEST_BESIDE_AN_ISSUE = 15


class Flag(Part):
    """A reason to read a task before paying for it."""

    kind: Literal["prompt", "harness", "stale"]
    text: str


def prompt_flags(prompt: str, written: str, fix: Fix, *, has_issue: bool = False) -> Iterator[Flag]:
    """`written` is the part that mining adds, which shows signatures on purpose."""
    ours = set(written.split("\n"))
    request = "\n".join(line for line in prompt.split("\n") if line not in ours)
    if quoted := fix.quoted_in(request):
        yield Flag(kind="prompt", text=f"the prompt quotes {count(len(quoted), 'line')} of the fix")
    elif named := fix.internals & words_in(" ".join(re.findall(r"`([^`]+)`", request))):
        text = f"the prompt may spell out the fix: it names {_quoted(named)}, which no test uses"
        yield Flag(kind="prompt", text=text)
    elif len(request.split()) < _FEWEST_WORDS:
        yield Flag(kind="prompt", text="the prompt is too short to say what is wanted")
    elif has_issue and len(request.split()) < _FEWEST_BESIDE_AN_ISSUE:
        text = "the prompt leaves the details to an issue that the agent cannot read: see --texts"
        yield Flag(kind="prompt", text=text)


def harness_flags(
    harness: Mapping[str, File], today: Mapping[str, File], change: Change, fix: Fix
) -> Iterator[Flag]:
    """Today's harness goes to every seed, though it was written with hindsight."""
    for path in harness:
        text = text_in(harness, path)
        if quoted := fix.quoted_in(text):
            yield Flag(
                kind="harness", text=f"{path} quotes {count(len(quoted), 'line')} of the fix"
            )
        elif named := fix.new_names & words_in(text):
            yield Flag(kind="harness", text=f"{path} names {_quoted(named)}, which the fix adds")
    lacking = {each.text for each in stale_references(harness, change.before)}
    if lacking := lacking and lacking - {each.text for each in stale_references(harness, today)}:
        yield Flag(kind="stale", text=f"the harness names {_quoted(lacking)}, which the seed lacks")


def keep_flags(scenario: Path, flags: Sequence[Flag], prompt: str) -> None:
    """Write them into scenario.yaml, for the report. The rest of it stays, as it may have edits."""
    path = scenario / "scenario.yaml"
    try:
        old = read_text(path)
    except MistakeError as mistake:
        raise RefusedError(printable(f"{path} {mistake}")) from None
    about = {"prompt": prompt_hash(prompt)}
    kept = [
        TaskFlag(kind=f.kind, text=printable(f.text), prompt_hash=about.get(f.kind)) for f in flags
    ]
    new = with_keys(old, {"flags": [flag.model_dump(exclude_none=True) for flag in kept]})
    if (new := new.removesuffix("flags: []\n")) != old:
        write_atomically(path, new.encode(), durable=False)


def _quoted(names: set[str]) -> str:
    return some([f"`{name}`" for name in sorted(names)], 3)
