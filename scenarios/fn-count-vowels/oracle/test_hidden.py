def test_count_vowels():
    from helpers import count_vowels

    assert count_vowels("harbour") == 3
    assert count_vowels("ISLAND") == 2
    assert count_vowels("rhythm") == 0
