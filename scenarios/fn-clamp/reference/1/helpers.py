def clamp(value: float, low: float, high: float) -> float:
    """The nearest value between low and high."""
    return max(low, min(value, high))
