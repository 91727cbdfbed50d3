def percent(part: float, whole: float) -> float:
    """The part's share of the whole, in percent."""
    return 100 * part / whole if whole else 0
