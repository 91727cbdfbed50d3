def test_unique():
    from helpers import unique

    assert unique([3, 1, 3, 2, 1]) == [3, 1, 2]
    assert unique([7, 7]) == [7]
    assert unique([]) == []
