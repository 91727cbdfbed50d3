"""The parts of the harness arm: the inventory's, cut to a size worth testing, with their needs."""

import json
import math
import posixpath
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pinbench.harness.arms import WITH, Overlay, part_of, patterns_of
from pinbench.harness.detect import scripts_in
from pinbench.harness.items import GROUPS, Item, free_name
from pinbench.harness.survey import Survey
from pinbench.harness.trees import Layered, file_at, import_path, imports_in, text_of, within
from pinbench.instructions.propose import propose
from pinbench.instructions.split import split_rules
from pinbench.spec.agent_text import span_tokens, tokens_in
from pinbench.spec.arm import OPENING, HarnessPart, named_hooks, split_sections
from pinbench.spec.checks import RuleText
from pinbench.spec.fields import matcher
from pinbench.spec.outline import Block, Outline, Span, outline_of
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import fold
from pinbench.store.outputs import Outputs

Parts = dict[str, list[HarnessPart]]
"""The arm's parts, by the name of the inventory's entry that they make up."""

_MOST_HEADINGS = 40
"""In a file with more, a small section keeps its subsections."""
_MOST_ENTRIES = 1500
"""The most parts and items together. More might not fit in an arm.yaml that can be read back."""


def has_ablation_runs(workspace: Path) -> bool:
    """Whether a campaign has stored runs of the harness arm without some of its parts."""
    campaigns = (folder.name for folder in workspace.glob("outputs/*") if folder.is_dir())
    executions = (e for name in campaigns for e in Outputs.of(workspace, name).executions())
    arms = (run.record.arm for each in executions for run in each.runs.values())
    return any(arm.startswith((f"{WITH}-without-", f"{WITH}-half-")) for arm in arms)


