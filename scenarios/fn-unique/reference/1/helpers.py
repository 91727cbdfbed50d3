def unique(items: list[int]) -> list[int]:
    """The first appearance of each item."""
    return list(dict.fromkeys(items))
