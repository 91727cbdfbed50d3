def positives(numbers: list[int]) -> list[int]:
    """The numbers above zero."""
    return [number for number in numbers if number > 0]
