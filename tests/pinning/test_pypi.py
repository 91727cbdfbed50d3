import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import KitLock
from pinbench.pinning.pypi import requirements
from pinbench.spec.kit import KitRequest
from support.registry import tar

TOOL = """import sys, helper
def main():
    print(helper.VERSION, sys.executable, sys.argv[1:])
"""
SCRIPT = "#!python\nfrom __future__ import annotations\nimport helper\nprint(helper.VERSION)\n"


def tool(version="latest"):
    return KitRequest(pypi={"tool": version})


def test_programs_and_imports_work_at_any_mount_point(own_kits, registry, shell):
    registry.wheel("helper", "2.0")
    files = {"tool.py": TOOL, "tool-1.0.data/scripts/old-style": SCRIPT}
    files["tool-1.0.data/scripts/not-python"] = "#!/bin/sh\necho shell\n"
    needs = ["helper", "absent; sys_platform == 'win32'", "absent; python_version < '3.12'"]
    registry.wheel("tool", "1.0", files, needs, "tool = tool:main")
    lock = own_kits.resolve(tool())
    registry.wheel("helper", "3.0")
    assert "127.0.0.1" not in lock.model_dump_json()
    first, second = (own_kits.install(lock, mount) for mount in ("/opt/a", "/opt/b"))
    assert first.root == second.root
    said = "2.0 /opt/toolchain/bin/python3 ['a b']\n2.0\nshell"
    assert [shell(kit, "tool 'a b'; old-style; not-python") for kit in (first, second)] == [
        said
    ] * 2
    loaded = shell(second, f"PYTHONPATH={second.python_path} python3 -vc 'import helper' 2>&1")
    assert "code object from '/opt/b/pypi/site-packages/__pycache__/helper" in loaded
    assert shell(first, f"grep -rl {own_kits.cache} /opt/a || true") == ""


def test_each_platform_gets_its_best_wheel_of_one_version(own_kits, registry, toolchain_lock):
    tags = ["py3-none-any", "cp312-abi3-manylinux_2_17_x86_64", "cp312-cp312-win_amd64"]
    for tag in [*tags, "cp312-cp312-manylinux_2_39_x86_64"]:
        registry.wheel("tool", "1.0", tag=tag)
    wheels = own_kits.resolve(tool()).pypi.wheels
    assert {platform: list(files) for platform, files in wheels.items()} == {
        "linux-64": ["tool-1.0-cp312-abi3-manylinux_2_17_x86_64.whl"],
        "linux-aarch64": ["tool-1.0-py3-none-any.whl"],
    }


def test_a_platform_with_no_wheel_is_left_out(own_kits, registry):
    cpu = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}[own_kits.platform]
    registry.wheel("tool", "1.0", tag=f"py3-none-manylinux_2_17_{cpu}")
    assert list(own_kits.resolve(tool()).pypi.wheels) == [own_kits.platform]


def test_another_python_needs_another_resolution(own_kits, registry, toolchain_lock):
    registry.wheel("tool", "1.0")
    lock = own_kits.resolve(tool())
    newer = toolchain_lock.model_dump_json().replace("/python-3.12.", "/python-3.13.")
    kits = Kits(own_kits.cache, own_kits.platform).with_toolchain(
        KitLock.model_validate_json(newer)
    )
    with pytest.raises(RefusedError, match=r"for Python 3\.12, and the toolchain has 3\.13"):
        kits.install(lock, "/opt/kit")
    assert kits.resolve(tool(), known=[lock]).pypi.python == "3.13"


def test_ecosystems_share_one_kit(own_kits, registry, shell):
    registry.conda("one", "1.0")
    registry.npm("two", "2.0.0", {"cli.js": "#!/bin/sh\necho two"}, bin={"two": "cli.js"})
    registry.wheel("three", "3.0", {"three.py": "def go(): print(3)"}, scripts="three = three:go")
    request = KitRequest(conda={"one": "1"}, npm={"two": "2"}, pypi={"three": "3"})
    kit = own_kits.install(own_kits.resolve(request), "/opt/kit")
    assert shell(kit, "one; two; three") == "one 1.0\ntwo\n3"


def test_a_download_with_another_hash_is_not_installed(own_kits, registry):
    path = registry.wheel("tool", "1.0")
    lock = own_kits.resolve(tool())
    del registry.pages["/simple/tool/"]
    assert registry.wheel("tool", "1.0", {"tool.py": "swapped"}) == path
    with pytest.raises(PinbenchError, match="not what the lock pins"):
        own_kits.install(lock, "/opt/kit")


def test_a_source_archive_is_never_built(tmp_path, own_kits, registry):
    setup = {"tool-1.0/setup.py": f"open('{tmp_path}/ran', 'w')"}
    registry.upload("tool", "tool-1.0.tar.gz", tar(setup, "gz"))
    with pytest.raises(RefusedError, match="no usable wheels"):
        own_kits.resolve(tool())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("wanted", [{"tool": "9"}, {"absent": "1"}])
def test_an_unknown_package_or_version_is_refused(own_kits, registry, wanted):
    registry.wheel("tool", "1.0")
    with pytest.raises(RefusedError, match=r"(?s)Could not resolve .*Check the names and versions"):
        own_kits.resolve(KitRequest(pypi=wanted))


def test_a_server_that_does_not_answer_is_named(own_kits, registry):
    registry.down = True
    with pytest.raises(PinbenchError, match="could not be reached"):
        own_kits.resolve(tool())


def test_versions_become_requirements():
    wanted = {"a": "1.2", "b": "1.*", "c[x,y]": ">=1", "d": "latest"}
    assert requirements(wanted) == ["a==1.2", "b==1.*", "c[x,y]>=1", "d"]


_PIECES = st.lists(st.sampled_from([*"a1.*-,;@/ \n[]", "==", "===", ">=", "-r", "latest"]))


@given(st.just("tool") | _PIECES.map("".join), _PIECES.map("".join))
def test_a_request_is_refused_or_is_one_plain_requirement(name, version):
    try:
        (line,) = requirements({name: version})
    except RefusedError:
        return
    parsed = Requirement(line)
    assert (parsed.name, parsed.url, parsed.marker) == (name.partition("[")[0], None, None)
    assert "\n" not in line
