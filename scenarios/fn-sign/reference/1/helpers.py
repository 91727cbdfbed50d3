def sign(number: float) -> int:
    """The number's sign."""
    return (number > 0) - (number < 0)
