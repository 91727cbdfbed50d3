import io
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.store.redaction import REACH, Redactor

SECRET = "made-up-value-0123"
AWKWARD = 'n"é\\made-up\\'
REDACTOR = Redactor([SECRET, AWKWARD, "00e9-made-up"])
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)

# Put together here, so that secret scanners find nothing in this file.
FILLER = "Ab1" * 40
KEY_START, KEY_END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
PRIVATE_KEY = f"{KEY_START}\n{FILLER[:64]}\n{FILLER[:20]}==\n{KEY_END}"
PREFIXES = ["sk-ant-api03-", "sk-ant-oat01-", "sk-proj-", "sk-", "ghp_", "ghs_", "github_pat_"]
PREFIXES += ["xoxb-1", "xapp-1", "ya29.", "GOCSPX-", "npm_"]
TOKENS = [prefix + FILLER[:48] for prefix in PREFIXES]
TOKENS += ["AKIA" + "A1" * 8, "ASIA" + "B2" * 8, "AIza" + FILLER[:35], PRIVATE_KEY]
IN_CONTEXT = {
    "Authorization: Bearer {}": "abc12345",
    '{{"authorization": "bearer {}"}}': f"{FILLER}.{FILLER}.a-b_c=",
    "postgres://user:{}@host:5432/db?x=a@b": "p@ss:w0rd",
    "redis://:{}@host": "x",
    "AWS_SECRET_ACCESS_KEY={}\n": FILLER[:38] + "/+",
    "aws_secret_access_key = {}": FILLER[:40],
    '"SecretAccessKey": "{}"': FILLER[:40],
    "https://hooks.slack.com/services/{}": "T0/B0/" + FILLER[:24],
}
PIECES = st.sampled_from(
    [
        *TOKENS,
        *(template.format(value) for template, value in IN_CONTEXT.items()),
        *[SECRET, AWKWARD, KEY_START, KEY_END, "Bearer ", "://", ":", "@", "\\", '"', "\n", " "],
        *["\npm_" + FILLER[:36], "é-made-up", "\x1b[0m"],
    ]
) | st.text(max_size=3)
TEXTS = st.lists(PIECES, max_size=8).map("".join)


def written(chunks, redactor=REDACTOR):
    file = io.BytesIO()
    with redactor.writer(file) as write:
        for chunk in chunks:
            write(chunk)
    return file.getvalue()


def test_exact_replaces_the_given_values_and_nothing_else():
    redactor = Redactor([SECRET, "7 chars", "8 chars.", ""])
    data = f"\0{SECRET}{SECRET} 7 chars 8 chars. {TOKENS[0]}".encode()
    assert redactor.exact(data) == f"\0[redacted][redacted] 7 chars [redacted] {TOKENS[0]}".encode()
    assert not Redactor(["short", ""])


def test_values_that_overlap_leave_no_part_behind():
    redactor = Redactor(["first-middle", "middle-last", "irst-midd"])
    assert redactor.exact(b"<first-middle-last>") == b"<[redacted]>"


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:12])
def test_a_known_shape_is_replaced_in_text_and_in_json(token):
    assert Redactor(()).clean(token) == "[redacted]"
    text = f"key={token} and\n{token}"
    assert Redactor(()).clean(text) == "key=[redacted] and\n[redacted]"
    assert json.loads(Redactor(()).clean(json.dumps(text))) == "key=[redacted] and\n[redacted]"


@pytest.mark.parametrize(("template", "value"), IN_CONTEXT.items(), ids=range(len(IN_CONTEXT)))
def test_what_surrounds_a_password_or_a_token_stays(template, value):
    text, expected = template.format(value), template.format("[redacted]")
    assert REDACTOR.clean(text) == expected
    assert json.loads(REDACTOR.clean(json.dumps(text))) == expected


