def test_dot_product():
    from helpers import dot_product

    assert dot_product([1, 2, 3], [4, 5, 6]) == 32
    assert dot_product([2], [-3]) == -6
    assert dot_product([], []) == 0
