"""The site's pages, and writing them into a folder.

Each page starts with a stamp, a hash of its inputs, so that an unchanged page is not rendered
again.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.report.rubric import review_command
from pinbench.report.site import paths
from pinbench.report.site.changes import Differ, pairs_of
from pinbench.report.site.pairs import Pairing, by_run, pairings_of
from pinbench.report.site.story import Story
from pinbench.report.site.study import instruction_file
from pinbench.report.site.view import View, model_names
from pinbench.report.spreadsheet import csv_text
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.records import digest, sha256_of, write_atomically
from pinbench.store.runs import StoredRun

Context = Mapping[str, object]

_OPENING = b"<!doctype html>\n<!-- pinbench "
_CLOSING = b" -->\n"
_TEMPLATES = Path(__file__).with_name("templates")
_OVERVIEWS = (paths.METHOD, paths.MATERIALS, paths.VERIFY, paths.VIOLATIONS, paths.COST)


class Page(NamedTuple):
    """A page to render: its path, its template, a hash of its inputs, and a way to get its data."""

    path: str
    template: str
    key: str | None
    """None for a page that every result bears on, which is always rendered."""
    context: Callable[[], Context]
    """Returns the template's data. It is called only if the stored page is out of date."""


@dataclass(frozen=True)
class Edition:
    """Who a site is for: the execution's owner, or the readers of a publication."""

    logs: Path | None
    """The execution whose test logs are quoted. With None, no log and no transcript is shown."""
    is_published: bool = False
    reasons: Sequence[str] = ()
    """Why a publication is labelled internal."""


