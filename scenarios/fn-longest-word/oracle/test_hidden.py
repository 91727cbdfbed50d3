def test_longest_word():
    from helpers import longest_word

    assert longest_word(["a", "ccc", "bb"]) == "ccc"
    assert longest_word(["ab", "cd"]) == "ab"
    assert longest_word(["x"]) == "x"
