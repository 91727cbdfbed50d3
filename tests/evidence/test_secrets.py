"""The scan for secrets, without a build."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.errors import PinbenchError
from pinbench.evidence.secrets import Finder, fingerprint, keys_in, scan
from pinbench.store.git.objects import Database
from pinbench.store.redaction import REACH

KEY = "acme<key>7f3a9c1e55"
SHAPED = b"ghp_" + b"a1B2" * 9


def test_keys_are_the_long_values_of_variables_named_like_secrets():
    environ = {
        "OPENAI_API_KEY": " 12345678\n",
        "GH_TOKEN": "abcdefghi",
        "ACME_PASS": "the campaign's own",
        "LOCAL_KEY": "ollama",
        "MONKEY": "not a secret",
        "MAX_THINKING_TOKENS": "100000000",
    }
    assert keys_in(environ, "ACME_PASS") == {
        "ACME_PASS": "the campaign's own",
        "GH_TOKEN": "abcdefghi",
        "OPENAI_API_KEY": "12345678",
    }


@settings(max_examples=20)
@given(st.integers(0, 3 * REACH), st.integers(500, 2 * REACH))
def test_a_secret_is_found_once_and_on_its_line_however_the_bytes_are_cut(lines, size):
    data = b"\n" * lines + SHAPED + b"\n" + KEY.encode() + b"\n" * REACH * 2
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    found = [(each.line, each.fingerprint) for each in Finder({"K": KEY}).find(chunks)]
    assert found == [(lines + 1, fingerprint(SHAPED)), (lines + 2, None)]


def test_what_is_already_redacted_is_no_secret():
    assert [*Finder({}).find([b"postgres://shop:[redacted]@db/shop"])] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", b"acme&lt;key&gt;7f3a9c1e55"),
        ("log.gz", gzip.compress(KEY.encode() * 9, mtime=0)),
        (KEY, b""),
    ],
)
def test_a_key_is_found_in_a_page_a_packed_file_and_a_name_and_never_repeated(
    tmp_path, name, content
):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PinbenchError, match="the value of K") as refusal:
        scan(tmp_path, Database(tmp_path / "none"), {}, {"K": KEY}, tmp_path / "harmless.txt")
    assert KEY not in str(refusal.value)


def test_a_line_that_is_no_fingerprint_is_refused_by_its_number(tmp_path):
    (allowed := tmp_path / "harmless.txt").write_text("all of them\n")
    with pytest.raises(PinbenchError, match=r"harmless\.txt:1 is not a fingerprint"):
        scan(tmp_path, Database(tmp_path / "none"), {}, {}, allowed)
