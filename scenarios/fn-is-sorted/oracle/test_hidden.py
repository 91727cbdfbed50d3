def test_is_sorted():
    from helpers import is_sorted

    assert is_sorted([1, 2, 2, 5]) is True
    assert is_sorted([2, 1, 3]) is False
    assert is_sorted([]) is True
