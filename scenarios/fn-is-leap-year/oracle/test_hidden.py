def test_is_leap_year():
    from helpers import is_leap_year

    assert is_leap_year(2024)
    assert not is_leap_year(2023)
    assert not is_leap_year(1900)
    assert is_leap_year(2000)
