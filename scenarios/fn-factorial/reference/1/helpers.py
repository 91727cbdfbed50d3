def factorial(number: int) -> int:
    """The product of the whole numbers from 1 to this one."""
    return number * factorial(number - 1) if number else 1
