def test_sign():
    from helpers import sign

    assert sign(7) == 1
    assert sign(-0.5) == -1
    assert sign(0) == 0
