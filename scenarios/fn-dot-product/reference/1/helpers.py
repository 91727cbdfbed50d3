def dot_product(first: list[float], second: list[float]) -> float:
    """The sum of the pairs' products."""
    return sum(one * other for one, other in zip(first, second, strict=True))
