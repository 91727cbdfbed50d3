"""A harness's own files for a study's page: each part's lines, beside what the runs found."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pinbench.agents.registry import agent_for
from pinbench.analysis.ablation import Ablation, PartResult
from pinbench.analysis.record import grouped
from pinbench.analysis.trim import Trim
from pinbench.spec.ablation import without
from pinbench.spec.arm import HarnessPart
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.outline import outline_of
from pinbench.spec.read_arms import file_of, paths_of, source_of

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass
class Passage:
    """Lines of a file that follow each other and belong to the same parts."""

    parts: list[PartResult]
    lines: list[tuple[int | None, str]] = field(default_factory=list)
    """Each line with its number. What is no text, such as a server, has a line with none."""
    is_continued: bool = False
    """Whether its parts began in an earlier passage, which has their findings."""


class Annotated(NamedTuple):
    """A file of the harness, as its passages."""

    name: str
    passages: list[Passage]


def annotated_files(campaign: Campaign, ablation: Ablation) -> Iterator[Annotated]:
    """Yield each instruction file that holds a part, and then all the other parts as one."""
    arm, results = campaign.arms[ablation.arm], {part.name: part for part in ablation.parts}
    sections = grouped((p for p in arm.spec.parts if p.section), lambda part: file_of(arm, part))
    for path, parts in sections.items():
        passages: list[Passage] = []
        seen = set[str]()
        for number, line, names in _owners(source_of(arm, parts[0]) or "", parts):
            before = [part.name for part in passages[-1].parts] if passages else None
            if before is None or (line.strip() and names != before):
                found = [results[name] for name in names]
                passages.append(Passage(found, is_continued=seen.issuperset(names)))
                seen.update(names)
            passages[-1].lines.append((number, line))
        for each in passages:
            while each.lines[1:] and not each.lines[-1][1].strip():
                each.lines.pop()
        yield Annotated(path or _manual_name(campaign), passages)
        results = {name: part for name, part in results.items() if name not in seen}
    others = [
        Passage([results[part.name]], [(None, line) for line in _described(arm, part)])
        for part in arm.spec.parts
        if part.name in results
    ]
    if others:
        yield Annotated("Other parts" if sections else "Parts", others)


def _owners(text: str, parts: Sequence[HarnessPart]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line with its number and its parts, leaving out a part that encloses another."""
    outline, found = outline_of(text), list(_LINE.finditer(text))
    spans = {part.name: outline.spans_of(part) for part in parts}
    sizes = {name: sum(end - start for start, end in own) for name, own in spans.items()}
    for number, line in enumerate(found, 1):
        first, last = line.end() - len(line[0].lstrip()), line.start() + len(line[0].rstrip())
        touching = [n for n, own in spans.items() if any(a < last and first < b for a, b in own)]
        whole = [n for n in touching if any(a <= first and last <= b for a, b in spans[n])]
        pieces = [name for name in touching if name not in whole]
        names = pieces or sorted(whole, key=sizes.__getitem__)[:1]
        yield number, line[0].rstrip().removeprefix("\ufeff").expandtabs(4), names


def _described(arm: Arm, part: HarnessPart) -> list[str]:
    if part.mcp:
        return [f"The MCP server {part.mcp}"]
    if part.hook:
        return [f"The hook {part.hook}, in {file_of(arm, part)}"]
    return [f"The section {part.section}"] if part.section else paths_of(arm, part)


def instruction_file(campaign: Campaign, arm: Arm) -> tuple[str, str] | None:
    """Return the name and text of an arm's instruction file, which may be among its `files`."""
    if arm.manual is not None:
        return arm.spec.manual or "", arm.manual
    part = HarnessPart(name="manual", file=_manual_name(campaign))
    text = arm.rewritten.get(file_of(arm, part) or "", source_of(arm, part))
    return None if text is None else (_manual_name(campaign), text)


def _manual_name(campaign: Campaign) -> str:
    agent = campaign.spec.agent
    return agent.manual_name or agent_for(agent).manual_name


def patch_lines(campaign: Campaign, trim: Trim) -> Iterator[tuple[str, str]]:
    """Yield the kind and text of each line of the diff from the whole harness to the candidate.

    It is made from the arm's files, since the user's repository is no part of the evidence.
    """
    whole = campaign.arms[trim.arm]
    shorter = without(whole, whole.name, trim.without)
    texts = {_manual_name(campaign): (whole.manual, shorter.manual)}
    for part in (part for part in whole.spec.parts if part.name in trim.without):
        if (path := file_of(whole, part)) in shorter.rewritten and path:
            texts[path] = source_of(whole, part), shorter.rewritten[path]
        yield from (("removed", f"-{path} (the whole file)") for path in paths_of(whole, part))
        if part.mcp:
            yield "removed", f"-The MCP server {part.mcp}"
    for name, sides in texts.items():
        old, new = ([line.rstrip() for line in _LINE.findall(text or "")] for text in sides)
        for line in list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]:
            kind = {"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "")
            yield kind, f"{name} {line}" if kind == "hunk" else line.expandtabs(4)
