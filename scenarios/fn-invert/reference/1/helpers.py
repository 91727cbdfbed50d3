def invert(mapping: dict[str, int]) -> dict[int, str]:
    """The mapping with keys and values swapped."""
    return {value: key for key, value in mapping.items()}
