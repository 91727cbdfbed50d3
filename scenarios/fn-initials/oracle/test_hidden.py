def test_initials():
    from helpers import initials

    assert initials("north sea") == "NS"
    assert initials("Isle of Man") == "IOM"
    assert initials("wales") == "W"