class ArmParts:
    """Makes the parts of one harness arm. `checked` are rules that have a check already."""

    def __init__(self, found: Survey, overlay: Overlay, checked: Sequence[RuleText]) -> None:
        self._found, self._overlay, self._checked = found, overlay, checked
        self._project = Layered(overlay.files, found.tree, overlay.taken)
        self._items = [item for item in overlay.items if item.in_arm]
        self._taken: set[str] = set()
        texts = [item for item in self._items if _is_instructions(item)]
        self._largest = _largest_part(sum(item.tokens for item in texts))
        self._marks = {path: self._checked_in(path) for path in {item.file for item in texts}}
        self._cut = {item.file for item in texts if item.kind == "section" or self._is_many(item)}
        # Leaving out a whole file would also cut off the parts of any file that it imports.
        while more := [
            path
            for path in self._marks.keys() - self._cut
            if self._cut & self._imports(path, self._text(path))
        ]:
            self._cut.update(more)

    def parts(self, kept: Mapping[str, list[HarnessPart] | None]) -> Parts:
        """Return the parts. An entry in `kept` stays as given there, or whole for None."""
        whole = {i.name: [part] if (part := part_of(i)) else [] for i in self._items}
        fresh = self._fresh(whole, {})
        held = {n: whole[n] if own is None else own for n, own in kept.items() if n in whole}
        held = {name: own for name, own in held.items() if self._still_fits(name, own, fresh)}
        parts = self._fresh(whole, held) if held else fresh
        if sum(1 + len(part.items) for own in parts.values() for part in own) > _MOST_ENTRIES:
            parts = whole
        parts = self._with_scripts(parts, held.keys())
        known = {part.name for own in parts.values() for part in own}
        for item in self._items:
            for index, part in enumerate(parts[item.name]):
                needs = part.needs if item.name in held else self._needs(item, part, parts)
                needs = sorted(known.intersection(needs) - {part.name})
                parts[item.name][index] = part.model_copy(update={"needs": needs})
        return parts

    def grouped(self, parts: Parts) -> list[HarnessPart]:
        """List the parts for arm.yaml. A group that the user chose holds all of an entry's."""
        chosen = {i.name: i.group for i in self._items if i.group != GROUPS.get(i.kind)}
        return [
            part.model_copy(update={"group": chosen[name]}) if name in chosen else part
            for name, own in parts.items()
            for part in own
        ]

    def tokens(self, part: HarnessPart) -> int:
        outline = self._outline(part.file or "")
        settings = self._overlay.loading.settings
        return span_tokens(outline.text, outline.spans_of(part), self._found.agent, settings)

    def _fresh(self, whole: Parts, held: Parts) -> Parts:
        named = (
            n for own in (*whole.values(), *held.values()) for p in own for n in (p.name, p.group)
        )
        names = (item.name for item in self._overlay.items)
        self._taken = {*GROUPS.values(), *names, *filter(None, named)}
        parts = dict(whole)
        for item in self._items:
            if item.name in held:
                parts[item.name] = held[item.name]
            elif whole[item.name] and item.file in self._cut and _is_instructions(item):
                parts[item.name] = self._cut_up(item)
        return parts

    def _still_fits(self, name: str, old: Sequence[HarnessPart], fresh: Parts) -> bool:
        """Whether an entry's earlier parts can be found, and hold all that its new ones would."""
        others = {item.name for item in self._overlay.items} - {name}
        if any(part.name in others for part in old):
            return False
        item = next(item for item in self._items if item.name == name)
        if not any(part.section for part in old):
            place = {"paths", "mcp", "hook", "file", "loaded"}
            if (now := part_of(item)) is None:
                files = self._overlay.files
                return all(any(map(matcher(part.paths), files)) for part in old)
            return [part.model_dump(include=place) for part in old] == [
                now.model_dump(include=place)
            ]
        if not _is_instructions(item) or any(part.file != item.file for part in old):
            return False
        outline = self._outline(item.file)
        try:
            covered = [span for part in old for span in outline.spans_of(part)]
        except (KeyError, MistakeError):
            return False
        blocks = (b for part in fresh[name] if part.section for b in outline.blocks_of(part))
        return all(_holds(covered, inner.start) for block in blocks for inner in block.walk())

    def _cut_up(self, item: Item) -> list[HarnessPart]:
        outline = self._outline(item.file)
        if item.kind == "section":
            named = {item.key or "": item.name}
        else:
            titles = (section.title for section in split_sections(outline.text))
            named = {t: item.name if t == OPENING else free_name(t, self._taken) for t in titles}
        parts = [part for title, name in named.items() for part in self._section(item, title, name)]
        if item.kind == "section" and len(parts) == 1 and parts[0].name == item.name:
            is_all = not parts[0].items and outline.stands_alone(item.key or "")
            changes = {"subsections": True} if is_all else {}
            parts = [parts[0].model_copy(update={"group": None, **changes})]
        return list(filter(self.tokens, parts))

    def _section(self, item: Item, title: str, name: str) -> Iterator[HarnessPart]:
        """Yield the parts of a section and of its subsections. `name` is theirs as a group."""
        path, outline = item.file, self._outline(item.file)
        blocks = outline.contents(title)
        own, inner = [b for b in blocks if not b.title], [b for b in blocks if b.title]
        part = HarnessPart(name=name, section=title, file=path, group=name)
        is_crowded = len(outline.sections) > _MOST_HEADINGS and outline.stands_alone(title)
        if inner and is_crowded and list(self._runs(path, blocks)) == [blocks]:
            yield part
            return
        runs = list(self._runs(path, own))
        if runs == [own]:
            own_name = free_name(f"{name} intro", self._taken) if inner else name
            yield part.model_copy(update={"name": own_name, "subsections": False})
            runs = []
        for run in runs:
            openings = [outline.opening_of(title, block) for block in run]
            label = "" if title == OPENING else _shortened(name, 20)
            words = _shortened(f"{label} {openings[0]}", 44) + (" etc" if run[1:] else "")
            yield part.model_copy(update={"name": free_name(words, self._taken), "items": openings})
        for heading in (block.title for block in inner if block.title):
            yield from self._section(item, heading, free_name(_shortened(heading, 42), self._taken))

    def _runs(self, path: str, blocks: Sequence[Block]) -> Iterator[list[Block]]:
        """Yield the blocks of each part: a checked rule or an import alone, and others joined."""
        outline = self._outline(path)

        def imports(block: Block) -> set[str]:
            return self._imports(path, outline.text_of(block.spans))

        def stays(block: Block) -> bool:
            is_named = block.title or re.search(r"[^\W_]", outline.text_of(block.spans))
            return not is_named or bool(self._cut & imports(block))

        def is_alone(block: Block) -> bool:
            is_checked = any(_holds(block.spans, mark) for mark in self._marks[path])
            return is_checked or stays(block) or bool(imports(block))

        run: list[Block] = []
        for block in blocks:
            is_special = any(map(is_alone, block.walk()))
            is_apart = (
                is_special or tokens_in(outline.text[block.start : block.end]) > self._largest
            )
            if run and (
                is_apart or tokens_in(outline.text[run[0].start : block.end]) > self._largest
            ):
                yield run
                run = []
            if not is_apart:
                run.append(block)
            elif block.children and not is_alone(block):
                yield from self._runs(path, block.children)
            elif not any(map(stays, block.walk())):
                yield [block]
        if run:
            yield run

    def _is_many(self, item: Item) -> bool:
        """Whether an imported file or a file of rules would give more than one part."""
        outline = self._outline(item.file)
        titles = [section.title for section in split_sections(outline.text)]
        blocks = [inner for t in titles for b in outline.contents(t) for inner in b.walk()]
        is_worth_it = self._marks[item.file] or item.tokens > self._largest
        return bool(is_worth_it) and sum(not block.children for block in blocks) > 1

    def _checked_in(self, path: str) -> list[int]:
        """Return the offsets of a file's rules that have a check, or will be proposed one."""
        quoted = [fold(rule.text) for rule in self._checked]
        paths = frozenset(self._project)
        return [
            each.start
            for each in split_rules(self._text(path), path)
            for text in [fold(each.rule.text)]
            if any(quote in text for quote in quoted) or propose(each, paths)
        ]

    def _with_scripts(self, parts: Parts, held: Container[str]) -> Parts:
        """Add a part for each script of a hook or a server, unless a file in no part names it."""
        files, parts = self._overlay.files, {name: list(own) for name, own in parts.items()}
        loose = [item for item in self._items if item.kind == "other" and not part_of(item)]
        owners = {path: item for item in loose for path in files if within(path, item.paths)}
        runners = [item for item in self._items if item.kind in ("hook", "mcp")]
        commands = (self._said_by(item, parts[item.name][0]) for item in runners)
        scripts = {path for command in commands for path in scripts_in(files, command)}
        for path in sorted(scripts & owners.keys()):
            name = posixpath.basename(path)
            is_shared = any(name in self._text(other) for other in owners.keys() - {path})
            if not is_shared and owners[path].name not in held:
                name = free_name(f"script {posixpath.splitext(name)[0]}", self._taken)
                part = HarnessPart(name=name, paths=patterns_of([path]), loaded="on-demand")
                parts[owners[path].name].append(part)
        return parts

    def _needs(self, item: Item, part: HarnessPart, parts: Parts) -> Iterator[str]:
        """Yield the names of the parts that a part imports, runs or calls by name."""
        text = self._said_by(item, part)
        imported = self._imports(item.file, text) if _is_instructions(item) else ()
        scripts = scripts_in(self._overlay.files, text)
        for other in self._items:
            is_called = item.kind == "command" and other.kind in ("skill", "subagent")
            runs_its_files = item.kind in ("hook", "mcp") or other.kind == "other"
            for each in (each for each in parts[other.name] if each.paths):
                if (
                    other.file in imported
                    or (is_called and self._is_named(other, text))
                    or (runs_its_files and scripts and any(map(matcher(each.paths), scripts)))
                ):
                    yield each.name

    def _is_named(self, offered: Item, text: str) -> bool:
        """Whether a text calls a skill or a subagent. Its name alone may be an ordinary word."""
        offers = (o for o in self._overlay.loading.offers if within(o.file, [offered.file]))
        agent, names = self._found.agent, set[str]()
        for offer in (offer for offer in offers if offer.file in self._project):
            said = text_of(self._project[offer.file])
            names |= {offer.name, agent.offered_name(offer.kind, offer.file, said)}
        name = rf"(?:{'|'.join(map(re.escape, sorted(names))) or '(?!)'})(?![\w-])"
        kind, mark = r"(?:skill|sub-?agent|agent)", r"""[`*"']*"""
        before = rf"(?<![\w/.])(?:[/@$`]|@agent-|{kind}(?:s/|_type)?[ :=(]*{mark})"
        return bool(re.search(rf"(?i){before}{name}|(?<![\w-]){name}{mark} {kind}\b", text))

    def _said_by(self, item: Item, part: HarnessPart) -> str:
        """Return a part's text, or the command that starts it."""
        if part.mcp:
            start = self._found.servers[part.mcp].start
            return " ".join(start.run) if start else ""
        if part.hook:
            return json.dumps(named_hooks(self._text(item.file))[part.hook])
        if part.section:
            outline = self._outline(item.file)
            blocks = (inner for block in outline.blocks_of(part) for inner in block.walk())
            return outline.text_of(span for block in blocks for span in block.spans)
        return "\n".join(map(self._text, filter(matcher(part.paths), self._overlay.files)))

    def _imports(self, path: str, text: str) -> set[str]:
        """Return the arm's other files that a text in the file `path` makes the agent load."""
        places = filter(None, (import_path(path, name) for name in imports_in(text)))
        real = {file_at(self._project, place) for place in places}
        return (self._marks.keys() & real) - {path}

    def _text(self, path: str) -> str:
        return text_of(self._overlay.files[path])

    def _outline(self, path: str) -> Outline:
        return outline_of(self._text(path))


def _is_instructions(item: Item) -> bool:
    is_text = item.kind in ("section", "import", "rule") and item.file.lower().endswith(".md")
    return item.loaded == "always" and (is_text or item.kind == "section")


def _largest_part(total: int) -> int:
    """Return how many tokens a joined part may have, given those of all the instructions.

    It is a power of two, so that an edit to the manual seldom moves the other parts' borders.
    """
    return 1 << round(math.log2(max(1, min(total / 8, max(300, total / 20)))))


def _shortened(text: str, most: int) -> str:
    words = " ".join(re.findall(r"[^\W_]+", text))
    return words if len(words) <= most else words[: most + 1].rsplit(" ", 1)[0]


def _holds(spans: Iterable[Span], offset: int) -> bool:
    return any(start <= offset < end for start, end in spans)
