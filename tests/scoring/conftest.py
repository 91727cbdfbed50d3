import pytest

from support.suite_bench import SuiteBench


@pytest.fixture(scope="session")
def bench(bubblewrap, kits, tmp_path_factory):
    return SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("bench"))