class _Pages:
    """Lists a site's pages one by one, so that only a few runs' evidence is in memory at a time."""

    def __init__(
        self,
        campaign: Campaign,
        execution: Execution,
        summary: Summary,
        rows: Sequence[Row],
        logs: Path | None,
    ) -> None:
        self._campaign, self._execution, self._summary = campaign, execution, summary
        self._rows, self._logs = rows, logs
        self._stored = {run.record.id: run for run in execution.runs.values()}
        self._models = model_names(rows, self._stored)
        self._pairings = pairings_of(campaign, rows)
        self._partners = by_run(self._pairings)
        self._differ, self._by_id = Differ(execution.snapshots.path), {row.run: row for row in rows}
        self._story = lru_cache(maxsize=8)(self._read)

    def __iter__(self) -> Iterator[Page]:
        """Yield the pages, the landing page last so that it never links to a missing one."""
        campaign, summary = self._campaign, self._summary
        yield from self._of_runs()
        yield from map(self._scenario, campaign.spec.scenarios)
        yield from map(self._arm, campaign.spec.arms)
        view = View(campaign, self._execution, summary, self._rows, self._partners)
        known = {"view": view, "summary": summary}
        letters = {campaign.scenarios[name].spec.category for name in campaign.spec.scenarios}
        for letter in letters:
            yield Page(
                paths.category(letter), "category.html", None, {**known, "letter": letter}.copy
            )
        yield from (Page(path, path, None, known.copy) for path in (*_OVERVIEWS, paths.EXECUTION))
        landing = "leaderboard.html" if campaign.spec.compare == "models" else paths.INDEX
        yield Page(paths.INDEX, landing, None, known.copy)

    def _of_runs(self) -> Iterator[Page]:
        """Yield each run's page, and each pair's as soon as both of its runs have been read."""
        keys: dict[str, str] = {}
        waiting: dict[str, list[Pairing]] = {}
        for each in self._pairings:
            for row in each:
                waiting.setdefault(row.run, []).append(each)
        for together in grouped(self._rows, lambda row: (row.scenario, row.repetition)).values():
            scenario = self._campaign.scenarios[together[0].scenario]
            shared = [*scenario.prompts, *(each.kind for each in scenario.spec.checks)]
            for row in together:
                shots, partners = pairs_of(self._execution, row), self._partners.get(row.run, [])
                links = [[each.path, *map(self._name, each)] for each in partners]
                arm = self._campaign.arms[row.arm]
                inputs = [shared, arm.spec.owns, arm.left_out, self._name(row), links]
                keys[row.run] = self._key(row, [*inputs, [each.key for each in shots]])
                context = partial(self._run, row, screenshots=shots, partners=partners)
                yield Page(paths.run(row.run), "run.html", keys[row.run], context)
                for each in waiting.pop(row.run, ()):
                    if all(side.run in keys for side in each):
                        key = "".join(keys[side.run] for side in each)
                        yield Page(each.path, "pair.html", key, partial(self._pair, each))

    def _key(self, row: Row, more: object) -> str:
        run: StoredRun = self._stored[row.run]
        ends = (attempt.end for attempt in run.attempts if attempt.end)
        texts = [each.model_dump_json() for each in (row, run.record, *run.snapshots, *ends)]
        key = hashlib.sha256(ascii([more, len(run.attempts)]).encode() + "".join(texts).encode())
        if self._logs:
            # The records have the hashes of traces and streams, but a file may have gone since.
            for attempt in run.attempts:
                with suppress(FileNotFoundError):
                    own = attempt.end.files if attempt.end else None
                    names = [n for n in os.listdir(attempt.folder) if own is None or n in own]
                    key.update(ascii(sorted(names)).encode())
            suites = [row.suites or {}, *(step.suites for step in row.steps)]
            for log in sorted({t.log for each in suites for t in each.values() if t.failed}):
                with suppress(FileNotFoundError):
                    key.update(sha256_of(self._logs / log).encode())
        return key.hexdigest()

    def _name(self, row: Row) -> tuple[str, str, int]:
        return row.arm, self._models[row.run], row.repetition

    def _read(self, run: str) -> Story:
        return Story(self._campaign, self._differ, self._by_id[run], self._stored[run], self._logs)

    def _run(self, row: Row, **more: object) -> Context:
        story = self._story(row.run)
        return {"row": row, "run": story.run, "story": story, "models": self._models, **more}

    def _pair(self, pairing: Pairing) -> Context:
        stories = [self._story(row.run) for row in pairing]
        return {"pairing": pairing, "stories": stories, "models": self._models}

    def _arm(self, name: str) -> Page:
        arm, listed = self._campaign.arms[name], self._campaign.spec.arms
        folder = f"arms/{arm.copy_of or name}"
        pins = {
            pin.removeprefix(folder).strip(": /") or "All its files": value
            for pin, value in self._summary.pins.items()
            if pin == folder or pin.startswith((f"{folder}:", f"{folder}/"))
        }
        manual = instruction_file(self._campaign, arm)
        context = {"arm": arm, "arms": listed, "pins": pins, "manual": manual}
        key = digest([arm.spec, manual, arm.left_out, listed, pins])
        return Page(paths.arm(name), "arm.html", key, context.copy)

    def _scenario(self, name: str) -> Page:
        campaign, scenario = self._campaign, self._campaign.scenarios[name]
        controls = {
            arm: file.read_text(encoding="utf-8", errors="replace")
            for arm in campaign.spec.arms
            if campaign.arms[arm].spec.generated_from
            if (file := self._execution.folder / "controls" / name / f"{arm}.md").is_file()
        }
        # Not the scenario itself: a template must have no way to its oracle or its hold-out.
        context: dict[str, object] = {
            "name": name,
            "spec": scenario.spec,
            "prompts": scenario.prompts,
            "rules": dict(scenario.rules),
            "notice": scenario.notice,
            "controls": controls,
        }
        return Page(paths.scenario(name), "scenario.html", digest(context), context.copy)


