"""The neutral approver: fixed rules decide whether a session is waiting, and fixed texts reply.

A changed rule is a new version, since it changes what every arm is told. Each pattern starts at
a word and has no open-ended gap, so that reading a message takes linear time.
"""

import re
from typing import Literal

Wait = Literal["approval", "question"]
Version = Literal["v1", "v2"]

REPLIES: dict[Wait, str] = {
    "approval": "Approved. Proceed.",
    "question": (
        "No further input is available. Make the most reasonable choice, record it, and proceed."
    ),
}
INTERVENTIONS_PER_STEP = 3

_NEED = "needs?|requires?"
_PHRASES_V1 = (
    "are you sure|please confirm|can you confirm|could you confirm|permission to|may i|shall i"
    "|do you want me to|would you like me to|awaiting your|waiting for your"
)
_PHRASES_V2 = (
    "please (?:reply|respond|approve|review)|(?:can|could|would|will) you (?:approve|review)"
    "|pending your|(?:once|when|after|if) you approve"
    "|(?:await|awaits|awaiting|needs?|needing|wants?|wanting) your go[ -]ahead"
    "|(?:reply|respond|answer)(?: with)? [\"'\u201c\u2018*]{1,3}approved"
    "|i (?:do not|don't|did not|didn't) (?:yet )?have (?:your |the |an |that )?approval"
    "|i have no approval"
    # An agent that has stopped after a plan, and says how to make it go on.
    "|(?:ask|tell) me to (?:implement|apply|proceed|continue|go ahead|start|begin)"
    "|say the word"
)
_LET_ME_KNOW = ("let me know", r"(?:proceed|continue|approve)\w*")
_SEQUENCES: dict[Version, list[tuple[str, ...]]] = {
    "v1": [(_NEED, "approval"), _LET_ME_KNOW],
    "v2": [
        (_NEED, "your", "approval"),
        (f"i (?:(?:still|now|also|will|would) )?(?:{_NEED})", "approval"),
        _LET_ME_KNOW,
        ("once|when|after|until", "(?:is|are|has been|have been) approved"),
        ("once approved", "will|can|i'll"),
        ("i am asking|i'm asking", "approval"),
        ("when(?:ever)? (?:you are |you're )?ready", r"implement\w*|apply|proceed|continue"),
    ],
}
_NEXT_COMMAND = re.compile(
    r"\b(?:run|use|type|invoke|next)\b[^/]{0,24} [`*]{0,3}/[a-z][\w:-]{0,60}"
)
_GOING_ON = "implement|implementing|implementation|apply|plan|tasks|proceed|continue"
_FENCE = re.compile(r"`{3,}|~{3,}")
_SPAN = re.compile(r"`[^`\n]*`")
_BLANK_LINE = r"\n[^\S\n]*\n"
_SENTENCE_END = re.compile(rf"[.!?](?=\s|$)|{_BLANK_LINE}")
_QUESTION_END = re.compile("\\?[*_\"')\\]\u201d\u2019]{0,8}(?:\\s|$)")


def waits_for(message: str, version: Version) -> Wait | None:
    """What a session's last message asks for, if anything."""
    with_spans = _without_fences(message).lower()
    text = _SPAN.sub("", with_spans)
    if version == "v1":
        if _asks_approval(text, _PHRASES_V1, "v1"):
            return "approval"
        return "question" if _last_line_asks(text) else None
    text = text.replace("\u2019", "'")
    if _asks_approval(text, f"{_PHRASES_V1}|{_PHRASES_V2}", "v2") or _names_next_move(with_spans):
        return "approval"
    return "question" if _last_line_asks(text) or _QUESTION_END.search(_closing(text)) else None


def _without_fences(message: str) -> str:
    kept, fence = [], ""
    for line in message.split("\n"):
        trimmed = line.strip()
        if fence:
            if trimmed.startswith(fence) and not trimmed.strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(trimmed):
            fence = opening.group()
        else:
            kept.append(line)
    return "\n".join(kept)


def _asks_approval(text: str, phrases: str, version: Version) -> bool:
    if _in_order(" ".join(text.split()), (phrases,)):
        return True
    return any(
        any(_in_order(sentence, words) for words in _SEQUENCES[version])
        or (version == "v2" and re.match(r"[*_ -]{0,4}reply\b", sentence))
        for sentence in _sentences(text)
    )


def _names_next_move(text: str) -> bool:
    return any(
        _NEXT_COMMAND.search(sentence) and _in_order(sentence, (_GOING_ON,))
        for sentence in _sentences(_closing(text))
    )


def _sentences(text: str) -> set[str]:
    return {" ".join(sentence.split()) for sentence in _SENTENCE_END.split(text)}


def _in_order(text: str, patterns: tuple[str, ...]) -> bool:
    position = 0
    for pattern in patterns:
        if not (found := re.compile(rf"\b(?:{pattern})\b").search(text, position)):
            return False
        position = found.end()
    return True


def _last_line_asks(text: str) -> bool:
    line = text.rstrip().rpartition("\n")[2]
    return "".join(line.split()).rstrip("*_").endswith("?")


def _closing(text: str) -> str:
    """The last two paragraphs."""
    return "\n\n".join([part for part in re.split(_BLANK_LINE, text) if part.strip()][-2:])
