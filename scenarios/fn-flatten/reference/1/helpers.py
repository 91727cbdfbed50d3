def flatten(rows: list[list[int]]) -> list[int]:
    """The items of all the rows."""
    return [item for row in rows for item in row]
