def test_common_items():
    from helpers import common_items

    assert common_items([1, 2, 2, 3], [2, 3, 4]) == {2, 3}
    assert common_items([1], [2]) == set()
