def test_is_even():
    from helpers import is_even

    assert is_even(4)
    assert not is_even(7)
    assert is_even(0)
    assert not is_even(-3)
