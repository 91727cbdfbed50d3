def spread(numbers: list[float]) -> float:
    """The distance from the smallest number to the largest."""
    return max(numbers) - min(numbers)
