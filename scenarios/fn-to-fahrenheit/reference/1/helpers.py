def to_fahrenheit(celsius: float) -> float:
    """The temperature in Fahrenheit."""
    return celsius * 9 / 5 + 32
