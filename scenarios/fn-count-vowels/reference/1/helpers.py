def count_vowels(text: str) -> int:
    """The number of vowels in the text."""
    return sum(letter in "aeiou" for letter in text.lower())
