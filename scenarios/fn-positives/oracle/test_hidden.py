def test_positives():
    from helpers import positives

    assert positives([3, -1, 0, 2]) == [3, 2]
    assert positives([-5]) == []
    assert positives([]) == []
