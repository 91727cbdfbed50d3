"""The site's pages, and writing them into a folder.

Each page starts with a stamp, a hash of its inputs, so that an unchanged page is not rendered
again.
"""

import hashlib
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.report.site import paths
from pinbench.report.site.changes import changes_of, pairs_of
from pinbench.report.site.view import View
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.records import digest, sha256_of, write_atomically
from pinbench.store.runs import StoredRun

Context = Mapping[str, object]

_OPENING = b"<!doctype html>\n<!-- pinbench "
_CLOSING = b" -->\n"


@dataclass(frozen=True)
class Page:
    """A page to render: its template, a hash of its inputs, and a way to get its data."""

    template: str
    key: str
    context: Callable[[], Context]
    """Returns the template's data. It is called only if the stored page is out of date."""


def _pages(
    campaign: Campaign, execution: Execution, summary: Summary, rows: Sequence[Row]
) -> dict[str, Page]:
    """Return the site's pages by path, the landing page last so it never links to a missing one."""
    stored = {run.record.id: run for run in execution.runs.values()}
    pages = {paths.run(row.run): _run(campaign, execution, row, stored[row.run]) for row in rows}
    pages |= {paths.scenario(s): _scenario(campaign, execution, s) for s in campaign.spec.scenarios}
    for name in campaign.spec.arms:
        arm = campaign.arms[name]
        context = {"arm": arm, "arms": campaign.spec.arms}
        key = digest([arm.spec, arm.manual, campaign.spec.arms])
        pages[paths.arm(name)] = Page("arm.html", key, context.copy)

    # The order of the runs is the only thing below that no other page's key covers.
    starts = [[run.record.id, run.record.started.isoformat()] for run in stored.values()]
    whole = digest([summary, campaign.spec, starts, [page.key for page in pages.values()]])

    view = cache(partial(View, campaign, execution, summary, rows))

    def overview(template: str, **more: object) -> Page:
        return Page(template, whole, lambda: {"view": view(), "summary": summary, **more})

    for letter in {campaign.scenarios[name].spec.category for name in campaign.spec.scenarios}:
        pages[paths.category(letter)] = overview("category.html", letter=letter)
    for path in (paths.METHOD, paths.MATERIALS, paths.EXECUTION, paths.INDEX):
        pages[path] = overview(path)
    if campaign.spec.compare == "models":
        pages[paths.INDEX] = overview("leaderboard.html")
    return pages


def _run(campaign: Campaign, execution: Execution, row: Row, run: StoredRun) -> Page:
    prompts, owns = campaign.scenarios[row.scenario].prompts, campaign.arms[row.arm].spec.owns
    ends = [attempt.end for attempt in run.attempts]
    shots = pairs_of(execution, row)
    key = digest([row, run.record, run.snapshots, ends, prompts, owns, [s.key for s in shots]])
    known = {"row": row, "run": run, "prompts": prompts, "screenshots": shots}
    changes = partial(changes_of, execution.snapshots, run, owns)
    return Page("run.html", key, lambda: {**known, "changes": changes()})


def _scenario(campaign: Campaign, execution: Execution, name: str) -> Page:
    scenario = campaign.scenarios[name]
    controls = {
        arm: file.read_text(encoding="utf-8", errors="replace")
        for arm in campaign.spec.arms
        if campaign.arms[arm].spec.generated_from
        if (file := execution.folder / "controls" / name / f"{arm}.md").is_file()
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
    return Page("scenario.html", digest(context), context.copy)


def write_site(
    campaign: Campaign,
    execution: Execution,
    summary: Summary,
    rows: Sequence[Row],
    *,
    target: Path,
    reasons: Sequence[str] = (),
) -> list[str]:
    """Bring the site in `target` up to date, and return the paths of its pages.

    With `reasons`, every page is labelled internal. Files that pinbench did not write stay.
    """
    # The campaign's name, currency and caveats, which every page of the site shows.
    frame = {name: getattr(summary, name) for name in ("campaign", "execution", "notice", "budget")}
    frame |= {"label": "internal" if reasons else None, "reasons": reasons}
    pages = _pages(campaign, execution, summary, rows)
    _remove_all_but(pages, target, paths.FOLDERS)
    shared = digest([package_hash(), frame])
    for path, page in pages.items():
        key, file = digest([shared, page.key]), target / path
        stored = file.read_bytes() if file.is_file() else b""
        if stored != _stamped(key, stored.partition(_CLOSING)[2]):
            from pinbench.report.site.render import render

            html = render(page.template, path, {**page.context(), "frame": frame}).encode()
            write_atomically(file, _stamped(key, html), durable=False)
    return list(pages)


def unstamped(content: bytes) -> bytes:
    """Strip a page's stamp, which differs between releases. Other files are returned unchanged."""
    return content.partition(_CLOSING)[2] if content.startswith(_OPENING) else content


def withdraw_site(target: Path, rows: Sequence[Row]) -> None:
    """Delete every page that shows a result, except the pages of these runs."""
    for path in (paths.INDEX, paths.EXECUTION):
        (target / path).unlink(missing_ok=True)
    _remove_all_but({paths.run(row.run) for row in rows}, target, ("categories", "runs"))


def _remove_all_but(wanted: Container[str], target: Path, folders: Sequence[str]) -> None:
    for folder in folders:
        for file in (target / folder).glob("*.html"):
            if f"{folder}/{file.name}" not in wanted and file.read_bytes().startswith(_OPENING):
                file.unlink()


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
