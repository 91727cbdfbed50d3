"""What a reviewer sees of a run, with everything hidden that would reveal its arm.

Cost, time and tokens are left out. One mask serves every run of a scenario, since what is hidden
in one arm alone would mark that arm. For the same reason, text is dropped without a trace wherever
it can be. A prompt's attachments are the same in every arm, so they are not masked.
"""

import posixpath
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import PurePosixPath

from pinbench.pinning.inputs import pin_inputs
from pinbench.report.site.changes import Changes, FileChange, diffed
from pinbench.rules.activity import Act, acts_of, only_looks, traces_of
from pinbench.rules.shell import SHELLS, in_project, inline_script, names
from pinbench.running.setup import CONTROL_FILE
from pinbench.scoring.checks.files import IgnoredFiles
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.rubric import TEST_COMMANDS, RubricSpec
from pinbench.store.observations import RunRecord
from pinbench.store.records import digest
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import FileEntry, Snapshots
from pinbench.store.trace import TraceEvent

BLOT = "\u2588\u2588\u2588"

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", CONTROL_FILE)
_TOKEN = re.compile(r"[\w.@+/-]*[\w/]")
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)")
_TALK = re.compile(r"(?i)\b(harness|skills?|mcp|project(['\u2019]s)? (guide|rules|manual))\b")
_SIZES = re.compile(r"^total [\d.]+\w?$|^ ?\d+ files? changed|^\d+ director(y|ies), \d+ file")
_LINKS = re.compile(r"^(d[rwxst-]{9}\S*) +\d+ ")
_COMMIT = re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b")
_CUT = re.compile(r"\[\d+ characters cut\]")
_LEAD = re.compile(r"^[\s\d>*+#\u2192:-]*")
_PRINTED = re.compile(r"""\b(?:echo|printf?|console\.log)[ (]+(["'])(.+?)(?:\\n)?\1""")
_SHORTEST_QUOTE = 12
_LARGEST_QUOTED = 256 * 1024


class Mask:
    """Hides the names, files and quotes that would reveal the arm of any run of one scenario."""

    def __init__(self, campaign: Campaign, snapshots: Snapshots, runs: Sequence[StoredRun]) -> None:
        arms = campaign.arms.values()
        self._owned = [matcher(arm.spec.owns) for arm in arms]
        self._paths = {*_INSTRUCTION_FILES, *filter(None, [campaign.spec.agent.manual_name])}
        self._quotes: set[str] = set()
        starts = {(run.record.seed_tree, run.snapshots[0].tree) for run in runs if run.snapshots}
        for seed, start in starts:
            for path, (before, after) in snapshots.differences(seed, start).items():
                # A file that a set-up only edited is the project's, and the agent may work on it.
                self._paths |= set() if before and after else {path}
                self._quotes |= _lines_of(snapshots, before) ^ _lines_of(snapshots, after)
        seeded = {path for seed in {seed for seed, _ in starts} for path in snapshots.files(seed)}
        written = {path for run in runs for step in run.snapshots[1:] for path in step.changed}
        project = {path for path in seeded | written if not self.hides(path)}
        self._folders = _folders(self._paths) - _folders(project)
        self._file_names = {*map(posixpath.basename, self._paths)}
        self._file_names -= {*map(posixpath.basename, project)}
        scenario = campaign.scenarios[runs[0].record.scenario]
        rubric = scenario.spec.rubric or RubricSpec()
        self.checks = [*TEST_COMMANDS, *rubric.reproduce, *rubric.verify]
        """The test commands. All are shown as "[the tests]", so a harness's own looks the same."""
        self._names = _pattern(
            [*(name for arm in arms for name in _names_of(arm)), *_models_of(campaign)],
            unless_in="\n".join([*scenario.prompts, *(seeded & project)]),
        )

    def hides(self, path: str) -> bool:
        """Whether a file belongs to some arm's harness, and so is hidden from the reviewer."""
        return path in self._paths or any(owns(path) for owns in self._owned)

    def gives_away(self, text: str) -> bool:
        """Whether one line, path or word names an arm or its files, or quotes them."""
        tokens = _TOKEN.findall(text)
        # A listing ends its lines with a name. Elsewhere a name may be a plain word.
        last = tokens[-1] if tokens and text.rstrip().endswith(tokens[-1]) else ""
        return (
            bool(self._names.search(text))
            or _quote(text) in self._quotes
            or last in self._file_names
            or any(map(self._is_path, [*tokens, f"{last}/"]))
        )

    def blotted(self, text: str) -> str:
        """Black out revealing names in code or a path, where dropping them would garble it."""
        text = _TOKEN.sub(lambda found: BLOT if self._is_path(found[0]) else found[0], text)
        return self._names.sub(BLOT, text)

    def output(self, text: str) -> str:
        """Drop the revealing lines of a command's output, and its file counts and commit ids."""
        lines = (line for line in text.split("\n") if not _SIZES.match(line))
        kept = "\n".join(_LINKS.sub(r"\1 ", line) for line in lines if not self.gives_away(line))
        return _CUT.sub("[cut]", _COMMIT.sub("0000000", kept)).strip("\n")

    def prose(self, text: str) -> str:
        """Drop the sentences of a message that would reveal the arm."""
        kept = []
        for line in text.split("\n"):
            sentences = [] if _quote(line) in self._quotes else _SENTENCE.split(line)
            left = [s for s in sentences if not (self.gives_away(s) or _TALK.search(s))]
            if left:
                kept.append("".join(left))
        return self.output("\n".join(kept)).strip()

    def _is_path(self, token: str) -> bool:
        path = in_project(token).lstrip("/")
        parts = path.split("/")
        if path.startswith("."):
            parts.append("")
        # A diff's header puts a/ or b/ first, and a shell may stand in any folder.
        ends = ("/".join(parts[start:]) for start in range(min(len(parts), 8)))
        name = posixpath.basename(path)
        return ("." in name and name in self._file_names) or any(
            self.hides(end.rstrip("/")) or self.hides(end) or self._in_own_folder(end)
            for end in ends
            if end.strip("./")
        )

    def _in_own_folder(self, path: str) -> bool:
        return any(path[: found.start()] in self._folders for found in re.finditer("/", path))