def test_a_private_key_is_found_when_cut_short_or_printed_with_line_numbers():
    numbered = "".join(f"{n}\t{line}\n" for n, line in enumerate(PRIVATE_KEY.splitlines(), 1))
    assert REDACTOR.clean(numbered) == "1\t[redacted]\n"
    assert REDACTOR.clean(f"{KEY_START}\n{FILLER[:64]}\n(cut)") == "[redacted]\n(cut)"


@pytest.mark.parametrize(
    "text",
    [
        "openspec/changes/task-admin-dashboard-for-the-whole-team/tasks.md",
        "risk-or-reward-in-the-long-run-of-things",
        "Use Bearer authentication, as in `Bearer ${token}`.",
        "http://localhost:3000/@scope/name and ssh://git@example.invalid:22/a",
        '{"url":"http://host:80","mail":"a@example.invalid"}',
        f'if (text.startsWith("{KEY_START}")) return;',
        "npm_config_cache=/tmp ASIAN_MARKETS_2026_REPORT",
        "a lone surrogate \udcff and é",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert REDACTOR.clean(text) == text


@pytest.mark.parametrize("only_ascii", [True, False])
def test_a_value_is_found_as_json_spells_it_even_in_nested_json(only_ascii):
    line = json.dumps([AWKWARD, json.dumps([AWKWARD])], ensure_ascii=only_ascii)
    assert json.loads(REDACTOR.clean(line)) == ["[redacted]", '["[redacted]"]']


@pytest.mark.parametrize("text", ["\nmade-up-", "é-made-up", 'made-up-"'])
def test_a_value_that_begins_or_ends_inside_an_escape_takes_all_of_it(text):
    redactor = Redactor(["nmade-up-", "e9-made-up", "made-up-\\"])
    assert redactor.clean(json.dumps(text)) == '"[redacted]"'


@SEEDED
@given(st.lists(TEXTS, max_size=3), st.booleans())
def test_a_line_of_json_stays_valid_and_loses_its_secrets(texts, only_ascii):
    cleaned = json.loads(REDACTOR.clean(json.dumps(texts, ensure_ascii=only_ascii)))
    assert len(cleaned) == len(texts)
    assert not [text for text in cleaned if SECRET in text or AWKWARD in text]


@SEEDED
@given(TEXTS, st.integers(1, 70), st.booleans())
def test_a_stream_is_cleaned_like_a_text_however_it_is_cut(text, size, as_json):
    data = (json.dumps(text) if as_json else text).encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert written(chunks) == REDACTOR.clean(data.decode()).encode()


@pytest.mark.parametrize("secret", [SECRET, "\\npm_" + FILLER[:36], PRIVATE_KEY], ids=range(3))
def test_a_secret_is_found_wherever_a_long_line_is_cut(secret):
    for edge in (3 * REACH, 4 * REACH):
        for shift in [*range(-8, 16), *range(9, len(secret) + 9, 16)]:
            before, after = b"." * (edge - shift), b"." * 2 * REACH
            data = before + secret.encode() + after
            assert written([data[: 4 * REACH], data[4 * REACH :]]) == before + b"[redacted]" + after


def test_a_value_of_several_lines_is_found_across_writes():
    assert written([b"<first\n", b"second\n>"], Redactor(["first\nsecond"])) == b"<[redacted]\n>"


def test_other_bytes_pass_unchanged():
    data = random.Random(0).randbytes(600_000)
    assert written([data[:7], b"", data[7:]]) == data


def test_the_writer_passes_whole_lines_on_at_once_and_holds_back_little_of_a_long_one():
    file = io.BytesIO()
    with REDACTOR.writer(file) as write:
        write(b"one\ntw")
        assert file.getvalue() == b"one\n"
        for number in range(1, 200):
            write(b"o" * 5000)
            assert number * 5000 - file.tell() < 3 * REACH


def test_the_end_of_a_stream_is_written_even_after_an_error():
    def fail(file):
        with REDACTOR.writer(file) as write:
            write(f"last {SECRET}".encode())
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fail(file := io.BytesIO())
    assert file.getvalue() == b"last [redacted]"
