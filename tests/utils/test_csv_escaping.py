import pytest

from camu_lib.utils.csv_escaping import escape_formula, unescape_formula


@pytest.mark.parametrize("text", ["=1", "+1", "-x", "@a", "\t1", " =1", "'=1", "''-", "'tis", "", "a=b"])
def test_formula_escaping_round_trips(text):
    assert unescape_formula(escape_formula(text)) == text
    assert not escape_formula(text).lstrip(" ").startswith(tuple("=+-@\t"))
