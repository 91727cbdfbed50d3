def word_count(text: str) -> int:
    """The number of words in the text."""
    return len(text.split())
