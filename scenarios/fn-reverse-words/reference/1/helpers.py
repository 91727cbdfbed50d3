def reverse_words(text: str) -> str:
    """The text with its words in reverse order."""
    return " ".join(reversed(text.split()))
