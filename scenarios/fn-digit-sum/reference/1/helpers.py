def digit_sum(number: int) -> int:
    """The sum of the number's digits."""
    return sum(int(digit) for digit in str(number))
