"""Which runs stand side by side, and their tests, rules and files lined up."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.report.site import paths
from pinbench.report.site.changes import FileChange, StepChanges
from pinbench.spec.loaded import Campaign

T = TypeVar("T")


class Pairing(NamedTuple):
    """A run, and the run of the same scenario that it is measured against."""

    row: Row
    against: Row

    @property
    def path(self) -> str:
        return paths.pair(self.row.run, self.against.run)


def pairings_of(campaign: Campaign, rows: Sequence[Row]) -> list[Pairing]:
    """Pair the runs that the report compares, by repetition as far as both sides have them.

    A run with no other arm on its model, as on a leaderboard, is paired with the first model's.
    """
    found: list[Pairing] = []
    for scenario, own in grouped(rows, lambda row: row.scenario).items():
        groups, against = (
            grouped(own, lambda row: (row.model, row.arm)),
            _against(campaign, scenario),
        )
        for (model, arm), mine in groups.items():
            others = [(model, name) for name in against.get(arm, ()) if (model, name) in groups]
            if not others and sum(each == model for each, _ in groups) == 1:
                first = next(place for place in groups if place[1] == arm)
                others = [] if first == (model, arm) else [first]
            for other in others:
                found += _by_repetition(mine, groups[other])
    return found


def _against(campaign: Campaign, scenario: str) -> dict[str, list[str]]:
    """Return the arms that each arm of a scenario is measured against."""
    arms = [campaign.arms[name] for name in campaign.arms_for(scenario)]
    baseline = next((arm for arm in arms if arm.spec.role == "baseline"), arms[0])
    against = {
        arm.name: [
            arm.copy_of if arm.is_ablation and arm.copy_of else baseline.name,
            *(each.name for each in arms if each.spec.controls == arm.name),
        ]
        for arm in arms
        if arm is not baseline
    }
    is_mirrored = campaign.ablation and campaign.ablation.halves
    halves = campaign.ablation.arms_of(scenario) if campaign.ablation and is_mirrored else ()
    for first, second in filter(None, [tuple(halves), campaign.spec.trim_arms]):
        against |= {first: [second], second: []}
    return against


def _by_repetition(mine: Sequence[Row], theirs: Sequence[Row]) -> Iterator[Pairing]:
    partners, own = {row.repetition: row for row in theirs}, {row.repetition for row in mine}
    yield from (Pairing(row, partners.get(row.repetition, theirs[0])) for row in mine)
    is_taken = not own <= partners.keys()
    left = (row for row in theirs[is_taken:] if row.repetition not in own)
    yield from (Pairing(mine[0], row) for row in left)


def by_run(pairings: Sequence[Pairing]) -> dict[str, list[Pairing]]:
    """Return each run's pairings, at most one for each other arm or model."""
    found: dict[str, dict[tuple[str, str], Pairing]] = {}
    for each in pairings:
        for row, other in (each, each[::-1]):
            own = found.setdefault(row.run, {})
            if (other.arm, other.model) not in own or row.repetition == other.repetition:
                own[other.arm, other.model] = each
    return {run: list(own.values()) for run, own in found.items()}


def aligned(one: Mapping[str, T], other: Mapping[str, T]) -> list[tuple[str, T | None, T | None]]:
    """Line up two mappings by key, with the entries that differ first."""
    lines = [(name, one.get(name), other.get(name)) for name in {**one, **other}]
    return sorted(lines, key=lambda line: line[1] == line[2])


def failed_tests(pairing: Pairing) -> list[tuple[str, bool | None, bool | None]]:
    """List each test that either run fails, and whether each passed it. None if not reached."""
    failed = [
        {f"{name}: {test}" for name, tally in (row.suites or {}).items() for test in tally.failed}
        for row in pairing
    ]
    one, other = (
        {test: test not in own for test in sorted(failed[0] | failed[1]) if row.suites is not None}
        for row, own in zip(pairing, failed, strict=True)
    )
    return aligned(one, other)


def aligned_files(
    sides: Sequence[Sequence[StepChanges]], step: int
) -> list[tuple[str, FileChange | None, FileChange | None]]:
    """Line up by path what two runs changed in the project in one step."""
    one, other = (
        {file.path: file for each in own[step : step + 1] for file in each.project.files}
        for own in sides
    )
    return aligned(one, other)
