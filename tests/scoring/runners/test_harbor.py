"""The `harbor` runner, and the programs that answer for installers."""

import pytest

from pinbench.sandbox.protocol import never
from pinbench.scoring.runners.harbor import HarborRunner
from pinbench.scoring.runners.protocol import SuiteJob
from pinbench.spec.scenario import HarborTests, SuiteSpec
from support.harbor_tasks import REWARD


@pytest.fixture
def verify(tmp_path, bubblewrap):
    def run(script, installs=(), seconds=120):
        project, oracle, scratch = folders = [tmp_path / name for name in "abc"]
        for folder in folders:
            folder.mkdir()
        (oracle / "test.sh").write_text(script)
        (project / "reward.txt").write_text("1")
        harbor = HarborTests(workdir="/logs-and-all", installs=list(installs))
        suite = SuiteSpec(
            name="t", runner="harbor", path="o", harbor=harbor, after=[1], test_seconds=seconds
        )
        job = SuiteJob(suite, bubblewrap, project, oracle, scratch, None, (), (), never)
        return HarborRunner().verify(job)

    return run


def test_each_installer_writes_down_what_the_kits_lack_and_that_is_no_zero(verify):
    script = f"""
        printf 'a==1 # old\\nb[x]>=2 --hash=sha256:00\\n' > r.txt
        pip3 install --no-cache-dir -r r.txt known
        python3 -m pip install c
        uv venv .v && . .v/bin/activate && uv pip install --python 3.13 d
        uvx --with=e f@1.2 --flag
        uvx --from g==3 other
        apt-get update -qq && apt-get install -y jq=1.6
        pip install -e .
        echo 0 > {REWARD}
    """
    seen, unmet = verify(script, installs=["pypi known"])
    wanted = ["a==1", "b[x]>=2", "c", "d", "e", "f==1.2", "g==3"]
    assert unmet == ["apt jq", "other pip or uv with -e", *(f"pypi {each}" for each in wanted)]
    assert (seen.rewards, seen.verdicts) == (None, {})
    assert seen.no_reward.startswith("the tests needed the network for: apt jq")


def test_the_exit_code_is_ignored_and_the_tests_start_in_the_working_directory(verify):
    seen, _ = verify(f'test "$PWD" = /logs-and-all && cp reward.txt {REWARD}; exit 3')
    assert (seen.rewards, seen.verdicts) == ({"reward": 1}, {"t": "passed"})


def test_a_link_in_the_place_of_the_reward_is_not_followed(verify, tmp_path):
    seen, _ = verify(f"ln -s {tmp_path}/a/reward.txt {REWARD}")
    assert (seen.rewards, seen.no_reward) == (
        None,
        "reward.txt is not a plain file of at most 64 KiB",
    )


def test_tests_that_run_out_of_time_fail_whatever_they_wrote_before(verify):
    seen, _ = verify(f"echo 1 > {REWARD}; sleep 600", seconds=0.3)
    assert (seen.rewards, seen.no_reward, seen.verdicts) == (None, None, {"t": "timed-out"})
