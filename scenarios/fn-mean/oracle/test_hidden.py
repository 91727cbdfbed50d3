def test_mean():
    from helpers import mean

    assert mean([2, 4, 9]) == 5
    assert mean([1, 2]) == 1.5
    assert mean([]) == 0