def _names_of(arm: Arm) -> Iterator[str]:
    spec = arm.spec
    yield from (arm.name, *spec.skills, *spec.mcp)
    # Only an agent that has the variable would name it.
    yield from spec.env
    if spec.git_identity:
        yield from (spec.git_identity.name, spec.git_identity.email)
    if kit := spec.harness:
        repository = [kit.git.url.rstrip("/").removesuffix(".git")] if kit.git else []
        for package in (*kit.npm, *kit.pypi, *kit.conda, *repository):
            name = package.rpartition("/")[2]
            yield from (package, name, name.removesuffix("-cli"))


def _models_of(campaign: Campaign) -> list[str]:
    spec = campaign.spec
    models = [*spec.models, *(each.model for each in spec.slices)]
    return [*models, *map(spec.id_of, models), *spec.labels.values()] if models[1:] else []


def _pattern(names: Iterable[str], unless_in: str) -> re.Pattern[str]:
    """Build a regex for the names to hide. A name that the task itself uses stays visible."""
    words = (
        rf"(?<![a-z0-9]){'[-_ ]?'.join(map(re.escape, re.split('[-_ ]', name)))}(?![a-z0-9])"
        for name in sorted(set(names), key=lambda name: (-len(name), name))
        if name.strip("-_ ")
    )
    telling = [word for word in words if not re.search(word, unless_in, re.IGNORECASE)]
    return re.compile("|".join(telling) or "(?!)", re.IGNORECASE)


def _folders(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents} - {"."}


def _quote(line: str) -> str:
    return " ".join(_LEAD.sub("", line).split())


def _lines_of(snapshots: Snapshots, entry: FileEntry | None) -> set[str]:
    if entry is None or (blob := snapshots.objects.open(entry.blob, "blob")).size > _LARGEST_QUOTED:
        return set()
    text = b"".join(blob.chunks).decode(errors="replace")
    lines = {each for each in map(_quote, text.split("\n")) if len(each) >= _SHORTEST_QUOTE}
    return lines | {_quote(found[2]) for found in _PRINTED.finditer(text)} - {""}


_LONGEST_TEXT = 200_000
# A browser runs no script of an SVG in an <img>, and loads nothing for it.
_PICTURES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}
_PICTURES |= {"svg": "svg+xml"}


@dataclass(frozen=True)
class Attached:
    """A file attached to a prompt, with its path in the scenario."""

    path: str
    content: bytes

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def picture(self) -> str | None:
        """The image as a data: URL, since a page loads no other file. None if it is no image."""
        kind = _PICTURES.get(PurePosixPath(self.path).suffix[1:].lower())
        return kind and f"data:image/{kind};base64,{b64encode(self.content).decode()}"

    @property
    def text(self) -> str | None:
        if len(self.content) > _LONGEST_TEXT or b"\0" in self.content:
            return None
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            return None


def attachments_of(campaign: Campaign, run: RunRecord) -> list[list[Attached]] | None:
    """Return each step's attachments, or None if they may have changed since the run."""
    scenario = campaign.scenarios[run.scenario]
    if not scenario.attachments:
        return [[] for _ in range(run.steps)]
    seen = pin_inputs(campaign, {}).scenarios[run.scenario].seen
    if run.pins.get("seed and prompts") != digest(seen):
        return None
    return [
        [Attached(path, scenario.attachments[path]) for path in step.attachments]
        for step in scenario.spec.steps
    ]


