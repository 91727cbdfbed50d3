def test_spread():
    from helpers import spread

    assert spread([4, 9, 1]) == 8
    assert spread([-3, 3]) == 6
    assert spread([5]) == 0
