"""Finding any of many phrases in many files, in time that grows with the files alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

_FOLD = bytes(byte if byte < 128 and chr(byte).isalnum() else 32 for byte in range(256)).lower()


class Phrases:
    """Each phrase matches as whole words, with any spacing."""

    def __init__(self, ignore_case: Mapping[str, bool]) -> None:
        """The keys are the phrases."""
        self._ignore_case = ignore_case
        self._words = {phrase: frozenset(_words(phrase.encode())) for phrase in ignore_case}
        uses = Counter(word for words in self._words.values() for word in words)
        self._by_rarest: dict[bytes, list[str]] = defaultdict(list)
        for phrase, words in self._words.items():
            rarest = min(words, key=lambda word: (uses[word], -len(word)), default=b"")
            self._by_rarest[rarest].append(phrase)

    def __bool__(self) -> bool:
        return bool(self._by_rarest)

    def found_in(self, content: bytes) -> Iterator[tuple[int, str]]:
        """Each phrase that the content holds, after the number of the line where it first is."""
        # A phrase with no ASCII word is filed under the empty one, and always looked for.
        present = {b"", *_words(content)}
        candidates = [
            phrase
            for word in self._by_rarest.keys() & present
            for phrase in self._by_rarest[word]
            if self._words[phrase] <= present
        ]
        text = content.decode(errors="replace") if candidates else ""
        for phrase in candidates:
            if line := line_of(phrase, text, ignore_case=self._ignore_case[phrase]):
                yield line, phrase


def line_of(phrase: str, text: str, *, ignore_case: bool) -> int | None:
    """The first line on which the phrase starts, as whole words and with any spacing."""
    pattern = r"\s++".join(map(re.escape, phrase.split()))
    match = re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE if ignore_case else 0)
    return text.count("\n", 0, match.start()) + 1 if match else None


def _words(content: bytes) -> list[bytes]:
    return content.translate(_FOLD).split()
