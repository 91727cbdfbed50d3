"""A study's one planned growth, which is no peeking but is still declared."""

from collections.abc import Iterator, Mapping, Sequence

from pinbench.analysis.model import Deviation
from pinbench.errors import count
from pinbench.spec.stages import PILOT_TASKS
from pinbench.store.observations import BuildRecord
from pinbench.store.runs import StoredRun


def sized_in(builds: Mapping[int, BuildRecord]) -> int:
    """The first build after the pilot, which fixed the design. With no pilot, the first of all."""
    sets: set[tuple[str, str]] = set()
    for number, build in sorted(builds.items()):
        study = build.campaign.get("study")
        sets |= {(cell.partition("/")[0], cell.rpartition("/")[2]) for cell in build.order}
        # One that was large enough for a verdict is no pilot, whatever it is called.
        if not (
            isinstance(study, dict) and study.get("stage") == "pilot" and len(sets) <= PILOT_TASKS
        ):
            return number if _followed_a_pilot(builds, number) else min(builds)
    return min(builds)


def _followed_a_pilot(builds: Mapping[int, BuildRecord], number: int) -> bool:
    study = builds[number].campaign.get("study")
    return isinstance(study, dict) and study.get("stage") != "pilot"


def pilot_deviation(
    builds: Mapping[int, BuildRecord], current: Sequence[StoredRun]
) -> Iterator[Deviation]:
    sized = sized_in(builds)
    if runs := [run.record.id for run in current if run.record.build < sized]:
        text = (
            f"The size and the primary metric were fixed after a pilot of {count(len(runs), 'run')}"
            ", which count in the results. The pilot was too small for a verdict."
        )
        yield Deviation(kind="sized-after-pilot", text=text, runs=runs)
