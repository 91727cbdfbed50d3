def test_last_item():
    from helpers import last_item

    assert last_item([1, 2, 3]) == 3
    assert last_item([0]) == 0
    assert last_item([]) is None
