def test_is_palindrome():
    from helpers import is_palindrome

    assert is_palindrome("level") is True
    assert is_palindrome("lever") is False
    assert is_palindrome("") is True
