from datetime import UTC, datetime
from pathlib import Path

import pytest

from camu_lib.utils.stable_hash import Record, Symbol, serialize_key


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ((), "()"),
        (("it's",), '("it\'s",)'),
        ((1, 0.25, None, True), "(1, 0.25, None, True)"),
        (Record("Point", {"x": (Symbol("a.b"),), "y": ""}), "Point(x=(a.b,), y='')"),
    ],
)
def test_supported_values_have_a_fixed_serialization(value, expected):
    assert serialize_key(value) == expected


@pytest.mark.parametrize("value", [[1], {"a": 1}, (Path(),), datetime(2026, 1, 2, tzinfo=UTC)])
def test_other_types_are_refused(value):
    with pytest.raises(TypeError, match="cannot serialize"):
        serialize_key(value)
