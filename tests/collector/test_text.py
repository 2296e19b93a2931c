import pytest

from turnscope_core.text import dollars, duration, printable


@pytest.mark.parametrize(
    ("amount", "text"),
    [(1234.5, "$1,234.50"), (0.5, "$0.50"), (0.000123456, "$0.000123"), (0, "$0.00"), (None, "–")],
)
def test_small_costs_keep_their_digits(amount, text):
    assert dollars(amount) == text


def test_durations_take_a_fitting_unit():
    assert [duration(ms) for ms in (0.42, 999.7, 150_000)] == ["0.4 ms", "1.0 s", "2.5 min"]


def test_what_a_terminal_would_obey_is_spelt_out():
    assert printable("é\x1b[2J\n\u202e") == "é\\x1b[2J\\n\\u202e"
