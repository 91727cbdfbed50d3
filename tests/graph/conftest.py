import pytest

from support.bench import Lab


@pytest.fixture(scope="session")
def finished_lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished") / "lab")
    first = lab.campaign()
    # 3 arms of 1 + 2 steps. Each suite meets the seed and the reference, and then each snapshot.
    assert (first.agents, first.scorers) == (9, 3 * 2 + 3 * (1 + 3))
    return lab


@pytest.fixture
def lab(finished_lab, tmp_path):
    """Six finished runs."""
    return finished_lab.copy(tmp_path / "lab")
