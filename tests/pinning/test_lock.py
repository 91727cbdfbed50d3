import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pinbench.errors import RefusedError
from pinbench.pinning.lock import KitLock, npm_suits

A, B = "a" * 64, "b" * 64


def written():
    return {
        "request": {
            "npm": {"lint": "latest"},
            "pypi": {"Fancy.Tool[all]": "latest"},
            "conda": {"go-nocgo": "1"},
            "git": {"url": "../harness", "revision": "main", "build": ["make"]},
        },
        "conda": {"linux-64": {"linux-64/go-nocgo-1.25.1-h1_0.conda": A}},
        "npm": {
            "lint": {"version": "10.15.0", "integrity": "sha512-AA==", "bin": {"lint": "cli.js"}},
            "mac": {"version": "1.0.0", "integrity": "sha512-BB==", "only": {"os": "darwin"}},
            "mac/node_modules/helper": {"version": "1.0.0", "integrity": "sha512-CC=="},
        },
        "pypi": {"python": "3.12", "wheels": {"linux-64": {"fancy_tool-2.0-py3-none-any.whl": B}}},
        "commit": "c" * 40,
    }


def digest(fields):
    return KitLock.model_validate(fields).digest("linux-64")


def test_a_lock_is_written_as_it_was_read_with_nothing_empty():
    assert KitLock.model_validate(written()).model_dump_json() == json.dumps(
        written(), separators=(",", ":")
    )
    assert KitLock(request={}).model_dump_json() == '{"request":{}}'


def test_the_digest_keeps_the_value_that_paid_runs_were_keyed_with():
    content = (
        f'{{"conda":{{"linux-64/go-nocgo-1.25.1-h1_0.conda":"{A}"}},"git":["{"c" * 40}",["make"]],'
        f'"npm":{{"lint":["10.15.0","sha512-AA=="]}},'
        f'"pypi":{{"fancy_tool-2.0-py3-none-any.whl":"{B}"}}}}'
    )
    assert digest(written()) == hashlib.sha256(content.encode()).hexdigest()


def test_the_digest_ignores_the_wording_and_other_platforms():
    other = written()
    other["request"]["npm"]["lint"] = "^10"
    other["request"]["git"] |= {"url": "../moved", "revision": "v1"}
    other["conda"]["linux-aarch64"] = {"linux-aarch64/go-nocgo-1.24-h2_0.conda": B}
    other["npm"]["mac"]["version"] = "2.0.0"
    assert digest(other) == digest(written())


@pytest.mark.parametrize("text", [A, B, "h1_0", "AA==", "10.15.0", "c" * 40, "make"])
def test_the_digest_follows_all_that_is_installed(text):
    changed = json.dumps(written()).replace(text, "1" + text[1:-1] + "1")
    assert digest(json.loads(changed)) != digest(written())


@given(st.permutations(list(written()["npm"])))
def test_the_digest_ignores_the_order_of_packages(order):
    fields = written()
    fields["npm"] = {place: fields["npm"][place] for place in order}
    assert digest(fields) == digest(written())


def test_versions_are_given_under_the_names_that_were_asked_for():
    assert KitLock.model_validate(written()).versions("linux-64") == {
        "go-nocgo": "1.25.1",
        "lint": "10.15.0",
        "Fancy.Tool[all]": "2.0",
        "../harness": "c" * 40,
    }


def test_a_name_in_two_ecosystems_keeps_both_versions():
    fields = written()
    fields["request"]["conda"] = {"lint": "1"}
    fields["conda"] = {"linux-64": {"noarch/lint-1.0-0.conda": A}}
    versions = KitLock.model_validate(fields).versions("linux-64")
    assert (versions["lint (conda)"], versions["lint (npm)"]) == ("1.0", "10.15.0")


def test_a_platform_that_the_lock_lacks_has_no_digest():
    lock = KitLock.model_validate(written())
    assert (lock.covers("linux-64"), lock.covers("linux-aarch64")) == (True, False)
    with pytest.raises(RefusedError, match=r"no linux-aarch64 packages for go-nocgo.*doit pin"):
        lock.digest("linux-aarch64")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"mac"', '"../mac"'),
        ("linux-64/go", "linux-64/../go"),
        ("fancy_tool-2.0", "fancy_tool-2.0 --index-url x"),
        ('"10.15.0"', '"file:../lint"'),
        ("c" * 40, "--upload-pack=x"),
        ('"commit"', '"url"'),
        ('"lint": "latest"', '"other": "latest"'),
        ('"go-nocgo": "1"', '"go": "1"'),
        ("Fancy.Tool", "plain"),
    ],
)
def test_a_lock_that_was_edited_wrongly_is_refused(old, new):
    with pytest.raises(ValidationError):
        KitLock.model_validate_json(json.dumps(written()).replace(old, new))


@pytest.mark.parametrize(
    ("only", "suits"),
    [
        ({}, True),
        ({"os": "darwin linux", "cpu": "x64", "libc": "glibc"}, True),
        ({"os": "!win32"}, True),
        ({"os": "any"}, True),
        ({"os": "!linux"}, False),
        ({"os": "linux", "cpu": "arm64"}, False),
        ({"libc": "musl"}, False),
    ],
)
def test_platform_lists_are_read_as_npm_reads_them(only, suits):
    assert npm_suits(only, "linux-64") is suits