CHECKS = "[the tests]"

_LABELS = {"shell": "Ran", "read": "Read", "edit": "Wrote", "web": "Fetched", "subagent": "Asked"}
_AROUND_CHECKS = re.compile(
    r"^> \S+@\S+ \S+.*\n> .*\n*|^> [\w:-]+\n> .*\n*|^(?:[ MADR]{2}(?<!  )|\?\?) \S+(?:\n|$)",
    re.MULTILINE,
)
"""A package manager's banner, and git's short status. They reveal which command ran the tests."""


@dataclass(frozen=True)
class TraceLine:
    """One line of a trace as a reviewer sees it. Tool names are omitted: a harness may add some."""

    label: str
    text: str
    output: str = ""
    failed: bool = False


@dataclass(frozen=True)
class StepEvidence:
    """What a reviewer sees of one step: its prompt, and its masked diff, commits and trace."""

    prompt: str
    changes: Changes
    commits: Sequence[str]
    trace: Sequence[TraceLine]


def evidence_of(snapshots: Snapshots, run: StoredRun, mask: Mask) -> list[StepEvidence]:
    found, ignores = [], IgnoredFiles(snapshots, run.record.seed_tree)
    for (old, new), trace in zip(pairwise(run.snapshots), traces_of(run), strict=True):
        changed = snapshots.differences(old.tree, new.tree).items()
        shown = {path: sides for path, sides in changed if not (mask.hides(path) or ignores(path))}
        changes = diffed(snapshots, shown)
        found.append(
            StepEvidence(
                prompt=next((event.text for event in trace if event.kind == "prompt"), ""),
                changes=replace(changes, files=[_file(each, mask) for each in changes.files]),
                commits=[*filter(None, map(mask.prose, new.commit_messages))],
                trace=entries_of(trace, mask),
            )
        )
    return found


def entries_of(trace: Sequence[TraceEvent], mask: Mask) -> list[TraceLine]:
    acts = acts_of(0, trace, also=("message", "final", "approval"))
    entries = (entry for act in acts for entry in _entry(act, mask) if entry.text)
    # A closing message repeats the last one, while a command that is repeated matters.
    return [
        each
        for entry, same in groupby(entries)
        for each in ([entry] if entry.label == "Said" else same)
    ]


def _entry(act: Act, mask: Mask) -> Iterator[TraceLine]:
    event = act.event
    if event.kind in ("message", "final"):
        yield TraceLine("Said", mask.prose(event.text))
    elif event.kind == "approval" and event.details.get("answers") == "question":
        yield TraceLine("Was told", event.text)
    elif event.action == "shell":
        yield _shell(act, mask)
    elif event.action in _LABELS:
        subjects = (event.text, event.details.get("path"))
        if not any(isinstance(each, str) and mask.gives_away(each) for each in subjects):
            output = "" if event.action == "edit" and not act.failed else mask.output(act.output)
            yield TraceLine(_LABELS[event.action], mask.output(event.text), output, act.failed)


def _shell(act: Act, mask: Mask) -> TraceLine:
    # A shell that is handed a script adds nothing to the commands in it.
    commands = [each for each in act.commands if not inline_script(each.words, each.given)]
    checks = [each for each in commands if names(mask.checks, each.layers)]
    kept = [
        each
        for each in commands
        if each in checks
        or not any(map(mask.gives_away, [*each.layers[0], *each.reads, *each.writes]))
    ]
    if len(kept) == len(commands):
        text, output, failed = _typed(act), mask.output(act.output), act.failed
    else:
        # What the rest printed cannot be told from what the harness did.
        kept = [each for each in kept if not only_looks([each])]
        text, output = "; ".join(each.source for each in kept), ""
        failed = any(each.succeeded is False for each in kept)
    if checks:
        output = _AROUND_CHECKS.sub("", output).strip("\n")
    for source in sorted({each.source for each in checks}, key=len, reverse=True):
        text = text.replace(source, CHECKS)
    return TraceLine("Ran", mask.output(text), output, failed)


def _typed(act: Act) -> str:
    """Return a shell command without the `bash -c` wrapper that some agents put around it."""
    first = act.commands[0] if act.commands else None
    is_wrapped = first and first.program in SHELLS and first.source == act.event.text
    return (first and is_wrapped and inline_script(first.words, "")) or act.event.text


def _file(change: FileChange, mask: Mask) -> FileChange:
    lines = [
        (kind, "@@" if kind == "hunk" else mask.blotted(line))
        for kind, line in change.lines
        # A set-up's own lines may stand around the agent's, and shift their numbers.
        if kind or not mask.gives_away(line)
    ]
    return replace(change, path=mask.blotted(change.path), lines=lines)
