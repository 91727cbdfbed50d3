"""The real toolchain and real packages, in the user's own cache.

tests/agents runs the agents' packages, and tests/running a harness from PyPI.
"""

import pytest

from pinbench.pinning.tools import system_request, toolchain_request
from pinbench.spec.kit import KitRequest
from support.locks import known_locks

QUIET = "export DO_NOT_TRACK=1 OPENSPEC_TELEMETRY=0 DISABLE_TELEMETRY=1; "


def test_overrides_go_on_top_of_the_default_toolchain():
    conda = toolchain_request({"NodeJS": "22", "go": "1.25"}).conda
    assert (conda["nodejs"], conda["go"], conda["python"]) == ("22", "1.25", "3.12")


def test_the_toolchain_brings_its_own_programs(toolchain, shell):
    names = "node npm python3 git bwrap bash ls grep sed find awk diff tar gzip ps"
    assert shell(toolchain, f"type -P {names}").split() == [
        f"/opt/toolchain/bin/{name}" for name in names.split()
    ]
    assert shell(toolchain, "node -v").startswith("v24.")
    assert shell(toolchain, "git --exec-path") == "/opt/toolchain/libexec/git-core"


def test_the_toolchains_python_compiles_nothing_when_it_starts(toolchain, shell):
    said = shell(toolchain, "python3 -vc 'import asyncio, json' 2>&1 | grep 'code object from'")
    assert {line.rpartition(".")[2] for line in said.splitlines()} == {"pyc'"}


def test_the_system_kit_has_glibc(kits):
    lock = kits.resolve(system_request(kits.platform), known=known_locks())
    assert lock.versions(kits.platform) == {f"sysroot_{kits.platform}": "2.39"}
    assert any(kits.install(lock, "/opt/system").root.glob("*/sysroot/lib64/libc.so.6"))


@pytest.mark.parametrize(
    ("wanted", "script", "said"),
    [
        ({"npm": {"@fission-ai/openspec": "1.13.2"}}, "openspec --version", "1.13.2"),
        (
            {"npm": {"tsx": "4", "json-patch-test-suite": "1.1.0"}},
            "cd /opt/kit; tsx -e 'enum E {A = 7}; "
            'console.log(E.A+":"+require("json-patch-test-suite/spec_tests.json")[0].comment)\'',
            "7:4.1. add with missing object",
        ),
    ],
    ids=["openspec", "tsx"],
)
def test_a_real_package_runs_from_its_mount(kits, shell, wanted, script, said):
    kit = kits.install(kits.resolve(KitRequest(**wanted), known=known_locks()), "/opt/kit")
    assert said in shell(kit, QUIET + script)
