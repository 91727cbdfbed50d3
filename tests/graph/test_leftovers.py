"""A kill between creating a container and starting it leaves one that nothing else would end."""

import shutil

from pinbench.sandbox.docker import OWNER_LABEL
from pinbench.sandbox.docker_engine import Engine
from pinbench.store.records import digest
from support.bench import Lab
from support.engine import default_image


def test_a_build_that_only_scores_removes_its_campaigns_unstarted_containers(tmp_path, kits):
    image = default_image(kits)
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    lab.campaign()
    shutil.rmtree(lab.latest / "derived/scores")
    owner = digest(str((lab.root / "outputs/lab").resolve()))[:16]
    with Engine().client("serve a test") as client:
        client.create_container(image, ["true"], labels={OWNER_LABEL: owner})
        built = lab.campaign("sandbox=docker")
        left = client.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"})
        for container in left:
            client.remove_container(container)
    assert (built.agents, left) == (0, [])
