def is_palindrome(text: str) -> bool:
    """Whether the text reads the same backwards."""
    return text == text[::-1]
