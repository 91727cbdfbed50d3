from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.analysis import estimates
from pinbench.analysis.comparisons import decide
from pinbench.analysis.estimates import ALPHA, estimate, lowest_share, t_critical, t_tails

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def test_no_t_is_past_infinity():
    assert (t_tails(float("inf"), 3.5), t_tails(1e300, 2), t_tails(1e-300, 2)) == (0, 0, 1)


def test_critical_values_and_binomial_limits_are_those_of_the_tables():
    assert [t_critical(ALPHA, df) for df in (1, 9)] == pytest.approx([12.706, 2.262], abs=1e-3)
    limits = [lowest_share(hits, 10, ALPHA) for hits in (0, 1, 5, 10)]
    assert limits == pytest.approx([0, 0.0025, 0.1871, 0.6915], abs=1e-4)


def test_the_paired_t_of_students_sleep_data():
    gains = [1.2, 2.4, 1.3, 1.3, 0, 1.0, 1.8, 0.8, 4.6, 1.4]
    found = estimate([([gain], [0]) for gain in gains], is_share=False)
    assert found.interval(ALPHA) == pytest.approx((0.7001142, 2.4598858))
    assert found.p_value == pytest.approx(0.002833, abs=1e-6)
    assert estimates.sign_flip(gains) == 2 / 2**9


def test_welchs_t_of_students_sleep_data():
    one = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2]
    other = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    found = estimate([(one, other)], is_share=False)
    assert found.interval(ALPHA) == pytest.approx((-3.3654832, 0.2054832))
    assert found.p_value == pytest.approx(0.07939, abs=1e-5)


def test_pass_and_fail_go_to_fishers_test():
    found = estimate([([1] * 4 + [0] * 4, [0] * 8)], is_share=True)
    assert (found.method, found.p_value) == ("Fisher's exact test", pytest.approx(1 / 13))


def test_holm_steps_down_and_never_reverses_the_order():
    assert estimates.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("step", [1 / 3, 2**0.5])
def test_many_signs_are_counted_as_if_each_were_listed(step):
    values = [each * step for each in (1, 2, 3, -1, 2, 2, -3, 1, 1, 3, 2, -1, 3)]
    sums = [abs(sum(each)) for each in product(*((v, -v) for v in values))]
    listed = sum(each >= abs(sum(values)) - 1e-9 for each in sums) / len(sums)
    assert estimates.sign_flip([*values, 0]) == pytest.approx(listed)


@seeded
@given(*[st.lists(st.integers(0, 4), min_size=2, max_size=5)] * 2)
def test_the_permutation_test_counts_every_deal(one, other):
    sums = [sum(each) for each in combinations(one + other, len(one))]
    tail = min(sum(s >= sum(one) for s in sums), sum(s <= sum(one) for s in sums))
    assert estimates.permutation(one, other) == pytest.approx(min(1, 2 * tail / len(sums)))


scores = st.lists(st.sampled_from([0, 0.1, 0.3, 0.9, 164 / 165, 1]), min_size=1, max_size=6)


@seeded
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=7), st.sampled_from([None, 0.5]))
def test_a_verdict_follows_its_interval_or_says_why_and_mirrors(scenarios, margin):
    def judged(sides):
        found = estimate(sides, is_share=True)
        return found, decide(found, sides, higher_is_better=True, is_share=True, margin=margin)

    found, ruling = judged(scenarios)
    _, mirrored = judged([(other, arm) for arm, other in scenarios])
    opposite = {"better": "worse", "worse": "better"}
    assert mirrored.verdict == opposite.get(ruling.verdict, ruling.verdict)
    if found.interval is None:
        assert (ruling.verdict, bool(ruling.reason)) == ("inconclusive", True)
        return
    low, high = found.interval(ALPHA)
    assert low < high
    assert low - 1e-9 <= found.difference <= high + 1e-9
    inside = margin and max(-low, high) < margin
    read = "better" if low > 0 else "worse" if high < 0 else "equivalent" if inside else None
    assert ruling.verdict == (read or "inconclusive") or ruling.reason
