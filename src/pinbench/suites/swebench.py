"""The SWE-bench suite: issues of real repositories, from a folder that the user has prepared.

An instance's patches are read, but never applied.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pinbench.drafts.draft import Collection, Draft, File, LazyFiles, imported_spec, scenario_name
from pinbench.drafts.repository import Repository, Tree
from pinbench.errors import RefusedError
from pinbench.spec.folder import link_fault
from pinbench.spec.problems import MistakeError
from pinbench.spec.scenario import PredictionSpec
from pinbench.spec.text import check_spelling, parse_json, read_text
from pinbench.store.records import digest

_FILE_NAME = r'"(?:\\.|[^"\\])*"|[^\t\r\n]+'
_HUNK = re.compile(r"(?m)^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*\n")

_SUITE = "swebench"
_NOTICE = (
    "Only SWE-bench's own harness, or a grader of yours, grades these runs. The agent had the "
    "repository but not its environment, so it may have been unable to run the tests."
)
_REQUEST = (
    "The issue above was reported on the repository in this folder. Resolve it by changing the "
    "source code. Changes to tests are not submitted."
)
_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_INSTANCE_KEYS = ("instance_id", "problem_statement", "base_commit", "patch", "test_patch")
_LARGEST_JSON = 32 << 20


def load_swebench(
    folder: Path, *, subset: Path | None = None, limit: int | None = None
) -> Collection:
    """Load instances in the order of `subset`, or without one in the order of their ids' hashes."""
    held = {place.parent.name for place in folder.glob("*/instance.json")}
    if not held:
        raise RefusedError(
            f"{folder} has no INSTANCE_ID/instance.json. Give a folder that has, for each "
            "instance, that file and a checkout in INSTANCE_ID/repo/."
        )
    ids, dataset = _subset(subset) if subset else (sorted(held, key=digest), None)
    if held.isdisjoint(ids):
        raise RefusedError(f"{folder} has none of the instances that {subset} lists.")
    # Cut before anything is skipped, so that the same limit names the same tasks on any machine.
    ids = ids[:limit]
    drafts = [_draft(folder / each, dataset) for each in ids if each in held]
    skipped = {each: "the dataset's folder lacks it" for each in ids if each not in held}
    return Collection(drafts, skipped, notice=_NOTICE)


def _subset(path: Path) -> tuple[list[str], str | None]:
    content = _json(path, ("instances", "dataset"))
    fields = content if isinstance(content, dict) else {"instances": content}
    ids = fields.get("instances")
    if not isinstance(ids, list) or not ids:
        raise RefusedError(f'{path} lists no instance. Write {{"instances": ["ID", ...]}}.')
    if odd := [each for each in ids if not (isinstance(each, str) and _ID.fullmatch(each))]:
        raise RefusedError(f"{path}: {odd[0]!r} is not an instance id, like django__django-11099.")
    if repeated := [each for each, times in Counter(ids).items() if times > 1]:
        raise RefusedError(f"{path} lists {repeated[0]} more than once. Keep one.")
    return ids, _text(path, fields, "dataset") or None


def _draft(folder: Path, dataset: str | None) -> Draft:
    place = folder / "instance.json"
    instance = _json(place, _INSTANCE_KEYS)
    if not isinstance(instance, dict) or not _text(place, instance, "problem_statement").strip():
        raise RefusedError(f"{place} has no problem_statement. Copy it from the dataset.")
    if (named := _text(place, instance, "instance_id")) not in ("", folder.name):
        raise RefusedError(f"{place} describes the instance {named!r}. Give its folder that name.")
    if not _ID.fullmatch(folder.name):
        raise RefusedError(f"{folder.name!r} in {folder.parent} is not an instance id. Rename it.")
    prediction = PredictionSpec(
        instance_id=folder.name,
        held_out=paths_in(_text(place, instance, "test_patch")),
        **({"dataset": dataset} if dataset else {}),
    )
    spec = imported_spec(_SUITE, folder.name, suites=[], prediction=prediction)
    prompt = f"{instance['problem_statement'].strip()}\n\n---\n\n{_REQUEST}\n".replace("\0", "")
    credit = f"{folder.name} is from SWE-bench. Its code is under its own project's licence.\n"
    texts = {"prompt.md": File(prompt.encode(errors="replace")), "NOTICE.md": File(credit.encode())}
    # The seed is read only on demand: 500 checkouts would not fit in memory.
    seed = _seed(place, instance)
    paths = dict.fromkeys([*(f"seed/{path}" for path in seed), *texts])
    files = LazyFiles(paths, lambda path: texts.get(path) or seed[path.removeprefix("seed/")])
    return Draft(scenario_name(folder.name), spec, files)


def _seed(place: Path, instance: Mapping[str, Any]) -> Tree:
    """Return the base commit's files, with no later history and nothing built in the checkout."""
    repository = Repository(place.with_name("repo"))
    try:
        tree = repository.tree(_text(place, instance, "base_commit") or "unknown")
    except RefusedError:
        tree = repository.tree(repository.head)
        for key in ("patch", "test_patch"):
            if _is_applied(_text(place, instance, key), tree):
                raise RefusedError(
                    f"{repository.path} already holds the {key} of {place}, which the agent must "
                    "not see. Check out the instance's base_commit."
                ) from None
    links = tree.links()
    return tree.without({path for path in links if link_fault(path, links)})


def _json(path: Path, keys: Sequence[str]) -> Any:
    try:
        content = parse_json(read_text(path, _LARGEST_JSON))
        check_spelling(content, keys)
    except MistakeError as mistake:
        raise RefusedError(mistake.at(path)) from None
    return content


def _text(path: Path, fields: Mapping[str, Any], key: str) -> str:
    value = fields.get(key) or ""
    if not isinstance(value, str):
        raise RefusedError(f"{path}: {key} must be text, as it is in the dataset.")
    return value


def paths_in(diff: str) -> list[str]:
    """Return every path that a diff adds, changes, renames or removes."""
    return sorted({path for paths, _ in _sections(diff) for path in paths})


def _is_applied(diff: str, files: Mapping[str, File]) -> bool:
    """Whether the files already hold every hunk that a diff adds, with its context lines."""
    found = []
    for paths, hunks in _sections(diff):
        content = files[paths[-1]].content if paths and paths[-1] in files else b""
        for lines in (hunk.split("\n") for hunk in hunks):
            if any(line.startswith("+") for line in lines):
                after = "\n".join(line[1:] for line in lines if line.startswith((" ", "+")))
                found.append(bool(content) and after.encode(errors="replace") in content)
    return bool(found) and all(found)


def _sections(diff: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the old and new paths, and the hunks, of each file in a diff."""
    for section in re.split(r"(?m)^(?=diff --git |--- .*\n\+\+\+ .*\n@@ )", diff):
        head, *hunks = _HUNK.split(section)
        sided = re.findall(rf"(?m)^(?:---|\+\+\+) ({_FILE_NAME})", head)
        # A binary or empty file is named only here.
        if same := re.match(r'diff --git ("?a/(.*)) "?b/\2\r?\n', head):
            sided.append(same[1])
        moved = re.findall(rf"(?m)^(?:rename from|rename to|copy to) ({_FILE_NAME})", head)
        paths = [_unquoted(name)[2:] for name in sided if name != "/dev/null"]
        yield [*map(_unquoted, moved), *paths], hunks


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    escaped = codecs.decode(name[1:-1].encode(errors="replace"), "unicode_escape", "replace")
    return escaped.encode("latin-1", "replace").decode(errors="replace")
