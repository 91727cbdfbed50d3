def chunks(items: list[int], size: int) -> list[list[int]]:
    """The items in lists of the given size."""
    return [items[start : start + size] for start in range(0, len(items), size)]
