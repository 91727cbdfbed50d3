def longest_word(words: list[str]) -> str:
    """The first of the longest words."""
    return max(words, key=len)
