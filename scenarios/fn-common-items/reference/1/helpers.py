def common_items(first: list[int], second: list[int]) -> set[int]:
    """The items that both lists have."""
    return set(first) & set(second)
