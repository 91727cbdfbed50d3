def test_percent():
    from helpers import percent

    assert percent(1, 4) == 25
    assert percent(3, 2) == 150
    assert percent(5, 0) == 0
