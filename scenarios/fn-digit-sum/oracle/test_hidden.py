def test_digit_sum():
    from helpers import digit_sum

    assert digit_sum(482) == 14
    assert digit_sum(1000) == 1
    assert digit_sum(0) == 0
