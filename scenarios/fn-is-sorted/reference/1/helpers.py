def is_sorted(numbers: list[float]) -> bool:
    """Whether the numbers never fall."""
    return numbers == sorted(numbers)