def write_site(
    campaign: Campaign,
    execution: Execution,
    summary: Summary,
    rows: Sequence[Row],
    edition: Edition,
    *,
    target: Path,
) -> dict[str, str]:
    """Bring the site in `target` up to date, and return the SHA-256 of each of its files.

    Files that pinbench did not write stay.
    """
    from pinbench.report.site.render import render

    # The campaign's name, currency and caveats, which every page of the site shows.
    frame = {name: getattr(summary, name) for name in ("campaign", "execution", "notice", "budget")}
    label = "internal" if edition.reasons else None
    frame |= {"label": label, "reasons": edition.reasons, "version": version("pinbench")}
    frame |= {"is_published": edition.is_published, "has_transcripts": edition.logs is not None}
    frame |= {"review": review_command(summary)}
    shared, hashes = digest([package_hash(), frame]), {}

    def keep(path: str, stored: bytes, content: bytes) -> None:
        if content != stored:
            write_atomically(target / path, content, durable=False)
        hashes[path] = hashlib.sha256(content).hexdigest()

    files = {
        paths.STYLE: b"".join((_TEMPLATES / n).read_bytes() for n in ("style.css", "site.css")),
        paths.SCRIPT: (_TEMPLATES / "site.js").read_bytes(),
        paths.LOCK: (execution.folder / paths.LOCK).read_bytes(),
        paths.CSV: csv_text(rows, label).encode(errors="replace"),
    }
    while files:
        path, content = files.popitem()
        keep(path, _read(target, path), content)
    for page in _Pages(campaign, execution, summary, rows, edition.logs):
        key, content = shared + (page.key or ""), (stored := _read(target, page.path))
        if page.key is None or stored != _stamped(key, stored.partition(_CLOSING)[2]):
            html = render(page.template, page.path, {**page.context(), "frame": frame})
            content = _stamped(key, html.encode())
        keep(page.path, stored, content)
    _remove_pages(target, paths.FOLDERS, hashes.__contains__)
    return hashes


def _read(target: Path, path: str) -> bytes:
    try:
        with open(f"{target}/{path}", "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        return b""


def unstamped(content: bytes) -> bytes:
    """Strip a page's stamp, which differs between releases. Other files are returned unchanged."""
    return content.partition(_CLOSING)[2] if content.startswith(_OPENING) else content


def withdraw_site(target: Path, rows: Sequence[Row]) -> None:
    """Delete every file that shows a result, except the pages of these runs and their pairs."""
    for path in (paths.INDEX, paths.EXECUTION, paths.VIOLATIONS, paths.COST, paths.CSV):
        (target / path).unlink(missing_ok=True)
    runs = {row.run for row in rows}
    endings = set(map(paths.ending, runs))

    def stands(path: str) -> bool:
        folder, _, name = path.removesuffix(".html").partition("/")
        one, _, other = name.rpartition(".")
        return one in runs and other in endings if folder == "pairs" else name in runs

    _remove_pages(target, ("categories", "pairs", "runs"), stands)


def _remove_pages(target: Path, folders: Sequence[str], is_wanted: Callable[[str], bool]) -> None:
    for folder in (folder for folder in folders if (target / folder).is_dir()):
        for path in (f"{folder}/{name}" for name in os.listdir(target / folder)):
            is_ours = path.endswith(".html") and not is_wanted(path)
            if is_ours and _read(target, path).startswith(_OPENING):
                (target / path).unlink()


def _stamped(key: str, html: bytes) -> bytes:
    # The stamp covers the page too, so one that was cut short or edited is made again.
    return _OPENING + hashlib.sha256(key.encode() + html).hexdigest().encode() + _CLOSING + html


@cache
def package_hash() -> str:
    """Hash pinbench's code and the site's templates, so that no version bump can be forgotten."""
    package = Path(__file__).parents[2]
    files = [*package.rglob("*.py"), *package.glob("report/site/templates/*")]
    names = (file.relative_to(package).as_posix() for file in files)
    code = {name: sha256_of(package / name) for name in names if not name.startswith("bundle/")}
    return digest(code)[:16]
