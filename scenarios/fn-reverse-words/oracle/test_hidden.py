def test_reverse_words():
    from helpers import reverse_words

    assert reverse_words("red green blue") == "blue green red"
    assert reverse_words("left  right") == "right left"
    assert reverse_words("alone") == "alone"
