from collections import Counter
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from pinbench.running.context import ordered_cells
from pinbench.spec.campaign import CampaignSpec
from support.bench import FILES

seeds, sizes = st.integers(0, 10**6), st.integers(1, 5)


def cells(seed, arms, repetitions):
    changes = {"order_seed": seed, "arms": list("abcde"[:arms]), "repetitions": repetitions}
    return ordered_cells(CampaignSpec.model_validate(FILES["pins/lab.yaml"] | changes))


@given(seeds, sizes, sizes)
def test_every_run_comes_once_and_sets_of_arms_are_never_split(seed, arms, repetitions):
    order = cells(seed, arms, repetitions)
    assert len(set(order)) == len(order) == 2 * arms * repetitions
    sets = [list(members) for _, members in groupby(order, lambda cell: cell.set_of_arms)]
    assert {len(members) for members in sets} == {arms}


@given(seeds, sizes, st.integers(1, 12))
def test_each_arm_takes_each_place_about_equally_often(seed, arms, repetitions):
    order = [cell for cell in cells(seed, arms, repetitions) if cell.scenario == "single"]
    places = Counter((cell.arm, index % arms) for index, cell in enumerate(order))
    assert set(places.values()) <= {repetitions // arms, -(-repetitions // arms)}


@given(seeds, sizes, sizes)
def test_more_repetitions_only_lengthen_the_order(seed, arms, repetitions):
    shorter = cells(seed, arms, repetitions)
    assert cells(seed, arms, repetitions + 2)[: len(shorter)] == shorter


def test_the_seed_decides_which_arm_goes_first():
    assert {cells(seed, 3, 1)[0].arm for seed in range(20)} == {"a", "b", "c"}
