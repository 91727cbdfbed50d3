from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.sandbox.capture import Excerpt, capture
from pinbench.sandbox.protocol import Command


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("abé", max_size=9)), st.integers(0, 30))
def test_an_excerpt_is_the_whole_or_the_head_and_the_tail(chunks, limit):
    excerpt, whole = Excerpt(limit), "".join(chunks).encode()
    for chunk in chunks:
        excerpt(chunk.encode())
    if (missing := len(whole) - limit) > 0:
        whole = (
            whole[: limit // 2]
            + b"\n[%d bytes left out]\n" % missing
            + whole[limit // 2 + missing :]
        )
    assert excerpt.text() == whole.decode(errors="replace")


def test_each_stream_is_bounded_by_itself(bubblewrap):
    command = Command(["bash", "-c", r"seq 1000; printf 'why\xff' >&2; exit 3"])
    result = capture(bubblewrap, command, limit=10)
    assert result.stdout == "1\n2\n3\n[3883 bytes left out]\n1000\n"
    assert (result.stderr, result.exit.code) == ("why\ufffd", 3)
