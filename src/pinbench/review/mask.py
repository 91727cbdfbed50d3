"""The names, files and quotes that would reveal a run's arm, and how each kind of text hides them.

One mask serves every run of a scenario, since what is hidden in one arm alone would mark that arm.
For the same reason, text that is only about a harness is dropped without a trace. Text that a
reviewer must judge stays, with the revealing name blacked out.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath

from pinbench.rules.activity import results_in
from pinbench.rules.shell import in_project
from pinbench.running.setup import CONTROL_FILE
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.rubric import TEST_COMMANDS, RubricSpec
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import FileEntry, Snapshots

BLOT = "\u2588\u2588\u2588"
CHECKS = "[the tests]"

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md", CONTROL_FILE)
_MOUNTS = re.compile(r"/opt/(arm|harness|rules)(/|$)")
_TOKEN = re.compile(r"[\w.@+/-]*[\w/]")
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)")
_CLAUSE = re.compile(r"([,;:] | [\u2013\u2014-] | (?:and|but|so|then|because|as|per) | \(|\))")
_TALK = (r"harness", r"skills?", r"mcp", r"project(['\u2019]s)? (guide|rules|manual)")
_FAILURE = re.compile(
    r"(?i)^\W*(\w*(error|exception)|fatal|fail(ed)?|not ok|remote|E )\b"
    r"|\[(remote )?rejected\]|\[new (branch|tag)\]|\(forced update\)|permission denied"
)
_SIZES = re.compile(r"^total [\d.]+\w?$|^ ?\d+ files? changed|^\d+ director(y|ies), \d+ file")
_LINKS = re.compile(r"^(d[rwxst-]{9}\S*) +\d+ ")
_COMMIT = re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b")
_CUT = re.compile(r"\[\d+ characters cut\]")
_REMINDER = re.compile(r"<system-reminder>.*?(</system-reminder>|\Z)", re.DOTALL)
_LEAD = re.compile(r"^[\s\d>*+#\u2192:-]*")
_PRINTED = re.compile(r"""\b(?:echo|printf?|console\.log)[ (]+(["'])(.+?)(?:\\n)?\1""")
_SHORTEST_QUOTE = 12
_FEWEST_WORDS = 3
_LARGEST_QUOTED = 256 * 1024


class Mask:
    """Hides the names, files and quotes that would reveal the arm of any run of one scenario."""

    def __init__(self, campaign: Campaign, snapshots: Snapshots, runs: Sequence[StoredRun]) -> None:
        arms = campaign.arms.values()
        self._owned = [matcher(arm.spec.owns) for arm in arms]
        self._is_path = cache(self._names_a_path)
        agents = [campaign.spec.agent, *campaign.spec.agents.values()]
        self._paths = {*_INSTRUCTION_FILES, *filter(None, (each.manual_name for each in agents))}
        self._quotes: set[str] = set()
        self._lines: set[str] = set()
        self._inserted: dict[str, set[str]] = {}
        starts = {(run.record.seed_tree, run.snapshots[0].tree) for run in runs if run.snapshots}
        for seed, start in starts:
            for path, sides in snapshots.differences(seed, start).items():
                self._note_set_up(path, *(_text_of(snapshots, side) for side in sides))
        seeded = {p: e for seed in {s for s, _ in starts} for p, e in snapshots.files(seed).items()}
        written = {path for run in runs for step in run.snapshots[1:] for path in step.changed}
        project = {path for path in {*seeded, *written} if not self.hides(path)}
        self._project = project | _folders(project)
        self._folders = _folders(self._paths) - self._project
        self._file_names = {*map(posixpath.basename, self._paths)}
        self._file_names -= {*map(posixpath.basename, project)}
        for run in runs:
            self._note_own_work(snapshots, run)
        # A line that the project has too, such as a command in its README, reveals nothing.
        for path in project.intersection(seeded).difference(self._inserted) if self._lines else ():
            lines = _lines_of(_text_of(snapshots, seeded[path]))
            self._quotes -= lines
            self._lines -= lines

        scenario = campaign.scenarios[runs[0].record.scenario]
        rubric = scenario.spec.rubric or RubricSpec()
        self.checks = [*TEST_COMMANDS, *rubric.reproduce, *rubric.verify]
        """The test commands. All are shown as "[the tests]", so a harness's own looks the same."""
        self.forbidden = rubric.forbidden
        spelt = sorted((each for each in self.checks if re.search("[ /]", each)), key=len)
        either = "|".join(map(re.escape, reversed(spelt)))
        self._check_names = re.compile(rf"`?(?<![\w/.-])(?:\./)?(?:{either})(?![\w/-]|:\w)`?")
        task = "\n".join([*scenario.prompts, *project.intersection(seeded)])
        own = [name for arm in arms if arm.spec.role != "baseline" for name in _names_of(arm)]
        every = [*(name for arm in arms for name in _names_of(arm)), *_models_of(campaign)]
        self._names = _any_of(map(_spellings, every), task)
        self._harness_names = _any_of(map(_spellings, own), task)
        self._mentions = _alone(self._harness_names)
        self._talk = _alone(_any_of((rf"\b{words}\b" for words in _TALK), task))

    def _note_set_up(self, path: str, before: str | None, after: str | None) -> None:
        if before is not None and after is not None:
            # A file that a set-up only edited is the project's, and the agent may work on it.
            new = {*map(str.strip, after.split("\n"))} - {*map(str.strip, before.split("\n"))}
            self._inserted.setdefault(path, set()).update(new)
        else:
            self._paths.add(path)
        lines = _lines_of(before) ^ _lines_of(after)
        printed = {_quote(found[2]) for line in lines for found in _PRINTED.finditer(line)} - {""}
        self._lines |= lines
        self._quotes |= printed | {line for line in lines if len(line) >= _SHORTEST_QUOTE}

    def _note_own_work(self, snapshots: Snapshots, run: StoredRun) -> None:
        """Note what the agent wrote in a harness's files, such as a plan."""
        for old, new in pairwise(run.snapshots):
            if any(map(self.hides, new.changed)):
                for path, (_, after) in snapshots.differences(old.tree, new.tree).items():
                    if self.hides(path):
                        self._lines |= _lines_of(_text_of(snapshots, after))

    def hides(self, path: str) -> bool:
        """Whether a file belongs to some arm's harness, and so is hidden from the reviewer."""
        return path in self._paths or any(owns(path) for owns in self._owned)

    def is_installed(self, path: str) -> bool:
        """Whether some arm's set-up put this file or folder into the project."""
        path = posixpath.normpath(in_project(path))
        return path in self._paths or path in self._folders

    def is_inserted(self, path: str, line: str) -> bool:
        """Whether some arm's set-up added this line to one of the project's own files."""
        return line.strip() in self._inserted.get(path, ())

    def is_in_project(self, path: str) -> bool:
        """Whether this is a file or folder of the task, in the seed or written by an agent."""
        return posixpath.normpath(in_project(path)) in self._project

    def is_harness(self, word: str) -> bool:
        """Whether one word of a call is a harness's file, folder or program."""
        if self.is_in_project(word) or re.search(r"\s|://", word):
            return False
        return self._has_path(word) or bool(self._harness_names.search(word))

    def gives_away(self, text: str) -> bool:
        """Whether a line mentions a harness or its files, or quotes them."""
        return bool(self._mentions.search(text)) or self.is_quote(text) or self._has_path(text)

    def is_quote(self, line: str) -> bool:
        return _quote(line) in self._quotes

    def blotted(self, text: str) -> str:
        """Black out the revealing names in text that must stay whole."""
        text = _TOKEN.sub(lambda found: BLOT if self._is_path(found[0]) else found[0], text)
        return self._names.sub(BLOT, text)

    def output(self, text: str, *, is_listing: bool = True, has_harness: bool = False) -> str:
        """Mask a call's output: drop the lines about a harness, unless they report a failure.

        A listing also loses its totals of files and its commit ids, which differ between arms. If
        the call printed a harness's file, the shortest line of such a file is dropped too.
        """
        kept = []
        for line in _REMINDER.sub("", text).split("\n"):
            if is_listing and _SIZES.match(line):
                continue
            if has_harness and _quote(line) in self._lines:
                continue
            if not self.gives_away(line) or self._is_evidence(line):
                kept.append(self.blotted(_LINKS.sub(r"\1 ", line)))
        text = _CUT.sub("[cut]", "\n".join(kept)).strip("\n")
        return _COMMIT.sub("0000000", text) if is_listing else text

    def prose(self, text: str) -> str:
        """Drop the clauses of a message that would reveal the arm."""
        kept = []
        for line in text.split("\n"):
            if not self.is_quote(line):
                sentences = _SENTENCE.split(self._check_names.sub(CHECKS, line))
                if (left := "".join(map(self._sentence, sentences))) or not line:
                    kept.append(left)
        return _COMMIT.sub("0000000", _CUT.sub("[cut]", self.blotted("\n".join(kept)))).strip()

    def _sentence(self, sentence: str) -> str:
        if not self._tells(sentence):
            return sentence
        if self.is_quote(sentence):
            return ""
        parts = ["", *_CLAUSE.split(sentence.strip().rstrip("."))]
        clauses = zip(parts[::2], parts[1::2], strict=True)
        kept = [(joint, words) for joint, words in clauses if not self._tells(words)]
        kept = [(joint.strip("()") or " ", words.strip()) for joint, words in kept if words.strip()]
        left = "".join([*(part for clause in kept for part in clause)][1:])
        if len(left.split()) < _FEWEST_WORDS:
            return ""
        indent = sentence[: len(sentence) - len(sentence.lstrip())]
        first = left[0].upper() if re.match(r"[a-z-]+ ", left) else left[0]
        return f"{indent}{first}{left[1:]}{'.' if sentence.endswith('.') else ''}"

    def _tells(self, words: str) -> bool:
        return self.gives_away(words) or bool(self._talk.search(words))

    def _is_evidence(self, line: str) -> bool:
        first = _TOKEN.search(line)
        if self.is_quote(line) or (first and self._has_path(first[0])):
            return False
        return bool(_FAILURE.search(line) or results_in(line, ""))

    def _has_path(self, text: str) -> bool:
        tokens = _TOKEN.findall(text)
        # A listing ends its lines with a name. Elsewhere a name may be a plain word.
        last = tokens[-1] if tokens and text.rstrip().endswith(tokens[-1]) else ""
        return last in self._file_names or any(map(self._is_path, [*tokens, f"{last}/"]))

    def _names_a_path(self, token: str) -> bool:
        if _MOUNTS.match(token):
            return True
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


def _spellings(name: str) -> str:
    """Return a regex for a name, with any of `-`, `_` and a space between its words."""
    if not name.strip("-_ "):
        return "(?!)"
    words = "[-_ ]?".join(map(re.escape, re.split("[-_ ]", name)))
    # A variable such as DEBUG would otherwise hide a plain word.
    words = f"(?-i:{words})" if name.isupper() else words
    return rf"(?<![a-z0-9]){words}(?![a-z0-9])"


def _any_of(patterns: Iterable[str], task: str) -> re.Pattern[str]:
    """Join some regexes, longest first. A word that the task itself uses stays visible."""
    ordered = sorted(set(patterns), key=lambda each: (-len(each), each))
    telling = [each for each in ordered if not re.search(each, task, re.IGNORECASE)]
    return re.compile("|".join(telling) or "(?!)", re.IGNORECASE)


def _alone(words: re.Pattern[str]) -> re.Pattern[str]:
    """Match only whole words. A longer name that holds one, such as a branch's, is no mention."""
    return re.compile(rf"(?<![\w-])(?:{words.pattern})(?![\w-])", re.IGNORECASE)


def _folders(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents} - {"."}


def _quote(line: str) -> str:
    return " ".join(_LEAD.sub("", line).split())


def _text_of(snapshots: Snapshots, entry: FileEntry | None) -> str | None:
    if entry is None:
        return None
    blob = snapshots.objects.open(entry.blob, "blob")
    return "" if blob.size > _LARGEST_QUOTED else b"".join(blob.chunks).decode(errors="replace")


def _lines_of(text: str | None) -> set[str]:
    return {*map(_quote, (text or "").split("\n"))} - {""}
