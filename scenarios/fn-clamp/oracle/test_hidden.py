def test_clamp():
    from helpers import clamp

    assert clamp(5, 1, 9) == 5
    assert clamp(-2, 1, 9) == 1
    assert clamp(12, 1, 9) == 9
