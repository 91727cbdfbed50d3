def mean(numbers: list[float]) -> float:
    """The average, or 0 for no numbers."""
    return sum(numbers) / len(numbers) if numbers else 0
