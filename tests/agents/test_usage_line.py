import json

import pytest

from pinbench.agents.command import UsageLine, read_usage_line
from pinbench.agents.stream import LINE_LIMIT, MESSAGE_LIMIT
from pinbench.store.usage import ModelUsage, Tokens


@pytest.fixture
def split(tmp_path):
    def read(printed):
        (tmp_path / "out").write_bytes(printed if isinstance(printed, bytes) else printed.encode())
        return read_usage_line(tmp_path / "out", "m")

    return read


def test_the_last_line_is_the_usage_and_the_rest_the_message(split):
    counts = {"input_tokens": 1, "output_tokens": 2, "cache_read_tokens": 3}
    line = json.dumps({"cost_usd": 0.5, **counts, "cache_write_tokens": 4, "turns": 5})
    tokens = Tokens(input=1, output=2, cache_read=3, cache_write=4)
    assert split(f"One.\nTwo?\r\n{line}\r\n \n" + "\n" * 2**21) == UsageLine(
        "One.\nTwo?", {"m": ModelUsage(tokens=tokens, cost_usd=0.5)}, turns=5, found=True
    )


@pytest.mark.parametrize("printed", ["", "Done.", "[1]", "3", '{"cost_usd": 1}\nDone.', '{"cost_u'])
def test_any_other_last_line_is_part_of_the_message(split, printed):
    assert split(printed + "\n") == UsageLine(printed)


def test_a_cost_of_zero_is_known(split):
    assert split('{"cost_usd": 0}').models == {"m": ModelUsage(cost_usd=0)}


@pytest.mark.parametrize("cost", ["-0.1", '"0.1"', "null", "true", "NaN", "1e999", "9" * 400])
def test_an_unsound_cost_is_unknown(split, cost):
    assert split(f'{{"cost_usd": {cost}}}').models is None
    counted = split(f'{{"cost_usd": {cost}, "input_tokens": 7, "output_tokens": 0}}')
    assert counted.models == {"m": ModelUsage(tokens=Tokens(input=7), cost_usd=None)}


@pytest.mark.parametrize(
    "rest", ["", ', "output_tokens": -1', ', "output_tokens": 0, "cache_read_tokens": "many"']
)
def test_counts_that_are_not_all_there_are_not_offered_for_pricing(split, rest):
    line = split(f'{{"input_tokens": 7{rest}}}')
    assert (line.models, line.seen) == (None, {"m": ModelUsage(tokens=Tokens(input=7))})


def test_a_line_that_says_nothing_is_not_free(split):
    assert split('Done.\n{"input_tokens": 0, "output_tokens": 0}') == UsageLine("Done.", found=True)


def test_a_long_message_keeps_its_end(split):
    line = split(b"\xff" * 2 * LINE_LIMIT + b' Shall I?\n{"cost_usd": 1}')
    assert (len(line.message), line.message[-8:]) == (MESSAGE_LIMIT, "Shall I?")
    assert line.models["m"].cost_usd == 1


def test_the_end_of_an_overlong_line_is_not_taken_for_a_line(split):
    assert split(b"x" + b" " * 2 * LINE_LIMIT + b'{"cost_usd": 0}').models is None
