def test_factorial():
    from helpers import factorial

    assert factorial(5) == 120
    assert factorial(1) == 1
    assert factorial(0) == 1
