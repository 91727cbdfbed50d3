def last_item(items: list[int]) -> int | None:
    """The last item, or None for no items."""
    return items[-1] if items else None
