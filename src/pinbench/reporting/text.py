"""Text from users and agents, made safe to print, and the code that a sentence quotes."""

import re

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def plain(text: str) -> str:
    """Text that cannot move a terminal's cursor or turn a line around."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\r" else "\ufffd", text)


def split_code(sentence: str) -> list[str]:
    """Words at the even places, and at the odd ones what stood between backticks."""
    return _CODE.split(sentence)
