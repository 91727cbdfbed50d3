def test_word_count():
    from helpers import word_count

    assert word_count("one two  three") == 3
    assert word_count("one") == 1
    assert word_count("") == 0
